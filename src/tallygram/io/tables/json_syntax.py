"""Decoding JSON with the standard library: cutting it into records, and saying what is wrong."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tallygram.io.atomic import PathLike
from tallygram.io.infer.records import as_objects, is_array_a_line
from tallygram.io.lines import BLOCK_BYTES, MAX_LINE_BYTES, Block, Fault
from tallygram.runtime.errors import InputError

MAX_NESTING = 500

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep, which is the limit."


class SpelledNumber(str):
    """A number as it was spelled, so that 1.1 and 1.10 stay distinct."""


SPELLED = json.JSONDecoder(parse_int=SpelledNumber, parse_float=SpelledNumber, strict=False)
TYPED = json.JSONDecoder(strict=False)


def parse_objects(
    block: Block, decoder: json.JSONDecoder
) -> tuple[list[dict[str, Any]], list[Fault]]:
    """An object for each line. A blank or bad line gives an empty one."""
    objects, faults = [], {fault.line: fault for fault in block.faults}
    for number, line in enumerate(block.data.decode().split("\n")[:-1], block.first_line):
        row = {}
        try:
            row = _object(line.strip("\ufeff \t\r"), decoder)
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            reason = f"it is not valid JSON ({problem})."
            faults.setdefault(number, Fault(number, reason))
        except ValueError as error:
            faults.setdefault(number, Fault(number, str(error)))
        objects.append(row)
    return objects, sorted(faults.values())


def _object(line: str, decoder: json.JSONDecoder) -> dict[str, Any]:
    if line.count("[") + line.count("{") > MAX_NESTING and _nesting(line) > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    value = decoder.decode(line) if line else {}
    if not isinstance(value, dict):
        raise InputError(f'{line[:40]!r} is not a JSON object, such as {{"text": "..."}}.')
    return value


def _nesting(line: str) -> int:
    depth = deepest = 0
    for token in _STRING_OR_BRACKET.finditer(line):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if (deepest := max(deepest, depth)) > MAX_NESTING:
            break
    return deepest


def one_record_a_line(path: PathLike, blocks: Iterable[Block]) -> Iterator[Block]:
    """Blocks with a line for each record. JSON's strings hold no line breaks to lose."""
    blocks = iter(blocks)
    first = list(islice(blocks, 1))
    unwrap = not (first and is_array_a_line(first[0].data))
    values = _values(path, chain(first, blocks), unwrap)
    start = list(islice(values, 1))
    values = (re.sub(r"[\r\n]\s*", " ", value) for value in chain(start, values))
    if start and start[0].startswith("["):
        return in_blocks(map(json.dumps, as_objects(map(TYPED.decode, values))))
    return in_blocks(f'{{"text": {v}}}' if v.startswith('"') else v for v in values)


def in_blocks(records: Iterable[str]) -> Iterator[Block]:
    lines: list[bytes] = []
    number, size = 1, 0
    for record in records:
        lines.append(record.encode() + b"\n")
        if (size := size + len(record)) >= BLOCK_BYTES:
            yield Block.of(b"".join(lines), number)
            lines, number, size = [], number + len(lines), 0
    if lines:
        yield Block.of(b"".join(lines), number)


def _values(path: PathLike, blocks: Iterator[Block], unwrap: bool) -> Iterator[str]:
    """The spelling of each of a series of values or, with `unwrap`, of each value of its arrays."""
    text, at, line, inside, ended = "", 0, 1, False, False
    while True:
        at = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        if unwrap and text[at : at + 1] == ("]" if inside else "["):
            at, inside = at + 1, not inside
            continue
        try:
            end = SPELLED.raw_decode(text, at)[1]
        except RecursionError:
            raise Fault(line + text.count("\n", 0, at), _TOO_DEEP).error(path) from None
        except json.JSONDecodeError as error:
            if ended and at == len(text) and not inside:
                return
            if ended or text[error.pos :].strip() or len(text) - at > MAX_LINE_BYTES:
                reason = f"it is not valid JSON ({error.msg}), or the file is cut short."
                raise Fault(line + error.lineno - 1, reason).error(path) from None
            line, more = line + text.count("\n", 0, at), _at_least(len(text) - at, blocks, path)
            text, at, ended = text[at:] + more, 0, not more
        else:
            yield text[at:end]
            at = end


def _at_least(size: int, blocks: Iterator[Block], path: PathLike) -> str:
    """More text. Doubling what waits keeps the work on a large record linear."""
    parts = []
    for block in blocks:
        if block.faults:
            raise block.faults[0].error(path)
        parts.append(block.data)
        if (size := size - len(block.data)) < 0:
            break
    return b"".join(parts).decode()
