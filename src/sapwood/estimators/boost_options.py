"""From a boosted model's parameters to what the engine takes."""

from typing import Any

import numpy as np

from sapwood.data.schema import Schema
from sapwood.data.training import Training
from sapwood.engine.boost import losses
from sapwood.engine.boost.stopping import Metric
from sapwood.errors import InputError
from sapwood.estimators.parameters import count_columns
from sapwood.model.links import respond

REGRESSION_LOSSES = {
    kind.name: kind
    for kind in (
        *(losses.SquaredError, losses.AbsoluteError, losses.Huber, losses.Quantile),
        *(losses.Poisson, losses.Gamma, losses.Tweedie),
    )
}
_LOSS_PARAMETERS = {"quantile": "quantile", "huber": "huber_delta", "tweedie": "tweedie_power"}
_SETTINGS = {
    "max_leaf_nodes": ("max_leaves", int),
    "max_depth": ("max_depth", int),
    "min_samples_leaf": ("min_rows", int),
    "l2_regularization": ("l2", float),
    "subsample": ("subsample", float),
    "max_features_per_node": ("node_share", float),
}


def refuse_idle_parameters(model: Any, has_eval_set: bool) -> None:
    auto = model.n_estimators == "auto"
    needs = {
        "cv": (auto and not has_eval_set, 'n_estimators="auto" and no eval_set'),
        "metric": (auto or has_eval_set, 'n_estimators="auto" or an eval_set'),
        "early_stopping_rounds": (not auto and has_eval_set, "a count for n_estimators and an eval_set"),
        "warm_start": (not auto, "a count for n_estimators"),
    }
    for name, (is_met, words) in needs.items():
        if not is_met and getattr(model, name) is not None and getattr(model, name) is not False:
            raise InputError(f"{name} has no effect here: it needs {words}.")


def choose_loss(model: Any, training: Training) -> losses.Loss:
    for name, parameter in _LOSS_PARAMETERS.items():
        if getattr(model, parameter, None) is not None and model.loss != name:
            raise InputError(f"{parameter} has no effect unless loss={name!r}.")
    if callable(model.loss):
        if training.n_classes > 2:
            raise InputError("A loss function of your own works for numbers and for two classes, not for more.")
        return (losses.CustomLogit if training.n_classes else losses.Custom)(model.loss)
    if training.n_classes:
        return losses.Softmax(training.n_classes) if training.n_classes > 2 else losses.Logistic()
    value = getattr(model, _LOSS_PARAMETERS.get(model.loss, ""), None)
    if model.loss == "huber" and value is None:
        value = losses.Huber.usual_delta(training.y)
    kind: Any = REGRESSION_LOSSES[model.loss]
    return kind() if value is None else kind(float(value))


def given_settings(model: Any, n_columns: int) -> dict[str, Any]:
    """Return the engine's settings that the user has set."""
    given = {
        setting: kind(getattr(model, name))
        for name, (setting, kind) in _SETTINGS.items()
        if getattr(model, name) is not None
    }
    if model.max_features is not None:
        given["tree_share"] = count_columns(model.max_features, n_columns) / n_columns
    return given


def monotone_directions(constraints: Any, training: Training) -> np.ndarray:
    schema = training.schema
    directions = np.zeros(len(schema.columns), np.int64)
    if constraints is None:
        return directions
    if not hasattr(constraints, "items"):
        if len(constraints) != directions.size:
            raise InputError(f"monotonic_cst has {len(constraints)} entries for {directions.size} columns.")
        constraints = dict(zip(schema.names, constraints, strict=True))
    for name, direction in constraints.items():
        j = schema.index(name, "monotonic_cst")
        if direction not in (-1, 0, 1):
            raise InputError(f"monotonic_cst must be 1, -1 or 0 for column {name!r}, not {direction!r}.")
        if direction and schema.n_levels[j]:
            raise InputError(f"monotonic_cst: the levels of column {name!r} have no order.")
        directions[j] = direction
    if directions.any() and training.n_classes > 2:
        raise InputError("monotonic_cst needs a number or two classes as the target.")
    return directions


def interaction_groups(constraints: Any, schema: Schema) -> np.ndarray:
    """Return, by group and column, which may share a branch. The columns that no group names form one more."""
    if constraints is None:
        return np.zeros((0, len(schema.columns)), np.uint8)
    groups = np.zeros((len(constraints) + 1, len(schema.columns)), np.uint8)
    for group, columns in zip(groups, constraints, strict=False):
        group[list(schema.select(columns, "interaction_cst"))] = 1
    groups[-1] = ~groups.any(axis=0)
    return groups


def stopping_metric(metric: Any, link: str, y: np.ndarray, weight: np.ndarray, n_classes: int) -> Metric | None:
    """Return a scorer's name, or a function of targets and predictions, as a loss of held-out rows."""
    if metric is None:
        return None
    if callable(metric):
        return lambda rows, raw: float(metric(y[rows], respond(link, raw)))
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.metrics import get_scorer, get_scorer_names

    if metric not in get_scorer_names():
        raise InputError(f"metric {metric!r} is not the name of a scikit-learn scorer.")
    echo = DummyClassifier() if n_classes else DummyRegressor()  # a scorer asks a model: this one returns its input
    echo.classes_, echo.predict_proba = np.arange(max(n_classes, 2)), _named("predict_proba", lambda given: given)
    echo.predict = _named("predict", lambda given: given.argmax(axis=1) if n_classes else given)
    scorer, weighted = get_scorer(metric), (weight != 1).any()

    def loss(rows: np.ndarray, raw: np.ndarray) -> float:
        try:
            return -scorer(echo, respond(link, raw), y[rows], **{"sample_weight": weight[rows]} if weighted else {})
        except (ValueError, AttributeError, TypeError) as error:
            raise InputError(f"metric {metric!r} cannot score these rows: {error}") from None

    return loss


def _named(name: str, function: Any) -> Any:
    function.__name__ = name
    return function
