"""Results on standard output. Users' text is never markup or an escape sequence."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from tallygram.runtime.notes import printable


def print_json(result: Any) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Aligned columns, the first `left` of them to the left. Nothing is wrapped or cut."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in [header, *rows] if row]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (c + gaps[i] if i < left else gaps[i] + c for i, c in enumerate(line))
        print("  ".join(cells).rstrip())
