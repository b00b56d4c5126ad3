import json
import subprocess
import sys

import pytest

import tallygram as tg
from tests.lm.corpora import entries_of


@pytest.fixture
def folder(tmp_path, monkeypatch, model, lines):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("\n".join(lines) + "\n")
    model.save("m.tgm")
    return tmp_path


def test_train_and_convert(cli, folder, model):
    summary = json.loads(
        cli("lm", "train", "corpus.txt", "-o", "a.arpa.gz", "--order", 4, "--json").out
    )
    assert summary["ngrams"] == model.counts
    cli("lm", "convert", "a.arpa.gz", "-o", "a.tgm")
    assert entries_of(tg.load("a.tgm")) == entries_of(model)
    assert json.loads(cli("info", "a.tgm", "--json").out)["order"] == 4


def test_train_options(cli, folder, lines):
    flags = "--smoothing interpolated --weights 0.9,0.5 --prune 0,1 --max-words 20 --memory 1G"
    cli("lm", "train", "corpus.txt", "-o", "a.tgm", *flags.split(), "--temp-dir", folder)
    options = {"weights": (0.9, 0.5), "prune": (0, 1), "max_words": 20}
    expected = tg.LanguageModel(smoothing="interpolated", **options).fit(lines)
    assert entries_of(tg.load("a.tgm")) == entries_of(expected)
    flags = "--smoothing add-k --dev corpus.txt"
    assert "Tuned k" in cli("lm", "train", "corpus.txt", "-o", "a.tgm", *flags.split()).err


def test_three_lines_from_standard_input_with_no_final_newline(folder):
    command = [sys.executable, "-m", "tallygram", "lm", "train", "-", "-o", "a.tgm"]
    subprocess.run(command, input=b"a b\nb c\nc a", check=True, capture_output=True)
    assert entries_of(tg.load("a.tgm")) == entries_of(tg.LanguageModel().fit(["a b", "b c", "c a"]))


def test_perplexity_and_scores(cli, folder, model):
    texts = ["w1 </s> zebra", "", "w2"]
    (folder / "test.txt").write_text("\n".join(texts))
    result = json.loads(cli("lm", "perplexity", "m.tgm", "test.txt", "--json").out)
    assert result == vars(model.evaluate(texts))
    assert f"{result['perplexity']:.3f}" in cli("lm", "perplexity", "m.tgm", "test.txt").out
    out = cli("lm", "score", "m.tgm", "test.txt", "--json", "--per-token").out
    rows = list(map(json.loads, out.splitlines()))
    assert [row["log_prob"] for row in rows] == pytest.approx(model.score(texts))
    assert [token["token"] for token in rows[0]["per_token"]] == ["w1", "zebra", "</s>"]


def test_an_infinite_perplexity_is_null_in_json(cli, folder):
    tg.LanguageModel(smoothing="mle").fit(["w1"]).save("mle.tgm")
    assert (
        json.loads(cli("lm", "perplexity", "mle.tgm", "corpus.txt", "--json").out)["perplexity"]
        is None
    )
    out = cli("lm", "score", "mle.tgm", "corpus.txt", "--json", "--per-token").out
    assert "Infinity" not in out and json.loads(out.splitlines()[0])["log_prob"] is None


def test_complete_and_sample_print_no_escape_sequences(cli, folder):
    tg.LanguageModel(2).fit(["go \x1b[2J"] * 9).save("e.tgm")
    assert cli("lm", "complete", "e.tgm", "go", "--top-k", 1).out.split()[0] == "\\x1b[2J"
    assert cli("lm", "sample", "e.tgm", "-n", 2, "--temperature", 0).out == "go \\x1b[2J\n" * 2


def test_compare_prune_and_mix(cli, folder):
    out = cli("lm", "compare", "corpus.txt", "--order", 2).out
    assert "witten-bell" in out and "mean count in the other half" in out
    result = json.loads(cli("lm", "compare", "corpus.txt", "--smoothing", "mle", "--json").out)
    assert result["perplexity"]["mle"][4] is None and len(result["church_gale"]) == 10
    cli("lm", "prune", "m.tgm", "--size", "10kB", "-o", "small.tgm")
    assert (folder / "small.tgm").stat().st_size <= 10_000
    out = cli(
        "lm", "mix", "m.tgm", "small.tgm", "--weights", "3,1", "-o", "mixed.arpa", "--json"
    ).out
    assert json.loads(out)["weights"] == [0.75, 0.25]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train corpus.txt -o corpus.txt", "input too"),
        ("train corpus.txt --word-list m.tgm -o m.tgm", "input too"),
        ("train missing.txt -o a.tgm", "missing.txt"),
        ("train corpus.txt -o nowhere/a.tgm", "no folder"),
        ("train corpus.txt -o a.tgm --memory lots", "not a size"),
        ("convert m.tgm -o m.tgm", "input too"),
        ("perplexity corpus.txt corpus.txt", "not a model"),
        ("prune m.tgm -o a.tgm", "one target"),
        ("mix m.tgm -o a.tgm", "two or more"),
        ("mix m.tgm m.tgm --weights a,b -o a.tgm", "--weights takes numbers"),
        ("compare corpus.txt --smoothing best", "must be among"),
    ],
)
def test_mistakes_get_a_message(command, message, cli, folder):
    assert message in cli("lm", *command.split(), status=2).err
    assert sorted(path.name for path in folder.iterdir()) == ["corpus.txt", "m.tgm"]
