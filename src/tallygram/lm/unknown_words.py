"""The note that a model does not know many of a text's words, and why that is likely to be."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import compress

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError

_MANY = 0.05  # Of the tokens.
_SAMPLE_BYTES = 2000  # Of each block, to see what its unknown words are like.
_LIKELY = 0.4  # The share of the unknown words that a cause must explain.
_MARKED = 0.05  # The share of a vocabulary that must bear a subword tool's mark.
_PUNCTUATION = re.compile(r"^\W+|\W+$")

_ALL, _UNKNOWN, _SAMPLED = "tokens", "unknown tokens", "sampled unknown tokens"
_BY_CASE, _BY_PUNCTUATION = "known in another case", "known without punctuation"


def count_unknown(
    splitter: Splitter, vocabulary: Vocabulary, texts: Utf8, tokens: int, unknown: int
) -> Counter[str]:
    """What `unknown_note` needs to know of a block that was scored. Add up those of all blocks."""
    counts = Counter({_ALL: int(tokens), _UNKNOWN: int(unknown)})
    if unknown > _MANY * tokens:
        words = splitter.first_tokens(texts, _SAMPLE_BYTES)
        words = list(compress(words, vocabulary.ids(" ".join(words).encode()) == UNK))

        def known_in_some_case(words: list[str]) -> int:
            cases = (" ".join(words).lower(), " ".join(words).upper(), " ".join(words).title())
            return max(int(np.count_nonzero(vocabulary.ids(text.encode()))) for text in cases)

        bare = [_PUNCTUATION.sub("", word) for word in words if word != MARKERS[UNK]]
        counts[_SAMPLED], counts[_BY_CASE] = len(words), known_in_some_case(words)
        counts[_BY_PUNCTUATION] = known_in_some_case(bare) - counts[_BY_CASE]
    return counts


def unknown_note(
    splitter: Splitter, vocabulary: Vocabulary, counts: Mapping[str, int], name: str = "the model"
) -> str | None:
    """None unless many tokens are unknown."""
    counts = Counter(counts)
    if counts[_UNKNOWN] <= _MANY * counts[_ALL]:
        return None
    share = f"{counts[_UNKNOWN] / counts[_ALL]:.1%} of the tokens are unknown to {name}."
    cause = _other_unit(splitter, vocabulary) or _other_spelling(counts)
    return f"{share} {cause}" if cause else share


def effect_on_perplexity(with_unknown: float, without: float) -> str:
    lower = with_unknown < without
    effect = "lower its perplexity, and so flatter it" if lower else "raise its perplexity"
    return f"They {effect}: compare perplexities only between models with the same vocabulary."


def _other_unit(splitter: Splitter, vocabulary: Vocabulary) -> str | None:
    """What the vocabulary shows of a model that is given whole words, but has none."""
    if splitter.unit != "words" or splitter.prepare:
        return None
    try:
        spelling, marked = vocabulary.spelling, _MARKED * len(vocabulary)
    except InputError:  # A KenLM binary may lack its words.
        return None
    if spelling.count("\n▁".encode()) > marked:
        return (
            "Its words are SentencePiece pieces: name the model that made them with "
            "--sentencepiece FILE."
        )
    for mark in ("@@\n", "\n##", "\nĠ"):  # Of subword-nmt, WordPiece and byte-level BPE.
        if spelling.count(mark.encode()) > marked:
            return (
                f"Its words are subwords, marked with {mark.strip()}: split the text with the "
                "tool that made them."
            )
    # A few tokens of a character model, such as the gap's, may be longer.
    if len(spelling) < 8 * len(vocabulary):
        words = vocabulary.words[len(MARKERS) :]
        if sum(len(word) == 1 for word in words) > 0.9 * len(words):
            return "Its words are single characters: put a space between those of the text."
    return None


def _other_spelling(counts: Counter[str]) -> str | None:
    if counts[_BY_CASE] + counts[_BY_PUNCTUATION] <= _LIKELY * counts[_SAMPLED]:
        return None
    causes = {"in another case": _BY_CASE, "without their punctuation": _BY_PUNCTUATION}
    found = [cause for cause, key in causes.items() if counts[key] > 0.1 * counts[_SAMPLED]]
    return (
        f"It knows many of them {' or '.join(found)}: prepare the text as its corpus was, "
        "or train with --tokenise."
    )
