"""What the end of a file's name says of its format."""

from pathlib import Path

from tallygram.io.atomic import PathLike
from tallygram.io.lines import COMPRESSIONS

DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW = (".arrow", ".feather")
TABLES = (*DELIMITED, *JSON, *WORKBOOKS, *ARROW, ".parquet")


def format_suffix(path: PathLike) -> str:
    """`.csv` for `Tickets.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix
