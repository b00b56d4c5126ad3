import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.lm.corpora import assert_normalised, entries_of, models, zipf_lines


@settings(max_examples=80)
@given(
    st.lists(models, min_size=2, max_size=3), st.lists(st.integers(1, 9), min_size=3, max_size=3)
)
def test_a_mix_is_exact_on_the_union_and_normalised(members, weights):
    weights = weights[: len(members)]
    mixed = tg.mix(members, weights)
    entries = entries_of(mixed)
    assert entries.keys() == {gram for member in members for gram in entries_of(member)}
    for (*context, word), (log_prob, _) in entries.items():
        probs = [m.prob(word, context) * (word in m.vocabulary) for m in members]
        expected = sum(w * p for w, p in zip(weights, probs, strict=True)) / sum(weights)
        assert word == "<s>" or 10**log_prob == pytest.approx(expected, rel=1e-5)
    assert_normalised(mixed)


def test_tuned_weights_follow_the_dev_text(model, caplog):
    other = tg.LanguageModel(2).fit(zipf_lines(600, prefix="v"))
    dev = zipf_lines(300, seed=1) + zipf_lines(100, seed=2, prefix="v")
    assert tg.mix([model, other], dev=dev).weights_ == pytest.approx([0.75, 0.25], abs=0.03)
    assert "low vocabulary overlap" in caplog.text


def test_mixing_points_out_case_and_refuses_other_splitting(model, lines, caplog):
    tg.mix([model, model])
    assert "overlap" not in caplog.text
    tg.mix([model, tg.LanguageModel(2).fit(map(str.upper, lines))])
    assert "upper and lower case" in caplog.text
    with pytest.raises(tg.InputError, match="split text differently"):
        tg.mix([model, tg.LanguageModel(2, tokenise=True).fit(lines)])
    for weights in ([1], [1, -1], [0, 0], [1, math.nan]):
        with pytest.raises(tg.InputError, match="a weight for each"):
            tg.mix([model, model], weights)
