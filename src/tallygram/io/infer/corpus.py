"""Guesses about text for language models: utterance ids, and the layout of a list of words."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

IdPlace = Literal["start", "end"]

_LEAST_IDS = 3  # Fewer lines that start with a number are no pattern.
_NEARLY_ALL = 0.95
_ALIKE = 0.3  # If more of the other words are shaped like the ids, the ids are words too.
_PHONE_LENGTH = 2.5  # The most characters in a phone or a letter, on average.
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?")
_BRACKETED = re.compile(r"\(\S+\)")


def id_place(lines: Sequence[str]) -> IdPlace | None:
    """Where every line has an id: first, as Kaldi has it, or last in brackets, as sclite does."""
    ends = (line if len(line) < 600 else f"{line[:300]} {line[-300:]}" for line in lines)
    rows = [words for line in ends if (words := line.split())]
    if all(_BRACKETED.fullmatch(row[-1]) for row in rows) and _are_ids([r[::-1] for r in rows]):
        return "end"
    return "start" if _are_ids(rows) else None


def _are_ids(rows: list[list[str]]) -> bool:
    """Whether the first words hold digits, are unlike the rest, and never come back.

    An id may repeat on adjacent lines, as in a list of a recogniser's hypotheses.
    """
    firsts = [first for first, _ in groupby(row[0] for row in rows)]
    numbered = {first for first in firsts if re.search(r"\d", first)}
    if len(numbered) < max(_LEAST_IDS, _NEARLY_ALL * len(firsts)):
        return False
    shapes, others = set(map(_shape, numbered)), [word for row in rows for word in row[1:]]
    return sum(_shape(word) in shapes for word in others) < _ALIKE * len(others)


def _shape(word: str) -> str:
    """`a0-0` for `spk01-0001`."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", word))


def listed_words(lines: Sequence[str]) -> list[str]:
    """The words of a bare list, a symbol table, a list with counts, or a pronouncing lexicon."""
    rows = [words for line in lines if (words := re.findall(r"[^\0\t-\r ]+", line))]
    words = [word for row in rows for word in row]
    if len(rows) > 1 and all(len(row) > 1 for row in rows):
        if all(_NUMBER.fullmatch(row[1]) for row in rows):
            words = [row[0] for row in rows]
        elif all(len(row) == 2 and _NUMBER.fullmatch(row[0]) for row in rows):
            words = [row[1] for row in rows]
        elif _is_lexicon(rows):  # CMUdict numbers a word's second pronunciation: read(2).
            words = [re.sub(r"(?<=.)\(\d\)$", "", row[0]) for row in rows]
    if "<eps>" in words:  # OpenFst's empty symbol, which comes with Kaldi's #0 and #nonterm.
        words = [word for word in words if not re.fullmatch(r"<eps>|#\d+|#nonterm\S*", word)]
    return words


def _is_lexicon(rows: list[list[str]]) -> bool:
    """Whether each word is followed by much shorter things: its phones, or its letters."""
    phones = [phone for row in rows for phone in row[1:]]
    mean = sum(map(len, phones)) / len(phones)
    return mean <= _PHONE_LENGTH and 1.5 * mean < sum(len(row[0]) for row in rows) / len(rows)
