"""`query`: the scores of standard input, by word, by sentence and in all."""

import sys
from functools import partial

import numpy as np

from tallygram.compat.programs.arguments import ProgramParser
from tallygram.compat.programs.numbers import (
    LONGEST_NUMBER,
    write_byte,
    write_bytes,
    write_shortest,
    write_whole,
)
from tallygram.compat.programs.streams import load_language_model, print_answers
from tallygram.io.lines import STDIN, Block, read_blocks
from tallygram.lm.model import NgramModel
from tallygram.lm.tables.base import back_off
from tallygram.lm.vocabulary import BOS, EOS, UNK, is_separator, scan_word
from tallygram.runtime.jit.kernel import kernel

_LEVELS = {
    "word": {"word"},
    "sentence": {"sentence"},
    "summary": {"summary"},
    "0": {"summary"},
    "1": {"sentence", "summary"},
    "2": {"word", "sentence", "summary"},
}
_BLOCK_BYTES = 1 << 18
_END, _TOTAL, _OOV = (np.frombuffer(text, np.uint8) for text in (b"</s>", b"Total: ", b" OOV: "))
_EQUALS, _SPACE, _TAB, _LINE_FEED = b"= \t\n"
_BYTES_PER_TOKEN = 2 * LONGEST_NUMBER + 8  # Beside its spelling; enough for a line's total too.


def main(arguments: list[str]) -> None:
    parser = ProgramParser("query", description="Tallygram, with the flags of KenLM's query.")
    parser.add_argument("model")
    parser.add_argument("-n", action="store_true", help="Do not wrap lines in <s> and </s>.")
    parser.add_argument("-v", action="append", choices=_LEVELS, help="What to print. Repeatable.")
    parser.ignore("-b", takes_value=False)  # An answer is never held back.
    parser.ignore("-l")
    given = parser.parse_args(arguments)
    levels: set[str] = set()
    for name in given.v or ["2"]:
        levels = _LEVELS[name] | (set() if name.isdigit() else levels)

    model = load_language_model(given.model)
    shown_ids = getattr(model.tables, "kenlm_ids", np.arange(len(model.lexicon))).astype(np.uint32)
    answer = partial(_answer, model, shown_ids, not given.n, "word" in levels, "sentence" in levels)
    blocks = read_blocks(STDIN, block_bytes=_BLOCK_BYTES, live=True, raw=True)
    log_prob, oov_log_prob, oov, tokens = sum(print_answers(answer, blocks), np.zeros(4))
    if "summary" in levels:
        sys.stdout.write(
            f"Perplexity including OOVs:\t{_perplexity(log_prob, tokens)}\n"
            f"Perplexity excluding OOVs:\t{_perplexity(log_prob - oov_log_prob, tokens - oov)}\n"
            f"OOVs:\t{oov:.0f}\nTokens:\t{tokens:.0f}\n"
        )


def _perplexity(log_prob: np.float64, tokens: np.float64) -> str:
    with np.errstate(all="ignore"):
        value = float(np.power(10, -log_prob / tokens))
    return repr(value).removesuffix(".0").replace("nan", "NaN").replace("e+", "e")


def _answer(
    model: NgramModel, shown_ids: np.ndarray, wrap: bool, words: bool, lines: bool, block: Block
) -> tuple[memoryview, np.ndarray]:
    """What to print for some lines; and their log_prob, oov_log_prob, oov and tokens."""
    data, ids = np.frombuffer(block.data, np.uint8), model.lexicon.ids(block.data)
    tokens = np.empty(len(ids) + (1 + wrap) * block.line_count, np.uint32)
    starts = np.empty(block.line_count + 1, np.int64)
    _lay_out(data, block.offsets, ids, wrap, tokens, starts)
    length, log_prob, backoff = model.tables.find(tokens, model.order, BOS)
    if not wrap:
        length[starts[:-1]] = 0  # So that a line's first word pays no back-off.
    back_off(length, log_prob, backoff)
    printed = (len(tokens) * words + len(starts) * lines) * _BYTES_PER_TOKEN + len(data) * words
    out, sums = np.empty(printed, np.uint8), np.zeros(4)
    scored = tokens, starts, length, log_prob
    end = _report(data, *scored, shown_ids, wrap, words, lines, out, sums)
    return out[:end].data, sums


@kernel
def _lay_out(
    data: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    wrap: bool,
    tokens: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Put each line's word ids between `<s>` and `</s>`, and note where each line starts.

    Without `wrap`, a line starts with `</s>` instead: no n-gram goes on from there.
    """
    taken = count = 0
    for line in range(len(offsets) - 1):
        starts[line], tokens[count] = count, BOS if wrap else EOS
        text = data[offsets[line] : offsets[line + 1]]
        words = 0
        for at in range(len(text) - 1):  # The last byte is the line feed.
            words += is_separator(text[at + 1]) & ~is_separator(text[at])
        for word in range(words):
            tokens[count + 1 + word] = ids[taken + word]
        taken, count = taken + words, count + 1 + words
        if wrap:
            tokens[count], count = EOS, count + 1
    starts[-1] = count


@kernel
def _report(
    data: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    length: np.ndarray,
    log_prob: np.ndarray,
    shown_ids: np.ndarray,
    wrap: bool,
    words: bool,
    lines: bool,
    out: np.ndarray,
    sums: np.ndarray,
) -> np.int64:
    """Print `word=id length log_prob` for each token and a total for each line, as asked.

    Returns the bytes printed. A line is summed in single precision, as KenLM sums it.
    """
    at = read = np.int64(0)
    corpus_total, oov_total, corpus_oov = 0.0, 0.0, 0
    for line in range(len(starts) - 1):
        total, oov, stop = np.float32(0), 0, starts[line + 1]
        for i in range(starts[line] + 1, stop):
            total += log_prob[i]
            if tokens[i] == UNK:
                oov, oov_total = oov + 1, oov_total + log_prob[i]
            if not words:
                continue
            if wrap and i == stop - 1:
                at = write_bytes(out, at, _END, 0, len(_END))
            else:
                while is_separator(data[read]):
                    read += 1
                first, read = read, scan_word(data, read, len(data))[0]
                at = write_bytes(out, at, data, first, read)
            at = write_whole(out, write_byte(out, at, _EQUALS), shown_ids[tokens[i]])
            at = write_whole(out, write_byte(out, at, _SPACE), length[i])
            at = write_shortest(out, write_byte(out, at, _SPACE), log_prob[i])
            at = write_byte(out, at, _TAB)
        if lines:
            at = write_shortest(out, write_bytes(out, at, _TOTAL, 0, len(_TOTAL)), total)
            at = write_whole(out, write_bytes(out, at, _OOV, 0, len(_OOV)), oov)
            at = write_byte(out, at, _LINE_FEED)
        corpus_total, corpus_oov = corpus_total + np.float64(total), corpus_oov + oov
    sums[0], sums[1], sums[2] = corpus_total, oov_total, corpus_oov
    sums[3] = len(tokens) - (len(starts) - 1)
    return at
