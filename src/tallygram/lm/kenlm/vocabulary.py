"""The words of a KenLM binary, which always holds their hashes and usually their spelling."""

import numpy as np

from tallygram.io.container import require
from tallygram.io.utf8 import Utf8
from tallygram.lm.vocabulary import BOS, EOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64
_MURMUR = U64(0xC6A4A7935BD1E995)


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


def read_words(hashes: np.ndarray, spelling: bytes | None) -> tuple[Vocabulary, np.ndarray]:
    """Our vocabulary, and KenLM's id for each of ours. `hashes` are of KenLM's ids from 1."""
    if spelling is None:
        unspelled = HashedVocabulary(hashes)
        return unspelled, unspelled.kenlm_ids
    require(spelling.endswith(b"\0") and spelling.count(0) == len(hashes) + 1, "it is cut short")
    sound = spelling.startswith(b"<unk>\0") and (hash_words(spelling, b"\0")[1:] == hashes).all()
    require(sound, "its words do not match their hashes")
    # lmplz lets a word hold these, but KenLM splits on them too when it scores.
    spelling = spelling.replace(b"\v", "␋".encode()).replace(b"\f", "␌".encode())
    vocabulary = Vocabulary(len(hashes) + 8)
    ours = vocabulary.add(spelling)
    require(len(ours) == len(hashes) + 1, "a word is empty or holds white space")
    kenlm_ids = np.zeros(len(vocabulary), np.int64)  # A missing <s> or </s> is <unk>, as in KenLM.
    kenlm_ids[ours] = np.arange(len(ours))
    require((kenlm_ids[ours] == np.arange(len(ours))).all(), "it lists a word twice")
    return vocabulary, kenlm_ids


class HashedVocabulary(Vocabulary):
    """What `build_binary -v` leaves: it looks words up, but has no spelling or `arrays`."""

    def __init__(self, hashes: np.ndarray) -> None:
        markers = hash_words(" ".join([*MARKERS, ""]).encode(), b" ")
        others = np.flatnonzero(~np.isin(hashes, markers))
        others = others[np.argsort(hashes[others])]
        self._hashes = np.append(hashes[others], ~U64(0))
        self.kenlm_ids = np.concatenate([np.zeros(len(MARKERS), np.int64), others + 1])
        for marker in (BOS, EOS):
            self.kenlm_ids[marker] = (np.flatnonzero(hashes == markers[marker]) + 1).max(initial=0)

    def __len__(self) -> int:
        return len(self.kenlm_ids)

    @property
    def spelling(self) -> bytes:
        raise InputError(
            "This KenLM file was built with -v, which leaves out its words, so it can only score. "
            "Use the ARPA file that it was built from."
        )

    def encode(self, texts: Utf8, mode: int, grow: bool = False) -> tuple[np.ndarray, np.ndarray]:
        seen = Vocabulary()
        tokens, starts = seen.encode(texts, mode, grow=True)
        hashes = hash_words(seen.spelling, b"\n")
        places = np.searchsorted(self._hashes, hashes)
        found = (self._hashes[places] == hashes) & (places + len(MARKERS) < len(self))
        ids = np.where(found, places + len(MARKERS), UNK).astype(np.uint32)
        ids[: len(MARKERS)] = UNK, BOS, EOS
        return ids[tokens], starts
