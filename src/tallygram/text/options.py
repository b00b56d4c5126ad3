"""The options that decide a text's features. Standard library only."""

from dataclasses import dataclass

from tallygram.runtime.options import option

WEIGHTINGS = ("tfidf", "presence", "counts")
MAX_NGRAM = 16


@dataclass(eq=False, repr=False, kw_only=True)
class ColumnOptions:
    """How to read a data frame. For files, `read` takes the same three."""

    text: str | list[str] | dict[str, float] | None = option(
        None,
        "The text columns of a table: a name, names, or a weight for each name. "
        "By default, those that hold free text.",
        flag=False,
    )
    features: str | list[str] | None = option(
        None,
        "The columns of categories, tokens, numbers or dates. Unless `text` is given, "
        "by default all the others but ids.",
        flag=False,
    )
    cross: list[tuple[str, str]] | tuple[tuple[str, str], ...] = option(
        (), "Pairs of columns whose conjunction is a feature.", flag=False
    )


@dataclass(eq=False, repr=False, kw_only=True)
class NgramOptions:
    word_ngrams: int = option(2, "Longest word n-gram; 0 for none.", low=0, high=MAX_NGRAM)
    skip: int = option(0, "Also pair words with up to this many between.", low=0, high=MAX_NGRAM)
    char_ngrams: int = option(0, "Longest character n-gram; 0 for none.", low=0, high=MAX_NGRAM)
    shape: bool = option(False, "Add length, punctuation and capitalisation.")
    weighting: str = option("tfidf", "A feature's value.", choices=WEIGHTINGS)
    min_count: int = option(1, "Drop features found in fewer rows than this.", low=1)
