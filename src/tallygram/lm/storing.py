"""A language model in the `.tgm` container."""

from pathlib import Path

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.container import Pieces, Stored, require
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary

KIND = "ngram"


def to_stored(
    splitter: Splitter,
    vocabulary: Vocabulary,
    unigrams: np.ndarray,
    routes: np.ndarray,
    entries_in: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray | Pieces,
) -> Stored:
    arrays = {
        "words": np.frombuffer(vocabulary.spelling, np.uint8),
        "unigrams": unigrams,
        "routes": routes,
        "region_entries": entries_in,
        "region_starts": starts,
        "cells": cells,
    }
    return Stored(KIND, splitter.to_json(), arrays)


def stored_vocabulary(stored: Stored) -> Vocabulary:
    spelling = stored.array("words", np.uint8, None).tobytes()
    require(b"\n\n" not in spelling, "a word is empty")
    vocabulary = Vocabulary.of(spelling)
    require(vocabulary.spelling == spelling, "its words are not distinct")
    return vocabulary


def is_arpa_name(path: PathLike) -> bool:
    return ".arpa" in Path(Path(path).name.lower()).suffixes[-2:] and Path(path).suffix != ".tgm"
