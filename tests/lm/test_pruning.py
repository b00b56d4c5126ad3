import math
import os
from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.options import SMOOTHER_NAMES
from tallygram.lm.prune import from_counts, from_model, sharded_refit
from tallygram.lm.prune.candidates import likeliest_ngrams
from tests.lm.corpora import (
    assert_normalised,
    assert_same_entries,
    corpora,
    distribution,
    entries_of,
    models,
    zipf_lines,
)
from tests.lm.reference import read_arpa


def assert_closed(entries):
    assert all(g[1:] in entries and g[:-1] in entries for g in entries if len(g) > 1)


def assert_sound(pruned, whole, most):
    entries = entries_of(pruned)
    assert len(entries) <= most and pruned.vocabulary == whole.vocabulary
    assert entries.keys() <= entries_of(whole).keys()
    assert_closed(entries)
    assert_normalised(pruned)


@settings(max_examples=60)
@given(models, st.floats(0, 1))
def test_a_pruned_model_is_closed_and_normalised(model, share):
    target = model.counts[0] + int(share * sum(model.counts[1:]))
    assert_sound(model.pruned(ngrams=target), model, target)


@settings(max_examples=60)
@given(corpora, st.integers(1, 5), st.sampled_from(SMOOTHER_NAMES), st.floats(0, 1))
def test_a_model_trained_to_a_size_is_closed_and_normalised(lines, order, smoothing, share):
    whole = tg.LanguageModel(order, smoothing=smoothing).fit(lines)
    target = whole.counts[0] + int(share * sum(whole.counts[1:]))
    small = tg.LanguageModel(order, smoothing=smoothing, ngrams=target).fit(lines)
    assert_sound(small, whole, target)
    if smoothing != "mle":
        assert math.isfinite(small.perplexity(["e d c zebra b a a", ""]))


def simulated(model, steps):
    """The chance of each n-gram's ending at a token, after so many words from the unigrams."""
    after = cache(lambda history: distribution(model, history))
    histories = {(): 1.0}
    for _ in range(steps + 1):
        ends, later = Counter(), Counter()
        for history, chance in histories.items():
            for word, prob in after(history).items():
                gram = (*history, word)
                ends.update({gram[start:]: chance * prob for start in range(len(gram))})
                later[("<s>",) if word == "</s>" else gram[1 - model.order :]] += chance * prob
        histories = later
    return ends


def spelled(levels, words):
    grams = [[(word,) for word in words]]
    for level in levels[1:]:
        links = zip(level.oldest.tolist(), level.suffix.tolist(), strict=True)
        grams.append([(words[oldest], *grams[-1][suffix]) for oldest, suffix in links])
    return grams


@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "katz", "witten-bell"])
def test_expected_counts_are_those_of_the_model_run_forward(smoothing, tiny_shards):
    model = tg.LanguageModel(4, smoothing=smoothing).fit(zipf_lines(150, words=5))
    levels, ends = likeliest_ngrams(model.tables, 10**6, 2), simulated(model, 5)
    grams = spelled(levels, model.vocabulary)
    assert {gram for level in grams for gram in level} == entries_of(model).keys()
    for own, expected in zip(grams, from_model.stationary_counts(levels), strict=True):
        assert expected.counts == pytest.approx([ends[gram] for gram in own], rel=1e-4, abs=1e-7)


def test_pruning_keeps_what_would_add_most_relative_entropy():
    model = tg.LanguageModel(2, smoothing="witten-bell").fit(zipf_lines(60, words=8))
    entries, ends, before_last = entries_of(model), simulated(model, 3), simulated(model, 2)

    def cost(context, word):
        before = distribution(model, (context,))
        stored = [w for w in before if (context, w) in entries and w != word]
        backoff = (1 - sum(map(before.get, stored))) / (1 - sum(ends[w,] for w in stored))
        after = {w: before[w] if w in stored else backoff * ends[w,] for w in before}
        lacked = [w for w in before if (context, w) not in entries]
        scale = sum(map(before.get, lacked)) / sum(ends[w,] for w in lacked)
        before |= {w: scale * ends[w,] for w in lacked}
        weight = before_last["</s>" if context == "<s>" else context,]
        return weight * sum(p * math.log(p / after[w]) for w, p in before.items())

    ranked = sorted((gram for gram in entries if len(gram) == 2), key=lambda gram: -cost(*gram))
    kept = entries_of(model.pruned(ngrams=model.counts[0] + 20))
    assert {gram for gram in kept if len(gram) == 2} == set(ranked[:20])


def test_fitting_comes_closer_to_the_whole_model_than_keeping_its_probabilities(model):
    pruned, whole = model.pruned(ngrams=300), entries_of(model)
    kept = {gram: 10 ** whole[gram][0] for gram in entries_of(pruned)}

    @cache
    def backoff(context):
        words = [gram[-1] for gram in kept if gram[:-1] == context]
        left = 1 - sum(kept[(*context, word)] for word in words)
        return left / (1 - sum(kept[(*context[1:], word)] for word in words))

    def prob(gram):
        return kept[gram] if gram in kept else backoff(gram[:-1]) * prob(gram[1:])

    text = model.sample(1500)
    rows = [("<s>", *line.split(), "</s>") for line in text]
    unfitted = sum(
        math.log10(prob(r[max(i - 3, 0) : i + 1])) for r in rows for i in range(1, len(r))
    )
    assert unfitted < pruned.score(text).sum() < model.score(text).sum()


def test_only_the_likeliest_ngrams_need_be_looked_at(lines, tiny_shards, monkeypatch):
    model, text = tg.LanguageModel(4).fit(lines), zipf_lines(400, seed=1)
    levels = likeliest_ngrams(model.tables, 1000, 2)
    grams = spelled(levels, model.vocabulary)
    assert 900 < sum(map(len, grams[1:])) < 1200 < sum(model.counts) / 4
    for level, own, lower in zip(levels[1:], grams[1:], grams, strict=False):
        assert [lower[row] for row in level.prefix] == [gram[:-1] for gram in own]
    from_all = model.pruned(ngrams=300)
    monkeypatch.setattr(from_model, "_MORE_CANDIDATES", 400)
    assert_sound(from_some := model.pruned(ngrams=300), model, 300)
    assert from_some.perplexity(text) < 1.02 * from_all.perplexity(text)


@pytest.mark.parametrize("options", [{"order": 5}, {"order": 7, "unit": "characters"}])
def test_shards_and_spilling_change_nothing(options, lines, request, tmp_path, monkeypatch):
    lines = lines[:300] + ["the same line again"] * 200
    model = tg.LanguageModel(**options, ngrams=900, temp_dir=tmp_path)
    expected = entries_of(model.fit(lines))
    assert len(expected) > 880
    for fixture in ("tiny_shards", "spilling"):
        request.getfixturevalue(fixture)
    for module in (from_counts, sharded_refit):
        monkeypatch.setattr(module, "REBUILT", 0)
    assert_same_entries(entries_of(model.fit(lines)), expected, 2e-3)
    assert len(model.tables.entries_in) > 10 and not os.listdir(tmp_path)


@pytest.mark.parametrize("command", ["prune", "train"])
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("m.tgm", ""),
        ("m.tgm", "--quantise 8"),
        ("m.binary", ""),
        ("m.binary", "--layout probing"),
        ("m.arpa", ""),
        ("m.arpa.gz", ""),
    ],
)
def test_a_size_is_that_of_the_file_written(command, name, flags, model, lines, cli, tmp_path):
    model.save(tmp_path / "whole.tgm")
    (tmp_path / "text.txt").write_text("\n".join(lines))
    source = ["whole.tgm"] if command == "prune" else ["text.txt", "--order", 4]
    source[0], output = tmp_path / source[0], tmp_path / name
    cli("lm", command, *source, "-o", output, "--max-size", "20kB", *flags.split())
    assert 19_000 < output.stat().st_size <= 20_000
    assert sorted(os.listdir(tmp_path)) == sorted([name, "text.txt", "whole.tgm"])


@pytest.mark.parametrize("size", [4000, 20_000, 60_000])
def test_pruning_to_a_size(size, model, tmp_path):
    model.pruned(size=size).save(tmp_path / "m.tgm")
    assert size - 1500 < (tmp_path / "m.tgm").stat().st_size <= size


def test_many_shards_keep_to_the_size_too(lines, tiny_shards, monkeypatch, tmp_path):
    for module in (from_counts, sharded_refit):
        monkeypatch.setattr(module, "REBUILT", 0)
    tg.LanguageModel(4, max_size="120kB").fit_to_file(lines, tmp_path / "m.tgm")
    assert 100_000 < (tmp_path / "m.tgm").stat().st_size <= 120_000


def test_a_model_that_fits_is_left_whole(model, lines):
    for within in ({"ngrams": sum(model.counts)}, {"size": "1MB", "saved_as": "m.arpa"}):
        assert entries_of(model.pruned(**within)) == entries_of(model)
    for within in ({"ngrams": sum(model.counts)}, {"max_size": "1MB"}):
        assert entries_of(tg.LanguageModel(4, **within).fit(lines)) == entries_of(model)


def test_impossible_targets_are_refused(model, lines):
    for target, message in [
        ({}, "one target"),
        ({"ngrams": 3}, "alone"),
        ({"size": "1k"}, "alone"),
        ({"size": 1000, "saved_as": "m.arpa"}, "alone"),
    ]:
        with pytest.raises(tg.InputError, match=message):
            model.pruned(**target)
    for target, message in [
        ({"ngrams": 3}, "alone"),
        ({"max_size": "1k"}, "alone"),
        ({"max_size": "big"}, "not a size"),
        ({"max_size": "1M", "ngrams": 99}, "one way"),
        ({"prune": (0, 1), "ngrams": 99}, "one way"),
    ]:
        with pytest.raises(tg.InputError, match=message):
            tg.LanguageModel(**target).fit(lines)


def test_hard_pruning_leaves_a_valid_file(tmp_path):
    by_count = tg.LanguageModel(3, prune=(0, 1)).fit(["a b c a b d"])
    for model in (by_count, tg.LanguageModel(3).fit(["a b c a b d"]).pruned(ngrams=8)):
        model.save(tmp_path / "m.arpa")
        entries = read_arpa((tmp_path / "m.arpa").read_text())
        assert len(entries) == 8 and {("<s>",), ("</s>",)} < entries.keys()
        assert_closed(entries)
        assert_normalised(tg.load(tmp_path / "m.arpa"))


def test_both_ways_beat_pruning_by_count_on_the_penn_treebank(data_folder):
    corpus, dev = data_folder / "ptb/train.txt.xz", data_folder / "ptb/dev.txt.xz"
    by_count = tg.LanguageModel(4, prune=(0, 2, 4, 6)).fit(corpus)
    ngrams, theirs = sum(by_count.counts), by_count.perplexity(dev)
    assert tg.LanguageModel(4, ngrams=ngrams).fit(corpus).perplexity(dev) < 0.97 * theirs
    assert tg.LanguageModel(4).fit(corpus).pruned(ngrams=ngrams).perplexity(dev) < 0.97 * theirs


def test_other_tools_models_can_be_pruned(data_folder):
    for path in sorted((data_folder / "arpa").iterdir()):
        model = tg.load(path)
        pruned = model.pruned(ngrams=model.counts[0] + sum(model.counts[1:]) // 3)
        entries = entries_of(pruned)
        assert_closed(entries)
        for context in [g for g in entries if len(g) < model.order and g[-1] != "</s>"][::150]:
            assert np.sum(list(distribution(pruned, context).values())) == pytest.approx(
                1, abs=1e-4
            )
