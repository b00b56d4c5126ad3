"""One sentence or one word in one call, for any of the three kinds of tables.

Of `own`, `probing` and `trie`, two are None, and their branches are not compiled.
"""

from typing import Any

import numpy as np

from tallygram.lm.kenlm.layout import is_context
from tallygram.lm.kenlm.probing import find_probing
from tallygram.lm.kenlm.trie import find_in_trie
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tables.base import NO_BOUNDARY, back_off
from tallygram.lm.tables.hashed import find_ngrams
from tallygram.lm.vocabulary import BOS, EOS, UNK, is_separator, scan_word, word_id
from tallygram.runtime.jit.direct import on_stack
from tallygram.runtime.jit.kernel import inline, kernel

_TOKENS = 2 * MAX_ORDER  # A longer sentence is scored in overlapping parts.
_BACKOFFS = _TOKENS * MAX_ORDER
_SCRATCH = _TOKENS * 8
_NO_BOUNDARY = np.int64(NO_BOUNDARY)  # Not a literal, for which callees would be compiled again.


@inline
def _match(
    own: Any,
    probing: Any,
    trie: Any,
    tokens: np.ndarray,
    length: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    """Fill in the fields of `Matches` for the tokens, with the back-offs paid."""
    if own is not None:
        scratch = on_stack(_SCRATCH, np.int64).reshape(_TOKENS, 8)
        find_ngrams(*own, tokens, _NO_BOUNDARY, length, log_prob, backoff, scratch)
    if probing is not None:
        find_probing(probing, tokens, _NO_BOUNDARY, length, log_prob, backoff)
    if trie is not None:
        find_in_trie(trie, tokens, _NO_BOUNDARY, length, log_prob, backoff)
    back_off(length, log_prob, backoff)


@kernel
def score_sentence(
    own: Any, probing: Any, trie: Any, order: int, words: Any, data: bytes, bos: bool, eos: bool
) -> np.float32:
    """The log10 probability of the words in `data`, summed in single precision as KenLM does."""
    tokens, length = on_stack(_TOKENS, np.uint32), on_stack(_TOKENS, np.int32)
    log_prob = on_stack(_TOKENS, np.float32)
    backoff = on_stack(_BACKOFFS, np.float32).reshape(MAX_ORDER, _TOKENS)[:order]
    tokens[0], context, at, total = BOS, np.int64(bos), np.int64(0), np.float32(0)
    while True:
        count = context
        while at < len(data) and count < _TOKENS - 1:
            if is_separator(data[np.uint64(at)]):
                at += 1
                continue
            stop, key = scan_word(data, at, len(data))
            tokens[np.uint64(count)] = word_id(*words, data, at, stop, key)
            count, at = count + 1, stop + 1
        tokens[count] = EOS
        count += eos and at >= len(data)
        _match(own, probing, trie, tokens[:count], length[:count], log_prob, backoff)
        for i in range(context, count):
            total += log_prob[np.uint64(i)]
        if at >= len(data):
            return total
        context = np.int64(order - 1)
        for i in range(context):
            tokens[i] = tokens[count - context + i]


@kernel
def score_last(own: Any, probing: Any, trie: Any, order: int, ids: bytes) -> tuple[float, int, int]:
    """Score the last of up to `order` 32-bit ids after the others.

    Returns its log10 probability, the length matched, and how many ids the next state needs.
    """
    tokens, length = on_stack(_TOKENS, np.uint32), on_stack(_TOKENS, np.int32)
    log_prob = on_stack(_TOKENS, np.float32)
    backoff = on_stack(_BACKOFFS, np.float32).reshape(MAX_ORDER, _TOKENS)[:order]
    count = len(ids) // 4
    for i in range(count):
        at = 4 * i
        tokens[i] = ids[at] | ids[at + 1] << 8 | ids[at + 2] << 16 | ids[at + 3] << 24
    _match(own, probing, trie, tokens[:count], length[:count], log_prob, backoff)
    matched = length[count - 1]
    kept = min(matched, order - 1)
    while own is None and kept and not is_context(backoff[kept - 1, count - 1]):
        kept -= 1
    return log_prob[count - 1], matched, kept


@kernel
def id_of(words: Any, data: bytes) -> int:
    """UNK unless `data` is exactly one known word."""
    start = np.int64(0)
    stop, key = scan_word(data, start, len(data))
    return word_id(*words, data, start, stop, key) if 0 < stop == len(data) else UNK
