"""From texts to embeddings: a tokeniser, a transformer and a way of pooling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from tallygram.classify.embedding.pooling import Pooling, cut_windows, window_shares
from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.embedding.subwords import Subwords
from tallygram.classify.embedding.transformer.foreign import ForeignTransformer
from tallygram.classify.embedding.transformer.graph import runtime
from tallygram.classify.embedding.transformer.model import (
    KnownTransformer,
    Transformer,
    stored_floats,
)
from tallygram.io.container import DamageError, Stored, require
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map

# A narrower transformer spends more on rounding its states than it saves in multiplying them.
_LEAST_WIDTH_FOR_8_BITS = 128
# The most that 8 bits may move the sample's embeddings, as a share of how much they vary.
_MOST_ROUNDING_ERROR = 0.15
# How far a probe's embedding may move, as a share of the distance between the two, by bits.
# 8 bits round differently on another processor, or are replaced there by floats.
_PROBE_TOLERANCE = {8: 0.25, 32: 0.01}

# 8-bit scales are set on this, not on a user's rows, so that an encoder is the same for all data.
_SAMPLE = (
    "The committee met on Tuesday, 3 May, and nobody liked the new plan.",
    "Why was my card charged twice?",
    "It is a wonderful, funny film!",
    "Stocks fell 2% as oil prices rose; the team won its final game in Paris.",
    "how do i reset my password",
    "The battery died after two days, so I sent it back.",
    "Researchers found that the drug slows the growth of tumours in mice.",
    "not bad at all",
    "Who wrote the first dictionary?",
    "Die Lieferung kam leider zu spät.",
    "El hotel está cerca de la playa.",
    "这家店的菜很好吃",
)
_PROBES = ("The old man's parcel hasn't come: Ça coûte 3.50€, 你好!", "my new saw is here")


@dataclass(frozen=True, eq=False)
class Embedder:
    """A text's embedding does not depend on the other texts that are embedded with it."""

    transformer: Transformer
    subwords: Subwords
    pooling: Pooling

    def __post_init__(self) -> None:
        frame = len(self.subwords.before) + len(self.subwords.after)
        require(frame < self.pooling.window, "its window is too short")
        require(self.pooling.skipped < max(frame, 1), "it would pool nothing")
        require(self.pooling.window <= self.transformer.longest_window, "its window is too long")
        fits = self.subwords.largest_id < self.transformer.vocabulary
        require(fits, "its tokeniser has more words than its weights")

    @property
    def size(self) -> int:
        return self.transformer.width * (len(self.transformer.layers) - 1 + len(self.pooling.modes))

    def embed_texts(self, texts: Sequence[str], threads: int | None = 1) -> np.ndarray:
        """Texts by `size`, in float32."""
        return self.embed(self.subwords.encode(Utf8.of_texts(list(texts))), threads)

    def embed(
        self, rows: Ragged, threads: int | None, advance: Callable[[int], Any] = bool
    ) -> np.ndarray:
        """The same for rows of subwords. `advance` is told of each lot of subwords that is done."""
        windows, owners = self.windows(rows)
        own_tokens = windows.lengths - len(self.subwords.before) - len(self.subwords.after)

        def pooled(group: np.ndarray) -> np.ndarray:
            ids = windows.take(group).ids.reshape(len(group), -1)
            return self.pooling.pooled(self.transformer.states(ids))

        groups = list(_of_one_length(windows.lengths, self.transformer.tokens_at_once))
        embeddings = np.zeros((len(windows), self.size), np.float32)
        for group, found in zip(groups, ordered_map(pooled, groups, threads), strict=True):
            embeddings[group] = found
            advance(int(own_tokens[group].sum()))
        if len(windows) == len(rows):
            return embeddings
        embeddings *= window_shares(windows, owners)[:, None]
        return np.add.reduceat(embeddings, np.searchsorted(owners, np.arange(len(rows))))

    def windows(self, rows: Ragged) -> tuple[Ragged, np.ndarray]:
        return cut_windows(rows, self.pooling.window, self.subwords.before, self.subwords.after)

    def compressed(self) -> "Embedder":
        """In 8 bits, unless this transformer would be slower or much less exact in them."""
        if self.transformer.width < _LEAST_WIDTH_FOR_8_BITS:
            return self
        windows, _ = self.windows(self.subwords.encode(Utf8.of_texts([" ".join(_SAMPLE)])))
        first = windows.ids[None, : windows.lengths[0]]
        small = replace(self, transformer=self.transformer.in_8_bits(first))
        return small if self.rounding_error(small) <= _MOST_ROUNDING_ERROR else self

    def rounding_error(self, other: "Embedder") -> float:
        """The root mean square difference on the sample, in standard deviations of a dimension."""
        exact, rounded = self.embed_texts(_SAMPLE), other.embed_texts(_SAMPLE)
        return float(np.sqrt((np.square(exact - rounded) / (exact.var(0, ddof=1) + 1e-12)).mean()))

    def describe(self) -> dict[str, Any]:
        return {
            "architecture": self.transformer.family,
            "parameters": self.transformer.parameters,
            "bits": self.transformer.bits,
            "window": self.pooling.window,
            "pooling": list(self.pooling.modes),
        } | ({"prompt": self.subwords.prompt} if self.subwords.prompt else {})

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.transformer.stored()
        settings |= {"pooling": asdict(self.pooling), "prompt": self.subwords.prompt}
        settings |= {"probes": list(_PROBES), "saved_with": _versions()}
        arrays["tokeniser"] = np.frombuffer(self.subwords.to_json().encode(), np.uint8)
        return settings, arrays | {"probes": self.embed_texts(_PROBES)}

    @classmethod
    def restore(cls, stored: Stored) -> "Embedder":
        """It must embed the file's two probe texts as it did when it was saved."""
        settings = stored.settings
        pooling = Pooling(**settings["pooling"] | {"modes": tuple(settings["pooling"]["modes"])})
        first, second = texts = settings["probes"]
        require(max(map(len, (first, second, settings["prompt"]))) <= 1000, "a text is too long")
        transformer = (ForeignTransformer if "graph" in settings else KnownTransformer).restore(
            stored
        )
        embedder = cls(transformer, stored_subwords(stored, settings["prompt"]), pooling)
        expected = stored_floats(stored, "probes", 2, embedder.size)
        moved = np.linalg.norm(embedder.checked_embeddings(texts) - expected, axis=1).max()
        apart = np.linalg.norm(expected[0] - expected[1])
        if moved > _PROBE_TOLERANCE[transformer.bits] * apart + 1e-4 * np.linalg.norm(expected):
            raise InputError(
                "This model's encoder does not give the results that it gave when it was saved "
                f"with {settings['saved_with']!s:.100}. Here there are {_versions()}. "
                "Install those earlier versions, or train it again."
            )
        return embedder

    def checked_embeddings(self, texts: Sequence[str]) -> np.ndarray:
        """A first run of an encoder that came from a file."""
        try:
            embeddings = self.embed_texts(texts)
        except Exception as error:  # ONNX Runtime and Tokenizers raise all kinds.
            raise DamageError(f"its encoder does not run ({error!s:.200})") from error
        require(np.isfinite(embeddings).all(), "its encoder gives NaN")
        return embeddings


def stored_subwords(stored: Stored, prompt: str = "") -> Subwords:
    text = stored.array("tokeniser", np.uint8, None).tobytes().decode()
    try:
        return Subwords.from_json(text, prompt)
    except Exception as error:  # Tokenizers raises a bare Exception.
        raise DamageError(f"its tokeniser cannot be built ({error!s:.200})") from error


def _versions() -> str:
    return f"onnxruntime {runtime().__version__} and tokenizers {version('tokenizers')}"


def _of_one_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Groups of windows of exactly one length, longest first. Empty windows are left out.

    Padding would change the order of sums, and rounding to 8 bits would magnify the difference.
    """
    order = np.argsort(-lengths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        if len(alike) and (length := int(lengths[alike[0]])):
            yield from np.array_split(alike, -(-len(alike) // max(1, budget // length)))
