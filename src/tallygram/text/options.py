"""The options that decide a text's features. Standard library only."""

from dataclasses import dataclass
from typing import Any

from tallygram.runtime.options import option

WEIGHTINGS = ("tfidf", "presence", "counts")
MAX_NGRAM = 16


@dataclass(eq=False, repr=False, kw_only=True)
class ColumnOptions:
    """How to read a data frame. For files, `read` takes the same three."""

    text: Any = option(None, "Text columns: a name, names, or name to weight.", flag=False)
    features: Any = option(None, "Columns of categories, tokens, numbers or dates.", flag=False)
    cross: Any = option((), "Pairs of columns whose conjunction is a feature.", flag=False)


@dataclass(eq=False, repr=False, kw_only=True)
class NgramOptions:
    word_ngrams: int = option(2, "Longest word n-gram; 0 for none.", low=0, high=MAX_NGRAM)
    skip: int = option(0, "Also pair words with up to this many between.", low=0, high=MAX_NGRAM)
    char_ngrams: int = option(0, "Longest character n-gram; 0 for none.", low=0, high=MAX_NGRAM)
    shape: bool = option(False, "Add length, punctuation and capitalisation.")
    weighting: str = option("tfidf", "A feature's value.", choices=WEIGHTINGS)
    min_count: int = option(1, "Drop features found in fewer rows than this.", low=1)
