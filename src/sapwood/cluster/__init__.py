"""Fitting on a Dask cluster. This file is all that is imported until a Dask collection turns up.

``frames`` leaves a table's partitions on their workers, as the ``parts`` that the rest of the library knows.
``boosting`` and ``forests`` run the local kernels there, and ``workers`` outlives the loss of one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from sapwood.data.frames import is_dask
from sapwood.data.parts import PartedFrame
from sapwood.extras import import_extra

F = TypeVar("F", bound=Callable[..., Any])


def place(X: Any, *vectors: Any) -> tuple[Any, ...]:
    """Return a Dask table as parts on the active cluster, and the vectors by row in memory. Others stay as they are."""
    if not is_dask(X):
        return X, *vectors
    from sapwood.cluster.frames import place_collections

    return place_collections(X, *vectors)


@contextmanager
def connect(address: str) -> Iterator[Callable[[Any], PartedFrame]]:
    """Connect to a scheduler, and yield the function that sends a table to its workers."""
    for package in ("distributed", "dask.dataframe"):
        import_extra(package, "dask")
    from sapwood.cluster.frames import send_table
    from sapwood.cluster.workers import Workers

    workers = Workers.at(address)
    with workers.client:
        yield partial(send_table, workers)


def by_partition(method: F) -> F:
    """Make a model's method of ``X`` lazy for a Dask collection, and take it to the parts of a table in parts."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *args: Any, **options: Any) -> Any:
        if type(X) is np.ndarray and not args and not options:  # the checks below are a tenth of a one-row call
            return method(model, X)
        if isinstance(X, PartedFrame):
            own = getattr(model, method.__name__)
            return np.concatenate([*X.parts().map(lambda part: own(part, *args, **options))])
        if not is_dask(X):
            return method(model, X, *args, **options)
        from sapwood.cluster.predicting import predict_lazily

        return predict_lazily(model, method.__name__, X, args, options)

    return cast(F, dispatch)
