import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.options import SMOOTHER_NAMES
from tests.lm.corpora import contexts_of, corpora, distribution, zipf_lines
from tests.lm.reference import Reference


def assert_matches_reference(lines, order, smoothing, **options):
    model = tg.LanguageModel(order, smoothing=smoothing, **options).fit(lines)
    reference = Reference(lines, order, smoothing, **options)
    seen = list(reference.after)
    unseen = [(*context, "<unk>")[-order:] for context in seen[:5]]
    for context in {*contexts_of(model), *seen, *unseen}:
        found = distribution(model, context)
        assert sum(found.values()) == pytest.approx(1, abs=1e-5), context
        expected = {word: reference.prob(word, context) for word in reference.words}
        assert found == pytest.approx(expected, rel=2e-5, abs=1e-12), context


@pytest.mark.parametrize("smoothing", SMOOTHER_NAMES)
@settings(max_examples=25)
@given(corpora, st.integers(1, 6), st.sampled_from([(0,), (0,), (0, 1), (0, 0, 2)]))
def test_every_context_sums_to_one_and_matches_the_formulas(smoothing, lines, order, prune):
    assert_matches_reference(lines, order, smoothing, prune=prune[:order])


@pytest.mark.parametrize("smoothing", SMOOTHER_NAMES)
def test_estimated_discounts_match_the_formulas_across_shards(smoothing, tiny_shards):
    assert_matches_reference(zipf_lines(300, words=25), 3, smoothing)


@pytest.mark.parametrize("smoothing", SMOOTHER_NAMES)
def test_order_sixteen(smoothing):
    assert_matches_reference([" ".join("abracadabra" * 2), " ".join("cadabra" * 3)], 16, smoothing)


@pytest.mark.parametrize(
    ("smoothing", "options"),
    [
        ("add-k", {"k": 0.03}),
        ("interpolated", {"weights": (0.9, 0.2)}),
        ("kneser-ney", {"discounts": (0.1, 1.0, 0.6)}),
        ("absolute", {"discounts": (0.75,)}),
    ],
)
def test_given_constants(smoothing, options):
    assert_matches_reference(zipf_lines(40, words=9), 3, smoothing, **options)


def test_laplace_by_hand():
    model = tg.LanguageModel(2, smoothing="add-k").fit(["a b", "a a"])
    assert model.prob("b", "a") == pytest.approx((1 + 1) / (3 + 4))
    assert model.prob("b", "zebra") == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("smoothing", "name"),
    [
        ("add-k", "k"),
        ("interpolated", "weights"),
        ("kneser-ney", "discounts"),
        ("absolute", "discounts"),
    ],
)
def test_tuned_constants_are_a_minimum_on_dev(smoothing, name, lines, tiny_shards):
    dev = zipf_lines(200, seed=1)
    tuned = tg.LanguageModel(3, smoothing=smoothing).fit(lines, dev)
    best, found = tuned.perplexity(dev), np.ravel(tuned.summary_[name])
    assert best < tg.LanguageModel(3, smoothing=smoothing).fit(lines).perplexity(dev)
    for factor in (0.9, 1.1):
        nearby = found.copy()
        nearby[-1] = nearby[-1] * factor if name == "k" else min(nearby[-1] * factor, 0.999)
        options = {name: nearby[0] if name == "k" else tuple(nearby)}
        other = tg.LanguageModel(3, smoothing=smoothing, **options).fit(lines)
        assert best <= other.perplexity(dev) * (1 + 1e-6)


@pytest.mark.parametrize("tuning", [False, True])
def test_compare_gives_what_each_trained_model_would(tuning, lines, tiny_shards):
    test, dev = zipf_lines(80, words=70, seed=2), zipf_lines(80, seed=3) if tuning else None
    smoothers = ["absolute", "add-k"] if tuning else SMOOTHER_NAMES
    result = tg.compare_smoothers(lines[:200], test, dev, smoothers, order=3)
    assert list(result.perplexity) == list(smoothers)
    for smoothing, row in result.perplexity.items():
        models = [tg.LanguageModel(n, smoothing=smoothing).fit(lines[:200], dev) for n in (1, 2, 3)]
        assert row == pytest.approx([model.perplexity(test) for model in models], rel=1e-4)
    assert result.oov == models[0].evaluate(test).oov > 0


def test_compare_holds_out_every_tenth_text_by_default(lines):
    rest = [line for i, line in enumerate(lines) if i % 10 != 9]
    assert tg.compare_smoothers(lines, order=2) == tg.compare_smoothers(rest, lines[9::10], order=2)


def test_church_and_gale_table_by_hand():
    table = tg.compare_smoothers(["a a a", "a a b"], ["a"], order=2).church_gale
    # One half has <s> a, a a twice and a </s>; the other <s> a, a a, a b and b </s>.
    assert table[:4] == [(0, 13, 2 / 13), (1, 2, 0.5), (2, 1, 1.0), (3, 0, None)]


@pytest.mark.parametrize("smoothing", SMOOTHER_NAMES)
def test_perplexity_is_finite_wherever_mass_is_reserved(smoothing):
    model = tg.LanguageModel(smoothing=smoothing).fit(["a b", "b c"])
    result = model.evaluate(["c zebra a", ""])
    assert (result.tokens, result.oov) == (5, 1)
    assert math.isfinite(result.perplexity) == (smoothing != "mle")
    assert model.prob("<s>", "a") == 0
    assert "<s>" not in dict(model.complete("a", 99))


@pytest.mark.parametrize(
    ("options", "dev", "message"),
    [
        ({"order": 0}, None, "order must be"),
        ({"smoothing": "good"}, None, "one of modified"),
        ({"k": 2}, None, "but to add-k"),
        ({"smoothing": "interpolated", "weights": (0.5, 2)}, None, "at most 1"),
        ({"order": 2, "prune": (0, 0, 1)}, None, "3 values"),
        ({"prune": (0, 2, 1)}, None, "never fall"),
        ({"prune": (1, 1)}, None, "min_count"),
        ({}, ["a"], "nothing to tune"),
        ({"smoothing": "add-k", "k": 1}, ["a"], "not both"),
        ({"smoothing": "add-k"}, [], "dev text is empty"),
        ({"min_count": 9}, None, "min_count=9"),
        ({"memory": "10M"}, None, "at least"),
        ({"temp_dir": "/no/such/folder"}, None, "temporary files"),
    ],
)
def test_bad_options_are_named(options, dev, message):
    with pytest.raises(tg.InputError, match=message):
        tg.LanguageModel(**options).fit(["a b"], dev)
