"""A user's dev rows, made fit to tune a model on."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import near_duplicates_in, source_keys
from tallygram.classify.data.from_python import labelled
from tallygram.io.batch import Batch
from tallygram.io.frames import to_batch
from tallygram.io.names import listed
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note


class OutOfScope(NamedTuple):
    """Dev rows with a label that training lacks: the model can only get them wrong."""

    batch: Batch
    share: float  # Of all the dev rows.


def dev_rows(
    dev: Any, data: Dataset, blocks: Iterable[Dataset] | None = None
) -> tuple[Dataset, OutOfScope | None]:
    """Those whose labels are training labels, over the training classes; and the others.

    `blocks` are all the training rows, where `data` is only some.
    """
    names = data.classes.tolist()
    if not isinstance(dev, Dataset):
        dev = labelled(to_batch(dev[0]), data.roles, dev[1], classes=names)
    if dev.classes[: len(names)].tolist() != names:
        raise InputError("Read the dev rows with the classes of the training rows, or give (X, y).")
    if dev.multilabel and not data.multilabel:
        raise InputError("The dev rows have several labels each, but the training rows one.")
    dev = _unseen(dev, data, [data] if blocks is None else blocks)
    outside = np.diff(dev.labels[:, len(names) :].indptr) > 0
    inside = dev.select(~outside) if outside.any() else dev
    labels = inside.labels[:, : len(names)]
    if not labels.nnz:
        raise InputError("No dev row has a label that occurs in the training rows.")
    inside = replace(inside, classes=data.classes, labels=labels, multilabel=data.multilabel)
    if not outside.any():
        return inside, None
    unknown = dev.classes[len(names) :][dev.class_counts[len(names) :] > 0].tolist()
    note(
        f"{outside.sum():,} of {len(dev):,} dev rows have a label that training lacks: "
        f"{listed(unknown, 5)}. They count as errors, in the estimate and for --precision."
    )
    return inside, OutOfScope(dev.select(outside).batch, float(outside.mean()))


def _unseen(dev: Dataset, data: Dataset, blocks: Iterable[Dataset]) -> Dataset:
    """Texts that were trained on would flatter the estimate, and the thresholds with it."""
    keys, seen = source_keys(dev)[dev.positions], np.zeros(len(dev), bool)
    for block in blocks:
        seen |= np.isin(keys, source_keys(block)[block.positions]) & (keys != 0)
    if seen.all():
        raise InputError("Every dev text is in the training data too. Give other rows, or none.")
    nearly = seen | (near_duplicates_in(data, dev) >= 0)
    if nearly.all():
        note("Every dev text is nearly the same as a training text, so the estimate may be high.")
    else:
        seen = nearly
    if not seen.any():
        return dev
    note(
        f"Left out {seen.sum():,} of {len(dev):,} dev rows, whose texts are training texts too, "
        "or nearly."
    )
    return dev.select(~seen)
