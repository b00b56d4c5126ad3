"""Folders of outputs: resuming, and running on a cluster."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from xopen import xopen

import tallygram as tg
from tallygram import InputError
from tests.cluster import dask_cluster  # noqa: F401


@pytest.fixture
def shards(texts, tmp_path):
    for number in range(9):
        path = tmp_path / "in" / f"part{number % 2}" / f"{number}.jsonl.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        with xopen(path, "w", threads=0) as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in texts[number:])
    return tmp_path / "in"


def outputs(folder):
    found = {}
    for path in folder.rglob("*"):
        if path.is_file() and ".tallygram" not in path.parts:
            with xopen(path, "rb", threads=0) as file:
                found[path.relative_to(folder).as_posix()] = file.read()
    return found


def test_each_input_gets_its_output(model, shards, tmp_path):
    tg.predict_files(model, shards, tmp_path / "out", threads=2)
    tg.predict_files(model, shards, tmp_path / "all.jsonl")
    found = outputs(tmp_path / "out")
    assert found.keys() == outputs(shards).keys()
    assert b"".join(found[name] for name in sorted(found)) == (tmp_path / "all.jsonl").read_bytes()


def test_a_run_resumes_and_trusts_only_finished_files(model, shards, tmp_path):
    out, keep = tmp_path / "out", f"{model}:billing>0.5"
    whole = tg.filter_files(shards, keep, out)
    expected = outputs(out)
    (out / "part0/0.jsonl.gz").unlink()
    (out / "part0/.0.jsonl.gz.0123abcd.partial").write_text("half")
    os.truncate(out / "part1/1.jsonl.gz", 10)
    os.utime(shards / "part0/2.jsonl.gz", (0, 0))
    finished = (out / "part1/3.jsonl.gz").stat()
    again = tg.filter_files(shards, keep, out, threads=1)
    assert outputs(out) == expected
    assert (out / "part1/3.jsonl.gz").stat().st_ino == finished.st_ino
    assert (again.files, again.files_resumed) == (9, 6)
    assert (again.rows, again.counts) == (whole.rows, whole.counts)


def test_a_run_goes_on_after_a_bad_record(model, shards, tmp_path):
    (shards / "bad.jsonl").write_text('{"text": "a"}\n{\n')
    with pytest.raises(InputError, match=r"bad\.jsonl, line 2"):
        tg.predict_files(model, shards, tmp_path / "out", threads=1)
    report = tg.predict_files(model, shards, tmp_path / "out", on_error="skip")
    assert (report.files_resumed, report.bad_records) == (9, 1)


def test_another_job_is_refused(model, tickets, shards, tmp_path):
    shutil.copy(model, tmp_path / "m.tgm")
    tg.predict_files(tmp_path / "m.tgm", shards, tmp_path / "out")
    with pytest.raises(InputError, match="differed in: top_k"):
        tg.predict_files(tmp_path / "m.tgm", shards, tmp_path / "out", top_k=2)
    tg.NaiveBayes(alpha=3).fit(tickets).save(tmp_path / "m.tgm")
    with pytest.raises(InputError, match="differed in: models"):
        tg.predict_files(tmp_path / "m.tgm", shards, tmp_path / "out")


def test_outputs_never_become_inputs_or_replace_them(model, shards):
    before = outputs(shards)
    with pytest.raises(InputError, match="is an input too"):
        tg.predict_files(model, shards, shards)
    assert outputs(shards) == before
    for _ in range(2):
        assert tg.predict_files(model, shards, shards / "out").files == 9


def test_a_cluster_gives_the_same_outputs(model, language_model, shards, tmp_path, dask_cluster):  # noqa: F811
    keep = [f"{model}:billing<0.5", f"{language_model}:perplexity<50%"]
    jobs = [
        lambda **options: tg.filter_files(shards, keep, **options),
        lambda **options: tg.predict_files(model, shards, **options),
        lambda **options: tg.score_files(language_model, shards, **options),
    ]
    for number, job in enumerate(jobs):
        here, there = tmp_path / f"here{number}", tmp_path / f"there{number}"
        assert job(output=here) == job(output=there, cluster=dask_cluster.address)
        assert outputs(here) == outputs(there)
    (shards / "bad.jsonl").write_text("{\n")
    with pytest.raises(InputError, match=r"bad\.jsonl"):
        jobs[1](output=tmp_path / "one.csv", cluster=dask_cluster.address)


def test_a_killed_worker_changes_nothing(model, texts, tmp_path, dask_cluster):  # noqa: F811
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / f"in/{number}.txt").write_text("\n".join(texts * 600), encoding="utf-8")
    tg.predict_files(model, tmp_path / "in", tmp_path / "here")
    with ThreadPoolExecutor(1) as pool:
        options = {"output": tmp_path / "there", "cluster": dask_cluster.address}
        run = pool.submit(tg.predict_files, model, tmp_path / "in", **options)
        while len(list(tmp_path.glob("there/.*.partial"))) < 2:  # Both are writing.
            assert not run.done(), run.result()
            time.sleep(0.001)
        dask_cluster.workers[0].kill()
        assert run.result(120).files == 6
    assert outputs(tmp_path / "there") == outputs(tmp_path / "here")
