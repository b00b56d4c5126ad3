"""Noticing text that has no spaces between its words, of which a word model can learn nothing."""

import re
from itertools import pairwise

from tallygram.io.utf8 import Utf8
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import BOS, EOS, MARKERS
from tallygram.runtime.errors import InputError

_SAMPLE_BYTES = 1 << 15
_LONGEST_MEAN = 14  # Letters in a word. Finnish averages 8, and Thai 5.
_LEAST_LINES = 10  # To judge a script that does use spaces: a few long words are no pattern.
_LIST_LINES = 100  # So many lines of one word each, nearly all different, are a list of names.
_SYLLABIC = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_UNSPACED_ALPHABETS = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]")  # Thai to Khmer.


def refuse_unspaced(texts: Utf8, splitter: Splitter) -> None:
    """Judge by the start of these texts."""
    words = splitter.first_tokens(texts, _SAMPLE_BYTES)
    lines = sum(a != MARKERS[BOS] and b == MARKERS[EOS] for a, b in pairwise(words))
    words = [word for word in words if word not in MARKERS]
    text = "".join(words)
    characters, syllables = len(text), len(_SYLLABIC.findall(text))
    too_long = characters + 2 * syllables > _LONGEST_MEAN * len(words)  # A syllable is 3 letters.
    unspaced_script = 2 * (syllables + len(_UNSPACED_ALPHABETS.findall(text))) > characters
    one_a_line = len(words) < 1.1 * lines
    is_list = lines >= _LIST_LINES and len(set(words)) > 0.9 * lines
    if (too_long and unspaced_script) or (
        one_a_line and lines >= _LEAST_LINES and (too_long or is_list)
    ):
        raise InputError(
            f"The corpus has few spaces, or none, so its words would be such as "
            f"{max(words[:20], key=len)[:40]!r}. Add --unit characters, or --unit words if those "
            "are its words."
        )
