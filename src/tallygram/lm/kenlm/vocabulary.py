"""The words of a KenLM binary, which always holds their hashes and usually their spelling."""

import numpy as np

from tallygram.io.container import DamageError, require
from tallygram.io.utf8 import Utf8
from tallygram.lm.vocabulary import BOS, EOS, MARKERS, SPACE, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64
_MURMUR = U64(0xC6A4A7935BD1E995)
SEPARATORS_IN_WORDS = b"\0\v\f"
_CONTROL_PICTURES = 0x2400


@kernel
def _murmur(data: np.ndarray, ends: np.ndarray, hashes: np.ndarray) -> None:
    """MurmurHash64A, with seed 0, of words that each have one separator after them."""
    start = 0
    for word in range(len(ends)):
        value = U64(ends[word] - start) * _MURMUR
        for at in range(start, ends[word], 8):
            block = U64(0)
            for byte in range(min(8, ends[word] - at)):
                block |= U64(data[at + byte]) << U64(8 * byte)
            if at + 8 <= ends[word]:
                block *= _MURMUR
                block = (block ^ (block >> U64(47))) * _MURMUR
            value = (value ^ block) * _MURMUR
        value = (value ^ (value >> U64(47))) * _MURMUR
        hashes[word], start = value ^ (value >> U64(47)), ends[word] + 1


def hash_words(spelling: bytes, separator: bytes) -> np.ndarray:
    data = np.frombuffer(spelling, np.uint8)
    ends = np.flatnonzero(data == ord(separator))
    hashes = np.empty(len(ends), U64)
    _murmur(data, ends, hashes)
    return hashes


def with_visible_separators(text: bytes) -> bytes:
    """KenLM's files let a word hold bytes that split a text being scored, so it never matches.

    Each becomes its symbol among Unicode's control pictures, which keeps the word whole.
    """
    for byte in SEPARATORS_IN_WORDS:
        text = text.replace(bytes([byte]), chr(_CONTROL_PICTURES + byte).encode())
    return text


def _interpolation_search(hashes: np.ndarray, key: int) -> int:
    """Which of several equal hashes KenLM's search of a trie's sorted words comes upon."""
    before, after, least, most = -1, len(hashes), 0, 2**64 - 1
    while after - before > 1:
        share = U64(key - least).astype(np.float32) / U64(most - least).astype(np.float32)
        width = after - before - 1
        guess = before + 1 + min(int(share * np.float32(width)), width - 1)
        if (held := int(hashes[guess])) == key:
            return guess
        if held < key:
            before, least = guess, held
        else:
            after, most = guess, held
    raise DamageError("its words are out of order")


def _ids_in_use(hashes: np.ndarray, is_trie: bool) -> np.ndarray:
    """KenLM's ids from 1, less those that its look-ups never reach because a word has two."""
    distinct, firsts, listed = np.unique(hashes, return_index=True, return_counts=True)
    if is_trie:
        firsts[listed > 1] = [_interpolation_search(hashes, int(h)) for h in distinct[listed > 1]]
    return np.sort(firsts) + 1


def read_words(
    hashes: np.ndarray, spelling: bytes | None, is_trie: bool
) -> tuple[Vocabulary, np.ndarray]:
    """Our vocabulary, and KenLM's id for each of ours. `hashes` are of KenLM's ids from 1."""
    in_use = _ids_in_use(hashes, is_trie)
    if spelling is None:
        unspelled = HashedVocabulary(hashes[in_use - 1], in_use)
        return unspelled, unspelled.kenlm_ids
    require(spelling.endswith(b"\0") and spelling.count(0) == len(hashes) + 1, "it is cut short")
    sound = spelling.startswith(b"<unk>\0") and (hash_words(spelling, b"\0")[1:] == hashes).all()
    require(sound, "its words do not match their hashes")
    vocabulary = Vocabulary(len(hashes) + 8)
    ours = vocabulary.add(with_visible_separators(spelling.replace(b"\0", b"\n")))
    require(len(ours) == len(hashes) + 1, "a word is empty or holds white space")
    kenlm_ids = np.zeros(len(vocabulary), np.int64)  # A missing <s> or </s> is <unk>, as in KenLM.
    kenlm_ids[ours[in_use]] = in_use
    require((kenlm_ids[ours[in_use]] == in_use).all() and not kenlm_ids[UNK], "two words clash")
    return vocabulary, kenlm_ids


class HashedVocabulary(Vocabulary):
    """What `build_binary -v` leaves: it looks words up, but has no spelling or `arrays`."""

    def __init__(self, hashes: np.ndarray, ids: np.ndarray) -> None:
        markers = hash_words(" ".join([*MARKERS, ""]).encode(), b" ")
        others = np.flatnonzero(~np.isin(hashes, markers))
        others = others[np.argsort(hashes[others])]
        self._hashes = np.append(hashes[others], ~U64(0))
        self.kenlm_ids = np.concatenate([np.zeros(len(MARKERS), np.int64), ids[others]])
        for marker in (BOS, EOS):
            self.kenlm_ids[marker] = ids[hashes == markers[marker]].max(initial=0)

    def __len__(self) -> int:
        return len(self.kenlm_ids)

    @property
    def spelling(self) -> bytes:
        raise InputError(
            "This KenLM file was built with -v, which leaves out its words, so it can only score. "
            "Use the ARPA file that it was built from."
        )

    def encode(
        self, texts: Utf8, mode: int, grow: bool = False, gap: str = SPACE
    ) -> tuple[np.ndarray, np.ndarray]:
        seen = Vocabulary()
        tokens, starts = seen.encode(texts, mode, True, gap)
        hashes = hash_words(seen.spelling, b"\n")
        places = np.searchsorted(self._hashes, hashes)
        found = (self._hashes[places] == hashes) & (places + len(MARKERS) < len(self))
        ids = np.where(found, places + len(MARKERS), UNK).astype(np.uint32)
        ids[: len(MARKERS)] = UNK, BOS, EOS
        return ids[tokens], starts
