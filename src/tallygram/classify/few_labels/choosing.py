"""Which rows would teach most: varied ones at first, and then varied ones among the uncertain."""

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.few_labels.space import unit_rows

_SEED_TRIALS, _STEPS = 3, 8
_COSINES_AT_ONCE = 1 << 22


def most_uncertain(scores: np.ndarray, multilabel: bool, count: int) -> np.ndarray:
    """The rows that are nearest to getting another label."""
    if multilabel:
        margins = np.abs(scores).min(axis=1)
    else:
        margins = np.diff(np.partition(scores, -2, axis=1)[:, -2:])[:, 0]
    return np.argsort(margins, kind="stable")[:count]


def varied(
    points: np.ndarray, labelled: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """`count` of the points, each typical of a region that no labelled point stands for yet.

    This is spherical k-means in which the labelled points are centres that never move. A centre
    is stood for by its nearest point. All points have length 1.
    """
    if count >= len(points) or not count:
        return np.arange(min(count, len(points)))
    covered = _nearest(points, labelled)[1] if len(labelled) else np.full(len(points), -1.0, "f")
    centres = points[_seeds(points, covered, count, random)]
    for _ in range(_STEPS):
        owners, cosines = _nearest(points, centres)
        rows = np.flatnonzero(cosines > covered)
        members = csr_array((np.ones(len(rows), "f"), (owners[rows], rows)), (count, len(points)))
        centres = unit_rows(members @ points + 1e-3 * centres)  # One with no members stays put.
    taken = np.zeros(len(points), bool)
    for centre in centres:
        taken[np.where(taken, -np.inf, points @ centre).argmax()] = True
    return np.flatnonzero(taken)


def _seeds(
    points: np.ndarray, covered: np.ndarray, count: int, random: np.random.Generator
) -> list[int]:
    """Greedy k-means++: of a few draws that favour far points, each seed is the most useful."""
    seeds = []
    for _ in range(count):
        chances = (1 - covered.astype(np.float64)).clip(1e-6) ** 2
        trials = random.choice(len(points), _SEED_TRIALS, p=chances / chances.sum())
        after = np.maximum(points[trials] @ points.T, covered)
        best = after.sum(axis=1).argmax()
        seeds.append(int(trials[best]))
        covered = after[best]
    return seeds


def _nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, and their cosine."""
    blocks = np.array_split(points, len(points) * len(centres) // _COSINES_AT_ONCE + 1)
    owners = np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])
    return owners, np.einsum("rd,rd->r", points, centres[owners])
