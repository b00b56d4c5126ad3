"""Open damaged files, and use those that open.

For a longer run: NUMBA_BOUNDSCHECK=1 python -m tests.compat.fuzz 100000
"""

import json
import logging
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numba
import numpy as np

import tallygram as tg
from tallygram.compat import fasttext, kenlm
from tests.compat.fasttext_models import MODELS, WORDS
from tests.compat.kenlm_models import FOLDER, sentences

TEXTS = ["", " ".join(WORDS), "unseen слово " * 30]
LINES = sentences(60, seed=1) + sentences(20, seed=2)
EXTREMES = [0, 1, 2, -1, 63, 255, 2**15, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63]


def damaged(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 5])):
        at = draw.randrange(draw.choice([min(160, len(data)), min(1200, len(data)), len(data)]))
        kind = draw.randrange(10)
        if kind < 4:
            data[at] ^= 1 << draw.randrange(8)
        elif kind < 7:
            size = draw.choice([1, 4, 8])
            at -= at % size
            data[at : at + size] = (draw.choice(EXTREMES) % 256**size).to_bytes(size, "little")
        elif kind < 9:
            size = min(draw.randrange(1, 64), len(data) - at)
            data[at : at + size] = draw.choice([draw.randbytes(size), bytes(size)])
        else:
            del data[at + 1 : draw.choice([at + 2, len(data)])]
    return data


def use_fasttext(path, model):
    assert np.isfinite(model.predict_proba(TEXTS)).all()
    model.predict(TEXTS[-1:])
    assert np.isfinite(model.explain(TEXTS[1]).score)
    model.strongest_features(2)
    adapter = fasttext.load_model(path)
    assert np.isfinite(np.hstack(adapter.predict(TEXTS, 3, 0.0, "replace")[1])).all()
    adapter.get_sentence_vector(TEXTS[1])


def use_kenlm(path, model):
    assert not np.isnan(model.score(LINES)).any()
    assert not np.isnan(kenlm.Model(path).score(" ".join(LINES)))
    for order in range(1, model.order + 1) if hasattr(model.tables, "entries") else ():
        assert all(part.words.max() < len(model.lexicon) for part in model.entries(order))


def main(rounds):
    assert numba.config.BOUNDSCHECK
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    originals = [(model.data, use_fasttext) for model in MODELS.values()]
    originals += [(path.read_bytes(), use_kenlm) for path in sorted(FOLDER.glob("*.bin"))]
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(rounds):
            data, use = originals[seed % len(originals)]
            path = Path(folder, f"seed-{seed}")
            path.write_bytes(damaged(data, random.Random(seed)))
            try:
                model = tg.load(path)
            except tg.InputError as error:
                # `load` would call a kernel's failed bounds check damage, too.
                assert not isinstance(error.__cause__, IndexError), seed
                outcomes["refused"] += 1
            else:
                use(path, model)
                outcomes["opened"] += 1
            path.unlink()
    print(json.dumps(outcomes))  # noqa: T201


if __name__ == "__main__":
    main(int(sys.argv[1]))
