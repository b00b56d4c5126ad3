import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tallygram as tg
from tests.lm.corpora import distribution, entries_of, zipf_lines
from tests.lm.reference import backed_off


def test_scores_follow_the_definition_of_backing_off(lines, tiny_shards):
    model, test = tg.LanguageModel(4).fit(lines), zipf_lines(200, words=70, seed=5)
    entries, known = entries_of(model), set(model.vocabulary)
    for line, total in zip(test, model.score(test), strict=True):
        words = ("<s>", *(w if w in known else "<unk>" for w in line.split()), "</s>")
        tokens = model.score_tokens(line)
        assert [token.token for token in tokens] == [*line.split(), "</s>"]
        for end, token in enumerate(tokens, 2):
            gram = words[max(0, end - 4) : end]
            assert token.log_prob == pytest.approx(backed_off(entries, gram), abs=1e-5)
            assert token.order == max(n for n in range(1, len(gram) + 1) if gram[-n:] in entries)
            matched = entries[gram[-token.order :]][0]
            assert token.log_prob == pytest.approx(matched + sum(token.backoffs), abs=1e-5)
            assert token.oov == (gram[-1] == "<unk>")
        assert total == pytest.approx(sum(token.log_prob for token in tokens))


def test_a_document_pools_its_lines(model):
    parts = model.score(["w1 w2", "", "w3", None])
    assert model.score("w1 w2\n\nw3\n") == pytest.approx(parts[:3].sum())
    assert parts[1] == parts[3]


def test_perplexity_with_and_without_unknown_words(model, caplog):
    tokens = model.score_tokens("w1 zebra w2")
    result = model.evaluate(["w1 zebra w2"])
    assert result.perplexity == pytest.approx(10 ** -np.mean([t.log_prob for t in tokens]))
    known = [t.log_prob for t in tokens if not t.oov]
    assert result.perplexity_without_oov == pytest.approx(10 ** -np.mean(known))
    assert "25.0% of the tokens are unknown" in caplog.text
    with pytest.raises(tg.InputError, match="no text"):
        model.perplexity([])
    assert model.score([]).shape == (0,)


def test_a_context_opens_a_sentence_only_if_it_says_so(model):
    assert model.prob("w2", "<s> w1") == pytest.approx(
        10 ** model.score_tokens("w1 w2")[1].log_prob
    )
    assert model.prob("w2", "w1") == model.prob("w2", ["w1"]) != model.prob("w2", ["<s>", "w1"])
    assert model.prob("zebra") == model.prob("<unk>") > 0
    with pytest.raises(tg.InputError, match="one token"):
        model.prob("w1 w2")


@pytest.mark.parametrize("text", ["", "w1", "w1 w2 w1 w1 w3", "zebra", "w59 w58"])
def test_completions_are_the_likeliest_words(model, text):
    expected = distribution(model, ("<s>", *text.split()))
    del expected["<unk>"]
    found = model.complete(text, 999)
    assert dict(found) == pytest.approx(expected, rel=1e-5)
    assert [p for _, p in found] == sorted((p for _, p in found), reverse=True)
    assert model.complete(text, 3) == found[:3]


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_samples_follow_the_distribution(model, temperature):
    drawn = Counter(model.sample(1500, "w1", max_tokens=1, temperature=temperature))
    weights = {word: p ** (1 / temperature) for word, p in model.complete("w1", 999)}
    for word, _ in model.complete("w1", 4):
        share = drawn["w1" if word == "</s>" else f"w1 {word}"] / 1500
        assert share == pytest.approx(weights[word] / sum(weights.values()), abs=0.04)


def test_sampling_is_seeded_and_checks_its_arguments(model):
    assert model.sample(5, seed=1) == model.sample(5, seed=1) != model.sample(5, seed=2)
    for bad in ({"temperature": -1}, {"temperature": float("nan")}, {"count": 1.5}):
        with pytest.raises(tg.InputError, match=next(iter(bad))):
            model.sample(**bad)


def test_a_model_survives_saving_pickling_and_threads(model, lines, tmp_path):
    expected = model.score(lines).tolist()
    model.save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm", threads=3)
    assert loaded.score(lines * 40).tolist() == expected * 40
    for copy in (pickle.loads(pickle.dumps(m)) for m in (model, loaded)):
        assert copy.score(iter(lines)).tolist() == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(loaded.score, lines)) == expected
