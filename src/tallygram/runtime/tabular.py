"""Results that turn into data frames, and show as tables in a notebook."""

from collections.abc import Mapping
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tallygram.runtime.errors import MissingExtraError

if TYPE_CHECKING:
    import pandas

Columns = Mapping[str, Any]  # Name: a list or a one-dimensional array. All are equally long.

_ROWS_SHOWN = 20
_CHARACTERS_SHOWN = 200


class Tabular:
    """A result with one main table. A subclass writes `_columns`, and perhaps `_caption`."""

    def _columns(self) -> Columns:
        raise NotImplementedError

    def _caption(self) -> str:
        return ""

    def to_frame(self) -> "pandas.DataFrame":
        """The result as a pandas data frame. For Polars, call `polars.DataFrame(result)`.

        Returns
        -------
        pandas.DataFrame
            The table that a notebook shows, with all its rows.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.decide(["so good", "so bad"]).to_frame()["label"].tolist()
        ['yes', 'no']
        """
        return data_frame(self._columns())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The Arrow PyCapsule interface, through which Polars, DuckDB and PyArrow read it."""
        import pyarrow as pa

        return pa.table(dict(self._columns())).__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str:
        return html_table(self._columns(), self._caption())


def data_frame(columns: Columns, index: Any = None) -> "pandas.DataFrame":
    if find_spec("pandas") is None:
        raise MissingExtraError("A data frame needs pandas. Run: pip install pandas")
    import pandas

    return pandas.DataFrame(dict(columns), index=index)


def html_table(columns: Columns, caption: str = "", rows: int = _ROWS_SHOWN) -> str:
    """The first `rows` rows. Names, cells and the caption are all escaped."""
    total = max(map(len, columns.values()), default=0)
    head = "".join(f"<th>{_cell(name)}</th>" for name in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{_cell(cell)}</td>" for cell in row) + "</tr>"
        for row in zip(*(column[:rows] for column in columns.values()), strict=True)
    )
    above = f"<p>{escape(caption)}</p>" if caption else ""
    below = f"<p>The first {rows:,} of {total:,} rows.</p>" if total > rows else ""
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{above}<table class="dataframe">'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{below}</div>"
    )


def _cell(value: Any) -> str:
    text = _text(value)
    return escape(text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "…")


def _text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
