"""Numbers, dates and lists, as people spell them in cells.

`1,234` and `01/02/2024` can be read two ways. The rest of the column decides, or else the
`spelling` that the caller knows. With neither, the value is refused.
"""

import ast
import datetime
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from tallygram.io.roles import Kind
from tallygram.runtime.errors import InputError

SPELLINGS = {"number": (".", ","), "date": ("day-first", "month-first")}
TWO_WAYS = {
    "number": "can be read two ways. Name the decimal mark with --decimal ',' or --decimal '.'.",
    "date": "can be read two ways. Add --dates day-first or --dates month-first.",
}

_READABLE_SHARE = 0.75  # Of a column's cells, to make it numbers or dates despite the rest.
_MOST_CHARACTERS = 60  # No number or date is longer, and the patterns are slow on long cells.
_CENTURY_PIVOT = 69  # Two-digit years from here on are of the 1900s, as in POSIX.
_MISSING = re.compile(r"|-+|[–—?]|n/?a|n\.a\.|nan|nat|null|none|\\n|-?inf(inity)?|#[a-z/0]+[!?]?")
_NUMBER = re.compile(
    r"(?P<sign>[-+]?) ?[$€£¥₹]? ?(?P<late>-?)(?P<digits>[\d.,' ]*?\d[.,]?)(?P<power>[eE][-+]?\d+)?"
    r"(?P<unit> ?[%$€£¥₹]| [^\W\d]{1,10}\.?)?",
    re.ASCII,
)
_BY_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(([,' ])\d{2,3})*[,' ]\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})(?:(?:,? +|T)(.+))?", re.ASCII)
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d?)|(\d\d?)[-/]((?:19|20)\d\d)", re.ASCII)
_TIME = re.compile(
    r"(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\.?)? ?(z|utc|gmt|[-+][\d:]+)?"
)
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.IGNORECASE)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)

Quantity = Literal["number", "date"]


class BadValue(InputError):
    """A cell that cannot be read. Whoever knows its row and column says where it is."""

    def __init__(self, value: str, reason: str) -> None:
        super().__init__(value, reason)
        self.value, self.reason = value, reason


class Readings(NamedTuple):
    """A cell's value under each of its kind's two `SPELLINGS`, or None."""

    first: float | None = None
    second: float | None = None


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'").strip()


def is_missing(cell: str) -> bool:
    """Only among numbers and dates: as a text, a label or a category, `NA` is a word."""
    return _MISSING.fullmatch(cell.strip().lower()) is not None


def number_readings(cell: str) -> Readings:
    cell = _tidy(cell)
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    if len(cell) > _MOST_CHARACTERS or not (match := _NUMBER.fullmatch(cell)):
        return Readings()
    values: list[float | None] = []
    for mark, pattern in _BY_MARK.items():
        plain = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
        sign = "-" if "-" in match["sign"] + match["late"] else ""
        fits = pattern.fullmatch(match["digits"])
        values.append(float(sign + plain + (match["power"] or "")) if fits else None)
    return Readings(*values)


def date_readings(cell: str) -> Readings:
    """Seconds since 1970. A time with no zone is taken as UTC, whatever the machine's zone."""
    cell = _tidy(cell)
    if month := _YEAR_AND_MONTH.fullmatch(cell):
        cell = f"{month[1] or month[4]}-{month[2] or month[3]}-1"
    if not (match := _DATE.fullmatch(cell)):
        value = _worded_date(cell)
        return Readings(value, value)
    a, mark, b, c, time = match.groups()
    if len(a) == 4:
        value = _seconds(int(a), int(b), int(c), time)
        return Readings(value, value)
    if len(c) not in (2, 4):
        return Readings()
    year = int(c) if len(c) == 4 else int(c) + (2000 if int(c) < _CENTURY_PIVOT else 1900)
    day_first, month_first = (_seconds(year, int(m), int(d), time) for m, d in ((b, a), (a, b)))
    return Readings(day_first, None if mark == "." and day_first is not None else month_first)


def _seconds(year: int, month: int, day: int, time: str | None) -> float | None:
    clock = ""
    if time:
        if not (match := _TIME.fullmatch(time.lower())):
            return None
        hour = int(match[1]) % 12 + 12 * (match[3] == "p") if match[3] else int(match[1])
        clock = f"T{hour:02}{match[2]}" + (match[4] if match[4] and match[4][0] in "+-" else "")
    try:
        return _since_epoch(
            datetime.datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}{clock}")
        )
    except ValueError:
        return None


def _worded_date(cell: str) -> float | None:
    if len(cell) > _MOST_CHARACTERS or not _MONTH.search(cell) or len(re.findall(r"\d+", cell)) < 2:
        return None
    from dateutil import parser

    with suppress(ValueError, OverflowError), warnings.catch_warnings():
        warnings.simplefilter("ignore", parser.UnknownTimezoneWarning)
        return _since_epoch(parser.parse(cell, default=datetime.datetime(1970, 1, 1), tzinfos={}))
    return None


def _since_epoch(moment: datetime.datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()


_READERS: dict[str, Callable[[str], Readings]] = {"number": number_readings, "date": date_readings}


def spelling_of(cells: Iterable[str], kind: Quantity) -> tuple[str | None, str | None]:
    """The spelling that the cells show, if they show one, and a cell that depends on it."""
    readings = {cell: _READERS[kind](cell) for cell in cells}
    open_cells = (cell for cell, r in readings.items() if None not in r and r.first != r.second)
    return _shown_spelling(list(readings.values()), kind), next(open_cells, None)


def _shown_spelling(readings: Sequence[Readings], kind: Quantity) -> str | None:
    shown = {r.first is None for r in readings if (r.first is None) != (r.second is None)}
    return SPELLINGS[kind][shown.pop()] if len(shown) == 1 else None


def read_values(cells: Sequence[str], kind: Quantity, spelling: str | None) -> list[float | None]:
    """The value of each cell, or None where it is missing. A unit or percent sign is ignored."""
    readings = list(map(_READERS[kind], cells))
    mixed = len({r.first is None for r in readings if (r.first is None) != (r.second is None)}) > 1
    spelling = None if mixed else _shown_spelling(readings, kind) or spelling
    values: list[float | None] = []
    for cell, (first, second) in zip(cells, readings, strict=True):
        if first is None and second is None:
            if not is_missing(cell):
                raise BadValue(cell, f"is not a {kind}. Correct it, or leave the cell empty.")
            values.append(None)
        elif first is None or second is None or first == second:
            values.append(second if first is None else first)
        elif spelling is not None:
            values.append(second if spelling == SPELLINGS[kind][1] else first)
        elif mixed:
            raise BadValue(cell, "can be read two ways, and its column uses both. Use one.")
        elif kind == "number" and "," not in cell:
            values.append(first)
        else:
            raise BadValue(cell, TWO_WAYS[kind])
    return values


def kind_of_cells(cells: Iterable[str]) -> Kind:
    """What a column of strings holds. A few bad cells do not turn numbers into categories."""
    present = [cell for cell in cells if not is_missing(cell)]
    if not present or any(re.fullmatch(r"0\d+", cell.strip()) for cell in present):
        return "category"  # Leading zeros mark a code.
    if all(literal_list(cell) is not None for cell in present):
        return "tokens"
    units = {(m["unit"] or "").strip() for c in present if (m := _NUMBER.fullmatch(_tidy(c)))}
    for kind in SPELLINGS:
        readable = sum(_READERS[kind](cell) != Readings() for cell in present)
        if readable >= _READABLE_SHARE * len(present) and (kind == "date" or len(units - {""}) < 2):
            return "number" if kind == "number" else "date"
    return "category"


def literal_list(cell: str) -> list[str] | None:
    """`["a", "b"]`, `{'a', 'b'}` or `('a',)`, as a list column is exported to CSV."""
    quoted = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
    item = rf"(?:{quoted}|-?\d+)"
    items, strings = (rf"\s*(?:(?:{one})\s*,?\s*)*+" for one in (item, quoted))
    # `(1, 5)` is likelier to be a range than a list.
    if not re.fullmatch(rf"\[{items}\]|\{{{items}\}}|\({strings}\)|set\(\)", cell.strip()):
        return None
    with suppress(ValueError, SyntaxError):
        return [str(ast.literal_eval(found)) for found in re.findall(item, cell)]
    return None


def split_list(cell: str, separators: str = ",;|") -> list[str]:
    if (items := literal_list(cell)) is None:
        items = re.split(f"[{re.escape(separators)}]", cell)
    return [item.strip() for item in items if item.strip()]
