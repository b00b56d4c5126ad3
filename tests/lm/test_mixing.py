import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.tables import build
from tests.lm.corpora import assert_normalised, assert_same_entries, entries_of, models, zipf_lines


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
    tuned, by_share = tg.mix([model, other], dev=dev), tg.mix([model, other], [0.75, 0.25])
    assert tuned.weights_ == pytest.approx([0.75, 0.25], abs=0.05)
    assert tuned.perplexity(dev) <= by_share.perplexity(dev)
    assert "low vocabulary overlap" in caplog.text


@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "katz"])
def test_tuned_weights_are_the_best_for_the_model_that_is_made(smoothing):
    parts = [
        tg.LanguageModel(4, smoothing=smoothing).fit(zipf_lines(900, words=400)),
        tg.LanguageModel(2, min_count=2).fit(zipf_lines(40, words=30, seed=1)),
        tg.LanguageModel(3).fit(zipf_lines(200, prefix="v")),
    ]
    dev = [*zipf_lines(150, words=900, seed=2), *zipf_lines(30, seed=3, prefix="v")]
    mixed = tg.mix(parts, dev=dev)
    for nudge in np.vstack([np.eye(3), -np.eye(3)]):
        nearby = tg.mix(parts, list(mixed.weights_ * (1 + 0.1 * nudge)))
        assert mixed.perplexity(dev) < nearby.perplexity(dev)


def test_the_parts_and_the_mix_are_measured_on_the_same_words(model, cli, tmp_path):
    small, dev = tg.LanguageModel(2).fit(zipf_lines(9)), zipf_lines(50, words=70, seed=1)
    names = [tmp_path / name for name in ("a.tgm", "b.arpa", "mix.tgm")]
    model.save(names[0])
    small.save(names[1])
    (tmp_path / "dev.txt").write_text("\n".join(dev) + "\n")
    command = "lm", "mix", *names[:2], "-o", names[2], "--dev", tmp_path / "dev.txt"
    found = json.loads(cli(*command, "--json").out)["perplexities"]
    scored = zip(
        *(tg.load(name).score_tokens("\n".join([*dev, ""])) for name in names), strict=True
    )
    known = [[token.log_prob for token in row] for row in scored if not any(t.oov for t in row)]
    assert found["tokens"] == len(known) < model.evaluate(dev).tokens
    assert [*found["parts"], found["mix"]] == pytest.approx(10 ** -np.mean(known, axis=0))
    assert f"{found['mix']:.1f}" in cli(*command).out


def test_a_mix_over_many_shards_is_the_same(model, monkeypatch):
    parts = [model, tg.LanguageModel(3).fit(zipf_lines(300, words=90, seed=1))]
    expected = entries_of(tg.mix(parts))
    monkeypatch.setattr(build, "shards_for", lambda ngrams: 16)
    assert_same_entries(entries_of(tg.mix(parts, threads=3)), expected)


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
