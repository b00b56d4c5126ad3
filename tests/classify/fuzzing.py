"""Loads stored classifiers that have been mangled but carry a valid checksum.

    NUMBA_BOUNDSCHECK=1 python -m tests.classify.fuzzing ROUNDS MODEL.tgm...

Anything but a refusal or finite probabilities ends the process with a failure.
"""

import copy
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import tallygram as tg
from tallygram.io.container import Stored, read_model, write_model

VALUES = [None, True, -1, 0, 1, 2, 3, 65, 10**5, 10**12, 0.5, 1e300, "", "x", [], [0], [7, 7], {}]
TEXTS = ["", "my old plum", "unheard", "the saw is here " * 9]


def places(tree):
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mangle_tree(tree, chance):
    owner, key = chance.choice(list(places(tree)))
    if chance.random() < 0.1:
        del owner[key]
    else:
        owner[key] = copy.deepcopy(chance.choice(VALUES))


def mangled(model, chance):
    settings, arrays = copy.deepcopy(model.settings), dict(model.arrays)
    name, choice = chance.choice(sorted(arrays)), chance.random()
    if choice < 0.6:
        own = {k: v for k, v in settings.items() if k not in ("summary", "decision")}
        mangle_tree(own, chance)
        settings = own | {k: settings[k] for k in ("summary", "decision")}
    elif choice < 0.75 and "tokeniser" in arrays:
        mangle_tree(tokeniser := json.loads(arrays["tokeniser"].tobytes()), chance)
        arrays["tokeniser"] = np.frombuffer(json.dumps(tokeniser).encode(), np.uint8)
    else:
        array = arrays[name]
        noise = np.frombuffer(chance.randbytes(array.nbytes), array.dtype).reshape(array.shape)
        huge = np.full_like(array, 9e5 if array.dtype == np.float32 else 99)
        options = [array[:-1], array[:0], array.T, array[None], array.astype(float), noise, huge]
        arrays[name] = chance.choice(options)
    return Stored(model.kind, settings, arrays)


def fuzz(original, rounds, path):
    refused = 0
    for seed in range(rounds):
        write_model(path, mangled(original, random.Random(seed)))
        try:
            model = tg.load(path, threads=1)
            assert np.isfinite(model.predict_proba(TEXTS)).all()
            assert np.isfinite(model.explain(TEXTS[1]).score)
        except tg.InputError:
            refused += 1
        except BaseException as error:
            error.add_note(f"{original.kind}, seed {seed}")
            raise
    assert 0 < refused < rounds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:]:
            fuzz(read_model(name), int(sys.argv[1]), Path(folder, "mangled.tgm"))
