"""The real pyctcdecode on made-up logits, in a Python of its own, since it pins NumPy 1."""

import json
import multiprocessing
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.processor_time import processor_seconds

_ALPHABET = ["", " ", "'", *"abcdefghijklmnopqrstuvwxyz"]


def decode_with(
    module: str, python: str, model: Path, lines: list[str], repeats: int = 1
) -> dict[str, Any]:
    """`module` is kenlm, tallygram or none. Gives the transcripts and the seconds they took."""
    command = [python, "-m", __spec__.name, module, str(model), str(repeats)]
    root = Path(__file__).parent.parent
    run = subprocess.run(command, input=json.dumps(lines).encode(), capture_output=True, cwd=root)
    if run.returncode:
        raise RuntimeError(run.stderr.decode())
    return json.loads(run.stdout)


def _logits(line: str, random: np.random.Generator) -> np.ndarray:
    """A frame for each letter and a blank one after it, with enough noise to misspell words."""
    spoken = [_ALPHABET.index(letter) for letter in line if letter in _ALPHABET]
    frames = [0] + [frame for letter in spoken for frame in (letter, 0)]
    logits = random.normal(0, 1.5, (len(frames), len(_ALPHABET)))
    logits[np.arange(len(frames)), frames] += 7
    return logits


def main(module: str, model: str, repeats: int) -> None:
    if module == "tallygram":
        from tallygram import compat

        compat.install()
    from pyctcdecode import build_ctcdecoder

    assert sys.modules["kenlm"].__name__.startswith("tallygram") == (module == "tallygram")
    random = np.random.default_rng(0)
    utterances = [_logits(line, random) for line in json.load(sys.stdin)]
    decoder = build_ctcdecoder(_ALPHABET, None if module == "none" else model)
    transcripts = [decoder.decode(u) for u in utterances]
    seconds = processor_seconds(lambda: [decoder.decode(u) for u in utterances], repeats)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        forked = decoder.decode_batch(pool, utterances)
    json.dump({"seconds": seconds, "transcripts": transcripts, "forked": forked}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
