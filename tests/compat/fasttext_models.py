"""Random models in fastText's file format, and a slow reference that predicts with them."""

import math
import re
import struct
from dataclasses import dataclass

import numpy as np

WORDS = ["</s>", "good", "bad", "not", "a", "café", "猫", "З", "x" * 40]
LOSSES = {"hs": 1, "ns": 2, "softmax": 3, "ova": 4}


def fnv(data):
    value = 2166136261
    for byte in data:
        value = (value ^ (byte - 256 * (byte > 127))) * 16777619 % 2**32
    return value


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@dataclass
class Model:
    loss: str = "softmax"
    dim: int = 7
    label_count: int = 5
    word_ngrams: int = 1
    minn: int = 0
    maxn: int = 0
    buckets: int = 0
    kept: int = -1
    quantised: bool = False
    lines: int = 1000

    def __post_init__(self):
        self.random = np.random.default_rng(0)
        self.labels = [f"__label__{number}" for number in range(self.label_count)]
        self.counts = sorted(self.random.integers(1, 6, self.label_count).tolist(), reverse=True)
        chosen = self.random.permutation(self.buckets)[: max(self.kept, 0)].tolist()
        self.rows_of = {bucket: row for row, bucket in enumerate(chosen)}
        rows = len(WORDS) + (self.buckets if self.kept < 0 else self.kept)
        self.input, input_bytes = self._matrix(rows)
        self.output, output_bytes = self._matrix(self.label_count)
        settings = self.word_ngrams, LOSSES[self.loss], 3, self.buckets, self.minn, self.maxn
        data = struct.pack("<14id", 793712314, 12, self.dim, 5, 5, 1, 5, *settings, 100, 1e-4)
        sizes = len(WORDS) + self.label_count, len(WORDS), self.label_count
        data += struct.pack("<3i2q", *sizes, 0, self.kept)
        for entry, count in zip(
            WORDS + self.labels, [self.lines] * len(WORDS) + self.counts, strict=True
        ):
            data += entry.encode() + struct.pack("<xq?", count, entry in self.labels)
        data += b"".join(struct.pack("<2i", *pair) for pair in self.rows_of.items())
        self.data = data + input_bytes + output_bytes

    def _matrix(self, rows):
        if not self.quantised:
            matrix = self.random.normal(0, 1.5, (rows, self.dim)).astype("<f4")
            return matrix, struct.pack("<?2q", False, rows, self.dim) + matrix.tobytes()
        widths = [min(3, self.dim - start) for start in range(0, self.dim, 3)]
        books = [self.random.normal(0, 1, (256, width)).astype("<f4") for width in widths]
        norms = self.random.uniform(1, 2, 256).astype("<f4")
        codes = self.random.integers(0, 256, (rows, len(widths)), np.uint8)
        norm_codes = self.random.integers(0, 256, rows, np.uint8)
        data = struct.pack("<2?2qi", True, True, rows, self.dim, codes.size) + codes.tobytes()
        data += struct.pack("<4i", self.dim, len(widths), 3, widths[-1]) + b"".join(
            map(bytes, books)
        )
        data += norm_codes.tobytes() + struct.pack("<4i", 1, 1, 1, 1) + norms.tobytes()
        matrix = np.hstack([book[column] for book, column in zip(books, codes.T, strict=True)])
        return matrix * norms[norm_codes, None], data

    def write(self, path):
        path.write_bytes(self.data)
        return path

    def features(self, text):
        words = re.findall("[^ \t\n\v\f\r\0]+", text + " </s>")
        words = [word for word in words if not word.startswith("__label__")]
        hashes = []
        for word in words:
            wrapped = f"<{word}>" if word != "</s>" else ""
            for size in range(max(self.minn, 1), self.maxn + 1):
                starts = range(1, len(wrapped) - 1) if size == 1 else range(len(wrapped) - size + 1)
                hashes += [fnv(wrapped[at : at + size].encode()) for at in starts]
        signed = [(fnv(word.encode()) + 2**31) % 2**32 - 2**31 for word in words]
        for start, value in enumerate(signed):
            for following in signed[start + 1 : start + self.word_ngrams]:
                value = (value * 116049371 + following) % 2**64
                hashes.append(value)
        buckets = [value % self.buckets for value in hashes]
        if self.kept >= 0:
            buckets = [self.rows_of[bucket] for bucket in buckets if bucket in self.rows_of]
        return [WORDS.index(w) for w in words if w in WORDS] + [len(WORDS) + b for b in buckets]

    def vector(self, text):
        return self.input[self.features(text)].astype(float).mean(axis=0)

    def probabilities(self, text):
        logits = self.output @ self.vector(text)
        if self.loss == "softmax":
            return np.exp(logits) / np.exp(logits).sum()
        if self.loss != "hs":
            stepped = [sigmoid(math.floor(32 * x) / 32) if abs(x) <= 8 else x > 0 for x in logits]
            return np.array(stepped, float)
        # A tree is its count and its leaves. An inner node goes before a leaf of the same count.
        leaves, inner = [(count, [leaf]) for leaf, count in enumerate(self.counts)], []
        probabilities = np.ones(self.label_count)
        for logit in logits[:-1]:
            left, right = (
                leaves.pop()
                if leaves and (not inner or leaves[-1][0] < inner[0][0])
                else inner.pop(0)
                for _ in range(2)
            )
            probabilities[left[1]] *= sigmoid(-logit)
            probabilities[right[1]] *= sigmoid(logit)
            inner.append((left[0] + right[0], left[1] + right[1]))
        return probabilities


MODELS = {
    "words": Model(label_count=2),
    "bigrams": Model("ova", word_ngrams=2, buckets=101),
    "subwords": Model("hs", dim=20, label_count=9, minn=1, maxn=4, buckets=300),
    "pruned": Model("hs", word_ngrams=4, minn=3, maxn=5, buckets=1000, kept=300, quantised=True),
    "no-buckets-left": Model("ns", dim=12, word_ngrams=2, buckets=50, kept=0, quantised=True),
    "one-label": Model("hs", label_count=1),
}
