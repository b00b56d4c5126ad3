"""What an output's name promises about its format. We write that format, or refuse the name."""

import os
from pathlib import Path
from typing import Literal

from tallygram.io.suffixes import COMPRESSIONS, compression_suffix, format_suffix
from tallygram.runtime.errors import InputError

ModelFormat = Literal["tgm", "arpa", "kenlm"]

_LANGUAGE_MODELS: dict[str, ModelFormat] = {
    ".arpa": "arpa",
    ".lm": "arpa",
    ".binary": "kenlm",
    ".bin": "kenlm",
    ".klm": "kenlm",
}
# Any other ending, such as .v2 or .new, promises nothing.
_KNOWN = {
    "a Tallygram model": ".tgm",
    "an ARPA language model": ".arpa .lm",
    "a KenLM binary": ".binary .klm .trie .probing",
    "another tool's model": ".bin .ftz .vec .onnx .ort .pt .pth .ckpt .pkl .pickle .joblib .skops "
    ".h5 .hdf5 .keras .pb .tflite .gguf .mlmodel .mlpackage .pmml .npy .npz .fst .dmp .scorer",
    "a table": ".csv .tsv .tab .psv .json .jsonl .ndjson .parquet .pq .xlsx .xlsm .xlsb .xls .ods "
    ".numbers .arrow .feather .ipc .orc .avro .arff .dta .sav .rds .sql .db .sqlite .duckdb",
    "plain text": ".txt",
    "a document": ".html .htm .xml .yaml .yml .toml .md .tex .ipynb .pdf .doc .docx .odt .rtf",
    "a picture": ".png .jpg .jpeg .svg .gif",
    "an archive": ".zip .tar .tgz .7z .rar .lz4 .lzma .br .zstd .gzip .snappy",
    "a compressed file": " ".join(COMPRESSIONS),
}
_PROMISES = {suffix: kind for kind, suffixes in _KNOWN.items() for suffix in suffixes.split()}


def check_name(path: str | os.PathLike[str], *suffixes: str, compressible: bool = False) -> None:
    """Refuse a name that promises anything but one of these formats, given by their endings."""
    suffix, compression = format_suffix(path), compression_suffix(path)
    promised = compression if compression and not compressible else suffix
    if promised in _PROMISES and promised not in suffixes:
        choices = ", ".join(suffixes[:-1]) + " or " * (len(suffixes) > 1) + suffixes[-1]
        raise InputError(
            f"Cannot write {path}: {promised} promises {_PROMISES[promised]}, which is not what "
            f"would be in it. End the name with {choices}."
        )


def model_format(path: str | os.PathLike[str], language_model: bool = False) -> ModelFormat:
    """The format in which a model is saved under this name."""
    if os.fspath(path) == "-" or os.fspath(path).isdigit():
        hint = " The longest n-gram is --order." if language_model and path != "-" else ""
        raise InputError(f"The output is a file's name, such as model.tgm; got {path}.{hint}")
    if not language_model:
        check_name(path, ".tgm")
        return "tgm"
    suffix, compression = format_suffix(path), compression_suffix(path)
    if descriptor_of(path) is not None or _LANGUAGE_MODELS.get(suffix) == "arpa":
        return "arpa"  # It alone can be compressed or piped.
    if suffix in _LANGUAGE_MODELS and not compression:
        return _LANGUAGE_MODELS[suffix]
    check_name(path, ".tgm", ".arpa", ".arpa.gz", ".binary")
    return "tgm"


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The open file that a name such as `/dev/stdout` or `/dev/fd/3` stands for."""
    name = Path(path).as_posix()
    number = {"/dev/stdout": "1", "/dev/stderr": "2"}.get(name, name.removeprefix("/dev/fd/"))
    return int(number) if number != name and number.isdigit() else None
