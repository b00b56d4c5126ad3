"""A row's text columns as one text, for the networks that read sequences."""

from collections.abc import Iterable

from tallygram.classify.scorer import Share
from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.io.utf8 import Utf8
from tallygram.text.tokeniser import Word


def joined(batch: Batch, roles: Roles) -> Utf8:
    """The text columns in order, with a line feed between them."""
    columns = [batch.text(name) for name in roles.text]
    if len(columns) == 1:
        return columns[0]
    from pyarrow import compute

    between = Utf8.of_text("\n").column()[0]
    return Utf8.of_column(
        compute.binary_join_element_wise(*(column.column() for column in columns), between)
    )


def placed(row: Batch, roles: Roles, found: list[Word], shares: Iterable[float]) -> list[Share]:
    """The words of a row's joined text with their shares, each in its own column."""
    columns = iter(roles.text)
    result, column, text, begins = [], "", "", -1
    for word, share in zip(found, shares, strict=True):
        while word.start >= begins + len(text):
            column, begins = next(columns), begins + len(text) + 1
            text = row.columns[column][0].as_py() or ""
        start, end = word.start - begins, word.end - begins
        result.append(Share(text[start:end], share, column, start, end))
    return result
