"""Column names: matching them in any case or spacing, and what they are commonly called."""

import re
import unicodedata
from collections.abc import Sequence

from tallygram.runtime.errors import InputError

# Earlier ranks win. Two columns of one rank are equally plausible.
TEXT_NAMES = (
    "text texts texte texto testo tekst текст 文本",
    "body content contents message sentence review comment comments description document tweet "
    "utterance statement abstract article post feedback reviewtext commenttext fulltext tweettext "
    "messagetext question query phrase sms nachricht beschreibung inhalt kommentar",
    "title subject headline summary input titel betreff objet asunto",
)
LABEL_NAMES = (
    "label labels метка 标签",
    "class classes category categories target y kategorie klasse catégorie categoría categoria",
    "sentiment intent topic topics tag tags queue polarity emotion genre",
    "type rating stars language lang author department team",
)
_OTHER_NAMES = "id index date created time timestamp name user url source"
_KNOWN = frozenset(" ".join([*TEXT_NAMES, *LABEL_NAMES, _OTHER_NAMES]).split())


def name_key(name: str) -> str:
    """`Ticket Text`, `ticket_text` and `TICKET-TEXT` are one name."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_known_name(name: str, expected: Sequence[str] = ()) -> bool:
    if len(name) > 1000:
        return False
    key = name_key(name)
    return key in _KNOWN or any(key == name_key(other) for other in expected)


def known_names(row: Sequence[str], expected: Sequence[str]) -> int:
    """How many of the cells are familiar column names, or among the `expected` ones."""
    return sum(is_known_name(cell, expected) for cell in row)


def position_name(index: int) -> str:
    """What a column with no heading is called."""
    return f"column {index + 1}"


def is_position_name(name: str) -> bool:
    return re.fullmatch(r"column \d+", name) is not None


def unique_names(headings: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for index, heading in enumerate(headings):
        name = " ".join(heading.split()) or position_name(index)
        while name in names:
            name += f" ({position_name(index)})"
        names[name] = None
    return list(names)


def heading_of(name: str) -> str:
    """Without what `unique_names` added to a repeated heading."""
    return re.sub(r" \(column \d+\)$", "", name)


def first_of_heading(name: str) -> str:
    """The first column under a later one's heading. pandas renames those `Labels.1` and so on."""
    return re.sub(r"(?<=\D\D)\.\d+$", "", heading_of(name))  # But `Q2.1` is a question of its own.


def repeats_of(names: Sequence[str], name: str) -> list[str]:
    """The later columns under this one's heading."""
    return [other for other in names if other != name and first_of_heading(other) == name]


def match_name(names: Sequence[str], wanted: str) -> str | None:
    """The column called `wanted`: exactly, or else in another case or spacing."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) > 1:
        raise InputError(f"{wanted!r} could be any of the columns {listed(alike)}.")
    return alike[0] if alike else None


def find_name(
    names: Sequence[str], wanted: str | int, source: str = "the table", what: str = "column"
) -> str:
    """The column that a user named, or numbered from 1."""
    if (name := match_name(names, str(wanted))) is not None:
        return name
    if len(nested := [n for n in names if n.partition(".")[2] == wanted]) == 1:
        return nested[0]  # `text` for `data.text`.
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"There is no {what} {wanted!r} in {source}. It has {listed(names)}.")


def listed(values: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")
