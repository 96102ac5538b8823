"""The model file: a zip of one JSON document and ``.npy`` arrays, with no pickle."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sapwood.data.column import KINDS, Column
from sapwood.data.output import replacing
from sapwood.data.schema import Schema
from sapwood.errors import InputError
from sapwood.model.checks import check_ensemble, require
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import Features
from sapwood.model.nodes import Trees

FORMAT = 1
_DOCUMENT = "model.json"
_MOST_PACKING = (
    100  # we store without compression; a file that unpacks to more than this many times its size is refused
)
_RECORDS = {"trees": Trees, "features": Features}


def write_model(path: str | os.PathLike[str], model: Ensemble, content: dict[str, Any]) -> None:
    """Save a model with further content: plain data, arrays and trees."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, Trees | Features):
            return {type(value).__name__.lower(): [plain(v, f"{name}.{k}") for k, v in value._asdict().items()]}
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            entry = f"{name}.npy" if f"{name}.npy" not in arrays else f"{name}.{len(arrays)}.npy"
            arrays[entry] = value
            return {"array": entry}
        if isinstance(value, np.ndarray):
            return {"objects": plain(value.tolist(), name)}
        if isinstance(value, dict):
            named = ((key, key if isinstance(key, str) and key.isidentifier() else "") for key in value)
            return {
                "pairs": [[plain(key, name), plain(value[key], f"{name}.{tail}".strip("._"))] for key, tail in named]
            }
        if isinstance(value, list | tuple):
            fields = getattr(value, "_fields", None)
            return [plain(item, f"{name}.{fields[i]}" if fields else name) for i, item in enumerate(value)]
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | int | float | None):
            raise InputError(f"A model file cannot hold {value!r}.")
        return value

    parts = {name: getattr(model, name) for name in ("features", "trees", "intercept", "link", "divisor")}
    schema = {"named": model.schema.named, "columns": [asdict(column) for column in model.schema.columns]}
    document = {"format": FORMAT, "schema": schema, "model": plain(parts, ""), "content": plain(content, "")}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[tuple[Ensemble, dict[str, Any]]]:
    """Yield a checked model and its further content. Any fault, also in the block, is put down to the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            require(
                unpacked <= _MOST_PACKING * Path(path).stat().st_size,
                f"it unpacks to over {_MOST_PACKING} times its size",
            )
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT:
                raise InputError(f"{path} has format {document['format']}, from a newer sapwood. Upgrade to open it.")
            require(document["format"] == FORMAT, "its format is unknown")
            unread = {entry.filename: entry for entry in archive.infolist()}
            parts, content = (_restore(document[part], archive, unread) for part in ("model", "content"))
        model = Ensemble(_restore_schema(document["schema"]), **parts)
        check_ensemble(model)
        yield model, content
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:  # zipfile, json and NumPy each have their own errors for a damaged file
        raise InputError(f"{path} is damaged or is not a sapwood model: {error}") from error


def _restore(value: Any, archive: zipfile.ZipFile, unread: dict[str, zipfile.ZipInfo]) -> Any:
    if isinstance(value, list):
        return [_restore(item, archive, unread) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, inner),) = value.items()
    if kind == "array":
        return _read_array(archive, unread.pop(inner))
    inner = _restore(inner, archive, unread)
    if kind == "objects":
        return np.array(inner, object)
    return dict(inner) if kind == "pairs" else _RECORDS[kind](*inner)


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(entry) as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), f"{entry.filename} is of an unknown version")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        stated = dtype.itemsize * np.prod(shape, dtype=object)
        require(dtype.itemsize and stream.tell() + stated == entry.file_size, f"{entry.filename} misstates its size")
        stream.seek(0)
        return np.require(np.lib.format.read_array(stream, allow_pickle=False), requirements=["C", "A", "W"])


def _restore_schema(saved: dict[str, Any]) -> Schema:
    columns = tuple(Column(**{**column, "levels": tuple(column["levels"])}) for column in saved["columns"])
    for column in columns:
        require(isinstance(column.name, str | int) and column.kind in KINDS, "a column has no name or kind")
        require(type(column.origin) is int and abs(column.origin) < 2**94, "a column's origin is out of range")
        require(isinstance(column.time_zone, str | None), "a time zone is not text")
        require(all(isinstance(level, str | int | float) for level in column.levels), "a level is not a plain value")
        require(column.kind in ("category", "ordered") or not column.levels, "a number has levels")
    require(len({column.name for column in columns}) == len(columns), "two columns share a name")
    return Schema(columns, bool(saved["named"]))
