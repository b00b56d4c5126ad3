"""Finding texts that were sent again with a small change, in time linear in their length.

A text is the set of its words and word pairs, each weighted by its squared IDF, so that a shared
signature counts for nothing and a changed keyword for much. Only texts that share one of their
rarest features are compared, as in the prefix filter of set-similarity joins.
"""

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel

U = np.uint64
_LOW_HALF = U(0xFFFFFFFF)

_RAREST = 8  # Features by which a text looks for earlier ones.
_LONG_TEXT = 100  # Features. Such texts share a rare one by chance, so they have to share two.
_FEWEST_FEATURES = 5  # Of two words. One word is no evidence of copying.
# So many features that no other text has are ignored: two numbers or names, with their pairs.
_FREE_FEATURES = 6
_UNIQUE_WEIGHT = 0.25  # Of any further ones, beside a feature of two texts. No model learns them.
# What two texts must share: of the lighter's weight, of the heavier's, and of the fewer features.
_OF_LIGHTER, _OF_HEAVIER, _OF_FEATURES = 0.8, 0.5, 0.7
_ROWS_PER_CALL = 1 << 16  # Ctrl-C waits for a kernel.


def similar_pairs(ids: np.ndarray, offsets: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Pairs of a row and an earlier near-duplicate of it, enough to link each cluster.

    Row `i` has the distinct features `ids[offsets[i]:offsets[i + 1]]`. `frequencies` counts the
    rows of each feature.
    """
    rows = len(offsets) - 1
    weights = np.log((rows + 1) / np.arange(max(rows, 2) + 1).clip(2)) ** 2  # By frequency.
    last_row, marks = np.full((2, len(frequencies)), -1, np.int32)
    rarest = np.empty(_RAREST, np.uint64)
    found = [np.empty((0, 2), np.int32)]
    for start in range(0, rows, _ROWS_PER_CALL):
        stop = min(start + _ROWS_PER_CALL, rows)
        pairs = np.empty((_RAREST * (stop - start), 2), np.int32)
        scratch = last_row, marks, rarest
        count = _link_rows(ids, offsets, frequencies, weights, start, stop, *scratch, pairs)
        found.append(pairs[:count].copy())
    return np.concatenate(found)


@inline
def _find_rarest(
    features: np.ndarray, frequencies: np.ndarray, last_row: np.ndarray, rarest: np.ndarray
) -> int:
    """Fill `rarest` with the rarest features that an earlier row has too, and return how many.

    Each entry is the feature's frequency in the high half, and the last such row in the low.
    """
    count, rarer_than = 0, U(1 << 31)
    for feature in features:
        # One test that is rarely true, since a frequency of 1 wraps around.
        frequency = U(frequencies[U(feature)])
        if frequency - U(2) < rarer_than - U(2) and last_row[U(feature)] >= 0:
            entry = frequency << U(32) | U(last_row[U(feature)])
            count += count < _RAREST
            at = count - 1
            while at and rarest[at - 1] > entry:
                rarest[at] = rarest[at - 1]
                at -= 1
            rarest[at] = entry
            if count == _RAREST:
                rarer_than = rarest[_RAREST - 1] >> U(32)
                if rarer_than == U(2):
                    break
    return count


@inline
def _weigh(
    features: np.ndarray, frequencies: np.ndarray, weights: np.ndarray, marks: np.ndarray, row: int
) -> tuple[float, float, int]:
    """The weight of these features; and the weight and number of those marked with `row`."""
    total, shared, shared_count, unique = 0.0, 0.0, 0, 0
    for feature in features:
        frequency = frequencies[U(feature)]
        weight = weights[U(frequency)] if frequency > 1 else 0.0
        is_shared = marks[U(feature)] == row
        total, unique = total + weight, unique + (frequency == 1)
        shared, shared_count = shared + weight * is_shared, shared_count + is_shared
    if unique > _FREE_FEATURES:
        total += (unique - _FREE_FEATURES) * _UNIQUE_WEIGHT * weights[2]
    return total, shared, shared_count


@kernel
def _link_rows(
    ids: np.ndarray,
    offsets: np.ndarray,
    frequencies: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    last_row: np.ndarray,
    marks: np.ndarray,
    rarest: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Compare each row with the last rows that had its rarest features.

    Writes the similar pairs, and returns how many. `marks` says which features the row has.
    """
    found = 0
    for row in range(start, stop):
        own, own_weight = ids[offsets[row] : offsets[row + 1]], -1.0
        if len(own) < _FEWEST_FEATURES:
            continue
        count = _find_rarest(own, frequencies, last_row, rarest)
        for mine in own:
            last_row[U(mine)] = row
        for at in range(count):
            other, met_before = np.int64(rarest[at] & _LOW_HALF), 0
            for before in range(at):
                met_before += np.int64(rarest[before] & _LOW_HALF) == other
            if met_before != (len(own) > _LONG_TEXT):
                continue
            if own_weight < 0:
                for mine in own:
                    marks[U(mine)] = row
                own_weight = _weigh(own, frequencies, weights, marks, row)[0]
            theirs = ids[offsets[other] : offsets[other + 1]]
            weight, shared, shared_count = _weigh(theirs, frequencies, weights, marks, row)
            lighter = weight if weight < own_weight else own_weight
            fewer = len(own) if len(own) < len(theirs) else len(theirs)
            if (
                shared >= _OF_LIGHTER * lighter
                and shared >= _OF_HEAVIER * (weight + own_weight - lighter)
                and shared_count >= _OF_FEATURES * fewer
            ):
                pairs[found, 0], pairs[found, 1] = row, other
                found += 1
    return found
