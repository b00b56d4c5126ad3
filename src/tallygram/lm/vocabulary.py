"""Words and their ids, and the pass that turns UTF-8 into ids."""

from functools import cached_property

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.intrinsics import less_among_16, load_eight, lowest_bit
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

UNK, BOS, EOS = 0, 1, 2
MARKERS = ("<unk>", "<s>", "</s>")
SPACE = "<sp>"  # What a character model calls the gap between two words.

# How `Vocabulary.encode` reads a text: as a bare list of words, or as a sentence on each line.
LIST, WORDS, CHARACTERS = 0, 1, 2

U64 = np.uint64
_MIX = U64(0x9E3779B97F4A7C15)
_LONG = 12
_HASHED = U64(1 << 63)
_SEPARATORS = U64(sum(1 << byte for byte in b"\0\t\n\v\f\r "))
_SPACE_TEXT = np.frombuffer(SPACE.encode(), np.uint8)
_UNK, _BOS, _EOS, _CAPITAL_UNK, _SPACE = (
    U64(int.from_bytes(word.encode(), "little")) for word in (*MARKERS, "<UNK>", SPACE)
)


@inline
def is_separator(byte: int) -> bool:
    return (byte <= 32) & (((_SEPARATORS >> U64(byte & 63)) & U64(1)) != 0)


@inline
def _packed(data: np.ndarray, at: int, stop: int) -> np.uint64:
    """Up to eight bytes as a number. No word holds a zero byte, so the length is not lost."""
    size = max(min(stop - at, 8), 0)
    if at + 8 <= len(data):
        return load_eight(data, at) & (((U64(1) << U64(4 * size)) << U64(4 * size)) - U64(1))
    packed = U64(0)
    for i in range(size):
        packed |= U64(data[at + i]) << U64(8 * i)
    return packed


@inline
def _word_end(data: np.ndarray, at: int, end: int) -> int:
    while at + 16 <= end:
        low = less_among_16(data, at, 33)
        at += lowest_bit(low | 1 << 16)
        if low:
            if is_separator(data[U64(at)]):
                return at
            at += 1
    while at < end and not is_separator(data[at]):
        at += 1
    return at


@inline
def scan_word(data: np.ndarray, at: int, end: int) -> tuple[int, np.uint64]:
    """Where the word at `at` stops, and its key: its first eight bytes, or a long word's hash."""
    stop = _word_end(data, at, end)
    if stop - at < _LONG:
        return stop, _packed(data, at, stop)
    key = U64(stop - at)
    while at + 8 < stop:
        key = (key ^ load_eight(data, at)) * _MIX
        key ^= key >> U64(32)
        at += 8
    return stop, (key ^ load_eight(data, stop - 8)) * _MIX | _HASHED


@inline
def _slot(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    at: int,
    stop: int,
    key: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """The slot that holds a word, or the empty one where it belongs; and the word's tail.

    A slot is the key, then the tail above the id. The tail is the four bytes after the key's, so
    that only a long word has to be compared with its spelling.
    """
    mask, size = U64(len(slots) - 1), stop - at
    tail = _packed(data, at + 8, stop) << U64(32)
    slot = (((key ^ (key >> U64(29)) ^ (tail >> U64(24))) * _MIX) >> U64(32)) & mask
    while slots[slot, 0]:
        word = slots[slot, 1] ^ tail
        if not (slots[slot, 0] ^ key) | (word >> U64(32)):
            if size < _LONG:
                break
            if offsets[word + U64(1)] - offsets[word] == size + 1:
                start, i = offsets[word], 0
                differ = load_eight(spelling, start + size - 8) ^ load_eight(data, stop - 8)
                while i + 8 < size:
                    differ |= load_eight(spelling, start + i) ^ load_eight(data, at + i)
                    i += 8
                if not differ:
                    break
        slot = (slot + U64(1)) & mask
    return slot, tail


@inline
def word_id(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    at: int,
    stop: int,
    key: np.uint64,
) -> np.int64:
    """The id of a word that `scan_word` found, or UNK."""
    return np.int64(np.uint32(slots[_slot(slots, spelling, offsets, data, at, stop, key)[0], 1]))


@inline
def is_unknown_marker(key: np.uint64) -> bool:
    return (key == _UNK) | (key == _CAPITAL_UNK)  # KenLM and Sphinx also spell it in capitals.


@inline
def _intern(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    size: np.ndarray,
    grow: bool,
    data: np.ndarray,
    at: int,
    stop: int,
    key: np.uint64,
) -> np.int64:
    """A word's id. Once a new word finds no room, `size[1]` is set and no more are added."""
    slot, tail = _slot(slots, spelling, offsets, data, at, stop, key)
    if grow and not slots[slot, 0] and key != _CAPITAL_UNK:
        word, to = size[0], offsets[size[0]]
        if size[1] or word + 1 >= len(offsets) or to + stop - at + 1 > len(spelling):
            size[1] = 1
        else:
            for i in range(at, stop):
                spelling[to + i - at] = data[i]
            spelling[to + stop - at] = 10
            offsets[word + 1] = to + stop - at + 1
            slots[slot, 0], slots[slot, 1], size[0] = key, tail | U64(word), word + 1
    return np.int64(np.uint32(slots[slot, 1]))


@kernel
def _encode(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    size: np.ndarray,
    data: np.ndarray,
    ends: np.ndarray,
    mode: int,
    grow: bool,
    tokens: np.ndarray,
    starts: np.ndarray,
) -> int:
    n = 0
    if ends[-1] - ends[0] > len(slots):  # Loading the whole table at once is quicker than by need.
        for slot in range(0, len(slots), 4):
            prefetch(slots, 2 * slot)
    for text in range(len(ends) - 1):
        at, end, starts[text] = ends[text], ends[text + 1], n
        tokens[n] = BOS
        n += mode != LIST
        while at < end:
            byte = data[U64(at)]
            if is_separator(byte):
                at += 1
                if byte == 10 and at < end and mode != LIST:
                    tokens[n], tokens[n + 1] = EOS, BOS
                    n += 2
                continue
            stop, key = scan_word(data, at, end)
            if mode != LIST and ((key == _BOS) | (key == _EOS)):
                at = stop
                continue
            if mode == CHARACTERS and tokens[n - 1] != BOS:
                tokens[n] = _intern(slots, spelling, offsets, size, grow, _SPACE_TEXT, 0, 4, _SPACE)
                n += 1
            whole = mode != CHARACTERS or is_unknown_marker(key)
            while at < stop:
                to = stop
                if not whole:
                    byte = data[U64(at)]
                    to = min(at + 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0), stop)
                    key = _packed(data, at, to)
                tokens[U64(n)] = _intern(slots, spelling, offsets, size, grow, data, at, to, key)
                n, at = n + 1, to
        tokens[n] = EOS
        n += mode != LIST
    starts[len(ends) - 1] = n
    return n


class Vocabulary:
    """Distinct words, numbered as they first appear. The markers come first."""

    def __init__(self, room: int = 64) -> None:
        self._allocate(room, 16 * room + 64)
        self.add(" ".join(MARKERS).encode())

    def _allocate(self, words: int, spelling: int) -> None:
        words = 1 << words.bit_length()
        slots, offsets = np.zeros((2 * words, 2), U64), np.zeros(words, np.int64)
        self.arrays = (slots, np.zeros(spelling, np.uint8), offsets)
        self._size = np.zeros(2, np.int64)  # The words, and whether one found no room.

    @classmethod
    def of(cls, spelling: bytes) -> "Vocabulary":
        """The vocabulary that has this `spelling`."""
        vocabulary = cls(spelling.count(b"\n") + 8)
        vocabulary.add(spelling)
        return vocabulary

    def __len__(self) -> int:
        return int(self._size[0])

    @property
    def spelling(self) -> bytes:
        """The words in order, each followed by a line feed."""
        _, spelling, offsets = self.arrays
        return spelling[: offsets[len(self)]].tobytes()

    @cached_property
    def words(self) -> list[str]:
        return self.spelling.decode(errors="replace").split("\n")[:-1]

    def add(self, words: bytes) -> np.ndarray:
        """The ids of words separated by whitespace. New ones join the vocabulary."""
        return self.encode(_one_text(words), LIST, grow=True)[0]

    def ids(self, words: bytes) -> np.ndarray:
        """The ids of words separated by whitespace. New ones are UNK."""
        return self.encode(_one_text(words), LIST)[0]

    def select(self, kept: np.ndarray) -> "Vocabulary":
        """A vocabulary of the words that a mask keeps, and the markers."""
        _, spelling, offsets = self.arrays
        lengths = np.diff(offsets[: len(self) + 1])
        chosen = Vocabulary(int(kept.sum()) + 8)
        chosen.add(spelling[: lengths.sum()][np.repeat(kept, lengths)].tobytes())
        return chosen

    def encode(self, texts: Utf8, mode: int, grow: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The ids in all the texts, and where each text starts among them.

        A sentence gets BOS and EOS around it, and loses any literal `<s>` and `</s>`.
        """
        size = int(texts.offsets[-1] - texts.offsets[0])
        tokens = np.empty(2 * (size + len(texts.offsets)), np.uint32)
        starts = np.empty(len(texts.offsets), np.int64)
        while True:
            n = _encode(*self.arrays, self._size, *texts, mode, grow, tokens, starts)
            if not self._size[1]:
                break
            known, (_, spelling, offsets) = self.spelling, self.arrays
            self._allocate(max(2 * len(self), len(offsets) - 1), max(2 * len(spelling), size + 64))
            self.add(known)
        if grow:
            vars(self).pop("words", None)
        return tokens[:n], starts


def _one_text(data: bytes) -> Utf8:
    return Utf8.of(data, np.array([0, len(data)], np.int64))
