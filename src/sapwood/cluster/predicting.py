"""A model's predictions for a Dask collection, as another one."""

import copy
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import numpy as np

from sapwood.cluster import is_dask
from sapwood.cluster.frames import head_of, whole_rows


def predict_lazily(model: Any, method: str, X: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Return an array for an array, and for a frame a Series or a DataFrame with its index.

    An argument that is a Dask collection too, such as an offset, goes along with the rows.
    """
    model = copy.copy(model)
    model.n_jobs = model.n_jobs or 1  # Dask runs several partitions at a time
    given = dict(enumerate(args)) | options
    by_row = {place: value for place, value in given.items() if is_dask(value)}
    call = partial(_call, getattr(model, method), {**given, **dict.fromkeys(by_row)}, list(by_row))
    X = whole_rows(X)
    empty = call(head_of(X), *[np.empty(0)] * len(by_row))  # which also finds a missing column at once
    if hasattr(X, "columns"):
        labelled = partial(_labelled, model.classes_ if method == "predict_proba" else None)
        meta, lazy_call = labelled(lambda _: empty, X._meta), dask.delayed(call, name=_new_key())
        return X.map_partitions(partial(_on_frame, labelled), lazy_call, *by_row.values(), meta=meta)
    import dask.array as da

    indexed = [item for vector in by_row.values() for item in (vector, "i")]
    outputs = {"new_axes": {"k": empty.shape[1]}} if empty.ndim == 2 else {}
    return da.blockwise(call, "ik"[: empty.ndim], X, "ij", *indexed, concatenate=True, meta=empty, **outputs)


def _new_key() -> str:
    return f"sapwood-model-{uuid.uuid4().hex}"


def _call(method: Any, given: dict[Any, Any], places: list[Any], X: Any, *vectors: Any) -> np.ndarray:
    given = given | dict(zip(places, vectors, strict=True))
    args = [given.pop(place) for place in list(given) if isinstance(place, int)]
    return method(X, *args, **given)


def _on_frame(labelled: Any, part: Any, call: Any, *vectors: Any) -> Any:
    return labelled(call, part, *vectors)


def _labelled(columns: Any, call: Any, part: Any, *vectors: Any) -> Any:
    import pandas as pd

    values = call(part, *vectors)
    if values.ndim == 2:
        return pd.DataFrame(values, part.index, columns)
    return pd.Series(values, part.index, object if values.dtype.kind in "OU" else None, "prediction")
