"""Text split into SentencePiece pieces, for language models that were built on them."""

from dataclasses import replace
from pathlib import Path

from tallygram.io.atomic import PathLike
from tallygram.io.utf8 import Utf8
from tallygram.lm.model import NgramModel
from tallygram.lm.tokenise import Splitter
from tallygram.runtime.errors import InputError, require_extra


class PieceSplitter:
    """Turns lines into their pieces, with spaces between. Threads may share it, and it pickles."""

    def __init__(self, proto: bytes, path: PathLike = "The pickled splitter") -> None:
        require_extra("sentencepiece", "sentencepiece")
        from sentencepiece import SentencePieceProcessor

        self.proto, self._processor = proto, SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(proto)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path} is not a SentencePiece model, or it is damaged.") from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PieceSplitter) and self.proto == other.proto

    def __hash__(self) -> int:
        return hash(self.proto)

    def __call__(self, lines: Utf8) -> Utf8:
        pieces = self._processor.encode(lines.column().to_pylist(), out_type=str, num_threads=1)
        return Utf8.of_texts([" ".join(line) for line in pieces])


def reading_pieces(model: object, path: PathLike) -> NgramModel:
    """The same language model, splitting its input with the SentencePiece model at `path`."""
    if not isinstance(model, NgramModel):
        raise InputError("A SentencePiece model goes with a language model, not a classifier.")
    unit = "pieces" if model.splitter == Splitter() else model.splitter.unit
    splitter = replace(
        model.splitter, unit=unit, prepare=PieceSplitter(Path(path).read_bytes(), path)
    )
    return NgramModel(splitter, model.lexicon, model.tables, model.threads)
