"""Whether results may take the place of a file that is already there."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tallygram.bulk.loop import Plan
from tallygram.io.atomic import PathLike, is_own_output, sign
from tallygram.io.lines import read_blocks
from tallygram.io.output_names import descriptor_of
from tallygram.io.suffixes import TABLES, format_suffix
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.table import FileOptions
from tallygram.runtime.errors import InputError

# Columns that only `predict` and `lm score` write, and those that they write beside them.
_TELLTALE = re.compile(r"(predicted\d*_)?(needs_review|log_prob)")
_RESULT = re.compile(
    r"file|id|(label|probability)(_\d+)?|labels|probabilities|best_guess|familiar|perplexity|"
    rf"tokens|oov|per_token|{_TELLTALE.pattern}"
)
# A line with no header: perhaps a file's name, perhaps labels, and then a number.
_BARE_RESULT = re.compile(rb"([^\t]*\t){1,2}(-?\d[\d.,e-]*)?(\t.*)?")
_FRACTION = re.compile(rb"(^|\t)-?\d+\.\d+([\t,]|$)", re.MULTILINE)


@contextmanager
def replacing(path: PathLike | None, plan: Plan, overwrite: bool) -> Iterator[None]:
    """Around the writing of one file, refuse to put results in the place of rows of data."""
    if path is None or plan.job.copies_rows or descriptor_of(path) is not None:
        yield
        return
    keeps_columns = plan.keep_columns or format_suffix(path) == ".xlsx"
    if os.path.isfile(path) and not (overwrite or is_own_output(path, not keeps_columns)):
        _check_content(path, keeps_columns)
    yield
    if os.path.isfile(path):
        sign(path, bare_results=not keeps_columns)


def _check_content(path: PathLike, keeps_columns: bool) -> None:
    try:
        safe = _holds_only_results(path, keeps_columns)
    except InputError:
        safe = False
    if not safe:
        raise InputError(
            f"{path} holds rows of data, which these results would replace. Choose another name "
            "for the output, or add --overwrite."
        )


def _holds_only_results(path: PathLike, keeps_columns: bool) -> bool:
    """True too of a file without rows."""
    if format_suffix(path) in TABLES or keeps_columns:
        with open_table(path, FileOptions(quiet=True), scoring=True) as table:
            if table.is_empty or any(map(_TELLTALE.fullmatch, table.names)):
                return table.is_empty or keeps_columns or all(map(_RESULT.fullmatch, table.names))
            if table.unit != "line" or table.format == "jsonl":
                return not any(table.sample.values())
    with closing(read_blocks(path)) as blocks:
        start = next((block.data for block in blocks), b"")
    lines = start.splitlines()
    if len(lines) < 2 and not re.search(rb"[\t,;]|__label__", start):
        return True
    return all(map(_BARE_RESULT.fullmatch, lines)) and bool(_FRACTION.search(start))
