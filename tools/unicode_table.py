"""Write the tokeniser's table from this Python's Unicode data (the shipped one is from 15.1).

Stored models depend on the table: a new one may add characters, but must change none.
"""

import sys
import unicodedata
import zlib
from array import array
from pathlib import Path

from tallygram.text import codes

TARGET = Path(codes.__file__).with_name("unicode_table.zlib")
POINTS = range(sys.maxunicode + 1)
ORDERS = sorted({unicodedata.combining(chr(point)) for point in POINTS})
UNSPACED = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "HENTAIGANA", "BOPOMOFO", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI ", "NEW TAI ", "JAVANESE ", "BALINESE "),
)
ATTACHED = ("HANGUL JUNGSEONG", "HANGUL JONGSEONG", "EMOJI MODIFIER")
LEADING_VOWELS, TRAILING_VOWELS = "เแโใไເແໂໃໄ", "ะาๅະາ"
APOSTROPHES = str.maketrans("’ʼ", "''")


def is_ignored(character: str) -> bool:
    name = unicodedata.name(character, "")
    invisible = unicodedata.category(character) == "Cf" and character not in "\u200b\u200d"
    return invisible or "VARIATION SELECTOR" in name or name == "COMBINING GRAPHEME JOINER"


def folded(character: str) -> str:
    for _ in range(2):
        character = unicodedata.normalize("NFKD", character).casefold()
    decomposed = unicodedata.normalize("NFKD", character).translate(APOSTROPHES)
    return "".join(part for part in decomposed if not is_ignored(part))


def kind(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "Z" or category == "Cc" or character == "\u200b":
        return codes.SPACE
    if character in "'\u200d":
        return codes.JOINER
    if category[0] == "M" or name.startswith(ATTACHED) or character in TRAILING_VOWELS:
        return codes.MARK
    if character in LEADING_VOWELS or name.startswith("REGIONAL INDICATOR"):
        return codes.PREFIX
    if category[0] == "N" or character == "_":
        return codes.LETTER
    if category[0] == "L":
        return codes.SINGLE if name.startswith(UNSPACED) else codes.LETTER
    return codes.PUNCTUATION if category[0] == "P" else codes.SINGLE


def code(character: str, capital: bool) -> int:
    order = ORDERS.index(unicodedata.combining(character))
    fields = kind(character) << codes.KIND_SHIFT | order << codes.ORDER_SHIFT
    return ord(character) | fields | capital * codes.CAPITAL


def main() -> None:
    """An entry holds its code point XOR the folded one, so that most pages are the same page."""
    table = [0] * (codes.PAGES + len(POINTS) // 128)
    pages: dict[tuple[int, ...], int] = {}
    for first in POINTS[::128]:
        page = []
        for point in range(first, first + 128):
            parts, capital = folded(chr(point)), chr(point).istitle()
            if len(parts) == 1:
                entry = code(parts, capital)
            else:
                fields = codes.SEQUENCE << codes.KIND_SHIFT | len(parts) << codes.ORDER_SHIFT
                entry = len(table) | fields
                table += [code(part, capital and not i) for i, part in enumerate(parts)]
            page.append(entry ^ point)
        if not first:
            table[:128] = [entry ^ point for point, entry in enumerate(page)]
        if tuple(page) not in pages:
            pages[tuple(page)] = len(table)
            table += page
        table[codes.PAGES + first // 128] = pages[tuple(page)]
    TARGET.write_bytes(zlib.compress(array("I", table).tobytes(), 9))


if __name__ == "__main__":
    main()
