"""Single trees: grow a large one, then prune it by cross-validation."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sapwood.cluster import by_partition
from sapwood.data.training import Training
from sapwood.engine.cart.pruning import FullTree, leaf_sums
from sapwood.engine.cart.state import CRITERIA, Rules
from sapwood.engine.cart.validation import as_ensemble, grow_and_validate
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier, Estimator, Regressor
from sapwood.estimators.parameters import FLAG, FOLDS, NOT_NEGATIVE, Allowed, check, count, one_of
from sapwood.model.checks import check_trees, require, require_array, require_vector
from sapwood.model.nodes import Trees

if TYPE_CHECKING:
    import pandas as pd

_QUARTILE_LEAVES = 64  # a file keeps the residual quartiles of the subtrees up to this size


class Tree(Estimator):
    """A tree by recursive binary splitting with exact cuts.

    Args:
        criterion: What a split lowers: ``"squared_error"``; for classes ``"gini"``, ``"entropy"`` or ``"error"``.
        max_depth: The most splits from the root to a leaf.
        min_samples_split: The fewest rows that a node needs to be split.
        min_samples_leaf: The fewest rows in a leaf.
        min_gain: A split must remove more than this share of the root's impurity (R's ``mindev``).
        multiway: Give each level of a category its own child (Hunt's algorithm).
        pruning: ``"min"`` keeps the subtree of least cross-validated loss, ``"1se"`` the smallest one within a
            standard error of that, and ``None`` the whole tree.
        prune_by: A classifier's cost in pruning: ``"gini"``, ``"entropy"`` (R's deviance) or ``"error"``.
        cv: A number of folds, a splitter, or a fold id for each row.
        cv_rule: Fold trees are pruned at the ``"geometric"`` middle of each subtree's range of alpha, as rpart
            does, or at its ``"lower"`` end, as R's ``cv.tree`` does.

    Attributes:
        full_nodes_: Where each node is in ``full_tree_``, the unpruned tree.
        n_leaves_: The leaves after pruning.
        alpha_: The cost per leaf and row from which on this subtree is the best.
        path_: A row for each subtree, largest first: ``n_leaves``, ``alpha``, ``train_loss`` and, after
            cross-validation, ``cv_loss`` and ``cv_se``. Losses are per row.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        "min_samples_split": count(2),
        "min_samples_leaf": count(1),
        "min_gain": NOT_NEGATIVE,
        "multiway": FLAG,
        "pruning": one_of("min", "1se", None),
        "prune_by": one_of("gini", "entropy", "error"),
        "cv": FOLDS,
        "cv_rule": one_of("geometric", "lower"),
    }
    _unpruned: Any
    _quartiles: Any
    _saved = (*Estimator._saved, "_unpruned", "_leaf_squares", "_measure", "_cv_losses", "_step", "_quartiles")

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int = 10,
        min_samples_leaf: int = 5,
        min_gain: float = 0,
        multiway: bool = False,
        pruning: str | None = "min",
        cv: Any = 10,
        cv_rule: str = "geometric",
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, training: Training, seed: int) -> dict[str, Any]:
        if self.pruning is None and not (isinstance(self.cv, int) and self.cv == 10 and self.cv_rule == "geometric"):
            raise InputError("cv and cv_rule have no effect with pruning=None.")
        depth, measure = self.max_depth or training.y.size, getattr(self, "prune_by", "squared_error")
        sizes = training.table.n_columns, int(depth), int(self.min_samples_split), int(self.min_samples_leaf)
        rules = Rules(
            CRITERIA[self.criterion],
            training.n_classes,
            *sizes,
            float(self.min_gain),
            bool(self.multiway),
            textbook=True,
        )
        folds = training.folds(self.cv, seed) if self.pruning else []
        full, cv_losses = grow_and_validate(training, rules, folds, measure, self.cv_rule == "geometric", self._threads)
        step = 0
        if cv_losses is not None:
            loss, error = cv_losses
            least = loss.min() * (1 + 1e-9)
            step = np.flatnonzero(loss <= least)[-1]
            step = np.flatnonzero(loss <= least + error[step] * (self.pruning == "1se"))[-1]
        trees, full_nodes = full.prune(measure, step)
        return {
            "ensemble_": as_ensemble(training, trees),
            "full_nodes_": full_nodes,
            "_unpruned": full.tree,
            "_leaf_squares": full.leaf_squares,
            "_measure": measure,
            "_cv_losses": cv_losses,
            "_step": int(step),
            "_full": full,
        }

    def _restore(self) -> None:
        model, is_regressor = self.ensemble_, isinstance(self, Regressor)
        self._unpruned = Trees(**self._unpruned)
        check_trees(self._unpruned, model.schema, model.features, model.n_outputs)
        require(self._unpruned.n_trees == model.trees.n_trees == 1, "a tree model has one tree")
        require(model.link in ("identity", "shares") and not model.features.numbers.size, "its tree is boosted")
        check("measure", self._measure, one_of("squared_error") if is_regressor else self._allowed["prune_by"])
        if is_regressor:
            require_vector(self._leaf_squares, np.float64, self._unpruned.nodes.size, "the list of squares")
            require_array(self._quartiles, np.float64, (len(self._quartiles), 6), "the list of quartiles")
        self._full = FullTree(self._unpruned, model.n_outputs, self._leaf_squares if is_regressor else None)
        require(np.size(getattr(self, "classes_", ())) != 1 or not self._full.values.any(), "it lacks a class")
        steps = self._full.alphas(self._measure).size
        if self._cv_losses is not None:
            require_array(self._cv_losses, np.float64, (2, steps), "the path")
        check("step", self._step, count(0, steps - 1))
        pruned, self.full_nodes_ = self._full.prune(self._measure, self._step)
        require(np.array_equal(pruned.left, model.trees.left), "the pruned tree is no part of the whole one")
        require(np.count_nonzero(self._sizes == self.n_leaves_) == 1, "the pruned tree is not on the path")

    @property
    def full_tree_(self) -> FullTree:
        """The unpruned tree."""
        self._require_fitted()
        return self._full

    @property
    def n_leaves_(self) -> int:
        return int(self._model.trees.is_leaf.sum())

    @property
    def alpha_(self) -> float:
        return float(self._alphas[self._step])

    @property
    def _alphas(self) -> np.ndarray:
        return np.maximum(self.full_tree_.alphas(self._measure), 0) / self._unpruned.weight[0]

    def path_sums(self, by_node: np.ndarray) -> np.ndarray:
        """Return, for each row of ``path_``, the sum over its leaves of a number for each node of ``full_tree_``."""
        alphas = self.full_tree_.alphas(self._measure)
        return leaf_sums(self._full.leaf_steps(self._measure, alphas), by_node, alphas.size)

    @property
    def _sizes(self) -> np.ndarray:
        return self.path_sums(np.ones(self._unpruned.nodes.size)).astype(np.int64)

    @property
    def path_(self) -> "pd.DataFrame":
        import pandas as pd

        train_loss = self.path_sums(self.full_tree_.costs(self._measure)) / self._unpruned.weight[0]
        path = {"n_leaves": self._sizes, "alpha": self._alphas, "train_loss": np.maximum(train_loss, 0)}
        if self._cv_losses is not None:
            path["cv_loss"], path["cv_se"] = self._cv_losses
        return pd.DataFrame(path)

    def prune(self, n_leaves: int | None = None, alpha: float | None = None) -> Self:
        """Return the smallest subtree of ``path_`` with at least ``n_leaves``, or the one that is best at ``alpha``."""
        if (n_leaves is None) == (alpha is None):
            raise InputError("prune takes either n_leaves or alpha.")
        if alpha is None:
            check("n_leaves", n_leaves, count(1))
            step = max(int(np.count_nonzero(self._sizes >= n_leaves)) - 1, 0)
        else:
            check("alpha", min(alpha, 1e300), NOT_NEGATIVE)
            step = int(np.searchsorted(self._alphas, alpha * (1 + 1e-9), "right")) - 1
        pruned = copy.copy(self)
        trees, pruned.full_nodes_ = self._full.prune(self._measure, step)
        pruned.ensemble_ = replace(self.ensemble_, trees=trees)
        pruned._step, pruned.notes_ = step, {}
        return pruned

    @property
    def residual_quartiles_(self) -> np.ndarray | None:
        """The least, the quartiles and the greatest of a regression tree's training residuals."""
        known = self._quartiles if self.full_tree_.residuals is None else self._residual_quartiles([self._step])
        return None if known is None else next((row[1:] for row in known if row[0] == self._step), None)

    def _residual_quartiles(self, steps: Any) -> np.ndarray:
        full: Any = self._full
        leaves, residuals = full.residuals
        y = full.values[leaves, 0] + residuals
        fits = (full.values[full.tops(self._measure, step)[leaves], 0] for step in steps)
        return np.column_stack([steps, [np.quantile(y - fit, [0, 0.25, 0.5, 0.75, 1]) for fit in fits]])

    def _to_save(self) -> dict[str, Any]:
        """A file holds no training targets, only the quartiles of the subtrees that are small enough to read."""
        self._quartiles = getattr(self, "_quartiles", None)
        if self._full.residuals is not None:
            self._quartiles = self._residual_quartiles(
                np.union1d(np.flatnonzero(self._sizes <= _QUARTILE_LEAVES), self._step)
            )
        return super()._to_save()

    @by_partition
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf of each row, as the ``node`` of ``nodes()``."""
        return super().apply(X)[:, 0]

    def to_text(self) -> str:
        """List the nodes as R's ``print(tree)`` does."""
        from sapwood.views.tree_text import list_nodes

        return list_nodes(self)

    def rules(self) -> "pd.DataFrame":
        """Return a row for each leaf, with one merged condition for each column on the way to it."""
        from sapwood.views.tree_text import list_rules

        return list_rules(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree, and return the Matplotlib axes."""
        from sapwood.views.tree_plot import draw_tree

        return draw_tree(self, ax)


class TreeRegressor(Regressor, Tree):
    __doc__ = Tree.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Tree._allowed | {"criterion": one_of("squared_error")}


class TreeClassifier(Classifier, Tree):
    __doc__ = Tree.__doc__
    _allowed: ClassVar[dict[str, Allowed]] = Tree._allowed | {"criterion": one_of("gini", "entropy", "error")}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int = 10,
        min_samples_leaf: int = 5,
        min_gain: float = 0,
        multiway: bool = False,
        pruning: str | None = "min",
        prune_by: str = "gini",
        cv: Any = 10,
        cv_rule: str = "geometric",
        class_weight: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """Return the commonest class of each row's leaf. A tie goes to the class of the leaf's parent."""
        leaves = self.apply(X)
        return self.classes_[self._full.labels[self.full_nodes_][leaves]]
