"""One large tree, and the cross-validated loss of each subtree on its pruning path."""

import threading

import numpy as np

from sapwood.data.folds import Fold
from sapwood.data.training import Training
from sapwood.engine.cart.grower import Grower
from sapwood.engine.cart.pruning import FullTree, leaf_sums
from sapwood.engine.cart.sample import Sample, make_sample
from sapwood.engine.cart.state import Rules
from sapwood.kernels.compile import kernel
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import make_features
from sapwood.model.nodes import LEAF, Trees

_CELLS_FOR_THREADS = 20_000
_ROWS_IN_A_RUN = 50_000


def as_ensemble(training: Training, trees: Trees) -> Ensemble:
    """Return the mean of deep trees as a model."""
    features, link = make_features(training.table.n_columns), "shares" if training.n_classes else "identity"
    return Ensemble(training.schema, features, trees, np.zeros(training.n_outputs), link, float(trees.n_trees))


def grow_and_validate(
    training: Training, rules: Rules, folds: list[Fold], measure: str, geometric: bool, threads: int
) -> tuple[FullTree, np.ndarray | None]:
    """Return the tree of all rows and, with folds, the mean held-out loss along its path and its standard error."""
    y, weight = training.y, training.weight
    sample, local = make_sample(training.codes(None, threads), y, weight, y.size, threads), threading.local()
    threads = threads if y.size * rules.max_features > _CELLS_FOR_THREADS else 1

    def grow(run: tuple[int, int]) -> tuple[FullTree, np.ndarray]:
        """Grow a run of the folds' trees, or for an empty run the tree of all rows."""
        if not hasattr(local, "grower"):
            local.grower = Grower(sample, rules)
        own = folds[slice(*run)]
        draws = np.array([train for train, _ in own], np.uint8) if own else np.ones((1, y.size), np.uint8)
        members = np.empty(0 if own or rules.n_classes else y.size, np.uint32)
        trees = local.grower.grow(draws, np.zeros(len(draws), np.int64), members)
        if members.size:
            full = _with_residuals(trees, members, sample)
        else:
            full = FullTree(trees, training.n_outputs, None if rules.n_classes else np.zeros(trees.nodes.size))
        report_progress("Growing trees", run[1] + 1, len(folds) + 1)
        if folds:
            full.collapse_alphas(measure)  # worked out now, on this thread
        return full, _held_out_losses(training, full, own, measure) if own else np.empty(0)

    # On a short table a fold's time goes to NumPy's calls, so folds share them.
    size = max(1, min(-(-len(folds) // threads), _ROWS_IN_A_RUN // y.size))
    (full, _), *others = thread_map(grow, [(0, 0), *spans(len(folds), size)], threads)
    if not folds:
        return full, None
    alphas = full.alphas(measure)
    if geometric:  # the middle of the range in which each subtree is the best
        middles = np.sqrt(alphas[1:-1]) * np.sqrt(alphas[2:])
        alphas = np.concatenate([[-np.inf], middles, [np.inf]])[: alphas.size]

    def leaf_steps(run: FullTree) -> np.ndarray:
        share_of_rows = np.repeat(run.tree.weight[run.tree.starts[:-1]] / y.size, np.diff(run.tree.starts))
        return run.leaf_steps(measure, alphas, share_of_rows if geometric else 1.0)

    steps, losses = np.hstack([leaf_steps(run) for run, _ in others]), np.vstack([losses for _, losses in others])
    held_out = np.concatenate([weight[test] for _, test in folds])
    mean, mean_square = (leaf_sums(steps, by_node, alphas.size) / held_out.sum() for by_node in losses.T)
    effective_rows = held_out.sum() ** 2 / (held_out**2).sum()
    return full, np.array([mean, np.sqrt(np.maximum(mean_square - mean**2, 0) / effective_rows)])


def _with_residuals(tree: Trees, members: np.ndarray, sample: Sample) -> FullTree:
    """Return a regression tree of all rows, given them leaf by leaf."""
    squares, leaves, residuals = np.zeros(tree.rows.size), np.empty(members.size, np.int32), np.empty(members.size)
    _fill_residuals(tree.nodes, tree.rows, members, sample.y, sample.weight, squares, leaves, residuals)
    return FullTree(tree, 1, squares, (leaves, residuals))


@kernel
def _fill_residuals(
    nodes: np.ndarray,
    sizes: np.ndarray,
    members: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    squares: np.ndarray,
    leaves: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Write each leaf's sum of squares, and each row's leaf and residual. The leaves forget where their rows begin."""
    for index in range(nodes.size):
        node = nodes[index]
        if node.test & LEAF:
            for i in range(sizes[index]):
                row = members[node.child + i]
                leaves[row], residuals[row] = index, y[row] - node.cut
                squares[index] += weight[row] * (residuals[row] * residuals[row])
            node.child = 0


def _held_out_losses(training: Training, run: FullTree, folds: list[Fold], measure: str) -> np.ndarray:
    tests = np.array([test for _, test in folds])
    rows = np.flatnonzero(tests.any(axis=0))
    leaves = as_ensemble(training, run.tree).leaves(training.table.take(rows)) + run.tree.starts[:-1]
    tree, at = np.nonzero(tests[:, rows])
    return run.held_out_losses(
        leaves[at, tree].astype(np.int32), training.y[rows[at]], training.weight[rows[at]], measure
    )
