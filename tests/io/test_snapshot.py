"""A loaded model keeps its answers, whatever happens to its file."""

import gc
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import tallygram as tg
from tallygram.compat import fasttext, kenlm
from tallygram.io import lease, snapshot
from tests.compat.fasttext_models import MODELS
from tests.compat.kenlm_models import FOLDER

TEXTS = ["not good", "the cat sat", "love it", "a bad café"]


@pytest.fixture(params=["read", "leased", "copied"])
def way(request, monkeypatch, tmp_path):
    """Small files stand in for large ones."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.005)
    if request.param != "read":
        monkeypatch.setattr(snapshot, "MAX_READ_BYTES", 0)
    if request.param == "copied":
        monkeypatch.setattr(lease, "map_leased", lambda *_: None)
    elif request.param == "leased":
        with open(tmp_path / "temp" / "probe", "w+b") as file:
            if sys.platform != "linux" or not lease._is_local(file):
                pytest.skip("needs a local Linux disk")
    return request.param


def copies(tmp_path):
    return list(tmp_path.glob("temp/*/*.model"))


def open_model(kind, path):
    """A function that gives the model's answers."""
    if kind == "classifier":
        tg.MaxEnt().fit(["love it", "hate it"], ["+", "-"]).save(path)
        return lambda model=tg.load(path): model.predict_proba(TEXTS).tolist()  # noqa: B008
    if kind == "language model":
        tg.LanguageModel(order=3).fit(TEXTS).save(path)
        return lambda model=tg.load(path): model.score(TEXTS).tolist()  # noqa: B008
    if kind == "fasttext":
        model = fasttext.load_model(MODELS["subwords"].write(path))
        return lambda: [repr(model.predict(TEXTS, 2)), model.get_sentence_vector("a").tolist()]
    model = kenlm.Model(shutil.copyfile(FOLDER / f"{kind}.bin", path))
    return lambda: list(map(model.score, TEXTS))


@pytest.mark.parametrize("kind", ["classifier", "language model", "fasttext", "probing", "trie"])
def test_answers_survive_overwriting_and_cutting(way, kind, tmp_path):
    answers = open_model(kind, path := tmp_path / "model")
    expected, size = answers(), path.stat().st_size
    with open(path, "r+b") as file:
        file.write(b"\xff" * size)
    assert answers() == expected
    path.write_bytes(b"x")
    assert answers() == expected


def test_a_reader_at_work_sees_no_change(way, tmp_path):
    (path := tmp_path / "model").write_bytes(b"\1" * 3_000_000)
    data, done = snapshot.snapshot(path), threading.Event()

    def least_seen():
        least = 1
        while not done.is_set():
            least = min(least, data.min())
        return least

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(least_seen)
        path.write_bytes(bytes(100))
        done.set()
        assert reading.result() == data.min() == 1


def _wait_and_sum(data, go, result):
    go.wait(60)
    result.value = int(data.sum())


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_safe_after_its_parent_lets_go(way, tmp_path):
    (path := tmp_path / "model").write_bytes(b"\1" * 100_000)
    fork = multiprocessing.get_context("fork")
    go, result = fork.Event(), fork.Value("q", 0)
    worker = fork.Process(target=_wait_and_sum, args=(snapshot.snapshot(path), go, result))
    worker.start()  # The parent drops its arguments here.
    path.write_bytes(b"")
    go.set()
    worker.join(60)
    assert (worker.exitcode, result.value) == (0, 100_000)


def test_users_share_one_copy_which_the_last_removes(way, tmp_path):
    (path := tmp_path / "model").write_bytes(b"\1" * 100_000)
    first, second = snapshot.snapshot(path), snapshot.snapshot(path)
    assert first.ctypes.data % 64 == 0 and not first.flags.writeable
    assert len(copies(tmp_path)) == (way == "copied")
    path.write_bytes(b"")
    assert len(copies(tmp_path)) == (way != "read")
    del first
    gc.collect()
    assert len(copies(tmp_path)) == (way != "read") and second.all()
    del second
    gc.collect()
    assert copies(tmp_path) == []


@pytest.mark.parametrize("way", ["read", "copied"], indirect=True)
def test_without_leases_the_file_is_not_held_so_that_windows_can_replace_it(way, tmp_path):
    tg.LanguageModel(order=2).fit(TEXTS).save(path := tmp_path / "m.tgm")
    model, process = tg.load(path), psutil.Process()
    held = [*process.open_files(), *getattr(process, "memory_maps", list)()]
    assert str(path) not in [file.path for file in held]
    model.save(path)
    np.testing.assert_array_equal(tg.load(path).score(TEXTS), model.score(TEXTS))


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps others from a mapped file")
@pytest.mark.parametrize("way", ["leased", "copied"], indirect=True)
def test_a_file_too_large_to_copy_is_named_once_overwritten(way, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(snapshot, "MAX_COPIED_BYTES", 10)
    (path := tmp_path / "model").write_bytes(b"\1" * 100)
    os.utime(path, (0, 0))
    data = snapshot.snapshot(path)
    snapshot.check_unprotected_files()
    path.write_bytes(b"\2" * 100)
    assert "replace it only by renaming" in caplog.text
    try:
        snapshot.check_unprotected_files()
    except tg.InputError as error:
        message = str(error)
    del data
    assert "model was overwritten" in message
    snapshot.check_unprotected_files()


def test_a_file_that_is_written_during_the_reading_is_refused(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(tg.InputError, match="changed while"), snapshot.unchanging(path):
        path.write_bytes(b"longer")
