"""fastText's features and output layers, in one pass over UTF-8 bytes.

A text's features are its known words, its words' character n-grams (subwords) and its word
n-grams. The last two are hashed into buckets. Each feature has a row of the input matrix, and the
output matrix is applied to the mean of those rows.
"""

from typing import Any, NamedTuple

import numpy as np

from tallygram.io.labels import LABEL_PREFIX
from tallygram.runtime.jit.direct import on_stack
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

SOFTMAX, SIGMOID, TREE = range(3)
MAX_WORD_NGRAMS = 64

_SATURATED = 12.0  # The logit that stands for a probability of exactly 1.
_FNV_BASIS, _FNV_PRIME = np.uint64(2166136261), np.uint64(16777619)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NGRAM_PRIME = np.uint64(116049371)
_SPACES = np.uint64(sum(1 << byte for byte in b" \t\n\v\f\r\0"))
_END = np.frombuffer(b"</s>", np.uint8)
_END_HASH = np.uint64(3617362777)  # What `_fnv_step` makes of it.
_LABEL = np.frombuffer(LABEL_PREFIX.encode(), np.uint8)
_ZERO: Any = np.int64(0)  # A plain 0 would have a type of its own, and callees compiled twice.
_OPEN, _CLOSE = b"<>"  # fastText puts these around a word before it cuts subwords.
_QUEUE = 256  # Rows are added in batches of this many, so that their memory is fetched meanwhile.
_QUEUE_ROOM = _QUEUE + MAX_WORD_NGRAMS


class InputLayer(NamedTuple):
    """What turns a text into a sum of rows."""

    # The dictionary's hash table. A slot is two numbers: a word's key (0 if empty), and then
    # its entry << 32 | the number of features that its row stands for.
    slots: np.ndarray  # uint64
    # The input matrix: the words, then the buckets. It may lie in the file, unaligned.
    rows: np.ndarray  # float32
    # The first words' rows, each with its subwords' rows added in. fastText sorts by count.
    word_rows: np.ndarray  # float32
    # Per 32 buckets, the row of the first one kept << 32 | a bit for each. Empty if all are kept.
    kept: np.ndarray  # uint64
    words: int
    buckets: int
    shortest: int  # Characters in a subword.
    longest: int
    word_ngrams: int


class OutputLayer(NamedTuple):
    """What turns a mean of rows into probabilities."""

    weights: np.ndarray  # float32, outputs by width.
    transposed: np.ndarray
    children: np.ndarray  # int32, left and right, of the tree's node `labels + i`.
    link: int


@inline
def _fnv_step(state: np.uint64, byte: int) -> np.uint64:
    """fastText's hash is the low half of this: FNV-1a, but of signed bytes."""
    return (state ^ np.uint64(np.int64(np.int8(byte)))) * _FNV_PRIME


@inline
def _key_step(key: np.uint64, byte: int) -> np.uint64:
    """Add a byte to our own 64-bit hash of a word. fastText's 32 bits collide too often."""
    return (key ^ np.uint64(byte)) * _MIX


@inline
def _key(data: Any, start: int, end: int) -> np.uint64:
    """The 64-bit hash by which the word `data[start:end]` is looked up."""
    key = _MIX
    for at in range(start, end):
        key = _key_step(key, data[np.uint64(at)])
    return key


@inline
def _is_space(byte: int) -> bool:
    return byte <= 32 and (_SPACES >> np.uint64(byte)) & np.uint64(1) != 0


@inline
def _has_label_prefix(data: Any, start: int, end: int) -> bool:
    matched = 0
    while matched < min(end - start, len(_LABEL)) and data[start + matched] == _LABEL[matched]:
        matched += 1
    return matched == len(_LABEL)


@inline
def _find_slot(slots: np.ndarray, key: np.uint64) -> np.uint64:
    """Where this key is, or else the empty slot where it belongs."""
    mask = np.uint64(len(slots) - 2)
    slot = ((key ^ (key >> np.uint64(29))) * _MIX >> np.uint64(32)) & mask
    while slots[slot] != key and slots[slot] != 0:
        slot = (slot + np.uint64(2)) & mask
    return slot


@inline
def _count_bits(bits: np.uint64) -> np.uint64:
    """The number of ones in a 32-bit number."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x55555555)
    bits = (bits & np.uint64(0x33333333)) + ((bits >> np.uint64(2)) & np.uint64(0x33333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F)
    return (bits * np.uint64(0x01010101) >> np.uint64(24)) & np.uint64(0xFF)


@inline
def _clear(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[at] = 0


@inline
def _queue_row(rows: np.ndarray, row: int, queue: np.ndarray, waiting: int) -> None:
    """Put a row's number after the `waiting` ones, and start fetching both its ends."""
    queue[np.uint64(waiting)] = row
    prefetch(rows, row * rows.shape[1])
    prefetch(rows, (row + 1) * rows.shape[1] - 1)


@inline
def _queue_bucket(model: InputLayer, bucket: np.uint64, queue: np.ndarray, waiting: int) -> Any:
    """Queue a bucket's row. Returns 1, or 0 if the bucket was pruned away."""
    if not len(model.kept):
        _queue_row(model.rows, model.words + np.int64(bucket), queue, waiting)
        return 1
    group, bit = model.kept[bucket >> np.uint64(5)], bucket & np.uint64(31)
    before = _count_bits(group & ((np.uint64(1) << bit) - np.uint64(1)))
    queue[np.uint64(waiting)] = (group >> np.uint64(32)) + before
    return np.int64((group >> bit) & np.uint64(1))


@kernel
def _add_rows(rows: np.ndarray, queue: np.ndarray, waiting: int, total: np.ndarray) -> None:
    """Add the queued rows to `total`: four at a time, so that it is written less often."""
    whole = waiting - waiting % 4
    for at in range(0, whole, 4):
        a, b = rows[queue[at]], rows[queue[at + 1]]
        c, d = rows[queue[at + 2]], rows[queue[at + 3]]
        for column in range(len(total)):
            total[column] += (a[column] + b[column]) + (c[column] + d[column])
    for at in range(whole, waiting):
        a = rows[queue[at]]
        for column in range(len(total)):
            total[column] += a[column]


@inline
def _queue_subwords(
    model: InputLayer,
    data: Any,
    start: int,
    end: int,
    queue: np.ndarray,
    waiting: int,
    total: np.ndarray,
) -> tuple[int, int]:
    """Queue the subwords of `data[start:end]`. Returns their number, and the queue's length."""
    count = -waiting
    for first in range(start - 1, end):
        byte = _OPEN if first < start else np.int64(data[np.uint64(first)])
        if byte & 0xC0 == 0x80:  # Inside a character.
            continue
        state, at = _FNV_BASIS, first
        for length in range(1, model.longest + 1):
            while True:
                state, at = _fnv_step(state, byte), at + 1
                byte = np.int64(data[np.uint64(at)]) if at < end else _CLOSE
                if byte & 0xC0 != 0x80:
                    break
            if length >= model.shortest and (length > 1 or first >= start):
                if waiting >= _QUEUE:
                    _add_rows(model.rows, queue, waiting, total)
                    count, waiting = count + waiting, 0
                bucket = np.uint32(np.uint32(state) % np.uint32(model.buckets))
                waiting += _queue_bucket(model, np.uint64(bucket), queue, waiting)
            if at > end:
                break
    return count + waiting, waiting


@kernel
def index_words(
    model: InputLayer, data: np.ndarray, offsets: np.ndarray, total: np.ndarray
) -> None:
    """Fill the slots, and add each word's subwords into its row of `word_rows`."""
    queue, end_key = on_stack(_QUEUE, np.uint32), _key(_END, 0, len(_END))
    for entry in range(len(offsets) - 1):
        start, end = offsets[entry], offsets[entry + 1]
        key, count = _key(data, start, end), 0
        if entry < len(model.word_rows) and model.longest and key != end_key:
            _clear(total)
            count, waiting = _queue_subwords(model, data, start, end, queue, _ZERO, total)
            _add_rows(model.rows, queue, waiting, total)
            for column in range(len(total)):
                model.word_rows[entry, column] += total[column]
        slot = _find_slot(model.slots, key)
        model.slots[slot] = key
        model.slots[slot + np.uint64(1)] = entry << 32 | (count + 1)


@inline
def sum_text(
    model: InputLayer,
    data: Any,
    at: int,
    end: int,
    add_eos: bool,
    stop_at_eos: bool,
    total: np.ndarray,
) -> tuple[int, bool]:
    """Sum the rows of a text's features. Returns their number, and whether a word gave any.

    `add_eos` appends the word `</s>`. With `stop_at_eos`, it ends the text wherever it stands.
    """
    queue = on_stack(_QUEUE_ROOM, np.uint32)  # For `rows`.
    word_queue, words_waiting = on_stack(_QUEUE, np.uint32), _ZERO  # For `word_rows`.
    ngrams = on_stack(MAX_WORD_NGRAMS, np.uint64)  # [n]: the hash of the last n + 1 words.
    end_key, waiting, count, seen, known = _key(_END, 0, len(_END)), _ZERO, _ZERO, 0, False
    _clear(total)
    while True:
        while at < end and _is_space(data[np.uint64(at)]):
            at += 1
        start, key, state, known = at, _MIX, _FNV_BASIS, count > 0
        while at < end and not _is_space(data[np.uint64(at)]):
            byte, at = data[np.uint64(at)], at + 1
            key, state = _key_step(key, byte), _fnv_step(state, byte)
        if start == end:
            if not add_eos:
                break
            key, state = end_key, _END_HASH
        found = model.slots[_find_slot(model.slots, key) + np.uint64(1)]
        entry, features = np.int64(found >> np.uint64(32)), np.int64(np.uint32(found))
        is_label = entry >= model.words if features else _has_label_prefix(data, start, at)
        if is_label:
            if start == end:
                break
            continue
        if waiting >= _QUEUE:
            _add_rows(model.rows, queue, waiting, total)
            waiting = _ZERO
        if words_waiting == _QUEUE:
            _add_rows(model.word_rows, word_queue, words_waiting, total)
            words_waiting = _ZERO
        if features and entry < len(model.word_rows):
            _queue_row(model.word_rows, entry, word_queue, words_waiting)
            words_waiting += 1
        else:
            _queue_row(model.rows, entry, queue, waiting)
            waiting += features  # One for a known word, none for another.
            if model.longest and key != end_key:
                added, waiting = _queue_subwords(model, data, start, at, queue, waiting, total)
                count += added
        count += features
        hashed = np.uint64(np.int64(np.int32(state)))
        for length in range(min(seen, model.word_ngrams - 1), 0, -1):
            ngrams[length] = ngrams[length - 1] * _NGRAM_PRIME + hashed
            added = _queue_bucket(model, ngrams[length] % np.uint64(model.buckets), queue, waiting)
            waiting, count = waiting + added, count + added
        ngrams[0], seen = hashed, seen + 1
        if start == end or (stop_at_eos and key == end_key):
            break
    _add_rows(model.word_rows, word_queue, words_waiting, total)
    _add_rows(model.rows, queue, waiting, total)
    return count, known


@kernel
def sum_texts(
    model: InputLayer,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    add_eos: bool,
    sums: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
) -> None:
    """For each span of `data`, what `sum_text` gives."""
    for row in range(len(starts)):
        counts[row], known[row] = sum_text(
            model, data, starts[row], ends[row], add_eos, False, sums[row]
        )


@inline
def multiply_row(model: OutputLayer, total: np.ndarray, count: int, logits: np.ndarray) -> None:
    """`logits = weights @ (total / count)`, four columns of the weights at a time."""
    matrix, whole = model.transposed, len(total) - len(total) % 4
    _clear(logits)
    for at in range(0, whole, 4):
        a, b, c, d = matrix[at], matrix[at + 1], matrix[at + 2], matrix[at + 3]
        p, q, r, s = total[at], total[at + 1], total[at + 2], total[at + 3]
        for label in range(len(logits)):
            logits[label] += (p * a[label] + q * b[label]) + (r * c[label] + s * d[label])
    for at in range(whole, len(total)):
        a, p = matrix[at], total[at]
        for label in range(len(logits)):
            logits[label] += p * a[label]
    scale = np.float32(1 / max(count, 1))
    for label in range(len(logits)):
        logits[label] *= scale


@kernel
def multiply(model: OutputLayer, sums: np.ndarray, counts: np.ndarray, logits: np.ndarray) -> None:
    """The output layer, applied to each mean of rows. Unlike BLAS, it starts no threads."""
    for row in range(len(sums)):
        multiply_row(model, sums[row], counts[row], logits[row])


@kernel
def text_logits(
    inputs: InputLayer, outputs: OutputLayer, data: bytes, total: np.ndarray, logits: np.ndarray
) -> bool:
    """`sum_texts` and `multiply` for one text. Returns whether a word of it is known."""
    count, known = sum_text(inputs, data, _ZERO, len(data), True, False, total)
    multiply_row(outputs, total, count, logits[0])
    return known


@inline
def table_logit(logit: np.float32) -> float:
    """The logit rounded down to a step of fastText's table of the sigmoid, from -8 to 8."""
    return np.floor((logit + np.float32(8)) * np.float32(32)) / 32 - 8


@kernel
def step_logits(logits: np.ndarray, scores: np.ndarray) -> None:
    """Scores whose sigmoid is the value in fastText's table, which is 0 or 1 beyond its ends.

    A little is added for each label's place, so that the later one wins a tie, as in fastText.
    """
    for row in range(len(logits)):
        for label in range(logits.shape[1]):
            logit = logits[row, label]
            score = table_logit(logit) if abs(logit) <= 8 else _SATURATED * np.sign(logit)
            scores[row, label] = score + 1e-5 * label / logits.shape[1]


@kernel
def sum_paths(children: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Give each of the tree's nodes the sum of the turns on the way to it from the root."""
    labels = len(children) + 1
    for row in range(len(out)):
        reached = out[row]
        reached[-1] = 0
        for node in range(len(children) - 1, -1, -1):
            here = reached[labels + node]
            reached[np.uint32(children[node, 0])] = here + left[row, node]
            reached[np.uint32(children[node, 1])] = here + right[row, node]
