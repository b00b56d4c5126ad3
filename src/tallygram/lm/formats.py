"""The forms in which a language model is written. Standard library only."""

from dataclasses import dataclass
from numbers import Integral

from tallygram.io.atomic import PathLike
from tallygram.io.output_names import ModelFormat, model_format
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

LAYOUTS = ("trie", "probing")
FEWEST_BITS, MOST_BITS = 2, 25  # KenLM's limits. Two of a back-off's values are reserved.

_ANY_POINTER_BITS = 64
_USUAL_KENLM_ORDER = 6


@dataclass(frozen=True)
class FileFormat:
    """All but `kind` describe KenLM's tables, and match the flags of its `build_binary`."""

    kind: ModelFormat = "tgm"
    layout: str = "trie"
    probability_bits: int = 0  # -q. With 0, the weights are exact.
    backoff_bits: int = 0  # -b
    pointer_bits: int | None = None  # -a: the most bits to move from each pointer into a table.
    multiplier: float = 1.5  # -p: the slots of a probing table for each entry.
    with_words: bool = True  # Not -v.

    @classmethod
    def of(
        cls, path: PathLike, quantise: int | None = None, layout: str | None = None
    ) -> "FileFormat":
        """The format that an output's name and the user's options ask for."""
        kind = model_format(path, language_model=True)
        if layout is not None and layout not in LAYOUTS:
            raise InputError(f"layout must be trie or probing; got {layout!r}")
        if layout is not None and kind != "kenlm":
            raise InputError(
                f"layout is for a KenLM binary, named .binary, .bin or .klm; got {path}."
            )
        if quantise is None:
            return cls(kind, layout or "trie")
        if not (isinstance(quantise, Integral) and FEWEST_BITS <= quantise <= MOST_BITS):
            raise InputError(
                f"quantise is the bits for each weight, from {FEWEST_BITS} to {MOST_BITS}. "
                f"8 is usual; got {quantise!r}"
            )
        if kind == "arpa":
            raise InputError("An ARPA file cannot be quantised. Name a .tgm or a .binary.")
        if layout == "probing":
            raise InputError("KenLM quantises only a trie. Leave out either layout or quantise.")
        return cls(kind, "trie", int(quantise), int(quantise), _ANY_POINTER_BITS)

    @property
    def has_kenlm_tables(self) -> bool:
        """True of a quantised `.tgm` too."""
        return self.kind == "kenlm" or self.probability_bits > 0

    def check_order(self, order: int) -> None:
        if order == 1 and self.has_kenlm_tables:
            raise InputError(
                "A KenLM binary or a quantised model needs an order of 2 or more. "
                "Save a model of single words as a plain .tgm or as .arpa."
            )

    def note_limits(self, order: int) -> None:
        if order > _USUAL_KENLM_ORDER and self.kind == "kenlm":
            note(
                f"KenLM is usually built for orders up to {_USUAL_KENLM_ORDER}. "
                f"To load this file, it needs KENLM_MAX_ORDER={order}."
            )
