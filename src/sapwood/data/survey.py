"""The schema of a table in parts, which is that of the same table in memory.

A column of plain numbers needs no more than a look at each part. Any other is put together, a few at a time.
"""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sapwood.data.frames import Frame, fits_float
from sapwood.data.parts import PartedFrame
from sapwood.data.schema import Column, Schema
from sapwood.kernels.threads import spans

_CELLS_AT_ONCE = 1 << 24


def infer_schema(frame: Frame | PartedFrame, categorical: Any = None) -> Schema:
    if isinstance(frame, Frame):
        return Schema.infer(frame, categorical)
    outline = Schema.infer(Frame(frame.head), categorical)
    columns, chosen = list(map(Column, outline.names)), outline.select(categorical, "categorical_features")
    others = sorted(chosen.union(*frame.parts().map(_not_plain)))
    for start, stop in spans(len(others), max(1, _CELLS_AT_ONCE // frame.n_rows)):
        some = others[start:stop]
        found = frame.parts(some).reduce(partial(_infer, frame.join, [(outline.names[j], j in chosen) for j in some]))
        for j, column in zip(some, found, strict=True):
            columns[j] = column
    return Schema(tuple(columns), outline.named)


def _not_plain(part: Any) -> list[int]:
    frame = Frame(part)
    return [] if frame.matrix is not None else [j for j in range(frame.n_columns) if not _is_plain(frame.values(j))]


def _is_plain(values: Any) -> bool:
    return fits_float(values) if isinstance(values, np.ndarray) else pa.types.is_floating(values.type)


def _infer(join: Any, wanted: list[tuple[str | int, bool]], parts: list[Any]) -> list[Column]:
    frame = Frame(join(parts))
    return [Column.infer(name, frame, j, as_category) for j, (name, as_category) in enumerate(wanted)]
