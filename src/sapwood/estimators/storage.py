"""Saving and loading whole estimators."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

import sapwood
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier, Estimator
from sapwood.model.checks import require, require_vector
from sapwood.model.file import reading_model, write_model

_NAMES = [family + task for family in ("Tree", "Forest", "Boost") for task in ("Regressor", "Classifier")]


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    ensemble = model._model
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _NAMES)
    defaults = getattr(sapwood, name)().get_params()
    content = {
        "written_by": sapwood.__version__,
        "estimator": name,
        "parameters": {key: _as_data(getattr(model, key), default) for key, default in defaults.items()},
        "classes": getattr(model, "classes_", None),
        "fitted": {key.strip("_"): value for key, value in model._to_save().items()},
    }
    write_model(path, ensemble, content)


def _as_data(value: Any, default: Any) -> Any:
    """A splitter, a generator or a function is code, which a file cannot hold: the default takes its place."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | int | float | np.generic | np.ndarray | None):
        return value
    if hasattr(value, "__len__") and hasattr(value, "__iter__"):
        return [_as_data(item, None) for item in value]
    return default


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model. The file holds no code and is checked, so it is safe to open whoever wrote it."""
    with reading_model(path) as (ensemble, content):
        require(content["estimator"] in _NAMES, "it holds no known estimator")
        model = getattr(sapwood, content["estimator"])(**content["parameters"])
        model.__dict__.update({name: content["fitted"][name.strip("_")] for name in model._saved}, ensemble_=ensemble)
        n_classes = 0
        if isinstance(model, Classifier):
            model.classes_ = content["classes"]
            (n_classes,) = model.classes_.shape
            require(n_classes, "it has no classes")
        require(ensemble.n_outputs == (n_classes if n_classes > 2 else 1), "its outputs do not match its classes")
        require((ensemble.link in ("shares", "logit")) == (n_classes > 0), "its link does not suit its task")
        require_vector(model._fingerprint, np.int64, None, "the fingerprint")
        require(isinstance(model.notes_, dict) and type(model.seed_) is int and model.seed_ >= 0, "its notes are wrong")
        try:
            model._check_parameters()
        except InputError as error:
            raise ValueError(error) from None
        model._check_loaded()
    return model
