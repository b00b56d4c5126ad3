import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.io.utf8 import Utf8
from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary
from tests.lm.corpora import entries_of

pieces = [
    *"ab é中😀 \t\n\r\v\f\0\x01\xa0",
    "<s>",
    "</s>",
    "<unk>",
    "<UNK>",
    "<sp>",
    "longword",
    " ",
]
texts = st.lists(st.lists(st.sampled_from(pieces), max_size=30).map("".join), max_size=6)


def split(text, unit):
    tokens = []
    for line in text.removesuffix("\n").split("\n"):
        words = re.findall(r"[^ \t\r\v\f\0]+", re.sub("</?s>", " ", line))
        words = ["<unk>" if w == "<UNK>" else w for w in words]
        if unit == "characters":
            words = [c for w in words for c in ["<sp>", *([w] if w == "<unk>" else w)]][1:]
        tokens += ["<s>", *words, "</s>"]
    return tokens


@settings(max_examples=200)
@given(texts, st.sampled_from(["words", "characters"]), st.sampled_from([None, lambda x: x]))
def test_splitting_matches_the_rule(texts, unit, prepare):
    vocabulary, splitter = Vocabulary(4), Splitter(unit, prepare=prepare)
    for grow in (True, False):
        ids, starts = splitter.encode(Utf8.of_texts(texts), vocabulary, grow)
        found = [[vocabulary.words[i] for i in part] for part in np.split(ids, starts)[1:-1]]
        assert found == [split(text, unit) for text in texts]
    assert len(set(vocabulary.words)) == len(vocabulary)


def test_the_vocabulary_grows_and_tells_long_words_apart():
    words = [f"{'x' * (i % 40)}{i}{'y' * (i % 9)}" for i in range(20_000)] + ["z" * 100_000]
    vocabulary = Vocabulary()
    assert vocabulary.add(" ".join(words).encode()).tolist() == list(range(3, len(words) + 3))
    assert vocabulary.words[3:] == words
    assert not vocabulary.ids(" ".join(word + "?" for word in words).encode()).any()


@given(st.lists(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 9))))
def test_key_index_numbers_keys_like_a_dict(batches):
    index, expected = KeyIndex(), {}
    for keys in batches:
        assert index.find(np.array(keys, np.uint64)).tolist() == [expected.get(k, -1) for k in keys]
        numbers = [expected.setdefault(key, len(expected)) for key in keys]
        assert index.add(np.array(keys, np.uint64)).tolist() == numbers


@pytest.mark.parametrize("options", [{}, {"unit": "characters"}, {"tokenise": True}])
def test_wrapped_lines_give_the_same_model_and_scores(options):
    bare = ["the <unk> sat", "the cat sat"]
    wrapped = ["<s> the <unk> sat </s>", "the cat sat"]
    first, second = (tg.LanguageModel(3, **options).fit(lines) for lines in (bare, wrapped))
    assert entries_of(first) == entries_of(second)
    assert first.score(bare).tolist() == first.score(wrapped).tolist()
    assert first.evaluate(bare).oov == 1


@pytest.mark.parametrize("name", ["m.tgm", "m.arpa"])
def test_a_model_remembers_how_it_splits(name, tmp_path):
    tg.LanguageModel(2, tokenise=True).fit(["Hello, World!\nHello again."]).save(tmp_path / name)
    model = tg.load(tmp_path / name)
    assert [t.token for t in model.score_tokens("HELLO,world")] == ["hello", ",", "world", "</s>"]
    assert model.prob("World", "Hello,") == model.prob("world", ["hello", ","]) > 0.3
    tg.LanguageModel(3, unit="characters").fit(["to be", "or not"]).save(tmp_path / name)
    model = tg.load(tmp_path / name)
    assert model.complete("to ", 1)[0][0] == "b"
    assert model.sample(start="to", temperature=0) == ["to be"]


def test_whitespace_is_the_same_in_training_scoring_and_arpa(tmp_path):
    lines = ["a\vb", "a \f b", "a\u00a0b c\r"]
    model = tg.LanguageModel(3).fit(lines)
    model.save(tmp_path / "m.arpa")
    again = tg.load(tmp_path / "m.arpa")
    assert model.vocabulary[3:] == again.vocabulary[3:] == ["a", "b", "a\u00a0b", "c"]
    assert model.evaluate(lines) == again.evaluate(lines)
    assert again.evaluate(lines).oov == 0
