import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.compat import kenlm
from tests.compat.kenlm_models import ARPA, FOLDER, WORDS, read_arpa, reference_scores, sentences

NGRAMS = read_arpa(ARPA)
PATHS = [ARPA, *(FOLDER / f"{n}.bin" for n in ("probing", "trie-compressed", "trie-wordless"))]
ODD_WORDS = [*WORDS, "zebra", "<s>", "</s>", "<unk>"]


@pytest.fixture(scope="module", params=PATHS, ids=lambda path: path.stem)
def model(request):
    return kenlm.Model(request.param)


def walk(module, model, words, bos=True):
    """Each word's full score, and the state after it."""
    state, steps = module.State(), []
    (model.BeginSentenceWrite if bos else model.NullContextWrite)(state)
    for word in words:
        after = module.State()
        full = model.BaseFullScore(state, word, after)
        assert model.BaseScore(state, word, module.State()) == full.log_prob
        steps.append(((full.log_prob, full.ngram_length, full.oov), after))
        state = after
    return steps


@given(
    words=st.lists(st.sampled_from(ODD_WORDS), max_size=12), bos=st.booleans(), eos=st.booleans()
)
def test_every_call_matches_the_reference(model, words, bos, eos):
    sentence = " \t".join(words) + "\n"
    expected = np.reshape(reference_scores(NGRAMS, sentence, bos, eos), (-1, 3))
    stepwise = [score for score, _ in walk(kenlm, model, words + ["</s>"] * eos, bos)]
    for scores in (stepwise, list(model.full_scores(sentence, bos, eos))):
        np.testing.assert_allclose(np.reshape(scores, (-1, 3)), expected, atol=1e-5)
    for given_as in (sentence, sentence.encode()):
        assert model.score(given_as, bos, eos) == pytest.approx(expected[:, 0].sum(), abs=1e-4)


@pytest.mark.parametrize("size", [124, 125, 126, 127, 128, 250, 251, 1000])
def test_long_sentences_are_scored_in_parts(model, size):
    words = " ".join(sentences(60, seed=1) * 6).split()[:size]
    for ending, bos in product(["", "  "], [True, False]):
        expected = sum(s for s, _, _ in reference_scores(NGRAMS, " ".join(words), bos))
        assert model.score(" ".join(words) + ending, bos) == pytest.approx(expected, rel=1e-5)


def test_calls_match_kenlm(model):
    real = pytest.importorskip("kenlm")
    theirs = real.Model(model.path)
    assert (model.order, model.path, repr(model)) == (theirs.order, theirs.path, repr(theirs))
    for word in [*ODD_WORDS, "", "the cat", " the", "The", b"cat", "<UNK>"]:
        assert (word in model) == (word in theirs)
    for line in sentences(100, seed=3, words=ODD_WORDS):
        assert model.perplexity(line) == pytest.approx(theirs.perplexity(line), rel=1e-5)


@pytest.mark.parametrize("path", PATHS[1:], ids=lambda path: path.stem)
def test_states_of_a_binary_are_equal_when_kenlms_are(path):
    words = " ".join(sentences(60, seed=3, words=[*WORDS[:4], "zebra"])).split()

    def first_equal(module):
        states = [state for _, state in walk(module, module.Model(str(path)), words)]
        return [states.index(state) for state in states]

    assert first_equal(kenlm) == first_equal(pytest.importorskip("kenlm"))


def test_states_are_values(model):
    (_, first), (_, second) = walk(kenlm, model, ["the", "a"])
    clone = copy.copy(first)
    assert clone == first != second
    assert len({first, clone, copy.deepcopy(first), second}) == 2
    assert (first < second) != (first >= second)
    model.NullContextWrite(clone)
    assert clone == kenlm.State() != first


def test_a_state_from_another_model_is_refused(model, tmp_path):
    tg.LanguageModel(order=2).fit(["a b"]).save(tmp_path / "other.tgm")
    ((_, state),) = walk(kenlm, model, ["the"])
    with pytest.raises(ValueError, match="another model"):
        kenlm.Model(tmp_path / "other.tgm").BaseScore(state, "a", kenlm.State())


@pytest.mark.parametrize(
    ("options", "spaced"),
    [
        ({"order": 1}, "The cat, a dog"),
        ({"order": 12}, "The cat, a dog"),
        ({"unit": "characters"}, "T h e <sp> c a t , <sp> a <sp> d o g"),
        ({"tokenise": True}, "the cat , a dog"),
    ],
)
@pytest.mark.parametrize("name", ["m.tgm", "m.arpa"])
def test_text_is_split_on_white_space_alone_as_in_kenlm(tmp_path, name, options, spaced):
    trained = tg.LanguageModel(**options).fit(sentences(60, seed=1))
    trained.save(tmp_path / name)
    model, line = kenlm.Model(tmp_path / name), "The cat, a dog"
    assert model.score(spaced) == pytest.approx(trained.score(line), abs=1e-4)
    assert model.perplexity(spaced) == pytest.approx(trained.perplexity([line]), rel=1e-5)
    assert len(list(model.full_scores(line, eos=False))) == 4
    ((score, _),) = walk(kenlm, model, ["a"])
    assert score[0] == pytest.approx(model.score("a", eos=False))


def test_threads_and_pickles_give_the_same_scores(model):
    lines = sentences(2000, seed=4)
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(model.score, lines))
    assert shared == list(map(pickle.loads(pickle.dumps(model)).score, lines))


def test_mistakes_raise_what_kenlm_raises(model, tmp_path):
    (tmp_path / "bad.bin").write_bytes(PATHS[1].read_bytes()[:500])
    for name in ("bad.bin", "absent.bin"):
        with pytest.raises(OSError, match=f"Cannot read model.*{name}"):
            kenlm.Model(tmp_path / name, kenlm.Config())
    with pytest.raises(TypeError, match="Cannot convert"):
        model.score(None)


def test_names_are_shadowed_only_on_request():
    program = """
import sys
from importlib import metadata, util
import tallygram.compat.fasttext, tallygram.compat.kenlm
assert not {"fasttext", "kenlm"} & set(sys.modules)
tallygram.compat.install()
import fasttext, kenlm
from fasttext.FastText import _FastText
assert kenlm is tallygram.compat.kenlm and fasttext is tallygram.compat.fasttext
assert _FastText is fasttext.FastText._FastText and util.find_spec("kenlm")
assert "fasttext-numpy2-wheel" in {found.metadata["Name"] for found in metadata.distributions()}
assert metadata.version("fasttext_numpy2_wheel") and metadata.version("numpy")
assert not {"sklearn", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("path", PATHS[:3], ids=lambda path: path.stem)
def test_pyctcdecode_gives_the_same_transcripts(path):
    from benchmarks.pyctcdecode import decode_with

    python = os.environ.get("TALLYGRAM_PYCTCDECODE_PYTHON")
    if not python:
        pytest.skip("TALLYGRAM_PYCTCDECODE_PYTHON does not name a Python that has pyctcdecode")
    lines = [line for line in sentences(40, seed=1) if line.isascii() and "," not in line]
    theirs, ours, alone = (
        decode_with(m, python, path, lines) for m in ("kenlm", "tallygram", "none")
    )
    assert ours["transcripts"] == ours["forked"] == theirs["transcripts"] != alone["transcripts"]
