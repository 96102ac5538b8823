"""A table with its target, weights, groups and times, from which any rows can be taken to fit or to score."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.metrics import Truth
from sapwood.data.copies import find_copies
from sapwood.data.fingerprint import recognise, take_fingerprint
from sapwood.data.parts import as_frame
from sapwood.data.survey import infer_schema
from sapwood.data.target import as_classes, as_labels, as_numbers, as_vector, as_weights, class_positions
from sapwood.data.training import make_training
from sapwood.errors import InputError
from sapwood.estimators.boost_fitting import as_offset
from sapwood.estimators.parameters import check, one_of

_MOST_CODES, _ROWS_PER_CODE = 10, 5  # whole numbers are classes if they are this few and repeat this often


def infer_task(y: Any) -> str:
    """Return ``"classification"`` for text, booleans, categories and a few repeating whole numbers."""
    values = np.asarray(y).ravel()
    is_category = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    if is_category or pd.api.types.infer_dtype(values) in ("string", "boolean", "bytes", "mixed"):
        return "classification"
    distinct = as_numbers(pd.unique(values[~pd.isna(values)]), "y")
    is_few = distinct.size == 2 or 2 < distinct.size <= min(_MOST_CODES, values.size // _ROWS_PER_CODE)
    return "classification" if is_few and not (distinct % 1).any() else "regression"


@dataclass(frozen=True, eq=False)
class Problem:
    frame: Any  # a Frame, or one in parts
    y: np.ndarray  # floats; a class is its position in `classes`
    classes: np.ndarray | None
    name: Any  # of the target
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # numbered from 0
    time: np.ndarray | None = None  # as ranks
    offset: np.ndarray | None = None  # of a boosted model
    has_copies: bool = False  # whether the groups are rows and their copies

    @property
    def n_rows(self) -> int:
        return self.y.size

    @property
    def X(self) -> Any:
        return self.frame.source

    @property
    def labels(self) -> np.ndarray:
        """The target as it was given."""
        return self.y if self.classes is None else self.classes[self.y.astype(np.intp)]

    @property
    def target(self) -> pd.Series:
        labels = self.labels
        return pd.Series(labels, name=self.name, dtype=object if labels.dtype.kind in "OU" else None, copy=False)

    @property
    def weights(self) -> np.ndarray:
        """The weights with a greatest of 1, also where none were given."""
        return np.ones(self.n_rows) if self.weight is None else self.weight / (self.weight.max() or 1)

    @property
    def options(self) -> dict[str, Any]:
        """What ``fit`` needs besides the table."""
        return {} if self.offset is None else {"offset": self.offset}

    @property
    def truth(self) -> Truth:
        return Truth(self.y, self.weights, self.groups)

    @property
    def usable(self) -> np.ndarray:
        """The positions of the rows of positive weight."""
        return np.flatnonzero(self.weights).astype(np.int32)  # a hundred splits each keep a copy

    def take(self, rows: np.ndarray) -> "Problem":
        """Return the rows at these rising positions."""
        if rows.size == self.n_rows:
            return self
        vectors = {name: getattr(self, name) for name in ("y", "weight", "groups", "time", "offset")}
        taken = {name: vector[rows] for name, vector in vectors.items() if vector is not None}
        return replace(self, frame=as_frame(self.frame.take(rows)), **taken)

    def with_classes(self, classes: np.ndarray) -> "Problem":
        """Return the problem with its classes numbered within a longer list."""
        known: Any = self.classes
        positions = class_positions(known, classes)
        return replace(self, classes=classes, y=positions[self.y.astype(np.intp)])


def make_problem(
    X: Any, y: Any, task: str, sample_weight: Any = None, groups: Any = None, time: Any = None, offset: Any = None
) -> Problem:
    check("task", task, one_of("regression", "classification"))
    if groups is not None and time is not None:
        raise InputError("Rows are held out either by groups or by time. Give one of the two.")
    frame = as_frame(X)
    n = frame.n_rows
    if n == 0:
        raise InputError("The table has no rows.")
    labels = as_vector(y, n, "y")
    classes, target = as_classes(labels) if task == "classification" else (None, as_numbers(labels, "y"))
    weight = None if sample_weight is None else as_weights(sample_weight, n)
    if weight is not None and not weight.any():
        raise InputError("Every row's weight is zero.")
    ranks = _ranks(groups, n, "groups"), _ranks(_as_times(time), n, "time")
    offset = None if offset is None else as_offset(offset, n, 1 if classes is None else classes.size - 1)
    return Problem(frame, target.astype(float, copy=False), classes, getattr(y, "name", None), weight, *ranks, offset)


def with_test(problem: Problem, test: Any) -> tuple[Problem, Problem | None]:
    """Return a problem and its test rows, which are ``(X, y[, weights[, offsets]])``, with the same classes."""
    if test is None:
        return problem, None
    if not isinstance(test, tuple | list) or len(test) not in (2, 3, 4):
        raise InputError("test must be a pair (X, y), optionally followed by weights and offsets.")
    X, y, weight, offset = (*test, None, None)[:4]
    if (offset is None) != (problem.offset is None):
        raise InputError("test needs offsets, as its fourth item, just if the training rows have them.")
    rows = make_problem(X, y, "regression" if problem.classes is None else "classification", weight, offset=offset)
    if problem.classes is not None and rows.classes is not None:
        both = np.array([*problem.classes.tolist(), *rows.classes.tolist()], object)
        classes = as_labels(both, "y with the test rows' y")[0]
        problem, rows = problem.with_classes(classes), rows.with_classes(classes)
    training = make_training(problem.X, problem.y, False)
    seen = recognise(take_fingerprint(training), training.schema.encode(rows.frame), rows.y)
    if seen != "new":
        which = "The test rows are the" if seen == "training" else "Many of the test rows are also"
        raise InputError(f"{which} training rows, so they would flatter the model. Give others, or none.")
    return problem, rows


def _as_times(time: Any) -> Any:
    """Text would sort 10/1/2024 before 9/1/2024, so it must be in the one form that has a plain order."""
    if time is None or pd.api.types.infer_dtype(np.asarray(time).ravel()) != "string":
        return time
    try:
        return pd.to_datetime(np.asarray(time), format="ISO8601", utc=True).tz_localize(None)
    except ValueError:
        raise InputError("time holds text. Give numbers, dates, or text such as 2024-01-31.") from None


def _ranks(values: Any, n_rows: int, what: str) -> np.ndarray | None:
    return None if values is None else as_labels(as_vector(values, n_rows, what), what)[1]


def group_copies(problem: Problem, cv: Any = None) -> Problem:
    """Make each row and its copies a group, unless groups, times or the user's own folds part the rows."""
    if problem.groups is not None or problem.time is not None or not isinstance(cv, Integral | None):
        return problem
    try:
        table = infer_schema(problem.frame, None).encode(problem.frame)
    except InputError:  # another library's model may take columns that ours do not
        return problem
    groups = find_copies(table, problem.y, problem.classes is not None, problem.weights)
    return problem if groups is None else replace(problem, groups=groups, has_copies=True)
