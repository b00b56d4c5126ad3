import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.options import SMOOTHER_NAMES
from tests.lm.corpora import assert_normalised, corpora, distribution, entries_of, zipf_lines
from tests.lm.reference import read_arpa

models = st.builds(
    lambda lines, order, smoothing: tg.LanguageModel(order, smoothing=smoothing).fit(lines),
    corpora,
    st.integers(1, 5),
    st.sampled_from(SMOOTHER_NAMES),
)


def assert_closed(entries):
    assert all(g[1:] in entries and g[:-1] in entries for g in entries if len(g) > 1)


@settings(max_examples=80)
@given(models, st.floats(0, 1))
def test_pruning_keeps_probabilities_and_renormalises(model, share):
    target = model.counts[0] + int(share * sum(model.counts[1:]))
    pruned, before = model.pruned(ngrams=target), entries_of(model)
    after = entries_of(pruned)
    assert len(after) <= target and pruned.vocabulary == model.vocabulary
    assert all(after[gram][0] == before[gram][0] for gram in after)
    assert_closed(after)
    assert_normalised(pruned)


def test_pruning_drops_what_adds_least_relative_entropy():
    model = tg.LanguageModel(2, smoothing="witten-bell").fit(zipf_lines(60, words=8))
    entries, unigrams = entries_of(model), distribution(model, ())

    def cost(context, word):
        before = distribution(model, (context,))
        stored = [w for w in before if (context, w) in entries and w != word]
        backoff = (1 - sum(map(before.get, stored))) / (1 - sum(map(unigrams.get, stored)))
        after = {w: before[w] if w in stored else backoff * unigrams[w] for w in before}
        weight = unigrams["</s>" if context == "<s>" else context]
        return weight * sum(p * math.log(p / after[w]) for w, p in before.items())

    ranked = sorted((gram for gram in entries if len(gram) == 2), key=lambda gram: -cost(*gram))
    kept = entries_of(model.pruned(ngrams=model.counts[0] + 20))
    assert {gram for gram in kept if len(gram) == 2} == set(ranked[:20])


@pytest.mark.parametrize("size", [4000, 20_000, 60_000])
def test_pruning_to_a_size(size, model, tmp_path):
    model.pruned(size=size).save(tmp_path / "m.tgm")
    assert size - 1500 < (tmp_path / "m.tgm").stat().st_size <= size


def test_impossible_targets_are_refused(model):
    for target, message in [
        ({}, "one target"),
        ({"ngrams": 3}, "alone"),
        ({"size": "1k"}, "alone"),
    ]:
        with pytest.raises(tg.InputError, match=message):
            model.pruned(**target)


def test_hard_pruning_leaves_a_valid_file(tmp_path):
    by_count = tg.LanguageModel(3, prune=(0, 1)).fit(["a b c a b d"])
    for model in (by_count, tg.LanguageModel(3).fit(["a b c a b d"]).pruned(ngrams=8)):
        model.save(tmp_path / "m.arpa")
        entries = read_arpa((tmp_path / "m.arpa").read_text())
        assert len(entries) == 8 and {("<s>",), ("</s>",)} < entries.keys()
        assert_closed(entries)
        assert_normalised(tg.load(tmp_path / "m.arpa"))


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
