"""The tokeniser and the n-grams, written slowly from their description."""

import unicodedata
from collections import Counter

from hypothesis import strategies as st

# Scripts whose rules the reference spells out: Latin, Greek, Cyrillic, Devanagari, Han, Hangul.
ALPHABET = "abcXYZ019_ \t\n.,!-'’éÉßﬁÅẞ\u0301\u0323\u00adΣσςДдकिता्你好한국어１\u00a0$€"
texts = st.text(ALPHABET, max_size=40)


def folded(text):
    for _ in range(2):
        text = unicodedata.normalize("NFKD", text.replace("\u00ad", "")).casefold()
    return unicodedata.normalize("NFKD", text).replace("’", "'").replace("i\u0307", "i")


def is_mark(character):
    jamo = "\u1160" <= character <= "\u11ff"
    return jamo or unicodedata.category(character).startswith("M")


def is_letter(character):
    spaced = not unicodedata.name(character, "").startswith("CJK")
    return (character.isalnum() or character == "_") and spaced and not is_mark(character)


def pieces(text):
    """Each token, and whether white space comes before it."""
    found, in_word, spaced = [], False, True
    text = folded(text)
    for at, character in enumerate(text):
        if character.isspace():
            in_word, spaced = False, True
            continue
        letter = is_letter(character)
        if character == "'" and in_word and text[at + 1 :] and is_letter(text[at + 1]):
            letter = True
        if (is_mark(character) and not spaced) or (letter and in_word):
            found[-1][0] += character
        else:
            found.append([character, spaced])
            in_word = letter
        spaced = False
    return found


def tokens(text):
    return [unicodedata.normalize("NFC", token) for token, _ in pieces(text)]


def words(text):
    """Tokens, less punctuation that stands hard between a word and a letter."""
    found, kept = pieces(text), []
    for at, (token, spaced) in enumerate(found):
        inner = (
            len(token) == 1
            and unicodedata.category(token).startswith("P")
            and not is_letter(token)
            and not spaced
            and at + 1 < len(found)
            and not found[at + 1][1]
            and is_letter(found[at + 1][0][0])
            and (is_letter(found[at - 1][0][0]) or len(found[at - 1][0]) > 1)
        )
        kept += [] if inner else [unicodedata.normalize("NFC", token)]
    return kept


def characters(text):
    units = []
    for token, spaced in pieces(text):
        units += [" "] * (spaced and bool(units))
        for at, character in enumerate(token):
            if at and is_mark(character):
                units[-1] += character
            else:
                units.append(character)
    return units


def _ngrams(units, longest, edges):
    padded = [edges[0], *units, edges[1]] if units else []
    runs = (padded[at : at + n] for n in range(1, longest + 1) for at in range(len(padded) - n + 1))
    return [run for run in runs if len(run) > 1 or run[0] not in edges]


def word_ngrams(text, longest, skip=0):
    units = words(text)
    found = Counter(" ".join(run) for run in _ngrams(units, longest, ("<s>", "</s>")))
    return found + Counter(
        f"{a} … {b}" for gap in range(skip) for a, b in zip(units, units[gap + 2 :], strict=False)
    )


def character_ngrams(text, longest):
    runs = _ngrams(characters(text), longest, (" ", " "))
    return Counter(unicodedata.normalize("NFC", f'"{"".join(run)}"') for run in runs)
