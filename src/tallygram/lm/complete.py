"""Suggestions for someone typing: the rest of a word, the next word, or several words ahead."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.generate import check_number, next_log_probs
from tallygram.lm.tables.base import Tables
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import BOS, EOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.intrinsics import load_eight
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.notes import inform

U64 = np.uint64
# A last word is taken as unfinished if longer words are this many times as likely as itself. On
# the dev texts of Brown and novels, that catches 86% of cut words, and 1% to 2% of whole ones.
_UNFINISHED_ODDS = 30
_NARROWEST_BEAM = 5


def last_line(text: str | Sequence[str]) -> str | Sequence[str]:
    return text.rpartition("\n")[2] if isinstance(text, str) else text


def typed_ids(
    splitter: Splitter, vocabulary: Vocabulary, text: str | Sequence[str], grow: bool = False
) -> np.ndarray:
    """A text's ids with the markers of its sentences, the last of which is left open."""
    look_up = vocabulary.add if grow else vocabulary.ids
    if not isinstance(text, str):
        tokens = [splitter.gap if token == " " else token for token in text]
        ids = look_up(" ".join(tokens).encode(errors="replace"))
        if len(ids) != len(tokens):
            raise InputError(f"Each must be one token, without whitespace; got {text!r:.80}")
        return np.append(np.uint32(BOS), ids)
    # A space after a last line feed makes it open a sentence.
    ids = splitter.encode(Utf8.of_text(text + " " * text.endswith("\n")), vocabulary, grow)[0][:-1]
    if splitter.unit == "characters" and text.endswith((" ", "\t")) and ids[-1] != BOS:
        return np.append(ids, look_up(splitter.gap.encode()))
    return ids


def tokens_of(splitter: Splitter, text: str | Sequence[str]) -> list[str]:
    """`typed_ids` as the tokens themselves, whether a model knows them or not."""
    seen = Vocabulary()
    ids = typed_ids(splitter, seen, text, grow=True)
    return [seen.words[i] for i in ids.tolist()]


@kernel
def _starting_with(
    spelling: np.ndarray, offsets: np.ndarray, padded: np.ndarray, size: int, ids: np.ndarray
) -> int:
    """List the words that start with the first `size` bytes of `padded`. Returns how many."""
    mask = ~U64(0) >> U64(64 - 8 * min(size, 8))
    opening, count = load_eight(padded, 0) & mask, 0
    for word in range(len(MARKERS), len(ids)):
        at = offsets[word]
        if size <= 8 and at + 8 <= len(spelling):
            matches = (load_eight(spelling, at) & mask) == opening
        else:  # The line feed after a word ends this in time.
            same = 0
            while same < size and spelling[at + same] == padded[same]:
                same += 1
            matches = same == size
        ids[U64(count)] = word
        count += matches
    return count


class TypedText:
    """What a model expects after some tokens."""

    def __init__(self, vocabulary: Vocabulary, tables: Tables, tokens: list[str]) -> None:
        self.vocabulary, self.tables, self.size = vocabulary, tables, len(vocabulary)
        self.ids = vocabulary.ids(" ".join(tokens).encode(errors="replace"))

    def word(self, number: int) -> str:
        return self.vocabulary.words[number]

    def starting_with(self, prefix: str) -> np.ndarray:
        """The ids of the words that could finish this one, itself included."""
        ids, start = (
            np.empty(len(self.vocabulary.words), np.uint32),
            prefix.encode(errors="replace"),
        )
        padded = np.frombuffer(start + bytes(8), np.uint8)
        return ids[: _starting_with(*self.vocabulary.arrays[1:], padded, len(start), ids)]

    def log_probs(self, further: Sequence[int], words: np.ndarray) -> np.ndarray:
        """The log10 probability of each of `words`, after the text and some `further` ids."""
        history = np.append(self.ids, np.array(further, np.uint32))
        opening = np.flatnonzero(history == BOS).max(initial=0)
        return next_log_probs(self.tables, history[opening:], words)


class _Phrase(NamedTuple):
    log_prob: float
    ids: tuple[int, ...]


def _best(words: np.ndarray, log_probs: np.ndarray, count: int, start: _Phrase) -> list[_Phrase]:
    """`start` with each of its likeliest next words. Ties go to the first in the vocabulary."""
    least = np.partition(log_probs, -count)[-count] if len(words) > count else -np.inf
    best = np.flatnonzero(log_probs >= least if least > -np.inf else log_probs > least)
    best = best[np.argsort(-log_probs[best], kind="stable")[:count]]
    chosen = zip(words[best].tolist(), log_probs[best].tolist(), strict=True)
    return [_Phrase(start.log_prob + log_prob, (*start.ids, word)) for word, log_prob in chosen]


def _next_words(typed: TypedText, start: _Phrase, count: int) -> list[_Phrase]:
    if start.ids[-1:] == (EOS,):
        return [start]
    words = np.arange(typed.size, dtype=np.uint32)
    log_probs = typed.log_probs(start.ids, words)
    log_probs[UNK] = -np.inf
    return _best(words, log_probs, count, start)


def _endings(typed: TypedText, prefix: str, count: int, is_sure: bool) -> list[_Phrase] | None:
    """The likeliest words that start with `prefix`; None if it is more likely whole."""
    words = typed.starting_with(prefix)
    log_probs = typed.log_probs((), words)
    if (greatest := log_probs.max(initial=-np.inf)) == -np.inf:
        return [] if is_sure else None
    total = greatest + np.log10(np.exp((log_probs - greatest) * np.log(10)).sum())
    if not is_sure:
        plausible = words[log_probs >= total - np.log10(1 + _UNFINISHED_ODDS)]
        if prefix in map(typed.word, plausible.tolist()):
            return None
        inform(f"Finishing {prefix!r}. For the word after it, end the text with a space.")
    return _best(words, log_probs, count, _Phrase(-float(total), ()))


def complete(
    splitter: Splitter,
    read: Callable[[list[str]], TypedText],
    text: str | Sequence[str],
    top_k: int,
    ahead: int,
    partial: bool,
) -> list[tuple[str, float]]:
    """`NgramModel.complete`, for any model that can `read` tokens. Phrases come by beam search."""
    check_number(top_k, "top_k", Integral, 1)
    check_number(ahead, "ahead", Integral, 1)
    has_words = splitter.unit == "words" and not splitter.prepare
    if partial and not has_words:
        raise InputError(f"partial is for a model of words. One of {splitter.unit} needs no flag.")
    tokens, width = tokens_of(splitter, text), top_k if ahead == 1 else max(top_k, _NARROWEST_BEAM)
    in_a_word = not text[-1:].isspace() if isinstance(text, str) else partial
    phrases = None
    if has_words and in_a_word and tokens[-1] not in MARKERS:
        typed = read(tokens[:-1])
        phrases = _endings(typed, tokens[-1], width, partial)
    if phrases is None:
        typed = read(tokens)
        phrases = _next_words(typed, _Phrase(0.0, ()), width)
    for _ in range(ahead - 1):
        if all(phrase.ids[-1] == EOS for phrase in phrases):
            break
        longer = [phrase for start in phrases for phrase in _next_words(typed, start, width)]
        phrases = sorted(longer, key=lambda phrase: -phrase.log_prob)[:width]
    join = " ".join if has_words or ahead == 1 else splitter.join
    return [(join(list(map(typed.word, ids))), 10.0**log_prob) for log_prob, ids in phrases[:top_k]]
