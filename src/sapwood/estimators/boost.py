"""Gradient boosting."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sapwood.cluster import by_partition
from sapwood.data.training import Training
from sapwood.engine.boost.inputs import MAX_BINS
from sapwood.errors import InputError
from sapwood.estimators import parameters as allow
from sapwood.estimators.base import Classifier, Estimator, Regressor
from sapwood.estimators.boost_fitting import as_offset, boost, calibrate_intervals, pose
from sapwood.estimators.boost_options import REGRESSION_LOSSES
from sapwood.estimators.intervals import restore_calibration
from sapwood.estimators.parameters import NONE, Allowed
from sapwood.model.checks import require, require_array, require_vector
from sapwood.model.stages import staged_responses

if TYPE_CHECKING:
    import pandas as pd

MAX_ROUNDS, MAX_LEAVES = 10_000_000, 32_768


class Boost(Estimator):
    """A sum of small trees, each fitted to the gradient of the loss so far.

    With a count of rounds, the parameters left at ``None`` take the plain values in brackets. With ``"auto"`` the
    model chooses them, and obeys the rest.

    Args:
        n_estimators: ``"auto"`` for the self-tuning model, or a count of rounds for one plain model.
        learning_rate: The share of each tree that is added (0.1).
        max_leaf_nodes: The leaves of a tree, grown best first (31). R's ``interaction.depth`` + 1.
        max_depth: The most splits from the root to a leaf (no limit).
        min_samples_leaf: The fewest rows in a leaf (20).
        subsample: The chance of each row to be used in a round (1).
        max_features: The columns drawn for each tree: a count, a share, ``"sqrt"`` or ``"log2"`` (all).
        max_features_per_node: The chance of each of those to be tried at a node (1).
        l2_regularization: Added to a leaf's sum of hessians, with the weights scaled to mean 1 (0).
        max_bins: The most bins of a column, up to 255 (255).
        loss: ``"squared_error"``, ``"absolute_error"``, ``"huber"``, ``"quantile"``, ``"poisson"``, ``"gamma"``
            or ``"tweedie"``; for classes ``"log_loss"``. Or ``function(y, raw)``, returning gradient and hessian.
        quantile: Of the quantile loss (0.5).
        huber_delta: Where the Huber loss turns linear (1.345 robust standard deviations of the target).
        tweedie_power: From 1, Poisson, to 2, gamma (1.5).
        monotonic_cst: ``{column: 1 or -1}``: the prediction never falls, or never rises, along the column.
        interaction_cst: Lists of columns that may share a branch. Unlisted columns form one more list.
        cv: The automatic model's folds: a count, a splitter, or a fold id for each row.
        metric: What decides when to stop, in place of the loss: a scikit-learn scorer's name, or
            ``function(y, prediction)`` for which lower is better. Classes are passed as positions.
        early_stopping_rounds: A plain model stops after this many rounds without a new best on ``eval_set``.
        callback: Called as ``callback(round, train_loss, validation_loss)``. Returning true ends the fit.
        warm_start: A plain model's next fit keeps its trees, and adds rounds up to ``n_estimators``.

    Attributes:
        n_estimators_: The rounds in the model. A round may have a tree for each fold or each class.
        round_ends_: The number of trees up to the end of each round.
        learning_rate_: The rate of the first round.
        history_: The loss per row after each round, on the training rows and on any that were held out.
        held_out_prediction_: The automatic model's out-of-fold prediction, or class probabilities, for each
            training row; NaN for a row never held out. ``None`` without folds.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_estimators": allow.AUTO | allow.count(1, MAX_ROUNDS),
        "learning_rate": allow.POSITIVE | NONE,
        "max_leaf_nodes": allow.count(2, MAX_LEAVES) | NONE,
        "min_samples_leaf": allow.count(1) | NONE,
        "subsample": allow.SHARE | NONE,
        "max_features": allow.COLUMNS,
        "max_features_per_node": allow.SHARE | NONE,
        "l2_regularization": allow.NOT_NEGATIVE | NONE,
        "max_bins": allow.count(2, MAX_BINS) | NONE,
        "quantile": allow.number("a number between 0 and 1", lambda v: 0 < v < 1) | NONE,
        "huber_delta": allow.POSITIVE | NONE,
        "tweedie_power": allow.number("a number from 1 to 2", lambda v: 1 <= v <= 2) | NONE,
        "monotonic_cst": allow.MAPPING | allow.LIST | NONE,
        "interaction_cst": allow.LIST | NONE,
        "cv": allow.FOLDS | NONE,
        "metric": allow.TEXT | allow.FUNCTION | NONE,
        "early_stopping_rounds": allow.count(1) | NONE,
        "callback": allow.FUNCTION | NONE,
        "warm_start": allow.FLAG,
    }
    _saved = (*Estimator._saved, "learning_rate_", "round_ends_", "held_out_prediction_", "_history", "_calibration")
    _saved += ("has_offset_",)

    round_ends_: np.ndarray
    learning_rate_: float
    has_offset_: bool
    held_out_prediction_: np.ndarray | None
    _history: np.ndarray
    _calibration: Any

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        learning_rate: float | None = None,
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        subsample: float | None = None,
        max_features: Any = None,
        max_features_per_node: float | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = None,
        loss: Any = "squared_error",
        quantile: float | None = None,
        huber_delta: float | None = None,
        tweedie_power: float | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        cv: Any = None,
        metric: Any = None,
        early_stopping_rounds: int | None = None,
        callback: Any = None,
        warm_start: bool = False,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, eval_set: Any = None, offset: Any = None
    ) -> Self:
        """Fit to a table as it comes.

        Args:
            groups: Keeps a group's rows in one fold.
            eval_set: ``(X, y)``, ``(X, y, weight)`` or ``(X, y, weight, offset)`` to validate on, in place of folds.
            offset: Added to each row's raw prediction, such as the log of its exposure. ``predict`` takes one too.
        """
        return self.fit_prepared(self.prepare(X, y, sample_weight, groups), eval_set=eval_set, offset=offset)

    @property
    def _carries_on(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _fit(self, training: Training, seed: int, eval_set: Any = None, offset: Any = None) -> dict[str, Any]:
        problem = pose(self, training, eval_set, offset)
        if problem.earlier_rounds == self.n_estimators:
            return {}
        result = boost(self, problem, seed, self._threads)
        held_out = None
        if self.n_estimators == "auto" and eval_set is None:
            held_out = self._by_given_row(training, result.model.respond(result.held_out))
        history, round_ends = result.history, result.round_ends
        if problem.earlier:
            history = np.vstack([self._history, history])
            round_ends = np.concatenate([self.round_ends_, self.round_ends_[-1] + round_ends])
        return {
            "ensemble_": result.model,
            "learning_rate_": result.rate,
            "round_ends_": round_ends,
            "held_out_prediction_": held_out,
            "has_offset_": bool(problem.offset.any()),
            "_history": history,
            "_calibration": None if training.n_classes else calibrate_intervals(problem, result, seed),
        }

    def _restore(self) -> None:
        require_vector(self.round_ends_, np.int64, None, "the list of rounds")
        require_array(self._history, np.float64, (self.round_ends_.size, 3), "the history")
        require(not np.isnan(self._history[:, 0]).all(), "the history has no training loss")
        is_rising = (np.diff(self.round_ends_, prepend=0) > 0).all()
        require(is_rising and self.round_ends_[-1] == self.ensemble_.trees.n_trees, "the rounds do not match the trees")
        require(self.ensemble_.link != "shares" and self.ensemble_.divisor == 1, "its trees are not boosted")
        require(isinstance(self.has_offset_, bool), "has_offset is not true or false")
        allow.check("learning_rate_", self.learning_rate_, allow.POSITIVE)
        if self.held_out_prediction_ is not None:
            self._require_training_predictions(self.held_out_prediction_)
        self._calibration = restore_calibration(self._calibration, self.schema_)

    @property
    def n_estimators_(self) -> int:
        self._require_fitted()
        return len(self._history)

    @property
    def history_(self) -> "pd.DataFrame":
        import pandas as pd

        history = {"round": np.arange(1, self.n_estimators_ + 1)}
        history |= zip(("train_loss", "validation_loss", "validation_metric"), self._history.T, strict=True)
        return pd.DataFrame(history).dropna(axis=1, how="all")

    def truncate(self, n_estimators: int) -> Self:
        """Return the model of the first rounds."""
        allow.check("n_estimators", n_estimators, allow.count(1, self.n_estimators_))
        shorter = copy.copy(self)
        shorter.ensemble_ = self.ensemble_.part(0, int(self.round_ends_[n_estimators - 1]))
        shorter._history, shorter.notes_, shorter.held_out_prediction_ = self._history[:n_estimators], {}, None
        shorter.round_ends_, shorter._calibration = self.round_ends_[:n_estimators], None
        shorter.n_estimators = "auto" if self.n_estimators == "auto" else n_estimators
        return shorter

    def _raw(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._add_offset(super()._raw(X), offset)

    def _add_offset(self, raw: np.ndarray, offset: Any) -> np.ndarray:
        return raw if offset is None else raw + as_offset(offset, *raw.shape)[:, None]

    def _stages(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        table = self.encode(X)
        offset = None if offset is None else as_offset(offset, table.n_rows, self._model.n_outputs)
        for run in staged_responses(self._model, table, self.round_ends_, self._threads, offset):
            yield from run


class BoostRegressor(Regressor, Boost):
    __doc__ = Boost.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Boost._allowed | {
        "loss": allow.one_of(*REGRESSION_LOSSES) | allow.FUNCTION
    }

    @by_partition
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return a number for each row."""
        return self._model.respond(self._raw(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the predictions after each round."""
        return self._stages(X, offset)

    @by_partition
    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> np.ndarray:
        """Return bounds that hold about ``coverage`` of new targets, on average over rows like the held-out ones."""
        table = self.encode(X)
        if self._calibration is None:
            raise InputError('An interval needs held-out rows: fit with an eval_set, or with n_estimators="auto".')
        prediction = self._model.respond(self._add_offset(self._model.raw(table, self._threads), offset))
        bounds = self._calibration.interval(self._model, table, prediction, coverage, self._threads)
        return np.maximum(bounds, 0) if self._model.link == "log" else bounds


class BoostClassifier(Classifier, Boost):
    __doc__ = Boost.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Boost._allowed | {"loss": allow.one_of("log_loss") | allow.FUNCTION}

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        learning_rate: float | None = None,
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        subsample: float | None = None,
        max_features: Any = None,
        max_features_per_node: float | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = None,
        loss: Any = "log_loss",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        cv: Any = None,
        metric: Any = None,
        early_stopping_rounds: int | None = None,
        callback: Any = None,
        warm_start: bool = False,
        class_weight: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @by_partition
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return each row's probability of each of ``classes_``."""
        return self._model.respond(self._raw(X, offset))[:, : self.classes_.size]

    @by_partition
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X, offset).argmax(axis=1)
        return self.classes_[likeliest]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log odds of the second class or, with more than two, each class's score."""
        return self.predict_raw(X)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the probabilities after each round."""
        return (shares[:, : self.classes_.size] for shares in self._stages(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the likeliest classes after each round."""
        return (self.classes_[shares.argmax(axis=1)] for shares in self.staged_predict_proba(X, offset))
