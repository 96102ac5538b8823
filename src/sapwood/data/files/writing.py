"""Writing predictions batch by batch, as CSV or Parquet."""

import gzip
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sapwood.data.files.source import FilePath, is_text
from sapwood.data.output import replacing
from sapwood.errors import InputError

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+](?:\p{Sc}?[\d.,]*\d(?:[eE][-+]?\d+)?%?)?\s*$"
# Semicolons and tabs too: a spreadsheet that splits on them would find a formula in `a;=b`.
_NEEDS_QUOTES = r'[",;\t\r\n]'
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".bz2", ".xz", ".zst")


def check_output(out: FilePath | None, inputs: Iterable[FilePath | None]) -> None:
    """Refuse an output that cannot be written, is one of the inputs under any name, or lies in an input folder."""
    if out is None or out == "-":
        return
    target = Path(out).resolve()
    for given in inputs:
        if given is None:
            continue
        source = Path("/dev/stdin" if given == "-" else given).expanduser()
        if any(_same(source, folder) for folder in target.parents):
            raise InputError(f"The output {out} lies inside the input folder {given}. Choose another place.")
        files = source.rglob("*") if source.is_dir() else [source]
        if target.is_file() and any(_same(file, target) for file in files):
            raise InputError(f"The output {out} would overwrite the input {given}. Choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {out}: there is no folder {Path(out).parent}.")
    is_device = Path(out).exists() and not Path(out).is_file()
    if not is_device and not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise InputError(f"Cannot write {out}: it or its folder is read-only.")


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def write_batches(batches: Iterable[pd.DataFrame], out: FilePath | None = None) -> int:
    """Write frames that share their columns, and return the number of rows.

    The suffix of ``out`` chooses Parquet, TSV or CSV, and ``.gz`` packs the last two. Without ``out``, CSV
    goes to standard output. A file appears only once it is complete.
    """
    tables = map(_table, batches)
    if out is None or out == "-":
        sys.stdout.flush()
        return _write_text(tables, sys.stdout.buffer, ",")
    path = Path(out)
    name = path.name.lower()
    if name.endswith(_UNWRITTEN) or path.is_dir():
        raise InputError(f"Cannot write {out}: name a .csv, .tsv, .csv.gz or .parquet file.")
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        return _write_file(tables, path, name)
    with replacing(path) as draft:
        return _write_file(tables, draft, name)


def _write_file(tables: Iterator[pa.Table], path: Path, name: str) -> int:
    with gzip.open(path, "wb", compresslevel=3) if name.endswith(".gz") else path.open("wb") as stream:
        if name.endswith((".parquet", ".parq", ".pq")):
            return _write_parquet(tables, stream)
        return _write_text(tables, stream, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")


def _table(frame: pd.DataFrame) -> pa.Table:
    names = list(map(str, frame.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The output would have two columns named {repeated[0]!r}. Rename the kept one.")
    return pa.table([_array(column) for _, column in frame.items()], names)


def _array(column: pd.Series) -> pa.Array:
    """Return a column in a type that does not depend on which values this batch happens to hold."""
    array = pa.array(column, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.cast(pa.string()) if pa.types.is_null(array.type) or is_text(array.type) else array


def _write_parquet(tables: Iterator[pa.Table], stream: Any) -> int:
    first = next(tables, pa.table({}))
    rows = 0
    # Looking for repeats among probabilities would double the time and find none.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(stream, first.schema, use_dictionary=repeating) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
            rows += len(table)
    return rows


def _write_text(tables: Iterator[pa.Table], stream: Any, separator: str) -> int:
    rows = 0
    for number, table in enumerate(tables):
        if number == 0:
            header = _csv_cells(pa.array(table.column_names)).to_pylist()
            stream.write(f"{separator.join(header)}\n".encode())
        # A lone missing value is written "", since readers skip an empty line.
        empty = '""' if table.num_columns == 1 else ""
        cells = [_csv_cells(column).fill_null(empty) for column in table.columns]
        lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, separator), "", "\n")
        for chunk in lines.chunks:
            whole = pc.binary_join(pa.ListArray.from_arrays([0, len(chunk)], chunk), "")
            stream.write(whole[0].as_buffer())
        rows += len(table)
    stream.flush()
    return rows


def _csv_cells(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Numbers get their shortest exact form. Text is quoted if need be, and never starts a formula."""
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.cast(pa.string())
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if is_text(values.type) or pa.types.is_decimal(values.type):
        texts = values.cast(pa.string())
    else:
        texts = pa.chunked_array([[None if x is None else str(x) for x in values.to_pylist()]], pa.string())
    formula = pc.match_substring_regex(texts, _FORMULA)
    if pc.any(formula).as_py():
        formula = pc.and_not(formula, pc.match_substring_regex(texts, _SIGNED_NUMBER))
        texts = pc.if_else(formula, pc.binary_join_element_wise("'", texts, ""), texts)
    special = pc.match_substring_regex(texts, _NEEDS_QUOTES)
    if pc.any(special).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(special, quoted, texts)
    return texts
