"""From Dask collections, or a table that the client has, to a table in parts on the cluster."""

import hashlib
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np

from sapwood.data.frames import Frame, is_dask
from sapwood.data.parts import Part, PartedFrame, Parts
from sapwood.errors import ClusterError, InputError

if TYPE_CHECKING:
    from sapwood.cluster.workers import Workers

_CHECKED_ROWS = 16  # of each partition


def place_collections(X: Any, *vectors: Any) -> tuple[Any, ...]:
    """Without a cluster, Dask computes them all into memory."""
    if (workers := _active_workers()) is None:
        return dask.compute(X, *vectors, traverse=False)
    from sapwood.cluster.parts import ClusterParts

    # In one go, so that a shuffle or a random draw in the graph gives the table and its target the same rows.
    X, *kept = dask.persist(whole_rows(X), *vectors, traverse=False)
    futures = workers.client.compute(list(np.ravel(X.to_delayed())))
    sources = [partial(_itself, future) for future in futures]
    sizes, marks = zip(*ClusterParts([Part(0, source) for source in sources], workers).map(_describe), strict=True)
    fetched = [workers.results([workers.client.compute(v)])[0] if is_dask(v) else v for v in kept]
    parts = ClusterParts(list(map(Part, sizes, sources)), workers).map(_unchanged, marks)
    return PartedFrame(head_of(X), parts, _join), *fetched


def send_table(workers: "Workers", X: Any) -> PartedFrame:
    """Return a pandas frame, or a file's parts, as parts on the cluster."""
    from sapwood.cluster.parts import ClusterParts

    if isinstance(X, PartedFrame):
        return PartedFrame(X.head, ClusterParts.sent(X.parts(), workers), X.join)
    return PartedFrame(X[:0], ClusterParts.sent(Parts.of(X, len(X)), workers), _join)


def whole_rows(X: Any) -> Any:
    """Return a Dask table whose blocks each have all the columns."""
    if getattr(X, "ndim", None) != 2:
        raise InputError(f"X must have rows and columns, which this Dask {type(X).__name__} has not.")
    return X if hasattr(X, "columns") else X.rechunk({1: -1})


def head_of(X: Any) -> Any:
    """Return a table of no rows that has the columns of a Dask one."""
    from dask.dataframe.utils import strip_unknown_categories

    return strip_unknown_categories(X._meta) if hasattr(X, "columns") else np.empty((0, X.shape[1]), X.dtype)


def _active_workers() -> "Workers | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    from sapwood.cluster.workers import Workers

    try:
        return Workers(default_client())
    except ValueError:
        return None


def _itself(value: Any) -> Any:
    return value


def _join(parts: list[Any]) -> Any:
    """Join parts as Dask's ``compute`` does, which unites the levels of categories."""
    from dask.array.core import concatenate_lookup
    from dask.dataframe.dispatch import concat

    if hasattr(parts[0], "columns"):
        return concat([part for part in parts if len(part)] or parts[:1])
    return concatenate_lookup.dispatch(type(parts[0]))(parts, axis=0)


def _describe(part: Any) -> tuple[int, bytes]:
    """Return a partition's length, and a hash of that and of a few of its rows."""
    frame = Frame(part)
    some = frame.take(np.arange(0, frame.n_rows, 1 + frame.n_rows // _CHECKED_ROWS))
    cells = np.asarray(some.toarray() if frame.is_sparse else some, object).tolist()
    return frame.n_rows, hashlib.sha256(repr((frame.n_rows, cells)).encode()).digest()


def _unchanged(part: Any, mark: bytes) -> Any:
    if _describe(part)[1] != mark:
        raise ClusterError(
            "A worker was lost, and Dask rebuilt its partition with other rows than before. The table's graph must "
            "give the same rows each time: seed what is random in it, or write the table to a file first."
        )
    return part
