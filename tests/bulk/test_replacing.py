"""A run replaces only what it wrote itself, from the same input."""

import gzip
import os
import shutil

import pytest

import tallygram as tg
from tallygram.bulk import loop, resuming

PARCEL, CHARGE = "id,text\n1,where is my parcel?\n", "id,text\n1,I was charged twice\n"


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".tallygram" not in path.parts}


@pytest.fixture
def refused(cli, tmp_path):
    """The command changes nothing, and the flag that it advises gets it through."""

    def check(*arguments):
        before = contents(tmp_path)
        message = cli(*arguments, status=2).err
        assert contents(tmp_path) == before and "--overwrite" in message
        cli(*arguments, "--overwrite")
        cli(*arguments)
        return message

    return check


def test_a_users_file_in_the_output_folder(refused, model, tmp_path):
    write(tmp_path / "new/a.csv", PARCEL)
    write(tmp_path / "labelled/a.csv", "text,label\nmine,billing\n")
    assert "not list" in refused("predict", model, tmp_path / "new", "-o", tmp_path / "labelled")


@pytest.mark.parametrize("flag", ["--keep", "--sort-by"])
def test_another_months_part(cli, refused, model, tmp_path, flag):
    job = flag, f"{model}:billing>=0" if flag == "--keep" else model, "-o", f"{tmp_path}/kept/"
    cli("filter", write(tmp_path / "jan/part-0.csv", PARCEL).parent, *job)
    message = refused("filter", write(tmp_path / "feb/part-0.csv", CHARGE).parent, *job)
    assert os.path.join("jan", "part-0.csv") in message
    assert list(contents(tmp_path / "kept").values()) == [CHARGE.encode()]


@pytest.mark.parametrize("change", ["renamed", "moved", "compressed", "seen from above"])
def test_an_input_never_gets_two_outputs(cli, refused, model, tmp_path, change):
    source, out = write(tmp_path / "in/a.csv", PARCEL), tmp_path / "out"
    data = source.parent
    cli("predict", model, data, "-o", out)
    if change == "compressed":
        source.with_name("a.csv.gz").write_bytes(gzip.compress(source.read_bytes()))
        source.unlink()
    elif change == "seen from above":
        data = tmp_path
    else:
        os.renames(source, data / ("b.csv" if change == "renamed" else "sub/a.csv"))
    assert "already has the rows" in refused("predict", model, data, "-o", out)
    assert len(contents(out)) == 1


def test_inputs_may_be_moved_together_or_deleted_when_done(model, tmp_path, caplog):
    tg.predict_files(model, write(tmp_path / "in/a.csv", PARCEL).parent, tmp_path / "out")
    moved = shutil.copytree(tmp_path / "in", tmp_path / "moved")
    assert tg.predict_files(model, moved, tmp_path / "out").files_resumed == 1
    (tmp_path / "in/a.csv").unlink()
    tg.predict_files(model, write(tmp_path / "in/b.csv", CHARGE).parent, tmp_path / "out")
    assert len(contents(tmp_path / "out")) == 2 and "inputs now gone" in caplog.text


def test_an_input_of_the_same_size_and_time_is_scored(model, tmp_path):
    source, other = write(tmp_path / "in/a.csv", PARCEL), write(tmp_path / "other.csv", CHARGE)
    tg.predict_files(model, source.parent, tmp_path / "out")
    shutil.copystat(source, other)
    assert source.stat().st_size == other.stat().st_size
    other.replace(source)
    assert tg.predict_files(model, source.parent, tmp_path / "out").files_resumed == 0
    assert "billing" in (tmp_path / "out/a.csv").read_text()


@pytest.mark.parametrize("label", ["a", "a longer label", "12345678"])
def test_corrections_to_an_output_are_kept(cli, refused, model, tmp_path, label):
    job = "predict", model, write(tmp_path / "in/a.csv", PARCEL).parent, "-o", tmp_path / "out"
    cli(*job)
    output = tmp_path / "out/a.csv"
    output.write_text(output.read_text().replace("shipping", label))
    os.utime(tmp_path / "in/a.csv", (0, 0))
    assert "has been changed" in refused(*job)


def test_a_run_that_died_just_after_an_output_resumes(model, tmp_path, monkeypatch):
    job = model, write(tmp_path / "in/a.csv", PARCEL).parent, tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(resuming.OutputShard, "finish", lambda *_: 1 / 0)
        tg.predict_files(*job)
    assert [tg.predict_files(*job).files_resumed for _ in range(2)] == [0, 1]


def test_a_second_run_into_a_folder_is_refused_at_once(model, tmp_path, monkeypatch):
    job, run = (model, write(tmp_path / "in/a.csv", PARCEL).parent, tmp_path / "out"), loop.run

    def run_with_a_rival(*arguments, **options):
        with pytest.raises(tg.InputError, match="Another run"):
            tg.predict_files(*job, overwrite=True)
        return run(*arguments, **options)

    monkeypatch.setattr(loop, "run", run_with_a_rival)
    assert tg.predict_files(*job).rows == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("z.csv", "text,label\nmine,billing\n"),
        ("z.csv", "text,label,probability,needs_review\nmine,billing,0.9,false\n"),
        ("z.tsv", "I like it\t1\nI do not\t0\n"),
        ("z.jsonl", '{"text": "mine", "label": "billing"}\n'),
        ("z.txt", "__label__billing mine\n"),
        ("z", "one text\nand another\n"),
    ],
)
def test_bare_results_never_replace_data(refused, model, tmp_path, name, content):
    data = write(tmp_path / "in.csv", PARCEL)
    assert "holds rows" in refused("predict", model, data, "-o", write(tmp_path / name, content))


def test_bare_results_never_replace_rows_that_we_wrote(cli, refused, model, tmp_path):
    data, out = write(tmp_path / "in.csv", PARCEL), tmp_path / "out.csv"
    for command in (["predict", model, "--keep-columns"], ["filter", "--keep", f"{model}:*>0"]):
        for _ in range(2):
            cli(*command, data, "-o", out)
        refused("predict", model, data, "-o", out)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx", "a.txt"])
def test_copied_results_may_be_replaced(cli, model, language_model, tmp_path, name):
    data = write(tmp_path / "in/x.csv", PARCEL)
    for command in (["predict", model, "--top-k", 2], ["lm", "score", language_model]):
        cli(*command, data, "-o", tmp_path / name)
        os.utime(tmp_path / name, (0, 0))
        cli(*command, data, "-o", tmp_path / name)


@pytest.mark.parametrize("command", ["predict", "filter", "lm score"])
def test_a_pattern_after_o(cli, model, language_model, tmp_path, command):
    files = [write(tmp_path / f"{name}.csv", PARCEL) for name in "abc"]
    start = {"predict": [model], "filter": ["--keep", f"{model}:billing>0"]}
    before = contents(tmp_path)
    cli(*command.split(), *start.get(command, [language_model]), "-o", *files, status=2)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["o.xml", "o.csv.zip", "o.feather", "o.tgm"])
def test_a_name_that_promises_another_format(cli, model, tmp_path, name):
    data = write(tmp_path / "in.csv", PARCEL)
    assert "promises" in cli("predict", model, data, "-o", tmp_path / name, status=2).err


def test_a_run_keeps_its_model_when_the_file_is_overwritten(model, texts, tmp_path, monkeypatch):
    (data := tmp_path / "in").mkdir()
    for name in "abc":
        (data / f"{name}.txt").write_text("\n".join(texts), "utf-8")
    live, run = shutil.copy(model, tmp_path / "live.tgm"), loop.run

    def run_after_a_deployment(*arguments, **options):
        live.write_bytes(b"\xff" * 100)
        return run(*arguments, **options)

    tg.filter_files(data, f"{model}:billing>0.5", tmp_path / "calm")
    monkeypatch.setattr(loop, "run", run_after_a_deployment)
    tg.filter_files(data, f"{live}:billing>0.5", tmp_path / "out")
    assert set(contents(tmp_path / "out").values()) == set(contents(tmp_path / "calm").values())
