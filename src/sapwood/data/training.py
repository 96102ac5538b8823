"""A table, its target and its weights, checked and turned into numbers."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from sapwood.data.codes import Codes, make_codes, pad
from sapwood.data.copies import find_copies
from sapwood.data.folds import Fold, given_folds, shuffled_folds
from sapwood.data.parts import as_frame
from sapwood.data.schema import Schema
from sapwood.data.survey import infer_schema
from sapwood.data.table import Table
from sapwood.data.target import as_classes, as_labels, as_target, as_vector, as_weights, class_positions, class_weights
from sapwood.errors import InputError
from sapwood.kernels.memory import constant, require_memory

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 1_000_000


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of positive weight. Several models can be fitted on one, and then share its codes."""

    schema: Schema
    table: Table
    y: np.ndarray  # floats; a class is its position in `classes`
    weight: np.ndarray  # with mean 1; a broadcast 1 if none were given
    classes: np.ndarray | None
    groups: np.ndarray | None  # numbered from 0
    kept: np.ndarray  # a mask of these rows among those given
    target_name: str | None
    _codes: dict[int | None, Codes] = field(default_factory=dict, init=False)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else self.classes.size

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @cached_property
    def together(self) -> np.ndarray | None:
        """The groups of rows that are held out as one: those given or, in a padded table, each row and its copies."""
        if self.groups is not None:
            return self.groups
        return find_copies(self.table, self.y, self.classes is not None, self.weight)

    def codes(self, max_bins: int | None, threads: int) -> Codes:
        max_bins = None if max_bins is None else int(max_bins)
        if max_bins not in self._codes:
            self._codes[max_bins] = make_codes(self.table, self.schema.n_levels, max_bins, threads)
        return self._codes[max_bins]

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Return values of these rows as values of the rows given, with ``fill`` for those of weight zero."""
        if self.kept.size == self.y.size:
            return values
        given = np.full((self.kept.size, *values.shape[1:]), fill, values.dtype)
        given[self.kept] = values
        return given

    def folds(self, cv: Any, seed: int) -> list[Fold]:
        """Return the folds that have rows on both sides. A table that is too small has none."""
        if isinstance(cv, Integral):
            strata = None if self.classes is None else self.y.astype(np.int16)
            folds = shuffled_folds(int(cv), self.y.size, seed, strata, self.together)
        else:
            groups = self.groups
            if groups is not None:  # a row of weight zero is a group of its own
                groups = np.where(self.kept, self.spread(groups, 0), -1 - np.arange(self.kept.size))
            given = given_folds(cv, self.spread(self.y, 0), groups)
            folds = [(train[self.kept], test[self.kept]) for train, test in given]
        folds = [(train, test) for train, test in folds if train.any() and test.any()]
        if not folds and not isinstance(cv, Integral):
            raise InputError("cv has no fold with both training rows and held-out rows.")
        return folds


def _check_size(n_rows: int, n_columns: int) -> None:
    shape = n_rows, n_columns
    if n_rows == 0:
        raise InputError(f"The table has no rows: found 0 sample(s) (shape={shape}).")
    if n_columns == 0:
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"The table has {count:,} {what}, and the limit is {limit:,}.")


def make_training(
    X: Any,
    y: Any,
    classify: bool,
    sample_weight: Any = None,
    groups: Any = None,
    class_weight: Any = None,
    categorical_features: Any = None,
    schema: Schema | None = None,
    classes: np.ndarray | None = None,
) -> Training:
    """``schema`` and ``classes`` are those of a model that is to be carried on."""
    frame = as_frame(X)
    n = frame.n_rows
    _check_size(n, frame.n_columns)
    if not frame.is_remote:
        require_memory(n * frame.n_columns, f"At a byte a cell, a table of {n:,} × {frame.n_columns:,}")
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    vector = as_vector(y, n, "y")
    weight = constant(np.float64(1), n) if sample_weight is None else as_weights(sample_weight, n)
    if classes is not None:
        target = class_positions(vector, classes).astype(np.intp)
    else:
        classes, target = as_classes(vector) if classify else (None, as_target(vector))
    if classes is not None and class_weight is not None:
        weight = weight * class_weights(class_weight, classes, target, weight)[target]
    kept = weight > 0
    n_kept = np.count_nonzero(kept)
    if not n_kept:
        raise InputError("Every row's weight is zero.")
    if groups is not None:
        groups = as_labels(as_vector(groups, n, "groups")[kept], "groups")[1]
    if n_kept < n:
        frame, target, weight = as_frame(frame.take(np.flatnonzero(kept))), target[kept], weight[kept]
    if sample_weight is not None or class_weight is not None:
        weight = np.maximum(weight / weight.max(), 1e-100)  # so that no row's weight rounds to zero
        weight /= weight.mean()
    schema = schema or infer_schema(frame, categorical_features)
    name = getattr(y, "name", None)
    target_name = name if isinstance(name, str) and name else None
    return Training(
        schema,
        schema.encode(frame),
        pad(target, float)[: target.size] if classify else target,
        weight,
        classes,
        groups,
        kept,
        target_name,
    )
