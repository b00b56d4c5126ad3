"""Fitting Naive Bayes, MaxEnt or the default to files, within a limit on memory."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import vstack
from sklearn.base import clone

from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.data.duplicates import row_keys
from tallygram.classify.data.from_files import LabelledFiles
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.classifier import Classifier
from tallygram.classify.ensemble.selection import choose_streamed_learner
from tallygram.classify.estimate import fit_and_evaluate_decision
from tallygram.classify.learner import Learner, check_labels, dev_rows
from tallygram.classify.linear.fit import Examples, columns_for, row_weights
from tallygram.classify.linear.maxent import MaxEnt
from tallygram.classify.linear.online import IncrementalLearner, TrainingBlocks, trained
from tallygram.classify.metrics.thresholds import fit_decision
from tallygram.classify.streaming.count import fit_streamed_features
from tallygram.classify.streaming.shuffle import Shuffled
from tallygram.classify.validation import STREAMED
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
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


def fit_streamed(
    learner: Learner,
    files: LabelledFiles,
    memory: str | int,
    dev: Dataset | None = None,
    temp_dir: PathLike | None = None,
) -> Learner:
    """`learner.fit`, reading the files several times instead of holding them.

    `memory`, such as `"1G"`, limits the whole process. The default `Classifier` picks one of a
    few settings of Naive Bayes and MaxEnt on a sample.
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
    with tempfile.TemporaryDirectory(prefix="tallygram-", dir=temp_dir) as folder:
        first = next(files.datasets())
        check_labels(files.classes, files.class_counts, files.row_count)
        if first.times is not None or first.source.groups is not None:
            raise InputError("--time and --group need all the rows in memory. Give --dev instead.")
        stream = _Stream(files, first, room, Path(folder), learner.threads)
        stream.fit(learner, None if dev is None else dev_rows(dev, first, files.datasets()))
    return learner


@dataclass(frozen=True)
class _Stream:
    files: LabelledFiles
    first: Dataset
    room: int
    folder: Path
    threads: int | None
    held_share: float = 0.0  # Of the rows, left out of `blocks`.

    def fit(self, learner: Any, dev: Dataset | None) -> None:
        automatic, multilabel = isinstance(learner, Classifier), self.first.multilabel
        chosen = self._chosen(learner) if automatic else learner
        stream, held_out = self, dev
        if dev is None and (automatic or multilabel or learner.max_size):
            stream = replace(self, held_share=STREAMED.share_of(self.files.row_count))
            held_out = self._sample(stream.held_share)
        stream._train(learner, chosen, dev)
        if held_out is None or not len(held_out):
            return
        scores = learner.scores(held_out.batch)
        if automatic:
            learner.decision_, summary = fit_and_evaluate_decision(scores, held_out)
            learner.summary_ |= {"chosen": repr(_bare(chosen))} | summary
        else:
            learner.decision_ = fit_decision(scores, held_out.labels, multilabel, temperature=1.0)
        if learner.max_size:
            learner.fit_size(learner, held_out)
        elif stream.held_share and not automatic:
            decision = learner.decision_
            self._train(learner, chosen, None)
            learner.decision_ = decision

    def blocks(self, description: str) -> Iterator[Dataset]:
        with progress(description, self.files.row_count) as advance:
            for data in self.files.datasets():
                kept = data.select(_places(data) >= self.held_share) if self.held_share else data
                if len(kept):
                    yield kept
                advance(len(data))

    def _sample(self, share: float) -> Dataset:
        parts = []
        for data in self.blocks("Sampling"):
            part = data.select(_places(data) < share)
            parts.append((part.batch, part.labels))
        batch = Batch.join([batch for batch, _ in parts])
        labels = vstack([labels for _, labels in parts], "csr")
        return replace(
            self.first, source=Source(batch), positions=np.arange(len(batch)), labels=labels
        )

    def _chosen(self, learner: Classifier) -> IncrementalLearner:
        """The learner that can stream and that does best on a sample."""
        balanced = "balanced" if learner.optimise == "macro-f1" else None
        candidates = policy.streamed_candidates(
            class_weight=learner.class_weight or balanced, seed=learner.seed, threads=self.threads
        )
        size = sum(column.nbytes for column in self.first.batch.columns.values()) / len(self.first)
        rows = self.room / _BYTES_PER_SAMPLED_BYTE / (size + columns_for(self.first))
        sample = self._sample(min(policy.STREAMED_SAMPLE_ROWS, rows) / self.files.row_count)
        best = choose_streamed_learner(
            candidates, sample, learner.optimise, learner.seed, self._most_features
        )
        inform(f"On a sample of {len(sample):,} rows, {_bare(best)!r} did best.")
        return best

    def _most_features(self, learner: IncrementalLearner) -> int:
        """As many as two thirds of the room hold: a key, its slots and counts, and its weights."""
        return self.room * 2 // 3 // (80 + learner.bytes_per_weight() * len(self.first.classes))

    def _train(self, learner: Learner, chosen: IncrementalLearner, dev: Dataset | None) -> None:
        """Make `learner` the model that `chosen` learns."""
        files, first = self.files, self.first
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            limits = chosen.most_features(columns_for(first)), self._most_features(chosen)
            featuriser, frequencies = fit_streamed_features(
                self.blocks("Counting"),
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


def _places(data: Dataset) -> np.ndarray:
    """A fixed number in [0, 1) for each row, which duplicates share."""
    return row_keys(data.batch, data.roles) / 2.0**64


def _bare(learner: Learner) -> Learner:
    return clone(learner).set_params(seed=0, threads=None)
