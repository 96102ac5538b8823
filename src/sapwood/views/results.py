"""A result as plain text for a terminal, and as HTML for a notebook."""

import textwrap
from html import escape
from typing import Any

import pandas as pd

from sapwood.analysis.result import Result, figure

_MOST_ROWS, _MOST_COLUMNS, _WIDTH = 30, 20, 100


def as_text(result: Result) -> str:
    notes = "\n".join(textwrap.fill(printable(note), _WIDTH) for note in result.notes)
    return "\n\n".join(filter(None, [printable(result.title), *map(_table_text, result.shown_tables()), notes]))


def as_html(result: Result) -> str:
    tables = "".join(_cells(table).to_html(**_layout(table), border=0) for table in result.shown_tables())
    notes = "".join(f"<p>{escape(note)}</p>" for note in result.notes)
    # The two classes keep a notebook from reading what stands between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(result.title)}</b></p>{tables}{notes}</div>'


def _table_text(table: pd.DataFrame) -> str:
    with pd.option_context("display.unicode.east_asian_width", True):
        return "\n".join(map(str.rstrip, _cells(table).to_string(**_layout(table)).splitlines()))


def printable(value: Any) -> str:
    """Return a user's text with its control characters spelt out, so that none of them steers a terminal."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _layout(table: pd.DataFrame) -> dict[str, Any]:
    labelled = table.index.name is not None or not isinstance(table.index, pd.RangeIndex)
    return {"index": labelled, "max_rows": _MOST_ROWS, "max_cols": _MOST_COLUMNS}


def _cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return printable(value)
    return figure(value) if value == value else ""


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) > 2 * _MOST_ROWS:  # only the two ends are shown
        table = pd.concat([table.head(_MOST_ROWS), table.tail(_MOST_ROWS)])
    cells = table.astype(object).map(_cell_text)
    if table.index.name and not table.columns.name:  # in the corner, the index's name needs no line of its own
        cells = cells.rename_axis(index=None, columns=table.index.name)
    return cells.rename(index=printable, columns=printable)
