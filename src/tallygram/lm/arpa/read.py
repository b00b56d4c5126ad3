"""Reading ARPA files, as KenLM, SRILM, IRSTLM, Sphinx and Kaldi write them.

Words are bytes to those tools, so they are here: a file need not be valid UTF-8.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.lines import MAX_LINE_BYTES, decompressed
from tallygram.lm.arpa.parse import PADDING, LineError, parse_lines
from tallygram.lm.model import NgramModel
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tables.base import Entries
from tallygram.lm.tables.build import Prepared, TableBuilder
from tallygram.lm.tables.hashed_layout import list_unigrams
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import EOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, progress
from tallygram.runtime.parallel import ordered_map

_BLOCK_BYTES = 1 << 22
_PREAMBLE_BYTES = 1 << 20
_DATA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*\n", re.MULTILINE)
_COUNT = re.compile(rb"\s*ngram\s+(\d{1,3})\s*=\s*(\d{1,18})\s*")
_SPLITTER = re.compile(rb"^# tallygram: unit=(\S+) tokenise=(True|False)", re.MULTILINE)
_MISSING_UNK = -100.0  # As in KenLM.


class _Run(NamedTuple):
    """Lines between headings, padded for the parser; or a heading."""

    text: bytes
    line: int
    is_heading: bool = False


def _runs(chunks: Iterator[bytes], line: int) -> Iterator[_Run]:
    """The last is an empty heading, at the end of the file."""
    waiting: list[bytes | memoryview] = []
    for chunk in chain(chunks, [b"\n"]):
        if not (cut := chunk.rfind(b"\n") + 1):
            waiting.append(chunk)
            if sum(map(len, waiting)) > MAX_LINE_BYTES:
                raise LineError(line, f"it is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            continue
        text, waiting = b"".join([*waiting, memoryview(chunk)[:cut], PADDING]), [chunk[cut:]]
        start = at = 0
        while (at := text.find(b"\\", at)) >= 0:
            first, stop = text.rfind(b"\n", 0, at) + 1, text.index(b"\n", at) + 1
            if not text[first:at].strip():
                yield _Run(text[start:first] + PADDING, line)
                line += text.count(b"\n", start, first) + 1
                yield _Run(text[first:stop].strip(), line - 1, is_heading=True)
                start = stop
            at = stop
        yield _Run(text[start:], line)
        line += int(np.count_nonzero(np.frombuffer(text, np.uint8)[start:] == ord("\n")))
    yield _Run(b"", line - 1, is_heading=True)


class _Sections:
    """The file after `\\data\\`. `heading` is the one that ended the last section."""

    def __init__(self, chunks: Iterator[bytes], line: int) -> None:
        self._runs, self.heading = _runs(chunks, line), _Run(b"", line)

    def body(self) -> Iterator[_Run]:
        for run in self._runs:
            if run.is_heading:
                self.heading = run
                return
            yield run

    def expect(self, heading: str) -> None:
        if not self.heading.text:
            raise LineError(
                self.heading.line, f"the file ends before {heading}, so it is cut short"
            )
        if self.heading.text.lower() != heading.encode():
            raise LineError(
                self.heading.line, f"expected {heading}; got {_shown(self.heading.text)}"
            )

    def check_count(self, order: int, found: int, promised: int) -> None:
        if found != promised and self.heading.text:  # A cut file is reported as such next.
            reason = f"the header promises {promised} {order}-grams, but {found} end here"
            raise LineError(self.heading.line, reason)

    def counts(self) -> list[int]:
        counts: list[int] = []
        for run in self.body():
            for text in re.finditer(rb"\S.*", run.text[: -len(PADDING)]):
                match = _COUNT.fullmatch(text[0])
                if not match or int(match[1]) != len(counts) + 1 or len(counts) == MAX_ORDER:
                    wanted = (
                        f"'ngram {len(counts) + 1}=COUNT'"
                        if len(counts) < MAX_ORDER
                        else "no higher order"
                    )
                    line = run.line + run.text.count(b"\n", 0, text.start())
                    raise LineError(line, f"expected {wanted}; got {_shown(text[0])}")
                counts.append(int(match[2]))
        if not counts:
            raise LineError(self.heading.line, "expected 'ngram 1=COUNT' before this")
        return counts


def _shown(text: bytes) -> str:
    return "'" + text[:60].decode(errors="replace").strip() + "'"


def _splitter(preamble: bytes) -> Splitter:
    """As our own comment before `\\data\\` describes it."""
    if not (comment := _SPLITTER.search(preamble)):
        return Splitter()
    try:
        return Splitter.from_json({"unit": comment[1].decode(), "tokenise": comment[2] == b"True"})
    except ValueError:
        line = preamble.count(b"\n", 0, comment.start()) + 1
        raise LineError(line, f"the unit {_shown(comment[1])} is unknown") from None


def load_arpa(path: PathLike, threads: int | None = None) -> NgramModel | None:
    """None if the file does not start like an ARPA file."""
    chunks = decompressed(path, _BLOCK_BYTES)
    try:
        with closing(chunks):
            start = next(chunks, b"")
            if not (opening := _DATA.search(start, 0, _PREAMBLE_BYTES)):
                return None
            preamble = start[: opening.start()]
            if preamble.split()[:1] in ([b"iARPA"], [b"qARPA"]):
                raise LineError(1, "this is IRSTLM's own format. Convert it with compile-lm --text")
            splitter = _splitter(preamble)
            rest = chain([start[opening.end() :]], chunks)
            return _read(path, _Sections(rest, preamble.count(b"\n") + 2), splitter, threads)
    except LineError as error:
        raise InputError("{}, line {}: {}.".format(path, *error.args)) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: PathLike, file: _Sections, splitter: Splitter, threads: int | None) -> NgramModel:
    counts = file.counts()
    vocabulary, unigrams = _unigrams(path, file, counts, threads)
    believed = min(sum(counts), os.path.getsize(path) // 4)  # Memory is reserved for this many.
    builder = TableBuilder(unigrams, len(counts), believed, threads)

    def prepare(order: int, run: _Run) -> tuple[Prepared, int]:
        parsed = parse_lines(vocabulary, order, order == len(counts), run.text, run.line)
        return builder.prepare(parsed.entries), len(parsed.entries.words)

    with progress("Reading", sum(counts[1:])) as advance:
        for order, promised in enumerate(counts[1:], 2):
            pieces = []
            if promised or file.heading.text.lower() != b"\\end\\":  # An empty top may be left out.
                file.expect(f"\\{order}-grams:")
                for piece, size in ordered_map(partial(prepare, order), file.body(), threads):
                    pieces.append(piece)
                    advance(size)
            file.check_count(order, sum(len(piece.records) for piece in pieces), promised)
            builder.add(pieces)
    file.expect("\\end\\")
    tables = builder.finish()
    if builder.repeats:
        note(f"{path} has {builder.repeats:,} repeated n-grams. The first line of each counts.")
    return NgramModel(splitter, vocabulary, tables, threads)


def _unigrams(
    path: PathLike, file: _Sections, counts: list[int], threads: int | None
) -> tuple[Vocabulary, Entries]:
    file.expect("\\1-grams:")
    vocabulary = Vocabulary()
    parse = partial(parse_lines, Vocabulary(), 1, False)
    parts = list(ordered_map(lambda run: parse(run.text, run.line), file.body(), threads))
    unigrams = Entries.join([part.entries for part in parts], 1)
    file.check_count(1, len(unigrams.words), counts[0])
    if not file.heading.text:
        file.expect("\\end\\")
    ids = vocabulary.add(b"".join(part.spelling for part in parts))
    # As in KenLM, the first line of a word counts, but the last of <unk> or <UNK>.
    distinct, rows = np.unique(ids, return_index=True)
    rows[distinct == UNK] = np.flatnonzero(ids == UNK)[-1:]
    if len(repeated := np.setdiff1d(np.delete(ids, rows), UNK)):
        shown = ", ".join(repr(vocabulary.words[word][:60]) for word in repeated[:3])
        note(f"{path} repeats 1-grams, such as {shown}. The first line of each counts.")
    weights = np.zeros((2, len(vocabulary)), np.float32)
    weights[0, : len(MARKERS)] = _MISSING_UNK, -99, 0
    weights[:, distinct] = unigrams.log_prob[rows], unigrams.backoff[rows]
    if UNK not in ids:
        note(f"{path} has no <unk>, so an unknown word gets the log probability {_MISSING_UNK:g}.")
    if EOS not in ids:
        weights[0, EOS] = weights[0, UNK]
        note(f"{path} has no </s>, so the end of a sentence gets the probability of <unk>.")
    return vocabulary, list_unigrams(weights.T)
