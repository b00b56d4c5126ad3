"""What Calamine does not tell of a workbook: how far its cells reach, and which are hidden."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from posixpath import join, normpath
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

from tallygram.runtime.errors import InputError

MAX_SHEET_CELLS = 100_000_000

_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, KeyError, ElementTree.ParseError)
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>\s*<(?!/)')
_ROW_OR_COLUMNS = re.compile(rb"<(?:\w+:)?(row|col)\b([^>]*)>")
_IS_HIDDEN = re.compile(rb"""\shidden=["'](1|true)|\s(width|ht)=["']0(\.0*)?["']""")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class HiddenRanges(NamedTuple):
    """Numbered from 1, as a spreadsheet shows them."""

    rows: list[range]
    columns: list[range]


def check_extent(file: BinaryIO, name: str) -> None:
    """A sheet is held as a full grid, so one stray value in its far corner would exhaust memory."""
    with suppress(*_DAMAGE), zipfile.ZipFile(file) as archive:
        for part in archive.namelist():
            with archive.open(part) as content:
                start = content.read(4096) if part.startswith("xl/worksheets/") else b""
            if (stated := _DIMENSION.search(start)) and _cells(*stated.groups()) > MAX_SHEET_CELLS:
                # The stated size includes cells that have only a format, which take no memory.
                column, row = b"A", 1
                for piece in _pieces(archive, part):
                    for letters, digits in _FILLED_CELL.findall(piece):
                        column = max(column, letters, key=lambda c: (len(c), c))
                        row = max(row, int(digits))
                if _cells(column, b"%d" % row) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"A sheet of {name} reaches {column.decode()}{row}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Delete its unused rows and columns."
                    )
    file.seek(0)


def _cells(column: bytes, row: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - 64, column, 0) * int(row)


def _pieces(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML, cut between rows."""
    with archive.open(part) as content:
        left = b""
        while more := content.read(max(1 << 20, len(left))):
            whole, end, left = (left + more).rpartition(b"row>")
            yield whole + end
        yield left


def hidden_ranges(file: BinaryIO, sheet: str) -> HiddenRanges | None:
    """None for the binary formats, .xls and .xlsb."""
    with suppress(*_DAMAGE), zipfile.ZipFile(file) as archive:
        is_ods = "content.xml" in archive.namelist()
        return _hidden_in_ods(archive, sheet) if is_ods else _hidden_in_xlsx(archive, sheet)
    return None


def _hidden_in_xlsx(archive: zipfile.ZipFile, sheet: str) -> HiddenRanges:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    parts = {
        entry.get("name"): targets[value]
        for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in entry.attrib.items()
        if key.endswith("}id")
    }
    hidden, row = HiddenRanges([], []), 0
    for piece in _pieces(archive, normpath(join("/xl", parts[sheet])).lstrip("/")):
        for tag, attributes in _ROW_OR_COLUMNS.findall(piece):
            numbers = dict(re.findall(rb"""\s(r|min|max)=["'](\d+)""", attributes))
            if tag == b"row":
                row = int(numbers.get(b"r", row + 1))
                hidden.rows.extend([range(row, row + 1)] * bool(_IS_HIDDEN.search(attributes)))
            elif _IS_HIDDEN.search(attributes):
                hidden.columns.append(range(int(numbers[b"min"]), int(numbers[b"max"]) + 1))
    return hidden


def _hidden_in_ods(archive: zipfile.ZipFile, sheet: str) -> HiddenRanges:
    hidden, following, inside = HiddenRanges([], []), {"row": 1, "column": 1}, False
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            kind = element.tag.removeprefix(f"{_ODS}table-")
            if event == "end":
                element.clear()
            elif element.tag == f"{_ODS}table":
                inside = element.get(f"{_ODS}name") == sheet
            elif inside and kind in following:
                first = following[kind]
                following[kind] += int(element.get(f"{_ODS}number-{kind}s-repeated", 1))
                if element.get(f"{_ODS}visibility", "visible") != "visible":
                    (hidden.rows if kind == "row" else hidden.columns).append(
                        range(first, following[kind])
                    )
    return hidden
