"""The `.tgm` file: a kind, JSON settings and named arrays, in the safetensors layout.

The checksum is the XXH3-64 of the XXH3-64 digests of the header (with the checksum's own digits
as zeros) and of each 16 MiB of data, so that threads can share the work.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest, xxh3_64_hexdigest

from tallygram.io.atomic import PathLike, atomic_output
from tallygram.io.output_names import descriptor_of
from tallygram.io.snapshot import snapshot
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000

_OPENING = b'{"__metadata__":{"tallygram_checksum":"'
_DIGITS = slice(8 + len(_OPENING), 8 + len(_OPENING) + 16)
_CHECKED_BYTES = 1 << 24
_CODES = {"bool": "BOOL"} | {
    f"{name}{bits}": f"{name[0].upper()}{bits}"
    for name in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
    if (name, bits) != ("float", 8)
}
_DTYPES = {code: np.dtype(name) for name, code in _CODES.items()}


@dataclass(frozen=True)
class Pieces:
    """An array that is written as it is made, in order, and never held whole."""

    dtype: np.dtype
    shape: tuple[int, ...]
    parts: Iterable[np.ndarray]


@dataclass(frozen=True)
class Stored:
    """A model as it is kept. Arrays that were read are read-only views of the file's snapshot."""

    kind: str
    settings: dict[str, Any]
    arrays: Mapping[str, Any]

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """An array that has this type and shape, where None stands for any length."""
        found = self.arrays[name]
        require(found.dtype == dtype and found.ndim == len(shape), f"{name} has the wrong type")
        fits = all(wanted in (None, size) for wanted, size in zip(shape, found.shape, strict=True))
        require(fits, f"{name} has the wrong shape")
        return found


class DamageError(Exception):
    """A stored model contradicts itself. `load` adds the file's name."""


def require(condition: Any, otherwise: str) -> None:
    """A check on what was read, made before a kernel relies on it."""
    if not condition:
        raise DamageError(otherwise)


def is_container(start: bytes) -> bool:
    """Whether a file that begins with these 64 bytes is a `.tgm`."""
    return start[8:].startswith(_OPENING)


def stored_size(model: Stored) -> int:
    """The size of the file that `write_model` would make."""
    return len(_header(model)) + sum(_bytes_in(array) for array in model.arrays.values())


def write_model(path: PathLike, model: Stored) -> None:
    header = _header(model)
    digests, running, filled = [xxh3_64_digest(header)], xxh3_64(), 0
    with atomic_output(path) as file:
        if not file.seekable() or descriptor_of(path) is not None:
            raise InputError(f"A model cannot be written to the pipe {path}. Name a file.")
        file.write(header)
        for data in _data(model):
            while len(data):
                part, data = data[: _CHECKED_BYTES - filled], data[_CHECKED_BYTES - filled :]
                running.update(part.data)
                file.write(part.data)
                filled = (filled + len(part)) % _CHECKED_BYTES
                if not filled:
                    digests.append(running.digest())
                    running.reset()
        if filled:
            digests.append(running.digest())
        file.seek(_DIGITS.start)
        file.write(xxh3_64_hexdigest(b"".join(digests)).encode())


def _bytes_in(array: np.ndarray | Pieces) -> int:
    return math.prod(map(int, array.shape)) * np.dtype(array.dtype).itemsize


def _in_file_order(model: Stored) -> list[tuple[str, Any]]:
    """Widest elements first, which aligns every array without gaps."""
    return sorted(model.arrays.items(), key=lambda item: -np.dtype(item[1].dtype).itemsize)


def _header(model: Stored) -> bytes:
    about = {"format": FORMAT_VERSION, "kind": model.kind, "settings": model.settings}
    metadata = {"tallygram_checksum": "0" * 16, "tallygram": json.dumps(about, allow_nan=False)}
    entries: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, array in _in_file_order(model):
        start, end = end, end + _bytes_in(array)
        code, shape = _CODES[np.dtype(array.dtype).name], list(map(int, array.shape))
        entries[name] = {"dtype": code, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % 64)
    return len(text).to_bytes(8, "little") + text


def _data(model: Stored) -> Iterator[np.ndarray]:
    for name, array in _in_file_order(model):
        written = 0
        for part in array.parts if isinstance(array, Pieces) else [array]:
            data = np.ascontiguousarray(part, array.dtype).reshape(-1).view(np.uint8)
            written += len(data)
            yield data
        if written != _bytes_in(array):
            raise RuntimeError(f"The pieces of {name} do not add up to its shape.")


def read_model(path: PathLike, threads: int | None = None) -> Stored:
    """Open a file and verify it. Malformed content raises what `loading.load` calls damage."""
    whole = snapshot(path)
    start = 8 + int.from_bytes(whole[:8].tobytes(), "little")
    require(start <= min(len(whole), MAX_HEADER_BYTES), "it is cut short")
    header, data = bytearray(whole[:start].data), whole[start:]
    entries = json.loads(header[8:])
    about = json.loads(entries.pop("__metadata__")["tallygram"])
    if about["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format version {about['format']}, from a newer Tallygram; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade Tallygram."
        )
    arrays = {name: _view(data, **entry) for name, entry in entries.items()}
    expected, header[_DIGITS] = bytes(header[_DIGITS]), b"0" * 16
    parts = (data[at : at + _CHECKED_BYTES].data for at in range(0, len(data), _CHECKED_BYTES))
    digests = xxh3_64_digest(header) + b"".join(ordered_map(xxh3_64_digest, parts, threads))
    require(xxh3_64_hexdigest(digests).encode() == expected, "its checksum does not match")
    return Stored(about["kind"], about["settings"], arrays)


def _view(data: np.ndarray, dtype: str, shape: list[int], data_offsets: list[int]) -> np.ndarray:
    start, end = data_offsets
    require(0 <= start <= end <= len(data), "it is cut short")
    array = data[start:end].view(_DTYPES[dtype]).reshape(shape)
    require(array.flags.aligned, "an array is misaligned")
    return array
