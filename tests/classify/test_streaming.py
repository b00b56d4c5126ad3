import json

import numpy as np
import pytest

import tallygram as tg
from tallygram.classify.streaming import count as counting
from tallygram.classify.streaming import fit as fitting
from tests.classify.test_auto import noisy_rows


@pytest.fixture(scope="module")
def sorted_file(tmp_path_factory):
    """Several blocks of rows, sorted by label."""
    texts, labels = noisy_rows(50_000, 0)
    rows = sorted(
        f"q{label},{text},{len(set(text))}" for text, label in zip(texts, labels, strict=True)
    )
    path = tmp_path_factory.mktemp("streaming") / "rows.csv"
    path.write_text("\n".join(["label,text,variety", *rows]))
    return path


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """A limit of 1G then leaves 30 MB, whatever the test process holds, and counts are spilled."""
    monkeypatch.setattr(fitting, "resident_memory", lambda: 970_000_000 - fitting._RESERVE)
    monkeypatch.setattr(counting, "_BYTES_PER_KEY", 10_000)


def new_rows():
    texts, labels = noisy_rows(20_000, 1)
    return {"text": texts, "variety": [len(set(text)) for text in texts]}, [f"q{n}" for n in labels]


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli"])
def test_streamed_naive_bayes_is_the_same_model(sorted_file, tmp_path, variant):
    options = {"variant": variant, "min_count": 20, "class_weight": "balanced"}
    plain = tg.NaiveBayes(**options).fit(tg.read(sorted_file, features=["variety"]))
    files = tg.LabelledFiles(sorted_file, features=["variety"])
    streamed = tg.fit_streamed(tg.NaiveBayes(**options), files, "1G", temp_dir=tmp_path)
    rows = new_rows()[0]
    np.testing.assert_allclose(streamed.predict_proba(rows), plain.predict_proba(rows), atol=1e-5)
    assert streamed.strongest_features(5) == plain.strongest_features(5)
    assert list(tmp_path.iterdir()) == []


def test_streamed_maxent_is_as_accurate_on_a_sorted_file(sorted_file):
    plain = tg.MaxEnt(word_ngrams=1).fit(tg.read(sorted_file))
    streamed = tg.fit_streamed(tg.MaxEnt(word_ngrams=1), tg.LabelledFiles(sorted_file), "1G")
    assert streamed.score(*new_rows()) == pytest.approx(plain.score(*new_rows()), abs=0.003)


def test_the_default_chooses_on_a_sample(cli, sorted_file, tmp_path):
    outcome = cli("train", sorted_file, "-o", tmp_path / "m.tgm", "--memory", "1G", "--json")
    assert "On a sample" in outcome.err
    result = tg.evaluate(tg.load(tmp_path / "m.tgm"), *new_rows())
    assert json.loads(outcome.out)["estimate"]["accuracy"] == pytest.approx(
        result.accuracy, abs=0.03
    )
    assert result.accuracy > 0.6


def test_temporary_files_go_on_failure_too(sorted_file, tmp_path):
    with pytest.raises(ValueError, match="no features"):
        tg.fit_streamed(
            tg.MaxEnt(min_count=10**6), tg.LabelledFiles(sorted_file), "1G", temp_dir=tmp_path
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--memory", "10M"], "too small"), (["--memory", "1G", "--model", "nbsvm"], "can stream")],
)
def test_what_cannot_stream_is_refused(cli, sorted_file, tmp_path, flags, cause):
    assert cause in cli("train", sorted_file, "-o", tmp_path / "m.tgm", *flags, status=2).err
