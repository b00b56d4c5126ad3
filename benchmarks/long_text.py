"""The default model's memory for one long text: `python -m benchmarks.long_text [MEGABYTES]`.

Each figure is a whole command's peak, less that of the same command without the long text.
"""

import base64
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import TALLYGRAM, cost
from benchmarks.common import print_markdown, read_part, read_split


def long_texts(size: int) -> dict[str, str]:
    prose = " ".join(read_part("imdb", "train")[0] + read_part("imdb", "test")[0])
    chinese = "".join(read_part("zh_waimai", "all")[0])
    noise = base64.b64encode(np.random.default_rng(0).bytes(size)).decode()
    return {
        name: (data * (size // len(data) + 1))[:size].decode(errors="ignore")
        for name, text in {"English": prose, "Chinese": chinese, "Base64": noise}.items()
        if (data := text.encode())
    }


def main(megabytes: float) -> None:
    size, (texts, labels) = int(megabytes * 1e6), read_split("sms_spam")[0]
    with tempfile.TemporaryDirectory() as scratch:
        rows, line, model, other = (Path(scratch, n) for n in ("a.csv", "b.txt", "a.tgm", "b.tgm"))

        def peaks(text: str, output: Path) -> list[float]:
            with rows.open("w", encoding="utf-8", newline="") as file:
                pairs = zip(["text", *texts, text], ["label", *labels, labels[0]], strict=True)
                csv.writer(file).writerows(pairs)
            line.write_text(text + "\n", "utf-8")
            train = cost(*TALLYGRAM, "train", rows, "-o", output)
            predict = cost(*TALLYGRAM, "predict", model, line)
            return [train.megabytes, predict.megabytes]

        peaks("A short text", model)  # Compiles.
        bases = peaks("A short text", model)

        def row(name: str, text: str) -> list[str]:
            pairs = zip(peaks(text, other), bases, strict=True)
            return [name, *(f"{(peak - base) / megabytes:.1f}" for peak, base in pairs)]

        header = [f"Bytes of memory a byte, {megabytes:g} MB", "`train`", "`predict`"]
        print_markdown(header, (row(*item) for item in long_texts(size).items()))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 40)
