"""Where the table lies among the rows of a text file or a sheet: its header, and rows that are not data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.source import Block, counted, is_text, shown
from sapwood.errors import InputError

HEAD_ROWS = 200
_HEAD_COLUMNS = 500
_FIGURE = re.compile(r"\s*[-+(]?[$€£]?[\d.,/: -]*\d(?:[eE][-+]?\d+)?[%)]?\s*")

Row = Sequence[str]


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def figures(row: Row) -> set[int]:
    """Return the positions of the cells that look like a number or a date."""
    return {at for at, cell in enumerate(row[:_HEAD_COLUMNS]) if len(cell) < 40 and _FIGURE.fullmatch(cell)}


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return the commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not is_blank(row))
    return widths.most_common(1)[0] if widths else (1, 0)


def find_header(rows: Sequence[Row], notes: list[str]) -> int:
    """Return the position of the header among a file's first rows."""
    rows = [[] if is_blank(row) else row[:_HEAD_COLUMNS] for row in rows]
    if not any(rows):
        raise InputError("It is empty.")
    start = _end_of_notes(rows)
    at = start + _first_full_row(rows[start:])
    if _looks_like_data(rows[at], [row for row in rows[at + 1 :] if row]):
        first = shown(", ".join(rows[at][:10]))
        raise InputError(f"The table needs a header with a name for each column, but starts with {first}.")
    if above := [row for row in rows[:at] if row]:
        title = shown(next((cell.strip() for cell in above[0] if cell.strip()), ""))
        notes.append(f"Skipped {counted(len(above), 'row')} above the header, starting {title}.")
    return at


def _filled(row: Row) -> set[int]:
    return set(compress(range(len(row)), map(str.strip, row)))


def _end_of_notes(rows: Sequence[Row]) -> int:
    """Notes such as ``Source,survey`` can fill a narrow table, but an empty row sets them apart from it."""
    for at in range(1, min(20, len(rows) - 1)):
        may_be_header = not rows[at - 1] and len(_filled(rows[at])) > 1 and not figures(rows[at])
        if may_be_header and (data := figures(rows[at + 1])):
            return at if all(len(_filled(row)) < 4 and figures(row) != data for row in rows[:at]) else 0
    return 0


def _first_full_row(rows: Sequence[Row]) -> int:
    """A title, a note or a row of group names does not fill just the columns that the data use."""
    if len(_filled(rows[0])) == len(rows[-1]) == max(map(len, rows)):
        return 0
    filled = {at: _filled(row) for at, row in enumerate(rows) if row}
    body = list(filled)[len(filled) // 2 :]
    width = max(len(rows[at]) for at in body)
    uses = Counter(chain.from_iterable(filled[at] for at in body))
    used = {column for column, count in uses.items() if 2 * count >= len(body)}
    needed = used - {min(used)} if len(used) > 1 else used  # row numbers come first and have no name
    fitting = (at for at, cells in filled.items() if needed <= cells and max(cells, default=0) < width)
    full = next(fitting, min(filled))
    if not figures(rows[full]) and any(figures(rows[at]) for at in body):
        return full
    # That may be the first row of data, under a header that leaves columns unnamed or has the wrong width.
    for at in reversed(range(full)):
        adjoins = len(rows[at]) == width or all(rows[at:full])
        if adjoins and len(_filled(rows[at])) >= max(min(2, width), len(used) / 2) and not figures(rows[at]):
            return at
    return full


def _looks_like_data(header: Row, body: Sequence[Row]) -> bool:
    """Years, wavelengths and 0, 1, 2 can be names. Measurements and repeated labels cannot."""
    numeric = figures(header)
    if not numeric or not body or any(header[at].strip() for at in figures(body[0][: len(header)]) - numeric):
        return False
    words = [at for at, cell in enumerate(header) if cell.strip() and at not in numeric]
    if any(row[at : at + 1] == header[at : at + 1] for at in words for row in body):
        return True
    return not words and (len(set(header)) < len(header) or any("." in cell for cell in header))


def data_rows(block: Block, names: Sequence[str], notes: list[str]) -> Block:
    """Drop empty rows, and repeats of the header such as joining files leaves."""
    dropped = blank_rows(block)
    if len(names) > 1:
        repeats = rows_where(block, lambda cells, at: _spell(cells, names[at]))
        note = "Skipped rows that repeat the header."
        if len(repeats) and note not in notes and not figures(names):
            notes.append(note)
        if note in notes:
            dropped = np.concatenate([dropped, repeats])
    return block.filter(~np.isin(np.arange(len(block)), dropped)) if len(dropped) else block


def blank_rows(block: Block) -> np.ndarray:
    return rows_where(block, lambda cells, at: blank_cells(cells))


def rows_where(block: Block, test: Callable[[pa.ChunkedArray, int], pa.ChunkedArray]) -> np.ndarray:
    """Return the rows whose every cell passes. The first column nearly always settles it."""
    rows = np.arange(len(block))
    for at, column in enumerate(block.columns):
        rows = rows[test(column.take(rows) if at else column, at).to_numpy()]
        if not len(rows):
            break
    return rows


def blank_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(cells).fill_null(True) if is_text(cells.type) else cells.is_null()


def _spell(cells: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if not name:
        return blank_cells(cells)
    if not is_text(cells.type):
        return pa.chunked_array([np.zeros(len(cells), bool)])
    return pc.equal(pc.utf8_trim_whitespace(cells), name).fill_null(False)
