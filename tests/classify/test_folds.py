import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tallygram.classify.data.from_python import labelled
from tallygram.classify.metrics.folds import fold_numbers, hold_out, newest_rows
from tallygram.classify.validation import out_of_fold, single_fold
from tallygram.io.frames import to_batch
from tallygram.io.roles import PLAIN_TEXT
from tallygram.runtime.notes import note


def one_hot(y):
    return csr_array(np.eye(max(y) + 1, dtype=np.float32)[y])


grouped_rows = st.lists(
    st.tuples(st.lists(st.booleans(), min_size=4, max_size=4), st.integers(0, 15)),
    min_size=1,
    max_size=60,
).map(lambda rows: (csr_array(np.array([r[0] for r in rows])), np.array([r[1] for r in rows])))


@given(grouped_rows, st.integers(2, 10))
def test_folds_keep_groups_whole_and_none_is_empty(rows, folds):
    labels, groups = rows
    numbers = fold_numbers(labels, groups, folds)
    assert set(numbers) == set(range(min(folds, len(set(groups)))))
    assert len(set(zip(groups, numbers, strict=True))) == len(set(groups))


@given(grouped_rows, st.floats(0.05, 0.9))
def test_a_hold_out_keeps_groups_whole_and_every_class_in_training(rows, fraction):
    labels, groups = rows
    held = hold_out(labels, groups, fraction)
    assert not held.all()
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[np.flatnonzero(~held)].indices) == set(labels.indices)


def test_sorted_unequal_classes_are_spread_evenly():
    y = np.repeat([0, 1, 2, 3], [500, 53, 7, 1])
    numbers = fold_numbers(one_hot(y), np.arange(len(y)), 5)
    counts = np.array([np.bincount(y[numbers == fold], minlength=4) for fold in range(5)])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1
    held = hold_out(one_hot(y), np.arange(len(y)), 0.2)
    assert np.abs(np.bincount(y[held], minlength=4) - [100, 10.6, 1.4, 0]).max() < 1


def test_rare_labels_of_multi_label_rows_are_spread_evenly():
    labels = np.random.default_rng(0).random((1000, 4)) < [0.6, 0.3, 0.05, 0.01]
    numbers = fold_numbers(csr_array(labels), np.arange(1000), 5)
    counts = np.array([labels[numbers == fold].sum(axis=0) for fold in range(5)])
    assert (np.ptp(counts, axis=0) <= [15, 8, 2, 1]).all()


def test_groups_of_very_different_sizes_make_even_folds():
    random = np.random.default_rng(1)
    groups = np.repeat(np.arange(40), random.integers(1, 200, 40))
    numbers = fold_numbers(one_hot(random.integers(0, 3, len(groups))), groups, 5)
    assert np.ptp(np.bincount(numbers)) < 0.05 * len(groups) / 5


@pytest.mark.parametrize("split, size", [(fold_numbers, 5), (hold_out, 0.2)])
def test_the_seed_decides_the_split(split, size):
    rows = one_hot(np.arange(100) % 2), np.arange(100), size
    assert (split(*rows, 1) == split(*rows, 1)).all()
    assert (split(*rows, 1) != split(*rows, 2)).any()


def test_four_rows_spare_one():
    assert hold_out(one_hot([0, 0, 1, 1]), np.arange(4), 0.1).sum() == 1


def test_the_newest_rows_leave_out_repeats_of_old_ones():
    times = np.array([5, 1, np.nan, 9, 8, 2.0])
    assert newest_rows(times, np.arange(6), 1 / 3).nonzero()[0].tolist() == [3, 4]
    assert newest_rows(times, np.array([0, 1, 2, 1, 4, 5]), 1 / 3).nonzero()[0].tolist() == [0, 4]
    assert not newest_rows(times, np.zeros(6, int), 0.5).any()


@pytest.mark.parametrize("threads", [1, 3])
def test_out_of_fold_lines_results_up_and_gives_notes_once(threads, caplog):
    data = labelled(to_batch(list("abcdefg")), PLAIN_TEXT, list("xyxyxyx"))

    def work(train, held_out, threads):
        note("Odd.")
        assert sorted([*train.positions, *held_out.positions]) == list(range(7))
        return held_out.positions, held_out.labels.toarray()

    with caplog.at_level(logging.INFO):
        positions, labels = out_of_fold(data, np.arange(7) % 3, work, threads, notes=True)
        assert positions.tolist() == list(range(7)) and (labels == data.labels.toarray()).all()
        held, _ = out_of_fold(data, single_fold(np.arange(7) % 3 == 1), work, threads)
        assert held.tolist() == [1, 4]
        note("After.")
    assert caplog.messages == ["In the first fold: Odd.", "After."]
