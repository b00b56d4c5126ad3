import os
import subprocess
import sys
from pathlib import Path

import tallygram as tg

TEXTS = [
    "my old plum",
    "a new plum!",
    "the saw is here",
    "the saw is old",
    "here is a fig",
    "my fig",
]
LABELS = list("aabbcc")


def test_mangled_linear_models_are_refused_or_harmless(tmp_path):
    learners = [
        tg.MaxEnt(skip=1, char_ngrams=2, shape=True),
        tg.NaiveBayes(alpha=0),
        tg.NBSVM(char_ngrams=5, max_size="4kB"),
    ]
    for number, learner in enumerate(learners):
        learner.fit(TEXTS, LABELS).save(tmp_path / f"{number}.tgm")
    done = subprocess.run(
        [sys.executable, "-m", "tests.classify.fuzzing", "600", *tmp_path.iterdir()],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
