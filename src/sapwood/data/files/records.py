"""JSON Lines, or one JSON array of objects. Values become text, so that numbers keep every digit."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from sapwood.data.files.delimited import Opener, decoded, read_piece
from sapwood.data.files.source import Block, Source
from sapwood.errors import InputError

MAX_ARRAY_BYTES = 1 << 30
PIECE_BYTES = 1 << 20
KEPT_PIECES = 64  # from the pass that finds the keys. A longer file is parsed again.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_FORM = "A JSON table is one object on each line, or one array of objects."


class Records(Source):
    writes_points = True

    def __init__(self, opener: Opener) -> None:
        self._open, self.notes = opener, []
        runs = self._runs()
        kept = [_cells(records) for records in islice(runs, KEPT_PIECES)]
        keys = dict.fromkeys(field.name for cells in kept for field in cells.type)
        self._kept: list[pa.StructArray] | None = kept
        for records in runs:
            self._kept = None
            keys |= dict.fromkeys(chain.from_iterable(records))
        if not keys:
            raise InputError("It is empty.")
        self._keys = list(keys)
        self.names = [key.strip() for key in keys]

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        keys = [self._keys[position] for position in positions]
        for cells in self._kept or map(_cells, self._runs()):
            found, nulls = dict(zip(cells.type.names, cells.flatten(), strict=True)), pa.nulls(len(cells), pa.string())
            yield Block([pa.chunked_array([found.get(key, nulls)]) for key in keys])

    def _runs(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the records, many at a time."""
        count = 0
        with self._open() as stream:
            for records in filter(None, _values(stream)):
                for number, record in enumerate(records, count + 1):
                    if not isinstance(record, dict):
                        raise InputError(f"Record {number} is not an object. {_FORM}")
                count += len(records)
                yield records
        if count == 1 and any(isinstance(value, dict | list) for value in records[0].values()):
            raise InputError(f"It holds a single nested object. {_FORM}")


def _values(stream: IO[bytes]) -> Iterator[list[Any]]:
    piece, first = stream.read(PIECE_BYTES), 1
    if piece.lstrip().startswith(b"["):
        text = bytearray(piece)
        while more := stream.read(PIECE_BYTES):
            text += more
            if len(text) > MAX_ARRAY_BYTES:
                raise InputError(f"The limit for a JSON array is {MAX_ARRAY_BYTES >> 30} GB. Use JSON Lines.")
        yield _parsed(text.decode(), 1)
        return
    piece += read_piece(stream, 0)
    while lines := piece.splitlines():
        yield _parsed_lines(lines, first)
        piece, first = read_piece(stream, PIECE_BYTES), first + len(lines)


def _parsed_lines(lines: list[bytes], first: int) -> list[Any]:
    """As one array the lines parse in half the time. One by one, they show which is at fault."""
    filled = list(filter(bytes.strip, lines))
    with suppress(ValueError, RecursionError):
        if len(values := _DECODER.decode(f"[{b','.join(filled).decode()}]")) == len(filled):
            return values
    return [_parsed(line, number) for number, line in enumerate(decoded(lines, first), first) if line.strip()]


def _parsed(text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"Line {line + error.lineno - 1} is not valid JSON: {error.msg}. {_FORM}") from error
    except RecursionError:
        raise InputError(f"Line {line} is nested too deeply. {_FORM}") from None


def _cells(records: list[dict[str, Any]]) -> pa.StructArray:
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    try:
        return pa.array(records, pa.struct([(key, pa.string()) for key in keys]))
    except pa.ArrowTypeError:
        return pa.StructArray.from_arrays([_texts([record.get(key) for record in records]) for key in keys], keys)


def _texts(values: list[Any]) -> pa.Array:
    """Booleans, lists and objects are written as JSON has them."""
    for kind in pa.string(), pa.bool_():
        with suppress(pa.ArrowException):
            return pa.array(values, kind).cast(pa.string())
    return pa.array([x if x is None or isinstance(x, str) else json.dumps(x) for x in values], pa.string())
