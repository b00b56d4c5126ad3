"""Outputs' names, the files that they may replace, and what a killed run leaves."""

import os
import signal
import subprocess
import sys
import time

import pytest

import tallygram as tg
from tallygram.io import temporary
from tallygram.io.atomic import atomic_output, check_output, is_own_output
from tallygram.io.output_names import model_format

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and descriptors")


@pytest.mark.parametrize(
    ("name", "classifier", "language_model"),
    [
        ("m.tgm", "tgm", "tgm"),
        ("model", "tgm", "tgm"),
        ("m.tgm.new", "tgm", "tgm"),
        ("m.arpa.tgm", "tgm", "tgm"),
        ("M.ARPA", None, "arpa"),
        ("m.lm.gz", None, "arpa"),
        ("m.arpa.bin", None, "kenlm"),
        ("m.klm", None, "kenlm"),
        *((name, None, None) for name in ("3", "-", "lm.gz", "m.tgm.zst", "m.bin.gz", "m.onnx")),
        *((name, None, None) for name in ("m.pkl", "m.ftz", "m.json", "m.zip")),
    ],
)
def test_what_a_models_name_promises(name, classifier, language_model):
    for expected, kind in ((classifier, False), (language_model, True)):
        if expected:
            assert model_format(name, kind) == expected
        else:
            with pytest.raises(tg.InputError, match=r"\.tgm"):
                model_format(name, kind)


@pytest.mark.parametrize(
    ("command", "name"),
    [("lm train", "3"), ("lm train", "-"), ("lm train", "lm.gz"), ("train", "m.onnx")],
)
def test_a_false_name_is_refused_before_the_data_is_read(cli, tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    assert ".tgm" in cli(*command.split(), "empty.txt", "-o", name, status=2).err
    assert os.listdir() == ["empty.txt"]


def test_python_refuses_a_false_name_too(tmp_path):
    for model in (tg.NaiveBayes().fit(["a", "b"], ["x", "y"]), tg.LanguageModel(2).fit(["a b"])):
        with pytest.raises(tg.InputError, match="promises"):
            model.save(tmp_path / "m.onnx")


def test_only_an_untouched_output_is_our_own(tmp_path):
    with atomic_output(path := tmp_path / "out.csv") as file:
        file.write(b"a,b\n")
    moved = path.rename(tmp_path / "moved.csv")
    assert is_own_output(moved)
    assert abs(moved.stat().st_mtime - time.time()) < 60
    os.utime(moved, ns=(0, moved.stat().st_mtime_ns + 1000))
    assert not is_own_output(moved)


def test_the_first_file_of_a_pattern_is_not_an_output(tmp_path):
    first, *rest = paths = [tmp_path / f"part{number}.csv" for number in range(3)]
    for path in [*paths, tmp_path / "other.csv"]:
        path.write_text("text\n")
    with pytest.raises(tg.InputError, match=r"-o \*\.csv"):
        check_output(first, rest)
    check_output(first, rest, overwrite=True)
    check_output(first, rest[:1])
    check_output(rest[1], [first, rest[0]])
    with atomic_output(first) as file:
        file.write(b"text\n")
    check_output(first, rest)


@posix_only
def test_an_open_descriptor_is_written_where_it_stands(tmp_path):
    (path := tmp_path / "log").write_bytes(b"before ")
    with open(path, "ab") as log, atomic_output(f"/dev/fd/{log.fileno()}") as file:
        file.write(b"after")
    assert path.read_bytes() == b"before after"


@posix_only
def test_the_next_run_removes_what_a_killed_one_left_and_nothing_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(temporary, "_SWEEP_SECONDS", 0)
    program = """
from tallygram.io import atomic, temporary
with atomic.atomic_output("a"), temporary.scratch_folder(".") as folder:
    (folder / "spilled").touch()
    print(flush=True)
    input()
"""

    def next_run():
        with atomic_output(tmp_path / "b"):
            pass
        return os.listdir(tmp_path)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        assert len(next_run()) == 3
        process.kill()
        process.wait()
    assert next_run() == ["b"]


@posix_only
def test_a_hang_up_removes_temporary_files(tmp_path):
    tg.LanguageModel(order=2).fit(["a b"]).save(tmp_path / "m.tgm")
    command = [sys.executable, "-m", "tallygram", "lm", "score", "m.tgm", "-o", "out.csv"]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    with subprocess.Popen(command, 0, cwd=tmp_path, stdin=subprocess.PIPE, **default) as process:
        process.stdin.write(b"a b\n")
        while not list(tmp_path.glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60)
    assert os.listdir(tmp_path) == ["m.tgm"]
