"""Model files that are replaced under a running server."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

import tallygram as tg
from tallygram.serve import create_app
from tallygram.serve.reloading import ModelFiles
from tests.classify.tickets import read_tickets
from tests.serve.running import running

TEXTS, LABELS = read_tickets()
PARCEL = "Where is my parcel?"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The new model is smaller than the old, and gives its labels in capitals."""
    folder = tmp_path_factory.mktemp("built")
    tg.MaxEnt().fit(TEXTS, LABELS).save(folder / "old.tgm")
    tg.MaxEnt().fit(TEXTS[:100], [s.upper() for s in LABELS[:100]]).save(folder / "new.tgm")
    tg.LanguageModel(order=2).fit(TEXTS).save(folder / "words.arpa")
    return folder


@pytest.fixture
def path(built, tmp_path):
    return shutil.copy(built / "old.tgm", tmp_path / "queues.tgm")


def label_after_polling(files, polls=2):
    for _ in range(polls):
        files.poll()
    return files.models["queues"].predict([PARCEL])[0]


def copy_over(new, path):
    shutil.copyfile(new, path)


def copy_keeping_the_time(new, path):
    before = path.stat()
    shutil.copyfile(new, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(new, path):
    os.replace(shutil.copy(new, path.with_suffix(".part")), path)


def link_over(new, path):
    path.unlink()
    path.symlink_to(new)


@pytest.mark.parametrize("deploy", [copy_over, copy_keeping_the_time, rename_over, link_over])
def test_a_file_is_taken_once_it_is_at_rest(built, path, deploy):
    files = ModelFiles({"queues": path}, tg.load)
    deploy(built / "new.tgm", path)
    assert label_after_polling(files, 1) == "shipping"
    assert label_after_polling(files, 1) == "SHIPPING"


@pytest.mark.parametrize(
    "content, reason",
    [
        (lambda built: (built / "new.tgm").read_bytes()[:-9], "cut short"),
        (lambda built: (built / "new.tgm").read_bytes()[:-900] + b"x" * 900, "checksum"),
        (lambda built: b"", "empty"),
        (lambda built: b"<html>Not found</html>", "not a model"),
        (lambda built: (built / "words.arpa").read_bytes(), "now holds a language model"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_logged_once_and_the_old_model_stays(built, path, caplog, content, reason):
    files = ModelFiles({"queues": path}, tg.load)
    path.write_bytes(content(built)) if content else path.unlink()
    assert label_after_polling(files, 5) == "shipping"
    assert caplog.text.count("Still serving the old queues") == 1 and reason in caplog.text
    copy_over(built / "new.tgm", path)
    assert label_after_polling(files) == "SHIPPING"


def test_a_file_that_is_written_while_it_loads_is_not_taken(built, path):
    writes = []

    def load(path):
        model = tg.load(path)
        if writes:
            copy_over(writes.pop(), path)
        return model

    files = ModelFiles({"queues": path}, load)
    first = files.models["queues"]
    copy_over(built / "new.tgm", path)
    writes.append(built / "old.tgm")
    assert label_after_polling(files) == "shipping" and files.models["queues"] is first


def test_no_request_is_dropped_or_garbled_while_a_file_is_copied_in(built, path):
    def ask_until_new(url):
        answers = []
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            while not answers or answers[-1][0] != "SHIPPING":
                reply = client.post("classify", json={"text": PARCEL}).raise_for_status().json()
                answers.append((reply["label"], reply["probability"]))
            return set(answers), client.get("models").json()[0]["classes"]

    new = (built / "new.tgm").read_bytes()
    with ThreadPoolExecutor(1) as pool, running(path) as (process, url):
        asking = pool.submit(ask_until_new, url)
        with open(path, "wb", buffering=0) as file:
            file.write(new[: len(new) // 2])
            assert "Still serving the old queues" in process.stdout.readline()
            file.write(new[len(new) // 2 :])
        answers, classes = asking.result(60)
        assert any("Serving the new queues" in line for line in process.stdout)
    models = [tg.load(built / name) for name in ("old.tgm", "new.tgm")]
    assert answers == {(m.predict([PARCEL])[0], m.predict_proba([PARCEL]).max()) for m in models}
    assert "SHIPPING" in classes


def test_a_file_that_is_used_in_place_gets_503_until_its_successor_is_loaded(
    built, path, monkeypatch
):
    monkeypatch.setattr("tallygram.io.snapshot.MAX_READ_BYTES", 0)
    monkeypatch.setattr("tallygram.io.snapshot.MAX_COPIED_BYTES", 0)
    monkeypatch.setattr("tallygram.io.lease.map_leased", lambda *_: None)
    files = ModelFiles({"queues": path}, tg.load)
    client = TestClient(create_app(files.models))
    assert client.post("/classify", json={"text": PARCEL}).json()["label"] == "shipping"
    copy_over(built / "new.tgm", path)
    for query in ({"text": PARCEL}, {"texts": [PARCEL]}):
        assert client.post("/classify", json=query).status_code == 503
    label_after_polling(files)
    assert client.post("/classify", json={"text": PARCEL}).json()["label"] == "SHIPPING"
