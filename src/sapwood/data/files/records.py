"""JSON Lines, or one JSON array of objects. Values become text, so that numbers keep every digit."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from sapwood.data.files.delimited import Opener, decoded, lines_of
from sapwood.data.files.source import BLOCK_CELLS, Block, Source
from sapwood.errors import InputError

MAX_ARRAY_BYTES = 1 << 30
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_FORM = "A JSON table is one object on each line, or one array of objects."


class Records(Source):
    writes_points = True

    def __init__(self, opener: Opener) -> None:
        self._open, self.notes = opener, []
        self._array = self._whole_array()
        keys: dict[str, Any] = {}
        count = 0
        for count, record in enumerate(self._records(), 1):
            if not isinstance(record, dict):
                raise InputError(f"Record {count} is not an object. {_FORM}")
            keys |= record
        if not keys:
            raise InputError("It is empty.")
        if count == 1 and any(isinstance(value, dict | list) for value in keys.values()):
            raise InputError(f"It holds a single nested object. {_FORM}")
        self._keys = list(keys)
        self.names = [key.strip() for key in keys]

    def _whole_array(self) -> list[Any] | None:
        with self._open() as stream:
            start = stream.read(1024)
            if not start.lstrip().startswith(b"["):
                return None
            text = bytearray(start)
            while more := stream.read(1 << 24):
                text += more
                if len(text) > MAX_ARRAY_BYTES:
                    raise InputError(f"The limit for a JSON array is {MAX_ARRAY_BYTES >> 30} GB. Use JSON Lines.")
        return _parsed(text.decode(), 1)

    def _records(self) -> Iterator[Any]:
        if self._array is not None:
            yield from self._array
            return
        with self._open() as stream:
            for number, line in enumerate(decoded(lines_of(stream)), 1):
                if not line.isspace():
                    yield _parsed(line.rstrip(), number)

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        records = self._records()
        while some := list(islice(records, max(64, BLOCK_CELLS // 4 // len(self.names)))):
            keys = (self._keys[position] for position in positions)
            yield Block([_column([record.get(key) for record in some]) for key in keys])


def _parsed(text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"Line {line + error.lineno - 1} is not valid JSON: {error.msg}. {_FORM}") from error
    except RecursionError:
        raise InputError(f"Line {line} is nested too deeply. {_FORM}") from None


def _column(values: list[Any]) -> pa.ChunkedArray:
    try:
        return pa.chunked_array([values], pa.string())
    except pa.ArrowTypeError:  # booleans, lists or objects
        texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        return pa.chunked_array([texts], pa.string())
