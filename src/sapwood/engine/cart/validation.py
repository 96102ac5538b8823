"""One large tree, and the cross-validated loss of each subtree on its pruning path."""

import threading

import numpy as np

from sapwood.data.folds import Fold
from sapwood.data.training import Training
from sapwood.engine.cart.grower import Grower
from sapwood.engine.cart.pruning import FullTree
from sapwood.engine.cart.sample import make_sample
from sapwood.engine.cart.state import Rules
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import thread_map
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import make_features
from sapwood.model.nodes import Trees


def as_ensemble(training: Training, trees: Trees) -> Ensemble:
    """Return the mean of deep trees as a model."""
    features, link = make_features(training.table.n_columns), "shares" if training.n_classes else "identity"
    return Ensemble(training.schema, features, trees, np.zeros(training.n_outputs), link, float(trees.n_trees))


def grow_and_validate(
    training: Training, rules: Rules, folds: list[Fold], measure: str, geometric: bool, threads: int
) -> tuple[FullTree, np.ndarray | None]:
    """Return the tree of all rows and, with folds, the mean held-out loss along its path and its standard error."""
    y, weight = training.y, training.weight
    sample = make_sample(training.codes(None, threads), y, weight, y.size, threads)
    local = threading.local()

    def grow(task: int) -> tuple[FullTree, np.ndarray]:
        if not hasattr(local, "grower"):
            local.grower = Grower(sample, rules)
        train, test = folds[task - 1] if task else (np.ones(y.size, bool), np.zeros(y.size, bool))
        tree = local.grower.grow(rules, train.view(np.uint8)[None], np.zeros(1, np.int64))
        full = FullTree(tree, training.n_outputs, None if rules.n_classes else np.zeros(tree.nodes.size))
        report_progress("Growing trees", task + 1, len(folds) + 1)
        if not task:
            return full, np.empty(0)
        full.collapse_alphas(measure)  # worked out now, on this thread
        leaves = as_ensemble(training, tree).leaves(training.table.take(np.flatnonzero(test)))[:, 0]
        return full, full.held_out_losses(leaves, y[test], weight[test], measure)

    (full, _), *others = thread_map(grow, range(len(folds) + 1), threads if y.size * rules.max_features > 20_000 else 1)
    if not folds:
        return full, None
    alphas = full.alphas(measure)
    if geometric:  # the middle of the range in which each subtree is the best
        middles = np.sqrt(alphas[1:-1]) * np.sqrt(alphas[2:])
        alphas = np.concatenate([[-np.inf], middles, [np.inf]])[: alphas.size]
    sums = np.zeros((2, alphas.size))
    for tree, losses in others:
        scale = tree.tree.weight[0] / y.size if geometric else 1.0
        sums += [tree.leaf_sums(measure, by_node, alphas * scale) for by_node in losses.T]
    held_out = np.concatenate([weight[test] for _, test in folds])
    mean, mean_square = sums / held_out.sum()
    effective_rows = held_out.sum() ** 2 / (held_out**2).sum()
    return full, np.array([mean, np.sqrt(np.maximum(mean_square - mean**2, 0) / effective_rows)])
