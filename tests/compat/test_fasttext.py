import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tallygram as tg
from tallygram.compat import fasttext
from tests.compat.fasttext_models import MODELS
from tests.compat.peers import lid_176

SETTINGS = {
    "softmax": ({}, None),
    "hs-subwords": ({"loss": "hs", "minn": 2, "maxn": 5}, None),
    "ova-trigrams": ({"loss": "ova", "wordNgrams": 3}, None),
    "ns-prefix": ({"loss": "ns", "label": "#"}, None),
    "quantised": ({"wordNgrams": 2}, {"dsub": 3}),
    "pruned": ({"loss": "hs", "wordNgrams": 2, "maxn": 3}, {"cutoff": 700, "qnorm": True}),
    "quantised-output": ({"classes": 260}, {"qout": True, "qnorm": True}),
}


def write_examples(path, count, classes=6, prefix="__label__", several=False, seed=0):
    """Each label has words of its own, in three scripts. Returns the texts."""
    draw, texts, lines = random.Random(seed), [], []
    for row in range(count):
        labels = [row % classes] + [draw.randrange(classes)] * (several and row % 2)
        words = [f"{draw.choice(['w', 'слово', '字'])}{label}" for label in labels * 3]
        words += [f"noise{draw.randrange(300)}" for _ in range(draw.randrange(6))]
        draw.shuffle(words)
        texts.append(" ".join(words))
        lines.append(" ".join([*(f"{prefix}c{label}" for label in labels), texts[-1]]))
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return texts


@pytest.fixture(scope="module", params=SETTINGS)
def trained(request, tmp_path_factory):
    """A model that fastText trained, as each library loads it; a test file; and its texts."""
    real, folder = pytest.importorskip("fasttext"), tmp_path_factory.mktemp("fasttext")
    settings, quantising = SETTINGS[request.param]
    settings = {"dim": 10, "bucket": 1000, "epoch": 20, "lr": 0.5, **settings}
    shape = settings.pop("classes", 6), settings.get("label", "__label__"), "ova" in request.param
    write_examples(folder / "train.txt", 1500, *shape)
    texts = write_examples(folder / "test.txt", 300, shape[0] + 1, *shape[1:], seed=1)
    # With fewer than ten threads, fastText leaves part of its matrix uninitialised.
    model = real.train_supervised(str(folder / "train.txt"), thread=10, verbose=0, **settings)
    if quantising:
        model.quantize(**quantising)
    model.save_model(path := str(folder / "model"))
    texts += ["", "w1 </s> w2 w2", "#c1 __label__c1 w2", "w1\tw2\vw2\0w3\r", "w0 " * 300]
    return real.load_model(path), fasttext.load_model(path), str(folder / "test.txt"), texts


def assert_same_predictions(theirs, ours, texts, k, threshold):
    """Rounding may put a logit on the next step of fastText's sigmoid, or swap two near ties."""
    rows = zip(
        ours.predict(texts, k, threshold)[0],
        ours.predict(texts, k, threshold)[1],
        texts,
        strict=True,
    )
    differing = 0
    for labels, values, text in rows:
        expected = theirs.f.predict(text + "\n", k, threshold, "strict")
        assert values.dtype == np.float32
        assert values == pytest.approx([value for value, _ in expected], abs=1 / 120)
        close = values == pytest.approx([value for value, _ in expected], abs=1e-5)
        likely = [label for value, label in expected if value > 1e-3]
        differing += not close or labels[: len(likely)] != likely
    assert differing <= len(texts) // 100


@pytest.mark.parametrize(("k", "threshold"), [(1, 0.0), (3, 0.0), (-1, 0.0), (-1, 0.2), (999, 0.9)])
def test_predictions_match_fasttext(trained, k, threshold):
    theirs, ours, _, texts = trained
    assert_same_predictions(theirs, ours, texts, k, threshold)


def test_the_predictor_matches_fasttext(trained):
    theirs, ours, _, texts = trained
    texts = [text for text in texts if "</s>" not in text]
    labels, values = theirs.predict(texts)
    best = ours.predictor.decide(texts, top_k=1)
    agree = np.isclose(best.probabilities[:, 0], np.ravel(values), rtol=0, atol=1e-4)
    agree &= np.array(ours.labels)[best.indices[:, 0]] == np.ravel(labels)
    assert agree.mean() > 0.99


def test_other_calls_match_fasttext(trained):
    theirs, ours, path, texts = trained
    for k, threshold in [(1, 0.0), (2, 0.1)]:
        assert ours.test(path, k, threshold) == pytest.approx(
            theirs.test(path, k, threshold), abs=0.01
        )
    expected = theirs.test_label(path)
    for label, scores in ours.test_label(path).items():
        assert scores.keys() == expected[label].keys()
        for name in ("precision", "f1score"):
            assert scores[name] == pytest.approx(expected[label][name], abs=0.03, nan_ok=True)
    for name in ("get_words", "get_labels"):
        (items, counts), (wanted, wanted_counts) = (getattr(m, name)(True) for m in (ours, theirs))
        assert (items, counts.tolist()) == (wanted, wanted_counts.tolist())
    assert (ours.get_dimension(), ours.is_quantized()) == (10, theirs.is_quantized())
    for text in texts[-20:]:
        vector = ours.get_sentence_vector(text)
        np.testing.assert_allclose(vector, theirs.get_sentence_vector(text), atol=1e-4)
        assert vector.dtype == np.float32


def test_lid_176_matches_fasttext():
    theirs, ours = (
        pytest.importorskip("fasttext").load_model(str(lid_176())),
        fasttext.load_model(lid_176()),
    )
    texts = [
        "Où est la gare ?",
        "Wo ist der Bahnhof?",
        "駅はどこですか",
        "З днем народження",
        "",
        "🙂",
    ]
    texts += theirs.words[1:]
    assert_same_predictions(theirs, ours, texts, 2, 0.0)
    assert ours.predictor.predict(texts[:4]).tolist() == ["fr", "de", "ja", "uk"]
    strongest = dict(ours.predictor.strongest_features(5)["de"])
    assert set(ours.predictor.predict(list(strongest))) == {"de"}
    assert min(strongest.values()) > 5


def test_lid_176_matches_fasttext_on_real_sentences(data_folder):
    from benchmarks.common import read_split

    texts = read_split("langid")[1][0]
    labels, values = pytest.importorskip("fasttext").load_model(str(lid_176())).predict(texts)
    assert fasttext.load_model(lid_176()).predict(texts)[0] == labels
    model = tg.load(lid_176())
    assert [[f"__label__{label}"] for label in model.predict(texts)] == labels
    # fastText adds 0.00001 at each of the tree's levels, and we do not.
    np.testing.assert_allclose(model.predict_proba(texts).max(axis=1), np.ravel(values), atol=2e-4)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "train.txt"
    write_examples(path, 300, prefix="@")
    return fasttext.train_supervised(str(path), label_prefix="@", thread=0, pretrainedVectors=None)


@pytest.fixture(params=["own", "subwords"])
def model(request, tmp_path):
    if request.param == "own":
        return request.getfixturevalue("own")
    return fasttext.load_model(MODELS[request.param].write(tmp_path / "m.bin"))


def test_return_shapes(model):
    labels, values = model.predict("w1 good", k=2)
    assert (type(labels), len(labels), values.dtype, values.shape) == (tuple, 2, np.float64, (2,))
    assert values[0] >= values[1]
    many_labels, many_values = model.predict(["w1 good", ""], k=2)
    assert many_labels[0] == list(labels)
    assert (many_values[0].dtype, many_values[0].tolist()) == (np.float32, pytest.approx(values))
    assert model.predict("w1 good")[0] == labels[:1]
    assert model.predict("w1", threshold=2)[0] == ()
    assert model.predict(["w1"], threshold=2)[0] == [[]]
    assert model.predict([]) == ([], [])
    assert model.get_sentence_vector("w1").shape == (model.get_dimension(),)
    assert len(model.get_labels(include_freq=True)[1]) == len(model.labels)


def test_mistakes_raise_what_fasttext_raises(model, tmp_path):
    for arguments in [("a\nb",), (["a", "b\n"],), ("a", 0)]:
        with pytest.raises(ValueError, match=r"one line at a time|1 or higher"):
            model.predict(*arguments)
    for call in (fasttext.load_model, fasttext.train_supervised, model.test):
        with pytest.raises(ValueError, match="cannot be opened"):
            call(str(tmp_path / "absent"))
    with pytest.raises(TypeError, match="unexpected keyword argument 'epochs'"):
        fasttext.train_supervised("train.txt", epochs=3)


def test_threads_give_the_same_results(model):
    texts = [f"w{number % 7} good {'bad ' * (number % 5)}" for number in range(10_000)]
    labels, values = model.predict(texts, k=2, threshold=0.1)
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(lambda text: model.predict(text, 2, 0.1), texts[-500:]))
    assert [list(row) for row, _ in singly] == labels[-500:]
    np.testing.assert_allclose(
        np.hstack([v for _, v in singly]), np.hstack(values[-500:]), atol=1e-6
    )


def test_training_saving_and_quantising(own, tmp_path):
    write_examples(test := tmp_path / "test.txt", 70, classes=7, prefix="@", seed=1)
    assert own.test(test) == (60, 1, 1)
    assert own.test_label(test, k=6)["@c0"] == pytest.approx(
        {"precision": 1 / 6, "recall": 1, "f1score": 2 / 7}
    )
    assert (own.lr, own.label, "w1" in own.words) == (0.1, "@", True)
    own.save_model(tmp_path / "model")
    again = fasttext.load_model(tmp_path / "model")
    assert (again.labels, again.is_quantized()) == ([f"@c{number}" for number in range(6)], False)
    again.quantize(input=test, retrain=True)
    again.save_model(tmp_path / "model.ftz")
    assert (tmp_path / "model.ftz").stat().st_size < (tmp_path / "model").stat().st_size / 2
    small = fasttext.load_model(tmp_path / "model.ftz")
    assert small.is_quantized()
    assert small.test(test) == (60, 1, 1)


def test_several_labels_and_the_settings_that_count(tmp_path, caplog):
    write_examples(train := tmp_path / "train.txt", 300, several=True)
    write_examples(dev := tmp_path / "dev.txt", 100, several=True, seed=1)
    with open(train, "a") as file:
        file.write("no label\nlabel in__label__side a word __label__rare\n")
    model = fasttext.train_supervised(
        train, 0.5, loss="ova", minCountLabel=2, autotuneValidationFile=dev, autotuneModelSize="50K"
    )
    assert "ignores lr." in caplog.text
    assert len(model.labels) == 6
    assert set(model.predict("w1 w1 w1 w4 w4 w4", -1, 0.5)[0]) == {"__label__c1", "__label__c4"}
    model.save_model(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 50_000


def test_tokenize_matches_fasttext():
    text = "a\tb\0c\xa0d \n\ne"
    assert fasttext.tokenize(text) == pytest.importorskip("fasttext").tokenize(text)


def test_quantize_leaves_what_it_cannot_shrink(tmp_path, caplog):
    (tmp_path / "train.txt").write_text("__label__a love it\n__label__b hate it")
    tiny = fasttext.train_supervised(tmp_path / "train.txt")
    tiny.quantize()
    assert "stays as it is" in caplog.text
    assert tiny.predict("love")[0] == ("__label__a",)


@pytest.mark.parametrize("cutoff", [0, 400])
def test_fasttext_reads_its_own_model_as_we_quantise_and_save_it(trained, tmp_path, cutoff):
    _, original, path, texts = trained
    ours = fasttext.load_model(original.predictor)
    ours.quantize(cutoff=cutoff)
    for model in (original, ours):
        model.save_model(saved := str(tmp_path / "model.ftz"))
        theirs = pytest.importorskip("fasttext").load_model(saved)
        assert_same_predictions(theirs, model, texts, 2, 0.0)
    assert ours.is_quantized() and theirs.is_quantized()
    assert ours.test(path)[1] >= original.test(path)[1] - 0.02


def test_the_inner_object_matches_fasttexts(trained):
    theirs, ours, _, texts = trained
    lines = [text + end for text in texts[-8:] for end in ("", "\n", "\nw3 w3")]
    for line in [*lines, b"w1 caf\xe9\n"]:
        found, expected = (model.f.predict(line, 1, 0.0, "strict") for model in (ours, theirs))
        assert found == [(pytest.approx(p, abs=1 / 120), label) for p, label in expected]
    for part in (lines, lines[1::3]):
        found, expected = (m.f.multilinePredict(part, 1, 0.0, "strict") for m in (ours, theirs))
        assert found[0] == expected[0]


def test_the_inner_object_agrees_with_predict(model):
    labels, values = model.predict("w1 good", 2)
    assert model.f.predict("w1 good\n", 2, 0.0, "strict") == list(zip(values, labels, strict=True))


def test_a_test_files_labels_are_not_part_of_its_texts(tmp_path):
    model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["good", "bad"]))
    line = "__label__bad __label__bad good"
    assert model.predict(line)[0][0] == model.predict([line, ""])[0][0][0] == "__label__good"
    (tmp_path / "test.txt").write_text(line)
    assert model.test(tmp_path / "test.txt") == (1, 0, 0)


def test_bytes_that_are_not_utf_8(tmp_path):
    (path := tmp_path / "train.txt").write_bytes(b"__label__a caf\xe9\n__label__\xe8 caf\xe8\n" * 3)
    assert fasttext.train_supervised(path).test(path) == (6, 1, 1)
    real = pytest.importorskip("fasttext").train_supervised(
        str(path), epoch=200, thread=10, verbose=0
    )
    real.save_model(str(tmp_path / "real.bin"))
    assert (
        fasttext.load_model(tmp_path / "real.bin").test(path) == real.test(str(path)) == (6, 1, 1)
    )
