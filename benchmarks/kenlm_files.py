"""KenLM's own binaries, in KenLM and here: `python -m benchmarks.kenlm_files [CORPUS...]`.

Set TALLYGRAM_PYCTCDECODE_PYTHON to a Python that has pyctcdecode, kenlm and Tallygram to time
the decoder too.
"""

import lzma
import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import kenlm
import numpy as np

from benchmarks.common import data_folder, print_markdown
from benchmarks.processor_time import processor_seconds
from benchmarks.pyctcdecode import decode_with
from tallygram.compat import kenlm as ours

_LAYOUTS = ("probing", "trie", "-q 8 -b 8 -a 255 trie")
_TRAINING_LINES = 300_000
_TEST_LINES = 30_000


def _lines(corpus: str, part: str, count: int) -> list[str]:
    with lzma.open(data_folder() / corpus / f"{part}.txt.xz", "rt", encoding="utf-8") as file:
        return [line.strip().replace("<unk>", "UNK") for line in islice(file, count)]


def _compare(path: Path, lines: list[str]) -> list[str]:
    theirs, model = kenlm.Model(str(path)), ours.Model(path)
    model.model.threads = 1
    expected, scores = ([scorer.score(line) for line in lines] for scorer in (theirs, model))
    seconds = processor_seconds(lambda: [theirs.score(line) for line in lines], 7)
    singly = processor_seconds(lambda: [model.score(line) for line in lines], 7)
    together = processor_seconds(lambda: model.model.score(lines), 7)
    cells = [f"{path.stat().st_size / 1e6:,.0f}", f"{len(lines) / seconds:,.0f}"]
    cells += [f"{seconds / together:.1f}x", f"{singly / seconds:.2f}"]
    cells.append(f"{abs(np.array(expected) - scores).max():.1g}")
    if python := os.environ.get("TALLYGRAM_PYCTCDECODE_PYTHON"):
        real, drop_in = (decode_with(m, python, path, lines[:6], 4) for m in ("kenlm", "tallygram"))
        assert real["transcripts"] == drop_in["transcripts"]
        return [*cells, f"{drop_in['seconds'] / real['seconds']:.2f}"]
    return [*cells, "not run"]


def main(corpora: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        arpa, binary = Path(folder, "model.arpa"), Path(folder, "model.bin")
        for corpus in corpora:
            text = "\n".join([*_lines(corpus, "train", _TRAINING_LINES), ""]).encode()
            command = ["lmplz", "-o", "5", "-S", "1G", "-T", folder, "--arpa", str(arpa)]
            subprocess.run(command, input=text, capture_output=True, check=True)
            lines = _lines(corpus, "test", _TEST_LINES)
            for layout in _LAYOUTS:
                command = ["build_binary", "-S", "1G", *layout.split(), str(arpa), str(binary)]
                subprocess.run(command, capture_output=True, check=True)
                rows.append([f"{corpus}, `{layout}`", *_compare(binary, lines)])
                binary.unlink()
    header = ["5-gram model", "MB", "KenLM, lines/s", "List, 1 thread"]
    header += ["`Model.score`, share of KenLM's time", "Largest difference"]
    print_markdown([*header, "pyctcdecode, share of its time"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["ptb", "novels"])
