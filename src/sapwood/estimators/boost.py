"""Gradient boosting."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sapwood.data.target import as_numbers, as_vector, as_weights, class_positions
from sapwood.data.training import Training
from sapwood.engine.boost.inputs import MAX_BINS
from sapwood.engine.boost.losses import SquaredError
from sapwood.engine.boost.problem import Problem
from sapwood.engine.boost.recipe import fit_default
from sapwood.engine.boost.state import Settings
from sapwood.engine.boost.stopping import Fitted, Run, fit_plain
from sapwood.errors import InputError
from sapwood.estimators import boost_options as options
from sapwood.estimators import parameters as allow
from sapwood.estimators.base import Classifier, Estimator, Regressor
from sapwood.estimators.intervals import Calibration, calibrate
from sapwood.estimators.parameters import NONE, Allowed
from sapwood.kernels.random import stream_keys
from sapwood.model.checks import require, require_vector
from sapwood.model.ensemble import Ensemble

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

    round_ends_: np.ndarray
    _history: np.ndarray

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
        self._refuse_idle_parameters(eval_set is not None)
        problem = self._pose(training, eval_set, offset)
        given = options.given_settings(self, training.table.n_columns)
        metric = options.stopping_metric(self.metric, problem.loss.link, problem.y, problem.weight, training.n_classes)
        rate, threads, held_out = self.learning_rate and float(self.learning_rate), self._threads, None
        if self.n_estimators == "auto":
            result = fit_default(problem, self.cv, given, rate, self.max_bins, metric, self.callback, seed, threads)
            if eval_set is None:
                held_out = training.spread(result.model.respond(result.held_out), np.nan)
        else:
            key, bins = int(stream_keys(seed, 1)[0]), int(self.max_bins or MAX_BINS)
            n_rounds = int(self.n_estimators) - problem.earlier_rounds
            if n_rounds == 0:
                return {}
            booster = problem.booster(problem.roles(), Settings(**given), bins, MAX_BINS, False, key, threads)
            run = Run(problem, [booster], 1, metric, self.callback, rounds_before=problem.earlier_rounds)
            result = fit_plain(run, rate or 0.1, n_rounds, self.early_stopping_rounds)
        history, round_ends = result.history, result.round_ends
        if problem.earlier:
            history = np.vstack([self._history, history])
            round_ends = np.concatenate([self.round_ends_, self.round_ends_[-1] + round_ends])
        return {
            "ensemble_": result.model,
            "learning_rate_": result.rate,
            "round_ends_": round_ends,
            "held_out_prediction_": held_out,
            "_history": history,
            "_calibration": None if training.n_classes else _calibrate(problem, result, seed),
        }

    def _refuse_idle_parameters(self, has_eval_set: bool) -> None:
        auto = self.n_estimators == "auto"
        needs = {
            "cv": (auto and not has_eval_set, 'n_estimators="auto" and no eval_set'),
            "metric": (auto or has_eval_set, 'n_estimators="auto" or an eval_set'),
            "early_stopping_rounds": (not auto and has_eval_set, "a count for n_estimators and an eval_set"),
            "warm_start": (not auto, "a count for n_estimators"),
        }
        for name, (is_met, words) in needs.items():
            if not is_met and getattr(self, name) is not None and getattr(self, name) is not False:
                raise InputError(f"{name} has no effect here: it needs {words}.")

    def _pose(self, training: Training, eval_set: Any, offset: Any) -> Problem:
        loss, table, y, weight = options.choose_loss(self, training), training.table, training.y, training.weight
        if offset is not None and training.n_classes > 2:
            raise InputError("offset needs a number or two classes as the target.")
        offsets = np.zeros(1) if offset is None else _as_offset(offset, training.kept.size)[training.kept]
        loss.check(training.spread(y, 1))
        if eval_set is not None:
            eval_set = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
            if not isinstance(eval_set, tuple | list) or not 2 <= len(eval_set) <= 4 or isinstance(eval_set[0], tuple):
                raise InputError("eval_set must be one pair (X, y), optionally followed by weights and offsets.")
            X_held, y_held, held_weight, held_offset = (*eval_set, None, None)[:4]
            held = training.schema.encode(X_held, "eval_set")
            n = held.n_rows
            y_held = as_vector(y_held, n, "eval_set's y")
            y_held = (
                as_numbers(y_held, "eval_set's y")
                if training.classes is None
                else class_positions(y_held, training.classes)
            )
            held_weight = np.ones(n) if held_weight is None else as_weights(held_weight, n)
            if not held_weight.any() or (held_offset is None) != (offset is None):
                raise InputError(
                    "eval_set needs rows of positive weight, and offsets just if the training rows have them."
                )
            loss.check(y_held)
            table, y = table.append(held), np.concatenate([y, y_held])
            weight = np.concatenate([weight, held_weight / held_weight.mean()])
            offsets = offsets if offset is None else np.concatenate([offsets, _as_offset(held_offset, n)])
        directions = options.monotone_directions(self.monotonic_cst, training)
        groups = options.interaction_groups(self.interaction_cst, training.schema)
        if not self._carries_on:
            return Problem(training, loss, table, y, weight, offsets, directions, groups)
        same_classes = training.classes is None or np.array_equal(training.classes, self.classes_)
        if int(self.n_estimators) < self.n_estimators_ or not same_classes or loss.link != self.ensemble_.link:
            raise InputError(f"warm_start needs the same classes and loss, and {self.n_estimators_} rounds or more.")
        if self.round_ends_[0] != training.n_outputs or self.held_out_prediction_ is not None:
            raise InputError("warm_start cannot carry on from an automatic model.")
        return Problem(
            training, loss, table, y, weight, offsets, directions, groups, self.ensemble_, self.n_estimators_
        )

    def _check_loaded(self) -> None:
        require_vector(self._history.ravel(), np.float64, 3 * len(self._history), "the history")
        require_vector(self.round_ends_, np.int64, len(self._history), "the list of rounds")
        is_rising = (np.diff(self.round_ends_, prepend=0) > 0).all()
        require(is_rising and self.round_ends_[-1] == self.ensemble_.trees.n_trees, "the rounds do not match the trees")
        self._calibration: Any = self._calibration and Calibration(*self._calibration).checked(self.schema_)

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
        raw = super()._raw(X)
        return self._add_offset(raw, offset)

    def _add_offset(self, raw: np.ndarray, offset: Any) -> np.ndarray:
        return raw if offset is None else raw + _as_offset(offset, len(raw))[:, None]

    def _stages(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        table, model, first = self.encode(X), self._model, 0
        raw = self._add_offset(np.tile(model.intercept, (table.n_rows, 1)), offset)
        for stop in self.round_ends_.tolist():
            raw = raw + (model.part(first, stop).raw(table, self._threads) - model.intercept)
            first = stop
            yield model.respond(raw)


def _calibrate(problem: Problem, result: Fitted, seed: int) -> Calibration | None:
    def fit_sizes(half: Training) -> Ensemble:
        p = half.table.n_columns
        free = np.zeros(p, np.int64), np.zeros((0, p), np.uint8)
        sizes = Problem(half, SquaredError(), half.table, half.y, half.weight, np.zeros(1), *free)
        settings = Settings(max_leaves=4, min_rows=max(15, half.y.size // 60), subsample=0.7, node_share=0.5)
        booster = sizes.booster(sizes.roles(), settings, 32, MAX_BINS, False, seed, 1)
        return fit_plain(Run(sizes, [booster], 1), 0.15, min(8 + half.y.size // 100, 60), None).model

    prediction = result.model.respond(result.held_out)
    return calibrate(result.model, problem.table, problem.y, problem.weight, prediction, fit_sizes, seed)


def _as_offset(offset: Any, n_rows: int) -> np.ndarray:
    return as_numbers(as_vector(np.full(n_rows, offset) if np.isscalar(offset) else offset, n_rows, "offset"), "offset")


class BoostRegressor(Regressor, Boost):
    __doc__ = Boost.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Boost._allowed | {
        "loss": allow.one_of(*options.REGRESSION_LOSSES) | allow.FUNCTION
    }

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return a number for each row."""
        return self._model.respond(self._raw(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the predictions after each round."""
        return self._stages(X, offset)

    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> np.ndarray:
        """Return bounds that hold about ``coverage`` of new targets, on average over rows like the held-out ones."""
        table = self.encode(X)
        if self._calibration is None:
            raise InputError('An interval needs held-out rows: fit with an eval_set, or with n_estimators="auto".')
        prediction = self._model.respond(self._add_offset(self._model.raw(table, self._threads), offset))
        return self._calibration.interval(self.schema_, table, prediction, coverage, self._threads)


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

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return each row's probability of each of ``classes_``."""
        return self._model.respond(self._raw(X, offset))[:, : self.classes_.size]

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
