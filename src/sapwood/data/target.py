"""What comes beside the table: the target, the weights and the groups."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from sapwood.errors import InputError

MAX_CLASSES = 10_000
_LARGEST_TARGET = 1e70  # sums of squares of squares must stay finite


def as_vector(values: Any, n_rows: int, what: str) -> np.ndarray:
    """Return one value for each row as a NumPy array."""
    vector = np.asarray(values)
    if hasattr(values, "iloc") and not vector.flags.writeable:
        with suppress(ValueError):  # nothing writes to this view, but kernels would otherwise need a copy
            vector = vector.view()
            vector.flags.writeable = True
    if np.ma.is_masked(values):
        vector = np.array(values.tolist(), object)
    elif vector.dtype.kind == "T" or (vector.dtype.kind == "U" and not isinstance(values, np.ndarray)):
        vector = np.asarray(values, object)  # as text, a list's NaN would be the label "nan"
    if vector.ndim == 2 and vector.shape[1] == 1 and what == "y":
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Its one column is the target."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{what} should be a 1d array, with one value for each row, but its shape is {vector.shape}.")
    if vector.size != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {what} has {vector.size:,}: inconsistent numbers of samples.")
    if vector.dtype.kind == "c":
        raise InputError(f"Complex data not supported: see {what}.")
    return vector


def as_numbers(vector: np.ndarray, what: str) -> np.ndarray:
    """Return finite floats, or name the first row that has none."""
    if vector.dtype.kind not in "fiub":
        _refuse_missing(vector, what)
    if vector.dtype.kind in "mM":
        raise InputError(f"{what} holds times. Turn them into numbers, such as days.")
    try:
        numbers = vector.astype(np.float64, "C", copy=not vector.flags.behaved)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must hold numbers: {error}") from None
    if numbers.size and not -_LARGEST_TARGET <= numbers.min() <= numbers.max() <= _LARGEST_TARGET:
        _refuse_missing(vector, what)
        row = np.argmin(np.abs(numbers) <= _LARGEST_TARGET)
        raise InputError(f"{what} is {numbers[row]} in row {row}. Infinity, or a size past 1e70, cannot be used.")
    return numbers


def as_target(vector: np.ndarray) -> np.ndarray:
    """Return a regressor's target."""
    try:
        return as_numbers(vector, "y")
    except InputError as error:
        raise InputError(f"{error}{'. For classes, use a classifier.' * isinstance(vector[0], str)}") from None


def as_weights(weights: Any, n_rows: int) -> np.ndarray:
    numbers = as_numbers(as_vector(weights, n_rows, "sample_weight"), "sample_weight")
    if (numbers < 0).any():
        raise InputError(f"sample_weight is negative in row {np.argmax(numbers < 0)}.")
    return numbers


def as_labels(vector: np.ndarray, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values in order, and each row's position among them."""
    if vector.dtype.kind in "iub" and vector.size and 0 <= vector.min() <= vector.max() < MAX_CLASSES:
        numbers = vector.astype(np.intp, copy=False)  # counting is four times as fast as sorting and searching
        is_used = np.zeros(numbers.max() + 1, bool)
        is_used[numbers] = True
        return is_used.nonzero()[0].astype(vector.dtype), (is_used.cumsum() - 1).take(numbers)
    _refuse_missing(vector, what)
    try:
        if vector.dtype.kind != "O":
            labels = np.unique(vector)
            return labels, np.searchsorted(labels, vector)
        import pandas as pd

        positions, found = pd.factorize(vector)
        order = np.argsort(found)
        return found[order], np.argsort(order)[positions]
    except TypeError:
        raise InputError(f"{what} mixes kinds of value, such as text and numbers.") from None


def as_classes(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, positions = as_labels(vector, "y")
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f" and (as_numbers(vector, "y") % 1).any():
        raise InputError("Unknown label type: y is continuous. Use a regressor, or turn the labels into text.")
    if classes.size > MAX_CLASSES:
        raise InputError(f"y has {classes.size:,} classes, and the limit is {MAX_CLASSES:,}.")
    return classes, positions


def class_positions(vector: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position among known classes, as a float."""
    labels, positions = as_labels(vector, "y")
    known = {label: position for position, label in enumerate(classes.tolist())}
    for label in labels.tolist():
        if label not in known:
            raise InputError(f"y holds the class {label!r}, which the model was not fitted on.")
    return np.array([known[label] for label in labels.tolist()], float)[positions]


def class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each class's weight. ``"balanced"`` gives all classes the same total."""
    if class_weight == "balanced":
        totals = np.bincount(y, weight, classes.size)
        return np.divide(1, totals, out=np.zeros(classes.size), where=totals > 0)
    labels = list(classes) if classes.dtype.kind in "mM" else classes.tolist()  # nanoseconds would become integers
    named = {labels.index(label): weight for label, weight in class_weight.items() if label in labels}
    if len(named) < min(len(class_weight), len(labels)):  # a fold may lack a class
        unknown = next(label for label in class_weight if label not in labels)
        raise InputError(f"class_weight names {unknown!r}, which is not a class of y.")
    weights = as_numbers(np.array([named.get(at, 1) for at in range(len(labels))]), "class_weight")
    if (weights < 0).any():
        raise InputError("class_weight cannot be negative.")
    return weights


def _refuse_missing(vector: np.ndarray, what: str) -> None:
    if vector.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(vector)
    else:
        missing = vector != vector
    if missing.any():
        where = f"in {missing.sum():,} rows, first in row {missing.argmax()}"
        raise InputError(f"{what} is missing (NaN) {where}. Drop those rows, or fill them in.")
