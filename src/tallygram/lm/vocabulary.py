"""Words and their ids, and the pass that turns UTF-8 into ids."""

from functools import cache, cached_property

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.intrinsics import equal_among_16, less_among_16, load_eight, lowest_bit
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

UNK, BOS, EOS = 0, 1, 2
MARKERS = ("<unk>", "<s>", "</s>")
SPACE = "<sp>"  # What a character model calls the gap between two words, unless told otherwise.

# How `Vocabulary.encode` reads a text: as a bare list of words, or as a sentence on each line.
LIST, WORDS, CHARACTERS = 0, 1, 2

U64 = np.uint64
_MIX = U64(0x9E3779B97F4A7C15)
_LONG = 12  # Shorter words fit in a slot whole.
_HASHED = U64(1 << 63)
_SEPARATORS = U64(sum(1 << byte for byte in b"\0\t\n\v\f\r "))
_UNK, _BOS, _EOS, _CAPITAL_UNK = (
    U64(int.from_bytes(word.encode(), "little")) for word in (*MARKERS, "<UNK>")
)
_LINE_FEED, _BLANK, _LESS_THAN = b"\n <"
_NO_BYTES = np.empty(0, np.uint8)
_KEY, _TAIL_AND_ID = range(2)  # The columns of a slot.
_WORDS, _IS_FULL = range(2)  # What `size` holds: their number, and whether one found no room.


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
    """Where the next separator is, looking at sixteen bytes at a time."""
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
    while slots[slot, _KEY]:
        word = slots[slot, _TAIL_AND_ID] ^ tail
        if not (slots[slot, _KEY] ^ key) | (word >> U64(32)):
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
    return np.int64(
        np.uint32(slots[_slot(slots, spelling, offsets, data, at, stop, key)[0], _TAIL_AND_ID])
    )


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
    """A word's id. With `grow`, new words are added until one finds no room."""
    slot, tail = _slot(slots, spelling, offsets, data, at, stop, key)
    if grow and not slots[slot, _KEY] and key != _CAPITAL_UNK:
        word, to = size[_WORDS], offsets[size[_WORDS]]
        if size[_IS_FULL] or word + 1 >= len(offsets) or to + stop - at + 1 > len(spelling):
            size[_IS_FULL] = 1
        else:
            for i in range(at, stop):
                spelling[to + i - at] = data[i]
            spelling[to + stop - at] = _LINE_FEED
            offsets[word + 1] = to + stop - at + 1
            slots[slot, _KEY], slots[slot, _TAIL_AND_ID], size[_WORDS] = (
                key,
                tail | U64(word),
                word + 1,
            )
    return np.int64(np.uint32(slots[slot, _TAIL_AND_ID]))


@kernel
def _encode(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    size: np.ndarray,
    data: np.ndarray,
    ends: np.ndarray,
    mode: int,
    gap: np.ndarray,
    grow: bool,
    tokens: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Write the texts' ids to `tokens`, and each text's start to `starts`. Returns their number."""
    n, gap_key = 0, scan_word(gap, 0, len(gap))[1]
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
                if byte == _LINE_FEED and at < end and mode != LIST:
                    tokens[n], tokens[n + 1] = EOS, BOS
                    n += 2
                continue
            stop, key = scan_word(data, at, end)
            if mode != LIST and ((key == _BOS) | (key == _EOS)):
                at = stop
                continue
            if mode == CHARACTERS and tokens[n - 1] != BOS:
                tokens[n] = _intern(slots, spelling, offsets, size, grow, gap, 0, len(gap), gap_key)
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


@kernel
def _blank_markers(data: np.ndarray, ends: np.ndarray, out: np.ndarray) -> bool:
    """Whether a text holds `<s>` or `</s>`. Unless `out` is empty, they become blanks in it."""
    at, text, found = ends[0], 0, False
    while at < ends[-1]:
        if at + 16 <= ends[-1] and not equal_among_16(data, at, _LESS_THAN):
            at += 16
            continue
        for i in range(at, min(at + 16, ends[-1])):
            if data[i] == _LESS_THAN:
                while ends[text + 1] <= i:
                    text += 1
                four = _packed(data, i, min(i + 4, ends[text + 1]))
                size = 4 if four == _EOS else 3 if four & U64(0xFFFFFF) == _BOS else 0
                found |= size > 0
                for j in range(i, min(i + size, len(out))):
                    out[j] = _BLANK
        at += 16
    return found


def without_markers(texts: Utf8) -> Utf8:
    """With blanks for `<s>` and `</s>`, even those that touch a word."""
    if not _blank_markers(*texts, _NO_BYTES):
        return texts
    start = texts.offsets[0]
    own = Utf8.of(texts.data[start : texts.offsets[-1]].data, texts.offsets - start)
    _blank_markers(*own, blanked := own.data.copy())
    return Utf8.of(blanked.data, own.offsets)


class Vocabulary:
    """Distinct words, numbered as they first appear. The markers come first."""

    def __init__(self, room: int = 64) -> None:
        self._allocate(room, 16 * room + 64)
        self.add(" ".join(MARKERS).encode())

    def _allocate(self, words: int, spelling: int) -> None:
        words = 1 << words.bit_length()
        slots, offsets = np.zeros((2 * words, 2), U64), np.zeros(words, np.int64)
        self.arrays = (slots, np.zeros(spelling, np.uint8), offsets)
        self._size = np.zeros(2, np.int64)

    @classmethod
    def of(cls, spelling: bytes) -> "Vocabulary":
        """The vocabulary that has this `spelling`."""
        vocabulary = cls(spelling.count(b"\n") + 8)
        vocabulary.add(spelling)
        return vocabulary

    def __len__(self) -> int:
        return int(self._size[_WORDS])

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

    def encode(
        self, texts: Utf8, mode: int, grow: bool = False, gap: str = SPACE
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids in all the texts, and where each text starts among them.

        A sentence gets BOS and EOS around it, and loses any literal `<s>` and `</s>`.
        """
        size = int(texts.offsets[-1] - texts.offsets[0])
        tokens = np.empty(2 * (size + len(texts.offsets)), np.uint32)
        starts = np.empty(len(texts.offsets), np.int64)
        while True:
            n = _encode(
                *self.arrays, self._size, *texts, mode, _as_array(gap), grow, tokens, starts
            )
            if not self._size[_IS_FULL]:
                break
            known, (_, spelling, offsets) = self.spelling, self.arrays
            self._allocate(max(2 * len(self), len(offsets) - 1), max(2 * len(spelling), size + 64))
            self.add(known)
        if grow:
            vars(self).pop("words", None)
        return tokens[:n], starts


@cache
def _as_array(word: str) -> np.ndarray:
    return np.frombuffer(word.encode(), np.uint8)


def _one_text(data: bytes) -> Utf8:
    return Utf8.of(data, np.array([0, len(data)], np.int64))
