import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import tallygram as tg
from tallygram.lm.estimate import pipeline as estimation
from tallygram.lm.estimate import workspace
from tallygram.lm.estimate.count import PartialCounts
from tallygram.lm.estimate.interpolate import smooth
from tallygram.lm.estimate.shared_ngrams import SharedCounter
from tallygram.lm.estimate.smoothers import OrderSmoothing
from tallygram.lm.tables.shards import balanced_routes
from tests.cluster import start_cluster
from tests.lm.corpora import assert_normalised, assert_same_entries, entries_of, zipf_lines


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 2},
        {"order": 5},
        {"order": 4, "smoothing": "katz", "prune": (0, 0, 1)},
        {"order": 8, "unit": "characters"},
        {"order": 3, "max_words": 10},
    ],
)
def test_shards_threads_and_spilling_change_nothing(options, lines, request, tmp_path):
    lines = lines + ["the same line again"] * 300
    expected = entries_of(tg.LanguageModel(**options, threads=1).fit(lines))
    request.getfixturevalue("tiny_shards")
    model = tg.LanguageModel(**options, threads=3, temp_dir=tmp_path)
    assert_same_entries(entries_of(model.fit(lines)), expected)
    assert len(model.tables.entries_in) > 20
    request.getfixturevalue("spilling")
    assert_same_entries(entries_of(model.fit(lines)), expected)
    for name in ("m.tgm", "m.arpa"):
        model.fit_to_file(lines, tmp_path / name)
        assert_same_entries(entries_of(tg.load(tmp_path / name)), expected)
    assert sorted(os.listdir(tmp_path)) == ["m.arpa", "m.tgm"]


def test_a_frequent_context_is_split_between_shards(monkeypatch, tiny_shards):
    sizes, count_shard = [], estimation.count_shard

    def spy(store, routes, words, slices):
        sizes.append(sum(stop - start for _, start, stop in slices))
        return count_shard(store, routes, words, slices)

    monkeypatch.setattr(estimation, "count_shard", spy)
    tg.LanguageModel(4).fit([line.replace(" ", " , ") for line in zipf_lines(500)] + ["x"] * 2000)
    assert max(sizes) < 2 * np.mean(sizes)


def test_routes_reach_every_shard():
    routes = balanced_routes(np.arange(3, 900, dtype=np.uint32), 3, 7)
    assert set(routes.ravel()) == set(range(1, 8))


def test_counts_past_32_bits():
    def column(*values):
        return np.array(values, np.uint32)

    most, counter = 2**32 - 1, SharedCounter(order=2, words=5)
    unigrams = PartialCounts(column(0, 0), column(3, 4), column(most, 1), column(0, 0))
    bigrams = PartialCounts(column(0, 1), column(3, 3), column(most, 1), column(0, 0))
    for _ in range(3):
        counter.add([unigrams, bigrams])
    level = counter.levels()[1]
    assert level.raw.tolist() == [3 * most, 3]
    assert smooth(level, OrderSmoothing(), np.zeros(5))[0] == pytest.approx(
        [most / 2**32, 2.0**-32], 1e-12, 0
    )


def test_offsets_past_32_bits(model, lines, tmp_path):
    """The file is sparse, so it takes no room."""
    tables, far = model.tables, 2**32 + 5
    cells = np.memmap(tmp_path / "cells", np.uint32, "w+", shape=far + len(tables.cells))
    cells[far:] = tables.cells
    layout = tables.unigrams, tables.routes, tables.entries_in, tables.starts + far
    moved = tg.NgramModel(model.splitter, model.lexicon, type(tables)(*layout, np.asarray(cells)))
    assert (moved.score(lines) == model.score(lines)).all()
    assert entries_of(moved) == entries_of(model)


def test_temporary_files_go_where_asked_and_are_removed_on_failure(
    lines, tmp_path, monkeypatch, spilling
):
    (folder := tmp_path / "scratch").mkdir()

    def fail(*_):
        assert list(folder.glob("*/*"))
        raise OSError("disk full")

    monkeypatch.setattr(estimation, "index_shard", fail)
    with pytest.raises(OSError, match="disk full"):
        tg.LanguageModel(temp_dir=folder).fit_to_file(lines, tmp_path / "m.tgm")
    assert list(tmp_path.rglob("*")) == [folder]


def test_the_default_limit_follows_the_container(monkeypatch):
    monkeypatch.setattr(workspace, "resident_memory", lambda: 0)
    budgets = []
    for limit in (10**9, 10**10):
        monkeypatch.setattr(workspace, "usable_memory", lambda limit=limit: limit)
        with workspace.workspace(order=5, threads=64) as space:
            budgets.append(space.store.budget)
            assert space.store.budget + 350 * space.most_tokens * space.threads < limit
            assert tg.LanguageModel().fit(zipf_lines(1000)).counts[0] > 50
    assert budgets[1] > 10 * budgets[0]


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    spill = "import tallygram.lm.estimate.workspace as w; w._STORED = 0"
    command = [sys.executable, "-c", f"{spill}; from tallygram.__main__ import main; main()"]
    arguments = ["lm", "train", "-", "-o", tmp_path / "m.tgm", "--delimiter", "none"]
    with subprocess.Popen(
        [*command, *arguments], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        while not list(tmp_path.glob("*/*")):
            run.stdin.write(b"some words on a line\n" * 50_000)
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 130
        assert b"Traceback" not in run.stderr.read()
    assert not list(tmp_path.iterdir())


def test_a_cluster_gives_the_same_model_though_a_worker_dies(lines, tmp_path, monkeypatch, cli):
    pytest.importorskip("distributed", reason="the cluster extra is not installed")
    monkeypatch.setattr(workspace, "CACHED_SHARD", 300)
    for name in ("corpus", "dask", "out"):
        (tmp_path / name).mkdir()
    for i in range(3):
        (tmp_path / "corpus" / f"{i}.txt").write_text(
            "\n".join(lines[200 * i : 200 * i + 200]) + "\n"
        )
    expected, output = entries_of(tg.LanguageModel(3).fit(lines)), tmp_path / "out" / "m.tgm"
    stage = workspace.Workspace.stage

    def killing(space, name, *rest):
        for done, result in enumerate(stage(space, name, *rest)):
            if (name, done) == ("Counting", 1):
                cluster.workers[0].kill()
            yield result

    with start_cluster(tmp_path / "dask", workers=2) as cluster:
        options = {"smoothing": "absolute", "cluster": cluster.address, "temp_dir": output.parent}
        tuned = tg.LanguageModel(3, **options).fit(lines, dev=lines[:50])
        small = tg.LanguageModel(3, ngrams=600, **options).fit(lines)
        monkeypatch.setattr(workspace, "_FEW_TASKS", 2)
        monkeypatch.setattr(workspace.Workspace, "stage", killing)
        cli(
            "lm",
            "train",
            tmp_path / "corpus",
            "-o",
            output,
            "--order",
            3,
            "--cluster",
            cluster.address,
        )
        assert cluster.workers[0].wait(10)
    assert_same_entries(entries_of(tg.load(output)), expected)
    assert os.listdir(output.parent) == ["m.tgm"]
    plain = tg.LanguageModel(3, smoothing="absolute").fit(lines, dev=lines[:50])
    assert_same_entries(entries_of(tuned), entries_of(plain))
    plain = tg.LanguageModel(3, smoothing="absolute", ngrams=600).fit(lines)
    assert_same_entries(entries_of(small), entries_of(plain))


@pytest.mark.parametrize(
    "lines", [["red fish", "blue fish"], ["one line again"] * 1000, ["s p e l l e d o u t"] * 3]
)
def test_discounts_that_cannot_be_estimated_fall_back_with_a_note(lines, caplog):
    assert_normalised(tg.LanguageModel(5).fit(lines))
    assert "fixed ones are used" in caplog.text


def test_vocabulary_limits_map_words_to_unk(tmp_path):
    lines = ["c a b a", "a b d <unk>"]
    expected = entries_of(tg.LanguageModel(2).fit(["<unk> a b a", "a b <unk> <unk>"]))
    (tmp_path / "words.txt").write_text("b\na\n")
    for limit in ({"min_count": 2}, {"max_words": 2}, {"word_list": str(tmp_path / "words.txt")}):
        assert_same_entries(entries_of(tg.LanguageModel(2, **limit).fit(lines)), expected)
    assert tg.LanguageModel(2, max_words=3).fit(lines).vocabulary[3:] == ["c", "a", "b"]
    listed = tg.LanguageModel(2, word_list=["a", "never"]).fit(lines)
    assert listed.vocabulary[3:] == ["a", "never"]
    assert_normalised(listed)
    folded = tg.LanguageModel(2, tokenise=True, word_list=["A", "Never"]).fit(lines)
    assert folded.vocabulary[3:] == ["a", "never"]


@pytest.mark.parametrize("lines", [[], [""], [" ", "<s> </s>"]])
def test_an_empty_corpus_is_refused(lines):
    with pytest.raises(tg.InputError, match="no words"):
        tg.LanguageModel().fit(lines)


def test_an_unfitted_model_says_so():
    with pytest.raises(tg.InputError, match="not fitted"):
        tg.LanguageModel().score(["a"])
