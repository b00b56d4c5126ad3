"""The first stage of estimation: a corpus becomes ids, and a vocabulary."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.corpus import Corpus, read_word_list, text_blocks
from tallygram.io.utf8 import Utf8
from tallygram.lm.estimate.spill import Spillable, SpillStore, narrowest
from tallygram.lm.estimate.unspaced import refuse_unspaced
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.options import CountingOptions
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import BOS, EOS, LIST, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError


class Chunk(NamedTuple):
    """Whole sentences, numbered by a vocabulary of their own."""

    own_ids: Spillable
    ids: Spillable  # Of its own words in the corpus's vocabulary, before any limit.


@dataclass
class CorpusIds:
    """A corpus as ids."""

    splitter: Splitter
    vocabulary: Vocabulary
    chunks: list[Chunk]
    limited: np.ndarray | None  # Each word's id once the rare ones are UNK.
    occurrences: np.ndarray  # Of each word, before any limit.

    @property
    def count(self) -> int:
        return sum(chunk.own_ids.shape[0] for chunk in self.chunks)

    def put_last(self, most: int, listed: Any) -> int:
        """Renumber the words so that those to be pruned come last, and return how many stay.

        A word is pruned if it occurs `most` times or fewer, or is not `listed`. Markers stay.
        """
        ids = np.arange(len(self.occurrences)) if self.limited is None else self.limited
        kept = np.bincount(ids, self.occurrences, len(self.vocabulary)) > most
        if (words := _word_list(listed, self.splitter)) is not None:
            kept &= words.ids(self.vocabulary.spelling) != UNK
        kept[: len(MARKERS)] = True
        spelling, self.vocabulary = self.vocabulary.spelling, self.vocabulary.select(kept)
        self.limited = self.vocabulary.add(spelling)[ids]
        return int(kept.sum())

    def sample(self, size: int) -> np.ndarray:
        """About this many tokens, in runs from all over the corpus."""
        share, runs = min(size / self.count, 1.0), []
        for own_ids, ids in self.chunks:
            run = int(own_ids.shape[0] * share / 8) + 1
            starts = range(0, own_ids.shape[0], own_ids.shape[0] // 8 + 1)
            runs.append(ids[:][np.concatenate([own_ids[at : at + run] for at in starts])])
        sample = np.concatenate(runs)
        return sample if self.limited is None else self.limited[sample]


def load_chunks(chunks: list[Chunk], limited: np.ndarray | None) -> np.ndarray:
    parts = [(ids[:] if limited is None else limited[ids[:]]).take(own[:]) for own, ids in chunks]
    return np.concatenate(parts)


def _encode_part(
    splitter: Splitter, store: SpillStore, block_bytes: int, part: Utf8 | Corpus
) -> tuple[bytes, np.ndarray, list[Spillable]]:
    """A part's own words, how often each occurs, and its tokens."""
    vocabulary = Vocabulary(len(part.data) // 80 + 64 if isinstance(part, Utf8) else 1 << 16)
    counts, stored = np.zeros(len(MARKERS), np.int64), []
    for block in text_blocks(part, block_bytes):
        tokens = splitter.encode(block, vocabulary, grow=True)[0]
        before, counts = counts, np.bincount(tokens, minlength=len(vocabulary))
        counts[: len(before)] += before
        stored += store.put(narrowest(tokens))
    return vocabulary.spelling, counts, stored


def read_tokens(corpus: Any, options: CountingOptions, space: Workspace) -> CorpusIds:
    """Threads share the blocks of a file. A cluster's workers take whole files, and read them."""
    store, block_bytes = space.store, space.block_bytes
    splitter = Splitter.of(options)
    listed = _word_list(options.word_list, splitter)
    by_file = space.remote and isinstance(corpus, Corpus)
    parts: Iterable[Utf8 | Corpus]
    parts = corpus.by_file() if by_file else text_blocks(corpus, block_bytes)
    if options.unit is None and splitter == Splitter(tokenise=options.tokenise):
        parts = _checked_for_spaces(parts, splitter)
    vocabulary, counts, chunks = Vocabulary(), np.zeros(0, np.int64), []
    encode = partial(_encode_part, splitter, store, block_bytes)
    for words, own_counts, stored in space.map(encode, parts):
        ids = vocabulary.add(words)
        if len(counts) < len(vocabulary):
            counts = np.append(counts, np.zeros(len(vocabulary), np.int64))
        counts[ids] += own_counts
        (stored_ids,) = store.put(ids)
        chunks += [Chunk(own_ids, stored_ids) for own_ids in stored if own_ids.shape[0]]
    if not chunks or counts.sum() == counts[BOS] + counts[EOS]:
        raise InputError("The corpus has no words.")
    counts = counts[: len(vocabulary)]
    if options.min_count == 1 and options.max_words is None and listed is None:
        return CorpusIds(splitter, vocabulary, chunks, None, counts)
    kept = _kept_words(vocabulary, counts, options, listed)
    limited = np.where(kept, np.cumsum(kept) - 1, UNK).astype(np.uint32)
    vocabulary = vocabulary.select(kept)
    if listed is not None and options.min_count == 1 and options.max_words is None:
        vocabulary.add(listed.spelling)  # A listed word that never occurs is still a word.
    return CorpusIds(splitter, vocabulary, chunks, limited, counts)


def _checked_for_spaces(parts: Iterable[Utf8 | Corpus], splitter: Splitter) -> Iterator[Any]:
    for number, part in enumerate(parts):
        if number == 0:
            for block in islice(text_blocks(part), 1):
                refuse_unspaced(block, splitter)
        yield part


def _word_list(words: Any, splitter: Splitter) -> Vocabulary | None:
    if words is None or isinstance(words, Vocabulary):
        return words
    listed, text = Vocabulary(), Utf8.of_text("\n".join(read_word_list(words)))
    if splitter.tokenise and splitter.unit == "words":
        splitter.encode(text, listed, grow=True)
    else:
        listed.encode(text, LIST, grow=True)
    return listed


def _kept_words(
    vocabulary: Vocabulary, counts: np.ndarray, options: CountingOptions, listed: Vocabulary | None
) -> np.ndarray:
    """Of equally frequent words, `max_words` keeps those that appeared first."""
    kept = counts >= options.min_count
    if listed is not None:
        kept &= listed.ids(vocabulary.spelling) != UNK
    kept[: len(MARKERS)] = False
    if options.max_words is not None:
        kept[np.argsort(-counts * kept, kind="stable")[options.max_words :]] = False
    if not kept.any():
        cause = "word_list" if listed is not None else f"min_count={options.min_count}"
        raise InputError(f"{cause} leaves none of the corpus's words. Relax it.")
    kept[: len(MARKERS)] = True
    return kept
