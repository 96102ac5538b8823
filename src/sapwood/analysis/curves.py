"""A model's loss at each of its sizes: a tree's by leaves, an ensemble's by trees."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.analysis.metrics import LOG_LOSS, MSE, Metric, plain_metric
from sapwood.analysis.problem import Problem
from sapwood.analysis.stages import as_forecast, staged
from sapwood.data.table import Table
from sapwood.estimators.base import Estimator
from sapwood.estimators.forest import Forest
from sapwood.estimators.tree import Tree

_PRUNING_WORDS = {"squared_error": MSE.words, "gini": "Brier score", "entropy": "deviance", "error": "error rate"}
_MOST_PREDICTIONS, _FEWEST_POINTS = 20_000_000, 100  # past the first, a test curve skips some numbers of trees


class Curve(NamedTuple):
    table: pd.DataFrame
    words: str  # what its losses are


def loss_curve(model: Any, test: Problem | None, rows: Table | None) -> Curve | None:
    """Return the losses that a model kept from its fit and, with test rows, their loss in the same measure.

    ``rows`` are the test rows, encoded.
    """
    if isinstance(model, Tree):
        return _by_leaves(model, test, rows)
    if not isinstance(model, Estimator):
        return None
    fitted: Any = model
    if isinstance(model, Forest):
        table = pd.DataFrame({"n_estimators": np.arange(model.oob_curve_.size) + 1, "oob_loss": model.oob_curve_})
        metric = plain_metric(getattr(model, "classes_", None))
    else:
        table = fitted.history_.rename(columns={"round": "n_estimators"})
        metric = LOG_LOSS if hasattr(model, "classes_") else MSE
        if fitted.loss not in ("squared_error", "log_loss"):
            if test is None:
                return Curve(table, loss_words(model))
            table = table[["n_estimators"]]  # its own losses are in another measure
    return Curve(_with_test_loss(model, table, test, rows, metric) if test and rows else table, metric.words)


def loss_words(boosted: Any) -> str:
    """Name the loss in a boosted model's ``history_``."""
    name = getattr(boosted.loss, "__name__", boosted.loss)
    return {"squared_error": MSE.words, "log_loss": LOG_LOSS.words}.get(name, f"{name} loss".replace("_", " "))


def pruning_words(tree: Tree) -> str:
    """Name the loss in a tree's ``path_``."""
    return _PRUNING_WORDS[getattr(tree, "prune_by", "squared_error")]


def _by_leaves(tree: Tree, test: Problem | None, rows: Table | None) -> Curve:
    table, measure = tree.path_, getattr(tree, "prune_by", "squared_error")
    if test and rows:
        full, weight = tree.full_tree_, test.weights
        leaves = replace(tree.ensemble_, trees=full.tree).leaves(rows, tree._threads)[:, 0]
        sums = full.held_out_losses(leaves, test.y, weight, measure)
        mean, mean_square = (tree.path_sums(by_node) / weight.sum() for by_node in sums.T)
        variance = np.maximum(mean_square - mean**2, 0) * (weight**2).sum() / weight.sum() ** 2
        table = table.assign(test_loss=mean, test_se=np.sqrt(variance))
    return Curve(table, pruning_words(tree))


def _with_test_loss(model: Estimator, table: pd.DataFrame, test: Problem, rows: Table, metric: Metric) -> pd.DataFrame:
    points = max(_FEWEST_POINTS, _MOST_PREDICTIONS // (test.n_rows * model.ensemble_.n_outputs))
    counts = np.arange(len(table)) + 1
    if points < counts.size:
        counts = np.unique(np.geomspace(1, counts.size, points).round().astype(np.int64))
    runs = (as_forecast(model, run, test.classes) for run in staged(model, rows, counts, model._threads, test.offset))
    loss, variance = np.hstack([metric.measure(test.truth, run) for run in runs])
    return table.iloc[counts - 1].assign(test_loss=loss, test_se=np.sqrt(variance)).reset_index(drop=True)
