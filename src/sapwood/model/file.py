"""The model file: a zip of one JSON document and ``.npy`` arrays, with no pickle. See docs/model-file.md.

A record is a JSON object with a key for each field. What JSON lacks is an object with one key that starts with $.
"""

import json
import math
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from sapwood.data.column import KINDS, Column
from sapwood.data.output import replacing
from sapwood.data.schema import Schema
from sapwood.errors import InputError
from sapwood.kernels.memory import require_memory
from sapwood.kernels.threads import spans
from sapwood.model.checks import check_ensemble, require
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import Features
from sapwood.model.labels import put_together, take_apart
from sapwood.model.nodes import Trees

FORMAT = 2
_DOCUMENT = "model.json"
_CHUNK_BYTES = 1 << 18  # stays in the cache from its checksum to its copy
_MOST_PACKING = 100  # times its size that a file may unpack to; ours are not compressed


def write_model(path: str | os.PathLike[str], model: Ensemble, content: dict[str, Any]) -> None:
    """Save a model with further content: plain data, arrays and named tuples of those."""
    columns = [{field.name: getattr(column, field.name) for field in fields(Column)} for column in model.schema.columns]
    document = {
        "format": FORMAT,
        **content,
        "schema": {"named": model.schema.named, "columns": columns},
        "model": {name: getattr(model, name) for name in ("features", "trees", "intercept", "link", "divisor")},
    }
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_pack(document, "", arrays), allow_nan=False)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as entry:
                np.lib.format.write_array_header_1_0(entry, np.lib.format.header_data_from_array_1_0(array))
                entry.write(array.ravel().view(np.uint8).data)  # np.save would copy it first


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[tuple[Ensemble, dict[str, Any]]]:
    """Yield a checked model and its further content. Any fault, also in the block, is put down to the file."""
    with _blaming(path), zipfile.ZipFile(path) as archive:
        unread = {entry.filename: entry for entry in archive.infolist()}
        unpacked = sum(entry.file_size for entry in unread.values())
        is_plausible = unpacked <= _MOST_PACKING * Path(path).stat().st_size
        require(is_plausible, f"it unpacks to over {_MOST_PACKING} times its size")
        require_memory(unpacked, "It")
        packed = json.loads(archive.read(_DOCUMENT))
        is_newer = packed["format"] > FORMAT
        if not is_newer:
            require(packed["format"] in range(1, FORMAT + 1), "its format is unknown")
            content = _unpack(packed, archive, unread)
    if is_newer:
        raise InputError(f"{path} has format {packed['format']}, from a newer sapwood. Upgrade to open it.")
    with _blaming(path), np.errstate(all="ignore"):
        parts = content["model"]
        records = {"features": Features(**parts["features"]), "trees": Trees(**parts["trees"])}
        model = Ensemble(_restore_schema(content["schema"]), **parts | records)
        check_ensemble(model)
        yield model, content


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:  # zipfile, json and NumPy each have their own errors for a damaged file
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is damaged or is not a sapwood model: {cause[:300].rstrip('.')}.") from error


def _pack(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return a value as JSON's types, and put its arrays in ``arrays``, named after their place."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "O":
            _refuse_tuples(value.flat)
            return {"$objects": _pack(value.tolist(), name, arrays)}
        if value.dtype.hasobject:
            _refuse(value.dtype)
        entry = f"{name}.npy" if f"{name}.npy" not in arrays else f"{name}.{len(arrays)}.npy"
        arrays[entry] = np.asarray(value, order="C")
        return {"$array": entry}
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, list | tuple):
        return [_pack(item, name, arrays) for item in value]
    if not isinstance(value, dict):
        return {"$label": _pack(take_apart(value) or _refuse(value), name, arrays)}
    if all(isinstance(key, str) and key.isidentifier() for key in value):
        return {key: _pack(item, f"{name}.{key}".lstrip("."), arrays) for key, item in value.items()}
    _refuse_tuples(value)
    return {"$pairs": _pack(list(value.items()), name, arrays)}


def _refuse_tuples(labels: Iterable[Any]) -> None:
    """A tuple comes back as a list, which can be neither a key nor a class."""
    for label in labels:
        if isinstance(label, tuple):
            _refuse(label)


def _refuse(value: Any) -> NoReturn:
    raise InputError(f"A model file cannot hold {value!r}. Give labels as text, numbers, times or intervals.")


def _unpack(value: Any, archive: zipfile.ZipFile, unread: dict[str, zipfile.ZipInfo]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive, unread) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {key: _unpack(item, archive, unread) for key, item in value.items()}
    match inner:
        case {"$array": name}:
            return _read_array(archive, unread.pop(name))
        case {"$objects": items}:
            return np.array(items, object)
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$float": text}:
            return float(text)
        case {"$label": parts}:
            return put_together(*parts)
    return inner


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """NumPy's own reader would trust the header's size, and copies records five times as slowly as bytes."""
    with archive.open(entry) as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), f"{entry.filename} is of an unknown version")
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
        size = dtype.itemsize * math.prod(shape)
        require(dtype.itemsize and stream.tell() + size == entry.file_size, f"{entry.filename} misstates its size")
        room = np.empty(size, np.uint8)
        for start, stop in spans(size, _CHUNK_BYTES):
            room.data[start:stop] = stream.read(stop - start)
    # frombuffer refuses a type that holds objects
    return np.asarray(np.frombuffer(room.data, dtype).reshape(shape, order="F" if by_column else "C"), order="C")


def _restore_schema(saved: dict[str, Any]) -> Schema:
    columns = tuple(Column(**{**column, "levels": tuple(column["levels"])}) for column in saved["columns"])
    for column in columns:
        require(isinstance(column.name, str | int) and column.kind in KINDS, "a column has no name or kind")
        require(type(column.origin) is int and abs(column.origin) < 2**94, "a column's origin is out of range")
        require(isinstance(column.time_zone, str | None), "a time zone is not text")
        require(all(isinstance(level, str | int | float) for level in column.levels), "a level is not a plain value")
        require(column.kind in ("category", "ordered") or not column.levels, "a number has levels")
    for zone in {column.time_zone for column in columns} - {None}:
        Column("time", "datetime", time_zone=zone).decode(0)
    require(len({column.name for column in columns}) == len(columns), "two columns share a name")
    return Schema(columns, bool(saved["named"]))
