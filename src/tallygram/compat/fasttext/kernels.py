"""The best labels of a fastText model, with the numbers and the order that fastText gives."""

import math

import numpy as np

from tallygram.classify.fasttext.kernels import (
    SIGMOID,
    SOFTMAX,
    TREE,
    InputLayer,
    OutputLayer,
    multiply_row,
    sum_text,
    table_logit,
)
from tallygram.runtime.jit.kernel import inline, kernel

_OFFSET = 1e-5  # fastText adds this to every probability, to keep its logarithm finite.


@inline
def _sift_up(values: np.ndarray, labels: np.ndarray, hole: int, value: float, label: int) -> None:
    """Put a label into a min-heap, at `hole` or as far above it as its value belongs."""
    while hole and values[(hole - 1) >> 1] > value:
        parent = (hole - 1) >> 1
        values[hole], labels[hole], hole = values[parent], labels[parent], parent
    values[hole], labels[hole] = value, label


@kernel
def _pop_heap(values: np.ndarray, labels: np.ndarray, size: int) -> None:
    """Move a min-heap's least item to its last place, by the same steps as C++'s `pop_heap`.

    One-vs-all models give many ties, and other steps would order them unlike fastText.
    """
    last, hole = size - 1, np.int64(0)
    value, label = values[last], labels[last]
    values[last], labels[last] = values[0], labels[0]
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        child += child + 1 < last and values[child + 1] <= values[child]
        values[hole], labels[hole], hole = values[child], labels[child], child
    _sift_up(values, labels, hole, value, label)


@inline
def _keep_if_best(
    values: np.ndarray, labels: np.ndarray, held: int, value: float, label: int
) -> int:
    """Add to a heap of the `len(values) - 1` best labels so far. Returns its new size."""
    full = held == len(values) - 1
    if full and value < values[0]:
        return held
    _sift_up(values, labels, held, value, label)
    if full:
        _pop_heap(values, labels, held + 1)
    return held + (not full)


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    """The dot product, as four running sums."""
    p = q = r = s = np.float32(0)
    for block in range(len(a) >> 2):
        at = 4 * block
        p, q = p + a[at] * b[at], q + a[at + 1] * b[at + 1]
        r, s = r + a[at + 2] * b[at + 2], s + a[at + 3] * b[at + 3]
    for at in range(len(a) & ~3, len(a)):
        p += a[at] * b[at]
    return (p + q) + (r + s)


@inline
def _search_tree(
    model: OutputLayer,
    total: np.ndarray,
    count: int,
    threshold: float,
    stack: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> np.int64:
    """Fill the heap from a hierarchical softmax, and return its size.

    The search is depth first, likelier branch first, and skips a branch that cannot make the list.
    """
    leaves, nodes = len(model.weights), stack.view(np.int32)  # A node, then its probability.
    nodes[0], stack[1], top, held = 2 * leaves - 2, 1, 2, np.int64(0)
    while top:
        top -= 2
        node, value = nodes[top], stack[top + 1]
        full = held == len(values) - 1
        if value < np.float32(threshold + _OFFSET) or (full and value < values[0]):
            continue
        if node < leaves:
            held = _keep_if_best(values, labels, held, value, node)
            continue
        logit = _dot(total, model.weights[node - leaves]) / np.float32(count)
        right = np.float32(1) / (np.float32(1) + math.exp(-logit))
        side = np.int64(right > 0.5)
        nodes[top] = model.children[node - leaves, 1 - side]
        nodes[top + 2] = model.children[node - leaves, side]
        stack[top + 1] = value * (min(right, 1 - right) + _OFFSET)
        stack[top + 3] = value * (max(right, 1 - right) + _OFFSET)
        top += 4
    return held


@inline
def _search_flat(
    link: int, logits: np.ndarray, threshold: float, values: np.ndarray, labels: np.ndarray
) -> np.int64:
    """Fill the heap from a softmax or from one-vs-all sigmoids, and return its size."""
    held, scale = np.int64(0), np.float32(1)
    if link == SOFTMAX:
        highest, total = logits[0], 0.0
        for logit in logits:
            highest = max(highest, logit)
        for label in range(len(logits)):
            logits[label] = math.exp(max(logits[label] - highest, np.float32(-80)))
            total += logits[label]
        scale = np.float32(1 / total)
    for label in range(len(logits)):
        value = logits[label] * scale
        if link == SIGMOID:
            value = np.float32(
                1 / (1 + math.exp(-table_logit(value))) if abs(value) <= 8 else value > 0
            )
        if value >= np.float32(threshold):
            held = _keep_if_best(values, labels, held, np.float32(value + _OFFSET), label)
    return held


@kernel
def rank_lines(
    inputs: InputLayer,
    outputs: OutputLayer,
    data: bytes,
    ends: np.ndarray,
    add_eos: bool,
    threshold: float,
    scratch: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Each line's best labels and their probabilities, best first; after the last, the label -1.

    `values` and `labels` have a row for each line, one place longer than the list that is wanted.

    The lines end at `ends`, and the last at the end of `data`. `scratch` holds a row of the
    input and two numbers per label. Returns the length of the shortest list.
    """
    width, start, shortest = inputs.rows.shape[1], 0, labels.shape[1]
    total, rest = scratch[:width], scratch[width:]
    for line in range(len(labels)):
        end = ends[line] if line < len(ends) else len(data)
        count, _ = sum_text(inputs, data, start, end, add_eos, True, total)
        if not count:
            held = 0
        elif outputs.link == TREE:
            held = _search_tree(outputs, total, count, threshold, rest, values[line], labels[line])
        else:
            logits = rest[: len(outputs.weights)]
            multiply_row(outputs, total, count, logits)
            held = _search_flat(outputs.link, logits, threshold, values[line], labels[line])
        for size in range(held, 1, -1):
            _pop_heap(values[line], labels[line], size)
        for rank in range(held, labels.shape[1]):
            labels[line, rank] = -1
        start, shortest = end, min(shortest, held)
    return shortest
