import json
import math
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.classify.fasttext import tables
from tallygram.classify.fasttext.shrink import quantise
from tallygram.compat import fasttext
from tests.compat.fasttext_models import MODELS, WORDS, Model

PARTS = st.sampled_from(
    [*WORDS[1:], "__label__0", "__label__new", "_", "д", " ", "\t", "\0", "\xa0"]
)
TEXTS = st.lists(
    PARTS
    | st.just(" ")
    | st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=4)
).map("".join)
SAMPLES = ["not good", "", "a café 猫 unseen __label__1 bad", "good " * 400 + "y" * 900]


@pytest.fixture(scope="module", params=MODELS)
def pair(request, tmp_path_factory):
    reference = MODELS[request.param]
    return reference, fasttext.load_model(reference.write(tmp_path_factory.mktemp("m") / "m.bin"))


@given(text=TEXTS | st.sampled_from(SAMPLES))
def test_predictions_match_the_reference(pair, text):
    reference, model = pair
    expected = reference.probabilities(text)
    for texts in ([text], [text, ""]):
        np.testing.assert_allclose(model.predictor.predict_proba(texts)[0], expected, atol=3e-5)
    np.testing.assert_allclose(model.get_sentence_vector(text), reference.vector(text), atol=1e-4)
    labels, probabilities = model.predict(text, k=3)
    assert probabilities == pytest.approx(np.sort(expected)[::-1][: len(labels)], abs=1e-4)
    assert probabilities == pytest.approx(expected[[int(x[9:]) for x in labels]], abs=1e-4)


def test_line_breaks_and_markers_are_ordinary_text_for_the_predictor(pair):
    reference, model = pair
    texts = ["good\nbad", "good </s> bad"]
    expected = [reference.probabilities(text) for text in texts]
    np.testing.assert_allclose(model.predictor.predict_proba(texts), expected, atol=3e-5)
    assert model.predictor.scores(["", " \n", "good"]).known.tolist() == [False, False, True]


def test_saving_and_pickling_change_nothing(pair, tmp_path):
    _, model = pair
    model.save_model(tmp_path / "saved")
    for again in (fasttext.load_model(tmp_path / "saved"), pickle.loads(pickle.dumps(model))):
        assert repr(again.predict(SAMPLES, -1)) == repr(model.predict(SAMPLES, -1))
        assert (again.words, again.is_quantized()) == (WORDS, pair[0].quantised)
        assert again.predictor.info() == model.predictor.info()


@pytest.mark.parametrize("text", SAMPLES[:3])
def test_shares_leave_only_the_line_end_to_the_bias(pair, text):
    reference, model = pair
    explained = model.predictor.explain(text, "0")
    assert explained.score == pytest.approx(model.predictor.scores([text]).values[0, 0], abs=1e-5)
    assert [text[s.start : s.end] for s in explained.shares] == text.replace(
        "__label__1", ""
    ).split()
    if reference.word_ngrams == 1:
        logits = reference.output @ reference.input[0] / len(reference.features(text))
        alone = Model(**{name: getattr(reference, name) for name in reference.__dataclass_fields__})
        alone.vector = lambda _: reference.input[0] / len(reference.features(text))
        expected = math.log(alone.probabilities("")[0]) if reference.loss == "hs" else logits[0]
        assert explained.bias == pytest.approx(expected, abs=1e-3)


def test_a_bigram_is_shared_by_its_two_words(tmp_path):
    reference = Model(word_ngrams=2, buckets=101)
    explained = tg.load(reference.write(tmp_path / "m.bin")).explain("not good", "3")
    first, second, end, pair, last_pair = (
        reference.input[reference.features("not good")] @ reference.output[3] / 5
    )
    expected = [first + pair / 2, second + pair / 2 + last_pair / 2, end + last_pair / 2]
    assert [*(s.share for s in explained.shares), explained.bias] == pytest.approx(
        expected, abs=1e-5
    )


def test_strongest_words_are_those_with_the_highest_scores(tmp_path):
    reference = Model()
    strongest = tg.load(reference.write(tmp_path / "m.bin")).strongest_features(2)
    scores = reference.output @ reference.input.T
    assert [[word for word, _ in row] for row in strongest.values()] == [
        [WORDS[number] for number in np.argsort(-row)[:2]] for row in scores
    ]


@pytest.mark.parametrize(("lines", "multilabel"), [(1000, False), (5, True)])
def test_one_vs_all_is_multilabel_if_it_saw_more_labels_than_lines(tmp_path, lines, multilabel):
    model = tg.load(Model("ova", lines=lines).write(tmp_path / "m.bin"))
    assert isinstance(model.predict(["good"])[0], list) == multilabel


def test_commands_open_the_file(cli, tmp_path):
    reference, data = MODELS["pruned"], tmp_path / "data.txt"
    path, texts = reference.write(tmp_path / "m.ftz"), ["not good", "bad café", "a"]
    labels = [str(reference.probabilities(text).argmax()) for text in texts]
    data.write_text(
        "".join(f"__label__{y} {x}\n" for x, y in zip(texts, labels, strict=True)), "utf-8"
    )
    rows = cli("predict", path, data, "--json").out.splitlines()
    assert [json.loads(row)["label"] for row in rows] == labels
    assert json.loads(cli("evaluate", path, data, "--json").out)["accuracy"] == 1
    assert json.loads(cli("info", path, "--json").out)["loss"] == "hs"
    assert "café" in cli("explain", path, "bad café").out


@pytest.mark.parametrize("name", ["words", "bigrams", "subwords"])
def test_a_large_matrix_is_used_where_it_lies(name, tmp_path, monkeypatch):
    reference = MODELS[name]
    path = reference.write(tmp_path / "m.bin")
    strongest = tg.load(path).strongest_features(2)
    monkeypatch.setattr(tables, "MAX_PRIVATE_BYTES", 0)
    monkeypatch.setattr(tables, "_WORD_ROW_BYTES", 4 * reference.dim * 3)
    model = tg.load(path)
    assert np.shares_memory(model.scorer_.inputs.rows, model.scorer_.model.arrays["input"])
    assert len(model.scorer_.inputs.word_rows) == 3
    texts = [*SAMPLES, " ".join(WORDS[1:] * 90)]
    expected = [reference.probabilities(text) for text in texts]
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=3e-5)
    for label, words in model.strongest_features(2).items():
        assert dict(words) == pytest.approx(dict(strongest[label]), abs=1e-4)


@pytest.mark.parametrize("name", ["bigrams", "subwords", "pruned"])
def test_quantised_weights_stay_within_half_a_step(name, tmp_path):
    reference = MODELS[name]
    small = quantise(tg.load(reference.write(tmp_path / "m.bin"))).scorer_.model
    error = abs(tables.matrix(small, "input")[1](slice(None)) - reference.input).max(axis=1)
    assert (error <= 1.05 * abs(reference.input).max(axis=1) / 15).all()


@pytest.mark.parametrize("kept", [-1, 2000])
def test_shrinking_fits_the_size_and_keeps_the_largest_rows(tmp_path, kept):
    reference = Model(word_ngrams=2, buckets=3000, kept=kept)
    model = tg.load(reference.write(tmp_path / "m.bin"))
    tg.shrink(model, 16_000).save(tmp_path / "m.tgm")
    assert 15_000 < (tmp_path / "m.tgm").stat().st_size <= 16_000
    small = tg.load(tmp_path / "m.tgm").scorer_.model
    buckets = small.arrays["kept_buckets"][:, 0].tolist()
    norms = np.linalg.norm(reference.input[len(WORDS) :], axis=1)
    rows = [reference.rows_of.get(bucket, bucket) for bucket in buckets]
    assert set(rows) == set(np.argsort(-norms)[: len(rows)])
    with pytest.raises(tg.InputError, match="needs at least"):
        tg.shrink(model, 1000)


def with_field(offset, layout, value):
    return lambda data: (
        data[:offset] + struct.pack(layout, value) + data[offset + struct.calcsize(layout) :]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "goes on after"),
        (lambda data: data[:-4] + struct.pack("<f", math.nan), "not a number"),
        (with_field(4, "<i", 13), "format version 13"),
        (with_field(8, "<i", 2**30), "wrong shape"),
        (with_field(36, "<i", 2), "word vectors"),
        (with_field(40, "<i", 0), "buckets"),
    ],
)
@pytest.mark.parametrize("name", ["bigrams", "pruned"])
def test_damage_is_named(tmp_path, name, change, cause):
    (tmp_path / "damaged.bin").write_bytes(change(MODELS[name].data))
    with pytest.raises(tg.InputError, match=f"damaged.bin.*{cause}"):
        tg.load(tmp_path / "damaged.bin")
