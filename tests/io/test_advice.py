"""Advice that the readers print works when it is followed."""

import ast
import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

import tallygram as tg
from tallygram.classify.data import classes
from tallygram.cli.main import make_app, run
from tests.io.samples import CASES, NAMES, SEVERAL, SINGLE, contents, save

PACKAGE = Path(tg.__file__).parent
FLAG = r"(?<![\w!-])--[a-z][a-z\d-]*"
TRAIN, EVALUATE, PREDICT = (
    "train {} -o out.tgm --model naive-bayes --json",
    "evaluate m.tgm {} --json",
    "predict m.tgm {}",
)
PAIRS = [[text, label] for text, (label,) in SINGLE]
TABLE, TEXTS = [["text", "label"], *PAIRS], [text for text, _ in PAIRS]
LINES = "".join(f"{text}\n" for text in TEXTS)
TSV = "text\tlabel\n" + "".join(f"{text} é\t{label}\n" for text, label in PAIRS)


def table(header, row):
    return [header, *(row(n, text, label) for n, (text, label) in enumerate(PAIRS))]


class Advice(NamedTuple):
    says: str  # A part of the message.
    file: str
    content: object
    # Each way to follow it, with the rows and the labels that are then read.
    ways: dict[str, tuple[int, int]]
    command: str = TRAIN


ALL = 24, 3
ADVICE = [
    Advice("If it is UTF-16, add", "t.tsv", TSV.encode("utf-16"), {"--encoding utf-16": ALL}),
    Advice(
        "Name the file's encoding with", "t.tsv", TSV.encode("cp1252"), {"--encoding cp1252": ALL}
    ),
    Advice(
        "Check --encoding",
        "t.tsv",
        TSV.encode("utf-16-le"),
        {"--encoding utf-16-le": ALL},
        TRAIN + " --encoding utf-32",
    ),
    Advice(
        "name another separator with",
        "t.txt",
        TSV.replace("\t", "~").replace(",", ""),
        {"--delimiter '~'": ALL},
    ),
    Advice(
        "--delimiter takes one character",
        "t.tsv",
        TSV,
        {"--delimiter tab": ALL},
        TRAIN + " --delimiter tabs",
    ),
    Advice(
        "one text after all",
        "t.txt",
        "<html> is a tag\n" + LINES,
        {"--delimiter none": (25, 3)},
        PREDICT,
    ),
    Advice(
        "If this is a table",
        "-",
        "".join(f"{y}\t{t}\n" for t, y in PAIRS),
        {"--delimiter tab": ALL},
        PREDICT,
    ),
    Advice(
        "Say which with",
        "t.csv",
        [["What went wrong?"], *([t + end] for t in TEXTS for end in ".!")],
        {"--header": (48, 3), "--no-header": (49, 3)},
        PREDICT,
    ),
    Advice(
        "If it is a row, add",
        "t.csv",
        [["Why did you call us?"], *[["charged"], ["parcel"], ["password"]] * 8],
        {"--no-header": (25, 3)},
        PREDICT,
    ),
    Advice(
        "If it is the header, add",
        "t.csv",
        [["These are the texts of March."], *([t] for t in TEXTS)],
        {"--header": ALL},
        PREDICT,
    ),
    Advice(
        "is unlike those below it",
        "t.csv",
        [
            ["n", "text", "label"],
            ["Nummer", "Anliegen", "Ziel"],
            *([n, *row] for n, row in enumerate(PAIRS)),
        ],
        {"--header-rows 2": ALL, "--header-rows 1": (25, 4)},
    ),
    Advice(
        "is unlike those below it",
        "t.xlsx",
        [["Q1", "Q2"], ["What went wrong?", "Which team?"], *PAIRS],
        {"--header-rows 2": ALL},
    ),
    Advice(
        "Choose one with --sheet",
        "t.xlsx",
        {"May": TABLE, "June": TABLE[:13]},
        {"--sheet June": (12, 3), "--sheet 1": ALL},
    ),
    Advice(
        "--sheet chooses another",
        "t.xlsx",
        {"All": TABLE, "Some": [["a", "b"], *PAIRS[:12]]},
        {"--sheet Some": (12, 3)},
    ),
    Advice(
        "Choose one with --split",
        "t.json",
        {"old": PAIRS, "new": PAIRS[:12]},
        {"--split new": (12, 3)},
    ),
    Advice(
        "Choose one with --split",
        "t.json",
        {"train": PAIRS, "test": PAIRS[:12]},
        {"--split test": (12, 3)},
        PREDICT,
    ),
    Advice(
        "--split names another",
        "t.json",
        {"train": PAIRS, "test": PAIRS[:12]},
        {"--split test": (12, 3)},
    ),
    Advice(
        "which can be repeated",
        "t.csv",
        table(["a", "b", "label"], lambda n, t, y: [t, t + "!", y]),
        {"--text a": ALL, "--text a --text b": ALL},
    ),
    Advice(
        "Name it with --text.",
        "t.csv",
        table(["code", "label"], lambda n, t, y: [f"{y}{n}", y]),
        {"--text code": ALL},
    ),
    Advice(
        "Name it with --text.",
        "t.csv",
        table(["text", "said", "label"], lambda n, t, y: ["", t, y]),
        {"--text said": ALL},
    ),
    Advice(
        "too, add: --text subject --text body",
        "t.csv",
        table(["subject", "body", "label"], lambda n, t, y: [t, t + "!", y]),
        {"--text subject --text body": ALL},
    ),
    Advice(
        "Name the one to use with",
        "t.csv",
        table(["id", "subject"], lambda n, t, y: [n, t]),
        {"--text subject": ALL},
        PREDICT,
    ),
    Advice(
        "Name it with --label.",
        "t.csv",
        table(["text", "topic", "queue"], lambda n, t, y: [t, y, n % 2]),
        {"--label topic": ALL, "--label queue": (24, 2)},
    ),
    Advice(
        "column 2 (such as",
        "t.csv",
        table(["text", "label", "label"], lambda n, t, y: [t, y, n % 2]),
        {"--label 2": ALL, "--label 3": (24, 2)},
    ),
    Advice(
        "Repeat that if each column",
        "t.csv",
        table(["text", *NAMES], lambda n, t, y: [t, *(int(y == name) for name in NAMES)]),
        {"--label billing --label shipping --label login": ALL},
    ),
    Advice(
        "This needs labelled rows",
        "t.csv",
        table(["text", "a", "b"], lambda n, t, y: [t, y[:3], n % 2]),
        {"--label a": (24, 3)},
        EVALUATE,
    ),
    Advice(
        "a model's predictions",
        "t.csv",
        table(
            ["text", "label", "probability", "needs_review"], lambda n, t, y: [t, y, 0.9, "false"]
        ),
        {"--label label": ALL},
    ),
    Advice(
        "If it is an id, name the labels",
        "t.csv",
        table(["text", "label", "queue"], lambda n, t, y: [t, n, y]),
        {"--label queue": ALL},
    ),
    Advice(
        "keeps them apart",
        "t.csv",
        [*TABLE, ["one more text", "Login"]],
        {"--exact-labels": (25, 4)},
    ),
    Advice(
        "meant as they are",
        "t.jsonl",
        [{"text": t, "label": [y, "all"]} for t, y in PAIRS],
        {"--exact-labels": (24, 4)},
    ),
    Advice(
        "meant as they are", "t.csv", [*TABLE, ["Body", "Category"]], {"--exact-labels": (25, 4)}
    ),
    Advice(
        "keeps them whole",
        "t.csv",
        [["id", "text", "label"], *([n, t, "#".join(ys)] for n, (t, ys) in enumerate(SEVERAL))],
        {"--label-separator none": (24, 6)},
    ),
    *(
        Advice(
            says,
            name,
            content,
            {f"--label-separator '{mark}'": ALL, "--label-separator none": (24, 6)},
        )
        for says, name, mark, content in [
            (
                "may each be several",
                "t.csv",
                r"\n",
                [TABLE[0], *([t, "\n".join(ys)] for t, ys in SEVERAL)],
            ),
            (
                "to split them",
                "t.jsonl",
                " ",
                [{"text": t, "label": [" ".join(ys)]} for t, ys in SEVERAL],
            ),
            (
                "to split them",
                "t.txt",
                ",",
                "".join(f"__label__{','.join(ys)} {t}\n" for t, ys in SEVERAL),
            ),
        ]
    ),
    Advice(
        "Name the decimal mark",
        "t.csv",
        table(["text", "label", "n"], lambda n, t, y: [t, y, f"1,{n + 100}"]),
        {"--decimal ','": ALL, "--decimal '.'": ALL},
        TRAIN + " --feature n",
    ),
    Advice(
        "Add --dates",
        "t.csv",
        table(["text", "label", "n"], lambda n, t, y: [t, y, "01/02/2024"]),
        {"--dates day-first": ALL, "--dates month-first": ALL},
        TRAIN + " --feature n",
    ),
]
# These say what is wrong with a flag that the user gave. They advise no other.
COMPLAINTS = (
    "the --time column",
    "Repeat --label only where",
    "--ids takes each",
    "--ids is for lines",
    "keep its ids in an output",
    "--ids reads an id",
    "--delimiter file needs",
    "either a --text or a --feature",
    "--cross takes",
    "Give one --text for each",
    "Give either --header-rows",
    "--header-rows takes",
    "Leave out --split",
)
NOT_READERS = ("output_names.py", "atomic.py", "corpus.py")  # Tested with their commands.


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tg.NaiveBayes().fit({"body": TEXTS}, [label for _, label in PAIRS]).save(folder / "m.tgm")
    return folder


@contextmanager
def piped(content, monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, content.encode())
    os.close(writing)
    with io.TextIOWrapper(open(reading, "rb")) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        yield


def rows_and_labels(command, out):
    if command.startswith("train"):
        return json.loads(out)["rows"], len(json.loads(out)["labels"])
    if command.startswith("evaluate"):
        return json.loads(out)["rows"], len(NAMES)
    firsts = [line.split("\t")[0] for line in out.splitlines()]
    return len(firsts), len(set(firsts) & set(NAMES))


@pytest.mark.parametrize("advice", ADVICE, ids=lambda advice: advice.says)
def test_advice_works_when_followed(advice, models, monkeypatch, capfd):
    monkeypatch.chdir(models)
    monkeypatch.setattr(classes, "MAX_LABELS", 20)

    def command(flags=""):
        with piped(advice.content if advice.file == "-" else "", monkeypatch):
            status = run(shlex.split(f"{advice.command.format(advice.file)} {flags}"))
        return status, *capfd.readouterr()

    if advice.file != "-":
        save(models / advice.file, advice.content)
    _, _, message = command()
    assert advice.says in message
    for flags, wanted in advice.ways.items():
        assert all(flag in message for flag in re.findall(FLAG, flags))
        status, out, err = command(flags)
        assert status == 0, err
        assert rows_and_labels(advice.command, out) == wanted


def messages(folder):
    """Each string that names a flag, but for docstrings."""
    for file in folder.rglob("*.py"):
        source = file.read_text("utf-8")
        nodes = list(ast.walk(ast.parse(source))) if re.search(FLAG, source) else []
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
        skipped |= {part for n in nodes if isinstance(n, ast.JoinedStr) for part in n.values}
        for node in nodes:
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "{}".join(p.value for p in parts if type(getattr(p, "value", 0)) is str)
            if node not in skipped and re.search(FLAG, text) and " " in text.strip():
                yield file, text


def test_every_message_of_the_readers_that_names_a_flag_is_followed_above():
    known = [*(advice.says for advice in ADVICE), *COMPLAINTS]
    coding = (
        m for m in messages(PACKAGE / "classify/data") if m[0].stem in ("classes", "from_files")
    )
    found = [*messages(PACKAGE / "io"), *coding]
    found = [text for file, text in found if file.name not in NOT_READERS]
    assert len(found) > 30
    assert [text for text in found if not any(part in text for part in known)] == []


def test_every_flag_that_any_message_names_exists():
    def flags(command):
        own = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        return own.union(*map(flags, getattr(command, "commands", {}).values()))

    named = {flag for _, text in messages(PACKAGE) for flag in re.findall(FLAG, text)}
    assert named - flags(typer.main.get_command(make_app())) - {"--help"} == set()


@pytest.mark.parametrize(
    ("name", "package", "count"),
    [("billing.mbox", "email", 30), ("rasa.yml", "yaml", 90), ("crawl.warc.wet", "warcio", 10)],
)
def test_conversions_work(tmp_path, models, name, package, count):
    pytest.importorskip(package)
    with pytest.raises(tg.InputError) as refusal:
        tg.read(CASES / name)
    _, *arguments, _, output = shlex.split(re.search("python -c .*", str(refusal.value))[0])
    with open(tmp_path / output, "wb") as file:
        subprocess.run([sys.executable, *arguments], stdout=file, check=True)
    report = tg.predict_files(models / "m.tgm", tmp_path / output, tmp_path / "o.csv")
    assert (report.rows, report.rows_without_text) == (count, 0)


def test_advice_to_change_the_file_works(tmp_path):
    rows = "label,text\nlogin,my password\n" + "billing,charged twice\n" * 3
    for bad, says, mended in [
        ("login,Hi, there\n", "Put quotes around a text", 'login,"Hi, there"\n'),
        ("Exported in May\n", "If it is a footer or a remark, delete it", "login,hello\n"),
    ]:
        with pytest.raises(tg.InputError, match=says):
            tg.read(save(tmp_path / "t.csv", rows + bad + rows[11:]))
        assert len(tg.read(save(tmp_path / "t.csv", rows + mended + rows[11:]))) == 9
    records = [{"text": text, "label": {"main": label, "by": "x"}} for text, label in PAIRS]
    with pytest.raises(tg.InputError, match=r"Name a field inside it: 'label\.main'"):
        tg.read(save(tmp_path / "t.jsonl", records))
    assert contents(tg.read(tmp_path / "t.jsonl", label="label.main"))[0] == (TEXTS[0], {"billing"})
