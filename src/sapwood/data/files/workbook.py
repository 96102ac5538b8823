"""One sheet of an xlsx workbook. Error cells such as ``#DIV/0!`` are missing values."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from sapwood.data.files import layout
from sapwood.data.files.levels import is_missing
from sapwood.data.files.names import match_name
from sapwood.data.files.source import Block, Source, text_column
from sapwood.errors import InputError

MAX_UNPACKED_BYTES = 2 << 30
MAX_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br=["\']([A-Z]+)(\d+)["\'][^>/]*>')
# A cell outside A1:Z999999, and one outside A1:RZ99999. Each range is within the limit, and quick to search for.
_FAR_CELLS = [
    re.compile(rb'r=["\'](?!%b["\'])[A-Z]+\d+["\']' % near) for near in (rb"[A-Z]\d{1,6}", rb"[A-R]?[A-Z]\d{1,5}")
]


class Workbook(Source):
    line_word = "sheet row"

    def __init__(self, file: Path, sheet: str | int | None) -> None:
        import python_calamine

        self.notes = []
        try:
            with zipfile.ZipFile(file) as archive, file.open("rb") as stream:
                _check_unpacked_size(archive)
                found = self._choose(python_calamine.load_workbook(stream), archive, sheet)
                rows = found.to_python()
        except (python_calamine.CalamineError, ElementTree.ParseError, KeyError) as error:
            raise InputError(f"The workbook is damaged: {error}.") from error
        at = layout.find_header([list(map(_text, row)) for row in rows[: layout.HEAD_ROWS]], self.notes)
        self.names = [_text(name).strip() for name in rows[at]]
        body = rows[at + 1 :]
        columns = zip(*body, strict=True) if body else [()] * len(self.names)
        block = Block(list(map(_column, columns)), np.arange(len(body)) + found.start[0] + at + 2)
        self._block = layout.data_rows(block, self.names, self.notes)

    def _choose(self, book: Any, archive: zipfile.ZipFile, wanted: str | int | None) -> Any:
        """Return the sheet asked for, or else the first visible one that is more than a column of notes."""
        parts = _sheet_parts(archive)

        def load(name: str) -> Any:
            _check_extent(archive, parts[name], name)
            return book.get_sheet_by_name(name, load_merged_cells=False)

        if wanted is not None:
            numbered = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
            by_number = str(wanted) in numbered and (isinstance(wanted, int) or wanted not in parts)
            return load(numbered[str(wanted)] if by_number else match_name(wanted, book.sheet_names, "sheet"))
        visible = [sheet for sheet in book.sheets_metadata if sheet.visible == type(sheet.visible).Visible]
        names = [sheet.name for sheet in visible if sheet.typ == type(sheet.typ).WorkSheet]
        best = None
        for sheet in map(load, names):
            if sheet.width > 1 and sheet.height > 1:
                best = sheet
                break
            if best is None or sheet.height > best.height:
                best = sheet
        if best is None:
            raise InputError("It has no visible worksheet. Name one with --sheet.")
        if others := ", ".join(repr(name) for name in names if name != best.name):
            self.notes.append(f"Read the sheet {best.name!r}. Use --sheet for {others}.")
        return best

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        yield self._block.select(positions)


def _check_unpacked_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"It unpacks to {size / 2**30:.1f} GB, and the limit for a workbook is "
            f"{MAX_UNPACKED_BYTES >> 30} GB. Save the sheet as CSV."
        )


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet's name to its file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    return {
        sheet.attrib["name"]: "xl/" + targets[value].removeprefix("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _check_extent(archive: zipfile.ZipFile, part: str, name: str) -> None:
    """Calamine allocates the rectangle around all cells, so one stray cell far away would end the process."""
    if not all(any(map(far.search, _pieces(archive, part))) for far in _FAR_CELLS):
        return
    last_row, last_column = 0, b"A"
    for cells in filter(None, map(_FILLED_CELL.findall, _pieces(archive, part))):
        last_row = max(last_row, *map(int, {row for _, row in cells}))
        last_column = max({last_column} | {x for x, _ in cells}, key=lambda x: (len(x), x))
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last_column)))
    if last_row * width > MAX_CELLS:
        raise InputError(
            f"Sheet {name!r} reaches to column {last_column.decode()} and row {last_row}, and the limit is "
            f"{MAX_CELLS:,} cells. Clear any stray cells, or save the sheet as CSV."
        )


def _pieces(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """Yield a sheet's XML, in pieces that overlap by more than a cell's tag."""
    tail = b""
    with archive.open(part) as xml:
        while piece := xml.read(1 << 22):
            yield tail + piece
            tail = piece[-200:]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """A column of real numbers stays numbers. Any other is judged by its text, as in a CSV file."""
    others = {cell for cell in cells if type(cell) is not float}
    words = pa.array([_text(cell) for cell in others], pa.string())
    if is_missing(words).false_count or (any(others) and float not in map(type, cells)):
        return text_column(list(map(_text, cells)))
    numbers = pa.chunked_array([[cell if type(cell) is float else None for cell in cells]], pa.float64())
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return f"{cell.days} days {datetime.timedelta(0, cell.seconds, cell.microseconds)}"
    return str(cell)
