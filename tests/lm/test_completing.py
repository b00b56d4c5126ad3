"""Finishing words, looking ahead, and the cache model."""

import json
import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm import cache as cache_module
from tallygram.lm import model as model_module
from tallygram.lm.cache import CACHES
from tallygram.lm.complete import TypedText
from tallygram.lm.vocabulary import Vocabulary
from tests.lm.corpora import distribution, zipf_lines

NEWS = ["the united states is large"] * 90 + ["they met at st . paul station", "a st . a stable"]


@pytest.fixture(scope="module")
def news():
    return tg.LanguageModel(3).fit(NEWS)


def words(suggestions):
    return [word for word, _ in suggestions]


@given(st.lists(st.text("abé", min_size=1, max_size=12)), st.text("abé", min_size=1, max_size=11))
def test_words_are_found_by_their_start(listed, prefix):
    vocabulary = Vocabulary(1)
    vocabulary.add(" ".join([*listed, prefix, prefix + "a"]).encode())
    typed = TypedText(vocabulary, None, [])
    found = map(typed.word, typed.starting_with(prefix))
    assert list(found) == [word for word in vocabulary.words if word.startswith(prefix)]


@pytest.mark.parametrize("saving", [None, {}, {"layout": "probing"}])
@pytest.mark.parametrize("text", ["w", "w1 w1", "w2 w1 w1 w5", "zebra w3"])
def test_endings_share_the_probability_of_the_words_that_start_so(model, text, saving, tmp_path):
    *context, prefix = text.split()
    expected = distribution(model, ("<s>", *context))
    expected = {word: p for word, p in expected.items() if word.startswith(prefix)}
    if saving is not None:
        model.save(tmp_path / "m.bin", **saving)
        model = tg.load(tmp_path / "m.bin")
    found, total = model.complete(text, 99, partial=True), sum(expected.values())
    assert dict(found) == pytest.approx({word: p / total for word, p in expected.items()}, 1e-5)
    assert found == sorted(found, key=lambda pair: -pair[1])
    assert model.complete(text.split(), 2, partial=True) == found[:2]


def test_a_last_word_is_finished_only_where_it_is_unlikely_as_it_stands(news):
    assert words(news.complete("the united st", 1)) == ["states"]
    assert words(news.complete("the unit", 5)) == ["united"]
    for whole in ("they met at st", "the united st ", ["the", "united", "st"]):
        assert words(news.complete(whole, 1)) == ["."]
    assert set(words(news.complete("they met at st", partial=True))) == {
        *("st", "states", "station", "stable")
    }
    assert news.complete("the zebra") == news.complete("the zebra ")
    assert news.complete("the zebra", partial=True) == news.complete("the <", partial=True) == []
    assert news.complete("the ", partial=True) == news.complete("the ")


def test_a_typed_word_is_split_as_the_model_splits():
    assert words(tg.LanguageModel(3, tokenise=True).fit(NEWS).complete("The United ST", 1)) == [
        "states"
    ]
    letters = tg.LanguageModel(6, unit="characters").fit(NEWS)
    assert words(letters.complete("the united st", 1, ahead=7)) == ["ates is"]
    with pytest.raises(tg.InputError, match="model of words"):
        letters.complete("the", partial=True)


def test_phrases_are_the_likeliest_of_their_length(model):
    first, expected = dict(model.complete("w1 ", 99)), {}
    for word, p in first.items():
        following = [("", 1)] if word == "</s>" else model.complete(f"w1 {word} ", 99)
        expected |= {f"{word} {after}".strip(): p * q for after, q in following}
    best = sorted(expected, key=expected.get, reverse=True)[:5]
    assert dict(model.complete("w1 ", 5, ahead=2)) == pytest.approx({p: expected[p] for p in best})


def test_the_command_finishes_a_word_and_looks_ahead(news, cli, tmp_path):
    news.save(path := tmp_path / "m.tgm", quantise=8)
    outcome = cli("lm", "complete", path, "the united st")
    assert outcome.out.split()[0] == "states"
    assert "end the text with a space" in outcome.err
    flags = "--ahead", 10**9, "--partial", "--json", "--top-k", 1
    found = json.loads(cli("lm", "complete", path, "the u", *flags).out)
    assert found[0]["word"] == "united states is large </s>"


def reference_prob(model, weights, history, word):
    """The definition, for a history of tokens with their markers."""
    known = set(model.vocabulary)
    learned = set(history) - known
    word = word if word in known | learned else "<unk>"
    static = model.prob(word, history[len(history) - history[::-1].index("<s>") - 1 :])
    if word == "<unk>" or word in learned:
        static *= (len(known) if word == "<unk>" else 1) / (len(known) + len(learned))
    above, below = static, 1
    for (order, half_life, prior, _), weight in zip(CACHES, weights, strict=True):
        context = history[len(history) - order + 1 :]
        followers = [
            (history[i], 0.5 ** ((len(history) - i) / half_life))
            for i in range(order - 1, len(history))
            if history[i] != "<s>" and history[i - order + 1 : i] == context
        ]
        total = sum(count for _, count in followers)
        above += weight * sum(count for w, count in followers if w == word) / (total + prior)
        below += weight * total / (total + prior)
    return above / below


DIARY = ["w1 zebra w2 zebra <unk>", *zipf_lines(25, words=70, seed=9), "w1 zebra yak w2 yak"]


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_each_token_is_scored_from_the_earlier_ones_alone(model, block_bytes, monkeypatch):
    monkeypatch.setattr(model_module, "_BLOCK_BYTES", block_bytes)
    cached, history, probs = tg.CacheModel(model), [], []
    for line in DIARY:
        history.append("<s>")
        for end, word in enumerate([*line.split(), "</s>"]):
            probs.append(reference_prob(model, cached.weights_, history, word))
            context = " ".join(["<s>", *line.split()[:end]])
            assert cached.prob(word, context) == pytest.approx(probs[-1], rel=1e-5)
            history.append(word)
        cached.add(line)
    fresh, static = tg.CacheModel(model), model.evaluate(DIARY)
    for _ in range(2):  # Evaluating teaches it nothing.
        result = fresh.evaluate(DIARY)
        assert result.perplexity == pytest.approx(np.exp(-np.log(probs).mean()), rel=1e-5)
        assert (result.tokens, result.oov) == (static.tokens, static.oov)
    rest = np.exp(-np.log(probs[6:]).mean())
    assert fresh.add(DIARY[:1]).perplexity(DIARY[1:]) == pytest.approx(rest, rel=1e-5)


def test_the_caches_probabilities_sum_to_one(model):
    for added, context in product([[], DIARY], ["", "<s>", "w1 zebra", "<s> gnu w1 gnu"]):
        cached = tg.CacheModel(model).add(added)
        every = {*model.vocabulary, *" ".join([*added, context]).split()}
        assert sum(cached.prob(word, context) for word in every) == pytest.approx(1, abs=1e-5)


def test_new_words_are_suggested_and_outlast_the_history(model, monkeypatch):
    cached = tg.CacheModel(model).add(DIARY)
    suggested = dict(cached.complete("w1 ", 999))
    assert suggested == pytest.approx({word: cached.prob(word, "<s> w1") for word in suggested})
    assert "zebra" in words(cached.complete("w1 "))
    assert "zebra yak" in words(cached.complete("w1 ze", 4, ahead=2))
    assert words(cached.complete("a gnu\nthe gn")) == ["gnu"]
    assert cached.complete("the gn", partial=True) == []
    monkeypatch.setattr(cache_module, "_REMEMBERED", 5)
    copy = pickle.loads(pickle.dumps(cached.add(["w1 w2 w3 w4"])))
    assert copy.complete("ze") == [("zebra", pytest.approx(1))]
    assert b"tallygram.lm" not in pickle.dumps(cached)


def test_dev_text_sets_the_weights_and_is_not_learned(model):
    unrelated = zipf_lines(300, seed=7)
    repetitive = [line for line in zipf_lines(100, seed=8) for _ in range(3)]
    for dev in (unrelated, repetitive):
        assert tg.CacheModel(model, dev).perplexity(dev) < tg.CacheModel(model).perplexity(dev)
    tuned = tg.CacheModel(model, [*repetitive, "zebra"])
    assert sum(tuned.weights_) > 3 * sum(tg.CacheModel(model, unrelated).weights_)
    assert tuned.complete("ze", partial=True) == []
    with pytest.raises(tg.InputError, match="empty"):
        tg.CacheModel(model, [])


def test_the_command_measures_with_a_cache(model, cli, tmp_path):
    path, text, dev = tmp_path / "m.tgm", tmp_path / "text.txt", tmp_path / "dev.txt"
    model.save(path)
    text.write_text("\n".join(DIARY) + "\n")
    dev.write_text("w1 w2\nw1 w2\n")
    for flags, tuning in (([], None), (["--dev", dev], ["w1 w2"] * 2)):
        found = json.loads(cli("lm", "perplexity", path, text, "--cache", "--json", *flags).out)
        assert found["perplexity"] == pytest.approx(tg.CacheModel(model, tuning).perplexity(DIARY))
    assert "Add --cache" in cli("lm", "perplexity", path, text, "--dev", dev, status=2).err
    refused = cli("lm", "perplexity", path, text, "--cache", "--dev", text, status=2)
    assert "also being scored" in refused.err
