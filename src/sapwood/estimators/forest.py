"""Bagging and random forests."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from sapwood.cluster import by_partition
from sapwood.data.codes import Codes
from sapwood.data.target import as_numbers
from sapwood.data.training import Training
from sapwood.engine.cart.bagging import Bags, Batch, OutOfBag, Planter, out_of_bag
from sapwood.engine.cart.pilots import choose_rules, gather
from sapwood.engine.cart.state import CRITERIA, SQUARED_ERROR, Rules
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier, Estimator, Regressor
from sapwood.estimators.intervals import TREES_FOR_A_SHIFT, calibrate, restore_calibration
from sapwood.estimators.parameters import AUTO, COLUMNS, NONE, SHARE, Allowed, check, count, count_columns, one_of
from sapwood.kernels.memory import memory_limit, require_memory
from sapwood.model.checks import require, require_vector
from sapwood.model.ensemble import Ensemble
from sapwood.model.quantiles import LeafTargets, leaf_targets, predict_quantiles

MAX_TREES = 1_000_000
_AUTO_BINS = 2047  # 255 bins fit a quarter sooner, but lost about 0.5% more against exact cuts
_MOST_BYTES_A_ROW = 200  # of one tree: two nodes and a leaf's shares, each held twice while batches are joined


class Forest(Estimator):
    """The mean of deep trees, each grown on a bootstrap sample with a fresh draw of columns at each node.

    Args:
        n_estimators: The number of trees.
        max_features: Columns drawn at each node: ``"auto"`` (chosen by out-of-bag error), a count, a share,
            ``"sqrt"``, ``"log2"``, or ``None`` for all of them, which is bagging.
        criterion: What a split lowers: ``"squared_error"``; for classes ``"gini"``, ``"entropy"`` or ``"error"``.
        max_depth: The most splits from the root to a leaf.
        min_samples_split: The fewest draws, repeats included, that a node needs to be split. 6 is R's
            ``nodesize=5``.
        min_samples_leaf: The fewest distinct rows in a leaf. ``"auto"`` is chosen along with an automatic
            ``max_features``, and is 1 otherwise.
        max_samples: Draws for each tree, as a count or a share of the rows (of the groups, if there are any).
        max_bins: The most bins of a column: ``"auto"`` (2,047), a count, or ``None`` for exact cuts.

    Attributes:
        max_features_: The columns drawn at each node.
        min_samples_leaf_: The fewest rows in a leaf.
        oob_prediction_: Each row's prediction, or class probabilities, by the trees that left it out; else NaN.
        oob_error_: The mean squared error, or the error rate, of those predictions.
        oob_curve_: That error after each tree.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_estimators": count(1, MAX_TREES),
        "max_features": AUTO | COLUMNS,
        "min_samples_split": count(2),
        "min_samples_leaf": AUTO | count(1),
        "max_samples": count(1) | SHARE | NONE,
        "max_bins": AUTO | count(2) | NONE,
    }
    _saved = (
        *Estimator._saved,
        *("max_features_", "min_samples_leaf_", "oob_prediction_", "oob_curve_", "_kept", "_groups", "_n_draws"),
    )

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: Any = "auto",
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int | str = "auto",
        max_samples: float | None = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, training: Training, seed: int) -> dict[str, Any]:
        y, weight, threads, n_trees = training.y, training.weight, self._threads, int(self.n_estimators)
        require_memory(16 * y.size * training.n_outputs, "The out-of-bag predictions")
        bags = self._plan_bags(training, seed)
        planter = self._planter(training, partial(Planter, y, weight, bags))
        tuned = self.max_features == "auto"
        columns = 1 if tuned else count_columns(self.max_features, training.table.n_columns)
        leaf = 1 if self.min_samples_leaf == "auto" else self.min_samples_leaf
        sizes: Any = map(int, (columns, self.max_depth or y.size, self.min_samples_split, leaf))
        rules = Rules(CRITERIA[self.criterion], training.n_classes, *sizes)
        batches: list[Batch] = []
        if tuned:
            rules, batches = choose_rules(planter, training, rules, n_trees, self.min_samples_leaf == "auto", threads)
        if _MOST_BYTES_A_ROW * y.size * n_trees > memory_limit():
            batches = batches or planter.grow(rules, 0, min(threads, n_trees))
            _require_room(batches, n_trees)
        batches += planter.grow(rules, sum(batch.trees.n_trees for batch in batches), n_trees)
        model, left_out, members = gather(training, batches, threads)
        oob, curve = out_of_bag(model, left_out, training.table, y, weight, threads)
        return {
            "ensemble_": model,
            "max_features_": rules.max_features,
            "min_samples_leaf_": rules.min_leaf,
            "oob_prediction_": self._by_given_row(training, model.respond(oob.means)),
            "oob_curve_": curve,
            "_kept": training.kept,
            "_groups": training.together,
            "_n_draws": bags.n_draws,
            **self._fit_further(training, seed, model, oob, members),
        }

    def _fit_further(
        self, training: Training, seed: int, model: Ensemble, oob: OutOfBag, members: np.ndarray
    ) -> dict[str, Any]:
        return {}

    def _planter(self, training: Training, plant: Callable[[Codes, int], Planter]) -> Any:
        max_bins: Any = _AUTO_BINS if self.max_bins == "auto" else self.max_bins
        if not training.table.is_remote:
            return plant(training.codes(max_bins, self._threads), self._threads)
        from sapwood.cluster.forests import Nursery

        return Nursery(training, max_bins, plant, self._threads, self.n_jobs)

    def _plan_bags(self, training: Training, seed: int) -> Bags:
        n_units = training.y.size if training.together is None else int(training.together.max()) + 1
        size = 1.0 if self.max_samples is None else self.max_samples
        n_draws = int(size) if isinstance(size, Integral) else max(1, round(size * n_units))
        return Bags(seed, training.y.size, n_draws, training.together)

    def _restore(self) -> None:
        self._require_training_predictions(self.oob_prediction_)
        require_vector(self._kept, bool, len(self.oob_prediction_), "the list of training rows")
        require_vector(self.oob_curve_, np.float64, self.ensemble_.trees.n_trees, "the out-of-bag curve")
        require(self._kept.any() and not (self.oob_curve_ < 0).any(), "the out-of-bag figures are wrong")
        require(self.ensemble_.link in ("identity", "shares"), "its trees are boosted")
        for name in ("max_features_", "min_samples_leaf_", "_n_draws"):
            check(name, getattr(self, name), count(1))
        if self._groups is not None:
            require_vector(self._groups, np.int64, self._kept.sum(), "the list of groups")
            require(0 <= self._groups.min() <= self._groups.max() < self._groups.size, "a group is unknown")

    @property
    def oob_error_(self) -> float:
        self._require_fitted()
        return float(self.oob_curve_[-1])

    def left_out(self, first: int, stop: int) -> np.ndarray:
        """Return, for these trees and each training row, whether it was out of bag. One of weight zero is not."""
        self._require_fitted()
        bags = Bags(self.seed_, int(np.count_nonzero(self._kept)), self._n_draws, self._groups)
        left_out = np.zeros((stop - first, self._kept.size), bool)
        left_out[:, self._kept] = bags.draws(first, stop) == 0
        return left_out

    def proximity(self, X: Any, n_neighbors: int = 10) -> Any:
        """Return each row's nearest rows of ``X``, by the share of trees in which they meet in a leaf."""
        from sapwood.analysis.proximity import proximity

        return proximity(self, X, n_neighbors)


def _require_room(first: list[Batch], n_trees: int) -> None:
    """Refuse a forest that cannot fit in memory, to judge by its first trees."""
    n_bytes = sum(array.nbytes for batch in first for array in (*batch.trees, batch.left_out, batch.members))
    what = f"A forest of {n_trees:,} such trees (a larger min_samples_leaf or a smaller max_samples shrinks them)"
    require_memory(2 * n_bytes / sum(batch.trees.n_trees for batch in first) * n_trees, what)


def _fit_sizes(n_trees: int, seed: int, threads: int, sizes: Training) -> tuple[Ensemble, np.ndarray]:
    """Return a small forest for the sizes of residuals, and its out-of-bag predictions."""
    n, p = sizes.y.size, sizes.table.n_columns
    threads = threads if n * p > 20_000 else 1
    planter = Planter(sizes.y, sizes.weight, Bags(seed, n, n), sizes.codes(32, threads), threads)
    rules = Rules(SQUARED_ERROR, 0, -(-p // 3), 8, 2, max(min(30, n // 8), n // 120))
    model, left_out, _ = gather(sizes, planter.grow(rules, 0, n_trees))
    oob, _ = out_of_bag(model, left_out, sizes.table, sizes.y, sizes.weight, threads)
    return model, np.nan_to_num(oob.means[:, 0], nan=1.0)


class ForestRegressor(Regressor, Forest):
    __doc__ = Forest.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Forest._allowed | {"criterion": one_of("squared_error")}
    _saved = (*Forest._saved, "_leaf_targets", "_calibration")
    _leaf_targets: Any
    _calibration: Any

    def _fit_further(
        self, training: Training, seed: int, model: Ensemble, oob: OutOfBag, members: np.ndarray
    ) -> dict[str, Any]:
        mean = oob.means[:, 0]
        deviations = np.maximum(oob.squares - oob.counts * (mean - training.y) ** 2, 0)
        spread = np.sqrt(deviations / np.maximum(oob.counts - 1, 1))
        is_shifted = model.trees.n_trees >= TREES_FOR_A_SHIFT and training.together is None  # curves would learn groups
        guides = [mean, spread] if is_shifted else [mean]
        fit_sizes = partial(_fit_sizes, min(max(12, model.trees.n_trees // 12), 48), seed, self._threads)
        calibration = calibrate(model, training.table, training.y, training.weight, guides, fit_sizes, seed, spread)
        return {
            "_leaf_targets": leaf_targets(training.y, training.weight, members, self._threads),
            "_calibration": calibration,
        }

    def _restore(self) -> None:
        super()._restore()
        self._leaf_targets = LeafTargets(**self._leaf_targets)
        self._leaf_targets.check(self.ensemble_.trees)
        self._calibration = restore_calibration(self._calibration, self.schema_)

    @by_partition
    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return quantiles of the target, by row and level ``q``, from the training targets in the row's leaves."""
        levels = as_numbers(np.ravel(q), "q")
        if ((levels < 0) | (levels > 1)).any():
            raise InputError("q must lie between 0 and 1.")
        return predict_quantiles(self._model, self._leaf_targets, self.encode(X), levels, self._threads)

    @by_partition
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return bounds that hold about ``coverage`` of new targets, on average over rows like the training ones."""
        table = self.encode(X)
        if self._calibration is None:
            raise InputError("No row was out of bag, so nothing can calibrate an interval.")
        prediction = self._model.raw(table, self._threads)[:, 0]
        return self._calibration.interval(self._model, table, prediction, coverage, self._threads)


class ForestClassifier(Classifier, Forest):
    __doc__ = Forest.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Forest._allowed | {"criterion": one_of("gini", "entropy", "error")}

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: Any = "auto",
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int | str = "auto",
        max_samples: float | None = None,
        max_bins: int | str | None = "auto",
        class_weight: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())
