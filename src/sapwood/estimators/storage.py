"""Saving and loading whole estimators."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

import sapwood
from sapwood.data.fingerprint import is_fingerprint
from sapwood.data.target import MAX_CLASSES, as_classes
from sapwood.estimators.base import Classifier, Estimator
from sapwood.estimators.notes import check_notes
from sapwood.estimators.parameters import NONE, TEXT, check, count
from sapwood.model.checks import require, require_vector
from sapwood.model.file import reading_model, write_model

_NAMES = [family + task for family in ("Tree", "Forest", "Boost") for task in ("Regressor", "Classifier")]


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    ensemble = model._model
    model._check_parameters()  # as load will
    check_notes(model.notes_)
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _NAMES)
    defaults = getattr(sapwood, name)().get_params()
    given = {key: getattr(model, key) for key in defaults}
    if hasattr(given.get("monotonic_cst"), "items"):  # a Series goes by its index here
        given["monotonic_cst"] = dict(given["monotonic_cst"])
    content = {
        "written_by": sapwood.__version__,
        "estimator": name,
        "parameters": {key: _as_data(given[key], default) for key, default in defaults.items()},
        "classes": getattr(model, "classes_", None),
        "fitted": {key.strip("_"): value for key, value in model._to_save().items()},
    }
    write_model(path, ensemble, content)


def _as_data(value: Any, default: Any) -> Any:
    """A splitter, a generator or a function is code, which a file cannot hold: the default takes its place."""
    if isinstance(value, str | int | float | np.generic | np.ndarray | None):
        return value
    if hasattr(value, "__len__") and hasattr(value, "__iter__"):
        return dict(value) if isinstance(value, Mapping) else [_as_data(item, None) for item in value]
    return default


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model. The file holds no code and is checked, so it is safe to open whoever wrote it."""
    with reading_model(path) as (ensemble, content):
        require(content["estimator"] in _NAMES, "it holds no known estimator")
        kind = getattr(sapwood, content["estimator"])
        for name in content["parameters"].keys() - kind._get_param_names():
            raise ValueError(f"this sapwood, {sapwood.__version__}, has no parameter {name!r}; a newer one may")
        model = kind(**content["parameters"])
        model._check_parameters()
        fitted = {"has_offset": False, **content["fitted"]}  # which release 0.1.0 did not record
        model.__dict__.update({name: fitted[name.strip("_")] for name in model._saved}, ensemble_=ensemble)
        n_classes = 0
        if isinstance(model, Classifier):
            model.classes_ = _checked_classes(content["classes"])
            n_classes = model.classes_.size
        require(ensemble.n_outputs == (n_classes if n_classes > 2 else 1), "its outputs do not match its classes")
        require((ensemble.link in ("shares", "logit")) == (n_classes > 0), "its link does not suit its task")
        require_vector(model._fingerprint, np.int64, None, "the fingerprint")
        require(is_fingerprint(model._fingerprint), "its fingerprint is wrong")
        for name, allowed in {"seed_": count(0, 2**63 - 1), "target_name_": TEXT | NONE}.items():
            check(name, getattr(model, name), allowed)
        check_notes(model.notes_)
        model._restore()
    return model


def _checked_classes(classes: np.ndarray) -> np.ndarray:
    require(classes.ndim == 1 and 0 < classes.size <= MAX_CLASSES, "it has too few or too many classes")
    require(classes.dtype.kind in "biufmMOSU" and np.array_equal(as_classes(classes)[0], classes), "a class is wrong")
    return classes
