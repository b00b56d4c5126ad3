"""Where a grid of cells has its title rows, its header and its data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median, median_high
from typing import NamedTuple

from tallygram.io.infer.tools import SURVEYMONKEY, header_form
from tallygram.io.infer.values import is_missing
from tallygram.io.names import is_known_name, known_names, listed, match_name, name_key
from tallygram.runtime.errors import InputError

Row = Sequence[str]

_MOST_TITLE_ROWS = 30  # More than any export's banner.
_WIDTH_SAMPLE_ROWS = 100
_QUESTION_MARKS = ("?", "？")
_NUMBER_OR_DATE = re.compile(r"\W*\d[\d\WeTZ]*")
_ADDRESS = re.compile(r"\S+?(@|://)\S+")
_CODE = re.compile(r"(?=.*\d)[!-~]+")  # Such as T-1042, or a hash.
_NUMBER = "number"
_SHAPED_SHARE = 0.9  # A column of numbers or codes may have a few cells such as `n/a`.
_LEAST_SHAPED_ROWS = 3  # Fewer cannot make a word above them suspect.
_LONE_SHARE = 0.05  # In a column of categories, next to no value occurs only once.
_LEAST_CATEGORY_ROWS = 4  # Fewer cannot show that values repeat.
_MOST_NAME_WORDS, _MOST_NAME_BYTES = 3, 30  # A longer heading would have to be a question.
_MOST_QUESTION_CHARACTERS = 200
_MOST_ANSWER_WORDS, _MOST_ANSWER_CHARACTERS = 2, 59  # Of a survey's fixed answers.
# A question above texts may be their heading if at most one text in this many is a question too,
# and is surely one of them if one in that many is.
_QUESTIONS_ARE_RARE, _QUESTIONS_ARE_COMMON = 30, 10

# Each cell of a row votes on whether the row is the header. A sum above `_HINT` says that it is,
# unless it is made only of hints, and one below zero that it is not.
# A known name outvotes one cell that looks like a value.
_PROSE, _VALUE, _HINT, _UNLIKE_VALUES, _KNOWN_NAME, _QUESTION = -4, -2, 1, 2, 3, 4


class Layout(NamedTuple):
    titles: int  # The rows above the table.
    headings: list[str] | None
    doubt: str | None = None  # What to tell the user about a guess that no other column confirms.
    subheadings: int = 0  # Further rows of the header, as surveys have.

    @property
    def first_data_row(self) -> int:
        return self.titles + (self.headings is not None) + self.subheadings


def filled(row: Row) -> int:
    """The number of cells that are not blank."""
    return sum(1 for cell in row if cell.strip())


def used_width(row: Row) -> int:
    """The length without trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def is_same_row(row: Row, other: Row) -> bool:
    """In any case or spacing, and even with a byte-order mark before a quoted first cell."""
    return all(
        abs(len(a) - len(b)) <= _MOST_NAME_BYTES
        and name_key(a).strip('"') == name_key(b).strip('"')
        for a, b in zip_longest(row, other, fillvalue="")
    )


def find_layout(
    rows: Sequence[Row],
    header: bool | None,
    expected: Sequence[str],
    source: str,
    header_rows: int | None = None,
) -> Layout:
    """Judge from the first rows. `expected` holds names that the user or a model brings.

    `header` and `header_rows` are what the user said, if anything.
    """
    if header is False:
        return _first_header(rows, False, expected, source)
    layout = _survey_header(rows, expected) or _first_header(
        rows, bool(header_rows) or header, expected, source
    )
    below = rows[layout.titles + 1 :]
    if header_rows:
        return layout._replace(subheadings=min(header_rows - 1, len(below)))
    if layout.headings and not layout.subheadings and _may_be_subheadings(layout.headings, below):
        raise InputError(
            f"The row {listed(below[0], 5)} of {source} is unlike those below it. Add "
            "--header-rows 2 if it is a second row of the header, or --header-rows 1 if it is data."
        )
    return layout


def _survey_header(rows: Sequence[Row], expected: Sequence[str]) -> Layout | None:
    """A header of several rows, in the form of a known tool."""
    places = [at for at, row in enumerate(rows[:_MOST_TITLE_ROWS]) if filled(row)]
    for index, top in enumerate(places):
        if found := header_form(header := [rows[at] for at in places[index:]]):
            if any(filled(row) >= filled(header[0]) for row in rows[:top]):
                return None  # What is above is no title, so this is a later file's header.
            tool, count = found
            depth = places[index + count - 1] + 1 - top  # With any blank rows between.
            header, body = header[:count], rows[top + depth :]
            if tool is SURVEYMONKEY:
                return Layout(top, _under_questions(header[0], header[1], body), None, depth - 1)
            # A user may name a column by its code, or by its question in the next row.
            named = max(
                header, key=lambda row: len({*map(name_key, row)} & {*map(name_key, expected)})
            )
            return Layout(top, list(named), None, depth - 1)
    return None


def _under_questions(questions: Row, parts: Row, body: Sequence[Row]) -> list[str]:
    """Only a question's first column has a heading. Those of its other options get it too."""
    headings, question = [], ""
    for index, heading in enumerate(questions):
        question, part = heading or question, parts[index] if index < len(parts) else ""
        is_option = part and all(row[index] in ("", part) for row in body if index < len(row))
        headings.append(heading or (question if is_option else part))
    return headings


def _may_be_subheadings(headings: Row, rows: Sequence[Row]) -> bool:
    """Whether the first row has no value of its columns, and is out of place in one.

    It may lack the id that starts every other row, or have words above numbers, or a question.
    """
    if not rows or is_same_row(rows[0], headings):
        return False
    cells = _above_columns(rows[0], rows[1:])
    if not cells or any(_is_value(cell, column) for cell, column in cells):
        return False
    ids = [row[0].strip() for row in rows[1:] if filled(row)]
    if not rows[0][0].strip() and len(ids) >= _LEAST_SHAPED_ROWS and all(ids) and usual_shape(ids):
        return True
    return any(
        len(column) >= _LEAST_SHAPED_ROWS
        and (
            (usual_shape(column) and not shape_of(cell) and not is_missing(cell))
            or (len(cells) > 1 and _is_question_above_answers(cell, column))
        )
        for cell, column in cells
    )


def _is_question_above_answers(cell: str, column: list[str]) -> bool:
    is_question = cell.endswith(_QUESTION_MARKS) or len(cell.split()) > _MOST_NAME_WORDS
    return is_question and _are_answers(column) and are_categories(column)


def _first_header(
    rows: Sequence[Row], header: bool | None, expected: Sequence[str], source: str
) -> Layout:
    """The title rows, and a header of one row or none."""
    counts = [filled(row) for row in rows]
    if not any(counts):
        return Layout(0, None)
    usual = median_high(count for count in counts if count)
    first = next(index for index, count in enumerate(counts) if 2 * count > usual)
    start = _below_details(rows, first, header, expected) if usual > 1 else 0
    first = max(first, start)
    doubt = None
    if header is not False:
        # Export details may be as wide as the table, so a later row of known names wins.
        hits = {
            index: known
            for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
            if index >= start
            and (known := known_names(row, expected))
            and (usual == 1 or counts[index] > 1 or not row[0].strip())
            and (index <= first or known > 1 or (usual > 1 and 2 * counts[index - 1] <= usual))
            and (index <= first or _outranks(rows, index, first, header, expected))
        }
        for index in [*sorted(hits, key=lambda index: -hits[index])[:1], first]:
            verdict = _is_header(rows[index], rows[index + 1 :], expected)
            if (
                header is None
                and index not in hits
                and (
                    counts[index] == 1
                    or (verdict and _could_be_row(rows[index], rows[index + 1 :]))
                )
            ):
                doubt = f"{listed([cell for cell in rows[index] if cell], 5)} is read as " + (
                    "the header. If it is a row, add --no-header."
                    if verdict
                    else "a row. If it is the header, add --header."
                )
            if verdict or (header and index == first):
                return Layout(index, list(rows[index]), doubt)
        if verdict is None:
            raise InputError(
                f"Cannot tell whether {listed(rows[first], 5)} is the header of {source} "
                "or its first row. Say which with --header or --no-header."
            )
    width = len(rows[first])
    titles = [index for index in range(first) if counts[index] and len(rows[index]) < width]
    if titles and not start:
        start = next(index for index in range(titles[-1] + 1, len(rows)) if counts[index])
    return Layout(start, None, doubt)


def _outranks(
    rows: Sequence[Row], index: int, first: int, header: bool | None, expected: Sequence[str]
) -> bool:
    """Whether a later row with known names is the header, and not data such as `Question, SMS`."""
    row, below = rows[index], rows[index + 1 :]
    if is_same_row(row, rows[first]):
        return False
    if any(match_name([cell], name) for cell in row for name in expected):
        return not any(match_name([cell], name) for cell in rows[first] for name in expected)
    is_narrow = used_width(rows[first]) < used_width(row)
    return is_narrow or not (
        header
        or any(len(cell.split()) > _MOST_NAME_WORDS for cell in row)
        or any(
            _is_value(*cell)
            for other in rows[first + 1 : index + 1]
            for cell in _above_columns(other, below)
        )
    )


def _could_be_row(row: Row, below: Sequence[Row]) -> bool:
    """Whether a header could as well be a short text, beside a label that no other row has."""
    cells = _above_columns(row, below)
    return not any(usual_shape(column) or cell.endswith(_QUESTION_MARKS) for cell, column in cells)


def has_row_names(headings: Row, body: Sequence[Row]) -> bool:
    """R writes no heading above its row numbers."""
    return (
        any(used_width(row) > len(headings) for row in body)
        and all(len(row) == len(headings) + 1 and re.fullmatch(r"\d+", row[0]) for row in body)
        and len({row[0] for row in body}) == len(body)
    )


def least_width(body: Sequence[Row], width: int) -> int:
    """The cells that a row must have. It may leave off last columns that most rows leave empty."""
    return min(width, max(2, median_high(map(used_width, body)))) if body else width


def _below_details(
    rows: Sequence[Row], first: int, header: bool | None, expected: Sequence[str]
) -> int:
    """Where the table starts below rows such as `Exported on | 2024-03-01`, or else 0."""
    widths = map(used_width, rows[first : first + _WIDTH_SAMPLE_ROWS])
    start, usual_width = 0, median_high(filter(None, widths))
    for index in range(first + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        above, row, below = rows[first:index], rows[index], rows[index + 1 :]
        wider = max(map(used_width, above)) < min(used_width(row), usual_width)
        apart = not filled(above[-1])
        if filled(row) < 2 or not (wider or apart):
            continue
        foreign = not any(_belongs(other, below, expected) for other in above)
        named = header is not False and bool(_is_header(row, below, expected))
        if (wider and apart) + foreign + named >= 2:  # One sign alone would cost real rows.
            start = index
        if not foreign or (start and used_width(rows[start]) >= usual_width):
            break
    return start


def _belongs(row: Row, below: Sequence[Row], expected: Sequence[str]) -> bool:
    """Whether this could be a row of the table below, or a header with a familiar name."""
    if known_names(row, expected) and not any(map(_NUMBER_OR_DATE.fullmatch, row)):
        return True
    return any(_is_value(cell, column) for cell, column in _above_columns(row, below))


def _above_columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the filled cells under it."""
    return [
        (cell.strip(), [r[i].strip() for r in below if i < len(r) and r[i].strip()])
        for i, cell in enumerate(row)
        if cell.strip()
    ]


def _is_header(row: Row, below: Sequence[Row], expected: Sequence[str]) -> bool | None:
    """The outcome of the cells' vote. None where the evidence is even."""
    if len(row) > 1 and [cell for cell in row if cell] == list(map(str, range(filled(row)))):
        return filled(row) > 1  # As pandas names the columns of an array.
    cells = _above_columns(row, [other for other in below if not is_same_row(other, row)])
    alone, has_value = len(cells) == 1, any(_is_value(cell, column) for cell, column in cells)
    votes = [_vote(cell, column, expected, alone, has_value) for cell, column in cells]
    if sum(votes) == 0:
        return None if len(row) > 1 else False
    if sum(votes) > 0 and (sum(votes) == _HINT or max(votes) == _HINT):
        return None
    return sum(votes) > 0


def shape_of(cell: str) -> str | None:
    """Equal for cells of a kind that a heading is not: numbers, addresses, or codes of one form."""
    if len(cell) > _MOST_QUESTION_CHARACTERS:
        return None
    if _NUMBER_OR_DATE.fullmatch(cell):
        return _NUMBER
    if address := _ADDRESS.fullmatch(cell):
        return address[1]
    return "code" + re.sub(r"[^\W_]", "", cell) if _CODE.fullmatch(cell) else None


def usual_shape(column: list[str]) -> str | None:
    """The shape of nearly all the cells. Codes that repeat are only categories."""
    shape, count = max(
        Counter(map(shape_of, column)).items(), key=lambda s: s[1], default=(None, 0)
    )
    is_usual = count > _SHAPED_SHARE * len(column)
    return shape if is_usual and (shape == _NUMBER or 2 * len(set(column)) > len(column)) else None


def are_categories(column: list[str]) -> bool:
    lone = sum(count == 1 for count in Counter(map(str.casefold, column)).values())
    return len(column) >= _LEAST_CATEGORY_ROWS and lone <= _LONE_SHARE * len(column)


def _are_answers(column: list[str]) -> bool:
    return len(column) > 2 and all(
        len(value.split()) <= _MOST_ANSWER_WORDS and len(value) <= _MOST_ANSWER_CHARACTERS
        for value in column
    )


def _is_value(cell: str, column: list[str]) -> bool:
    if (shape := shape_of(cell)) and shape == usual_shape(column):
        return True
    return cell.casefold() in map(str.casefold, column)


def _vote(
    cell: str, column: list[str], expected: Sequence[str], alone: bool, beside_value: bool
) -> int:
    """Above zero if the cell looks like the column's name, below if like one of its values."""
    counts = Counter(value.casefold() for value in column)
    if cell.casefold() in counts:
        return _VALUE
    if is_known_name(cell, expected):
        return _KNOWN_NAME
    shape, usual = shape_of(cell), usual_shape(column)
    if shape == _NUMBER:
        return _VALUE if usual == _NUMBER or not column else 0
    if usual:
        return _VALUE if shape == usual else _UNLIKE_VALUES
    if len(cell) > _MOST_QUESTION_CHARACTERS:
        return _PROSE
    wordy, asks = len(cell.split()) > _MOST_NAME_WORDS, cell.endswith(_QUESTION_MARKS)
    lone = sum(count == 1 for count in counts.values())
    repeats = are_categories(column)
    if wordy and _are_answers(column):
        # A survey's question above its answers, or only the longest of some short texts.
        if alone or beside_value:
            return (_UNLIKE_VALUES if repeats else _HINT) if asks else _VALUE
        return _QUESTION if asks or 2 * lone <= len(column) else _HINT
    if repeats:
        return _UNLIKE_VALUES
    if wordy or len(cell.encode()) > _MOST_NAME_BYTES:
        questions = sum(value.endswith(_QUESTION_MARKS) for value in column)
        if asks and alone and _QUESTIONS_ARE_RARE * (questions + 1) <= len(column):
            return _HINT
        return -_HINT if asks and _QUESTIONS_ARE_COMMON * questions < len(column) else _VALUE
    is_sentence = cell[-1] in ".!。！" or (asks and not alone)
    is_short = bool(column) and median(map(len, column)) > 2 * len(cell)
    return _HINT if is_short and not is_sentence else 0
