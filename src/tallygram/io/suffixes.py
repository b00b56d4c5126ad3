"""What the end of a file's name says of its format."""

import os
from pathlib import Path

COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")
DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW = (".arrow", ".feather")
TABLES = (*DELIMITED, *JSON, *WORKBOOKS, *ARROW, ".parquet")


def format_suffix(path: str | os.PathLike[str]) -> str:
    """`.csv` for `Tickets.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def compression_suffix(path: str | os.PathLike[str]) -> str:
    """`.gz` for `Tickets.CSV.GZ`, and nothing for a name that is not a compressed file's."""
    suffix = Path(path).suffix.lower()
    return suffix if suffix in COMPRESSIONS else ""
