"""Fitting Naive Bayes, MaxEnt or the default to files, within a limit on memory."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import vstack

from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.data.dev_rows import OutOfScope, dev_rows
from tallygram.classify.data.duplicates import first_alike, row_keys
from tallygram.classify.data.from_files import LabelledFiles
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.classifier import Classifier
from tallygram.classify.ensemble.selection import choose_streamed_learner
from tallygram.classify.learner import FitResult, Learner, check_labels
from tallygram.classify.linear.fit import Examples, columns_for, row_weights
from tallygram.classify.linear.maxent import MaxEnt
from tallygram.classify.linear.online import IncrementalLearner, TrainingBlocks, trained
from tallygram.classify.sketch import SketchBuilder, row_hashes
from tallygram.classify.streaming.count import fit_streamed_features
from tallygram.classify.streaming.shuffle import Shuffled
from tallygram.classify.tuning import HeldOut
from tallygram.classify.validation import STREAMED, HoldOut
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.temporary import scratch_folder
from tallygram.runtime.errors import InputError
from tallygram.runtime.memory import resident_memory
from tallygram.runtime.notes import inform, progress
from tallygram.runtime.options import check_options, parse_size
from tallygram.text.counts import TermCounts
from tallygram.text.featuriser import Featuriser
from tallygram.text.fit import FittedFeatures

_RESERVE = 140_000_000  # For compiled code, and the blocks that are being read.
_LEAST_ROOM = 20_000_000
_BYTES_PER_ENTRY = 120  # Eight, in the few copies that shuffling makes, within a third of the room.
_BYTES_PER_SAMPLED_BYTE = 200  # To train on a sample with character n-grams.
_BYTES_PER_COUNTED_BYTE = 40  # To count its words and word pairs, and no more.


def fit_streamed(
    learner: Learner,
    files: LabelledFiles,
    memory: str | int,
    dev: Dataset | None = None,
    temp_dir: PathLike | None = None,
) -> Learner:
    """`learner.fit`, reading the files several times instead of holding them.

    The default `Classifier` picks one of a few settings of Naive Bayes and MaxEnt on a sample.

    Parameters
    ----------
    learner : Classifier, NaiveBayes or MaxEnt
        The model to fit, in place.
    files : LabelledFiles
        The training rows. They may be sorted by label.
    memory : str or int
        A limit for the whole process, such as `"1G"`.
    dev : pair or Dataset, optional
        As in `fit`.
    temp_dir : path, optional
        Where counts and shuffled rows wait; by default the system's temporary folder.

    Returns
    -------
    Learner
        `learner`, fitted.

    Examples
    --------
    >>> files = tg.LabelledFiles("examples/tickets.csv")
    >>> tg.fit_streamed(tg.MaxEnt(), files, "16G").predict(["I was charged twice"]).tolist()
    ['billing']
    """
    check_options(learner)
    if not isinstance(learner, IncrementalLearner | Classifier) or getattr(
        learner, "pretrained", None
    ):
        raise InputError(
            "Only auto, naive-bayes and maxent, with no encoder, can stream their data."
        )
    room = parse_size(memory) - resident_memory() - _RESERVE
    if room < _LEAST_ROOM:
        needed = (parse_size(memory) - room + _LEAST_ROOM) / 1e6
        raise InputError(
            f"A memory limit of {memory} is too small: this needs {needed + 1:.0f}M or more."
        )
    with scratch_folder(temp_dir) as folder:
        first = next(files.datasets())
        check_labels(files.classes, files.class_counts, files.row_count)
        if first.times is not None or first.source.groups is not None:
            raise InputError("--time and --group need all the rows in memory. Give --dev instead.")
        stream = _Stream(files, first, room, folder, learner.threads)
        stream.fit(
            learner, *((None, None) if dev is None else dev_rows(dev, first, files.datasets()))
        )
    return learner


@dataclass(frozen=True)
class _Stream:
    files: LabelledFiles
    first: Dataset
    room: int
    folder: Path
    threads: int | None
    held_keys: np.ndarray | None = None  # The `row_keys` of the rows that `blocks` leaves out.

    def fit(self, learner: Any, dev: Dataset | None, out_of_scope: OutOfScope | None) -> None:
        automatic = isinstance(learner, Classifier)
        if not (automatic or self.first.multilabel or learner.max_size or dev is not None):
            return self._train(learner, learner, None)
        sample, keys = self._sample(self._sample_rows(_BYTES_PER_COUNTED_BYTE))
        chosen = self._chosen(learner, sample) if automatic else learner
        stream, held_out = self, dev
        if dev is None:
            rows = STREAMED.share_of(self.files.row_count) * self.files.row_count
            if sides := HoldOut(0.5, STREAMED.fewest, rows).split(sample, learner.seed):
                sample, held_out = sides
                stream = replace(self, held_keys=keys[held_out.positions])
        sample.source.kept.clear()
        stream._train(learner, chosen, dev)
        result = FitResult(learner.scorer_)
        if automatic:
            learner.summary_["chosen"] = repr(_bare(chosen))
        if held_out is None:
            return learner.shrink_to_size()
        if automatic:
            result = FitResult(result.scorer, HeldOut.of(result.scorer, held_out, self.threads))
        learner.tune(result, sample, held_out, out_of_scope)
        if stream is not self and not (automatic or learner.max_size):
            decision = learner.decision_
            self._train(learner, chosen, None)
            learner.decision_ = decision

    def blocks(self, description: str) -> Iterator[Dataset]:
        with progress(description, self.files.row_count) as advance:
            for data in self.files.datasets():
                kept = data
                if self.held_keys is not None:
                    kept = data.select(~np.isin(row_keys(data.batch, data.roles), self.held_keys))
                if len(kept):
                    yield kept
                advance(len(data))

    def _sample_rows(self, bytes_per_byte: int) -> float:
        """How many rows a sample may have, if working on it takes this many times its size."""
        size = sum(column.nbytes for column in self.first.batch.columns.values()) / len(self.first)
        rows = self.room / bytes_per_byte / (size + columns_for(self.first))
        return min(policy.STREAMED_SAMPLE_ROWS, rows)

    def _sample(self, rows: float) -> tuple[Dataset, np.ndarray]:
        """About so many rows, with their `row_keys`. It has every copy of a text, or none."""
        parts = []
        for data in self.blocks("Sampling"):
            keys = row_keys(data.batch, data.roles)
            taken = keys / 2.0**64 < rows / self.files.row_count
            parts.append(
                (data.select(taken).batch, data.labels[np.flatnonzero(taken)], keys[taken])
            )
        batches, labels, all_keys = zip(*parts, strict=True)
        batch, keys = Batch.join(batches), np.concatenate(all_keys)
        source, positions = Source(batch, first_alike(keys)), np.arange(len(batch))
        return replace(
            self.first, source=source, positions=positions, labels=vstack(labels, "csr")
        ), keys

    def _chosen(self, learner: Classifier, sample: Dataset) -> IncrementalLearner:
        """The learner that can stream and that does best on some of the sample."""
        balanced = "balanced" if learner.optimise == "macro-f1" else None
        candidates = policy.streamed_candidates(
            class_weight=learner.class_weight or balanced, seed=learner.seed, threads=self.threads
        )
        count = min(len(sample), int(self._sample_rows(_BYTES_PER_SAMPLED_BYTE)))
        some = sample.select(np.linspace(0, len(sample) - 1, count).astype(np.intp))
        some = replace(some, source=Source(some.batch), positions=np.arange(count))
        best = choose_streamed_learner(
            candidates, some, learner.optimise, learner.seed, self._most_features
        )
        inform(f"On a sample of {count:,} rows, {_bare(best)!r} did best.")
        return best

    def _most_features(self, learner: IncrementalLearner) -> int:
        """As many as two thirds of the room hold: a key, its slots and counts, and its weights."""
        return self.room * 2 // 3 // (80 + learner.bytes_per_weight() * len(self.first.classes))

    def _train(self, learner: Learner, chosen: IncrementalLearner, dev: Dataset | None) -> None:
        """Make `learner` the model that `chosen` learns."""
        files, first = self.files, self.first
        sketch = SketchBuilder(files.row_count)

        def counted() -> Iterator[Dataset]:
            for data in self.blocks("Counting"):
                sketch.add(row_hashes(data.batch, data.roles))
                yield data

        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            limits = chosen.most_features(columns_for(first)), self._most_features(chosen)
            featuriser, frequencies = fit_streamed_features(
                counted(),
                chosen.feature_options(),
                limits,
                self.room,
                Path(folder),
                self.threads,
            )

            def examples(data: Dataset) -> Examples:
                weights = row_weights(chosen.weighted(data, files.class_counts))
                return Examples(featuriser.rows(data.batch), data.labels, weights)

            def in_order(_: object = None) -> Iterator[Examples]:
                return map(examples, self.blocks("Featurising"))

            blocks: Callable[[np.random.Generator], Iterator[Examples]] = in_order
            if isinstance(chosen, MaxEnt):
                entries = int(frequencies.sum() + files.class_counts.sum()) + files.row_count
                room = self.room // _BYTES_PER_ENTRY
                blocks = Shuffled(
                    in_order(), featuriser.size, entries, room, Path(folder), chosen.seed
                ).blocks
            shape = len(first.classes), columns_for(first), first.multilabel, files.row_count
            training = TrainingBlocks(
                featuriser,
                *shape,
                int(frequencies.sum()),
                blocks,
                None if dev is None else examples(dev),
            )
            result = trained(
                training, chosen.learn(training), frequencies, partial(self._names, featuriser)
            )
        learner.keep(result, first, files.class_counts, files.row_count)
        learner.sketch_ = sketch.sketch()

    def _names(self, featuriser: Featuriser, features: np.ndarray) -> dict[int, str]:
        names: dict[int, str] = {}
        for data in self.blocks("Naming features"):
            term_counts = [
                TermCounts.of(block.family, data.batch, self.threads) for block in featuriser.blocks
            ]
            numbers = [
                block.find(terms.keys)
                for block, terms in zip(featuriser.blocks, term_counts, strict=True)
            ]
            names |= FittedFeatures(featuriser, np.zeros(0), term_counts, numbers).names(features)
            features = np.setdiff1d(features, list(names))
            if not len(features):
                break
        return names


def _bare(learner: Learner) -> Learner:
    return learner.__sklearn_clone__().set_params(seed=0, threads=None)
