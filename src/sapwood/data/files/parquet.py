"""A Parquet file, or a folder of them, with ``column=value`` subfolders as Spark and Arrow write them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from sapwood.data.files.source import BLOCK_CELLS, Block, Source
from sapwood.errors import InputError


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.notes = []
        self._parts = {file: _partition(file, path) for file in _files(path)} if path.is_dir() else {path: {}}
        self._schema = _common_schema(list(self._parts))
        self.declared = frozenset(self._schema.names)
        keys = dict.fromkeys(key for partition in self._parts.values() for key in partition)
        self.names = self._schema.names + [key for key in keys if key not in self.declared]

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        names = [self.names[position] for position in positions]
        stored = [name for name in names if name in self.declared]
        rows = max(1024, BLOCK_CELLS // len(names))
        for file, partition in self._parts.items():
            with _opened(file) as stream:
                reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
                for batch in reader.iter_batches(rows, columns=stored):
                    yield Block([pa.chunked_array([self._column(batch, x, partition)]) for x in names])

    def _column(self, batch: pa.RecordBatch, name: str, partition: dict[str, str]) -> pa.Array:
        if name not in self.declared:
            return pa.repeat(pa.scalar(partition.get(name), pa.string()), batch.num_rows)
        column, kind = batch.column(name), self._schema.field(name).type
        return column if column.type == kind else column.cast(kind)


def _opened(file: Path) -> pa.OSFile:
    """Given a name instead of an open file, Arrow would follow URLs."""
    return pa.OSFile(str(file))


def _files(folder: Path) -> list[Path]:
    """List the parts, with part-2 before part-10, leaving out markers such as ``_SUCCESS``."""
    files = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq")
        and file.is_file()
        and not any(part[0] in "._" and "=" not in part for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise InputError("It is a folder with no Parquet files in it.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def _partition(file: Path, folder: Path) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    return {unquote(key): unquote(value) for key, value in pairs if value != "__HIVE_DEFAULT_PARTITION__"}


def _common_schema(files: list[Path]) -> pa.Schema:
    common = _schema(files[0])
    for file in files[1:]:
        schema = _schema(file)
        if odd := set(schema.names) ^ set(common.names):
            raise InputError(f"Column {min(odd)!r} is in only one of {files[0].name} and {file.name}.")
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{file.name} has other column types than the files before it. {error}") from error
    return common


def _schema(file: Path) -> pa.Schema:
    with _opened(file) as stream:
        try:
            fields = pq.ParquetFile(stream).schema_arrow
        except pa.ArrowInvalid as error:
            raise InputError(f"{file.name} is not a Parquet file, or is cut short.") from error
    # Only an ordered dictionary says more than its values do.
    return pa.schema(
        field.with_type(field.type.value_type)
        if pa.types.is_dictionary(field.type) and not field.type.ordered
        else field
        for field in fields
    )
