"""Open damaged ARPA files, and `.tgm` files whose checksum is right, and use those that open.

For a longer run: NUMBA_BOUNDSCHECK=1 python -m tests.lm.fuzz 100000
"""

import json
import logging
import random
import sys
import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import numba
import numpy as np

import tallygram as tg
from tallygram.io.container import Stored, write_model
from tests.compat.fuzz import EXTREMES, damaged
from tests.lm.corpora import zipf_lines

LINES = [*zipf_lines(12, words=9), "a-very-long-word-indeed слово w1"]
FIELDS = [
    b"",
    b"\n",
    b"\\",
    b"\\end\\",
    b"\\2-grams:",
    b"-",
    b".",
    b"-inf",
    b"1e",
    b"-1e999",
    b"w1",
]
FIELDS += [
    b"-" + b"9" * 400,
    b"-0." + b"3" * 400,
    b"<s>",
    b"<UNK>",
    b"ngram 4=99999999999",
    b"\xf0",
]


def damaged_arpa(text, draw):
    if draw.random() < 0.3:
        return damaged(text, draw)
    rows = [line.split() for line in text.split(b"\n")]
    row = draw.choice([row for row in rows if row])
    row[draw.randrange(len(row))] = draw.choice(FIELDS)
    return b"\n".join(map(b" ".join, rows))


def damaged_stored(stored, draw):
    name = draw.choice([*stored.arrays, "cells", "cells", "cells"])
    array, kind = stored.arrays[name].copy(), draw.randrange(10)
    if kind < 7:
        cells = array.reshape(-1).view(f"u{array.itemsize}")
        for _ in range(draw.choice([1, 1, 3, len(cells)])):
            value = draw.choice([*EXTREMES, int(draw.choice(cells)), int(draw.choice(cells)) + 1])
            cells[draw.randrange(len(cells))] = value % 256**array.itemsize
    else:
        array = draw.choice([array[:-1], array[..., :-1], array[:0], array.T, np.tile(array, 2)])
    settings = stored.settings | draw.choice([{}] * 9 + [{"unit": []}, {"unit": "characters"}])
    return Stored(stored.kind, settings, {**stored.arrays, name: array})


def use(model, folder):
    model.score(LINES)
    model.score_tokens(LINES[-1])
    model.complete("w1 w2")
    model.sample(max_tokens=3)
    model.save(folder / "again.arpa")
    model.save(folder / "again.bin", quantise=4)
    model.complete("w1 w", partial=True)
    tg.mix([model, model.pruned(ngrams=model.counts[0] + 9)], threads=1)


def fuzz(rounds, folder):
    draw, outcomes, path = random.Random(0), Counter(), folder / "model"
    tg.LanguageModel(3).fit_to_file(LINES, folder / "sound.arpa")
    text, sound = (folder / "sound.arpa").read_bytes(), tg.load(folder / "sound.arpa", threads=1)
    use(sound, folder)
    tracemalloc.start()
    for number in range(rounds):
        if number % 2:
            path.write_bytes(damaged_arpa(text, draw))
        else:
            write_model(path, damaged_stored(sound.stored(), draw))
        try:
            use(tg.load(path, threads=1), folder)
            outcomes["used"] += 1
        except tg.InputError:
            outcomes["refused"] += 1
    return {**outcomes, "peak_bytes": tracemalloc.get_traced_memory()[1]}


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK, "Set NUMBA_BOUNDSCHECK=1."
    logging.disable()
    with tempfile.TemporaryDirectory() as temporary, np.errstate(all="ignore"):
        print(json.dumps(fuzz(int(sys.argv[1]), Path(temporary))))  # noqa: T201
