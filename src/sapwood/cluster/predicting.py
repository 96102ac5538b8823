"""A model's predictions for a Dask collection, as another one."""

import copy
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from sapwood.cluster.frames import head_of, whole_rows
from sapwood.data.frames import is_dask


class _Call:
    """A method of a model, for any part of a table. An argument that is a Dask collection goes along with the rows."""

    def __init__(self, model: Any, method: str, args: Sequence[Any], options: dict[str, Any]) -> None:
        self._model, self._method, self._count = copy.copy(model), method, len(args)
        self._model.n_jobs = model.n_jobs or 1  # Dask runs several partitions at a time
        self._names = list(options)
        self._given = [... if is_dask(value) else value for value in (*args, *options.values())]

    def on_array(self, part: Any, *by_row: Any) -> np.ndarray:
        shares = iter(by_row)
        given = [next(shares) if value is ... else value for value in self._given]
        options = dict(zip(self._names, given[self._count :], strict=True))
        return getattr(self._model, self._method)(part, *given[: self._count], **options)

    def on_frame(self, part: pd.DataFrame, *by_row: Any) -> pd.DataFrame | pd.Series:
        values = self.on_array(part, *by_row)
        if values.ndim == 2:
            return pd.DataFrame(values, part.index, self._model.classes_ if self._method == "predict_proba" else None)
        return pd.Series(values, part.index, object if values.dtype.kind in "OU" else None, "prediction")


def predict_lazily(model: Any, method: str, X: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Return an array for an array, and for a frame a Series or a DataFrame with its index.

    The call is first made on no rows, which gives the result's shape and finds a missing column at once.
    """
    X, call = whole_rows(X), _Call(model, method, args, options)
    by_row = [value for value in (*args, *options.values()) if is_dask(value)]
    no_rows = head_of(X), *[np.empty(0)] * len(by_row)
    if hasattr(X, "columns"):
        once = dask.delayed(call, traverse=False)  # in the graph, however many the partitions
        return X.map_partitions(_on_frame, once, *by_row, meta=call.on_frame(*no_rows))
    empty, indexed = call.on_array(*no_rows), [item for vector in by_row for item in (vector, "i")]
    axes, outputs = ("ik", {"k": empty.shape[1]}) if empty.ndim == 2 else ("i", None)
    return da.blockwise(call.on_array, axes, X, "ij", *indexed, concatenate=True, meta=empty, new_axes=outputs)


def _on_frame(part: pd.DataFrame, call: _Call, *by_row: Any) -> pd.DataFrame | pd.Series:
    return call.on_frame(part, *by_row)
