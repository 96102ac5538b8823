"""The weights of the default model's members, from their predictions of held-out rows."""

from collections.abc import Callable

import numpy as np

from sapwood.engine.boost.losses import Custom
from sapwood.engine.boost.problem import Problem
from sapwood.engine.boost.stopping import Run

_MOST_CELLS = 100_000
_STEP = 1 / 32


def blend(problem: Problem, runs: list[Run]) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's weight, and the blend's raw predictions: NaN for the rows that were never held out."""
    task, n = problem.task, problem.y.size
    counts = np.bincount(np.concatenate(runs[0].held_rows), minlength=n)
    rows = np.flatnonzero(counts)
    start = np.broadcast_to(task.start, (task.start.shape[0], n))[:, rows]
    changes = np.zeros((len(runs), *start.shape))
    for change, run in zip(changes, runs, strict=True):
        for held, scores in zip(run.held_rows, run.best_scores, strict=True):
            change[:, np.searchsorted(rows, held)] += scores / counts[held]
        change -= start
    weights = np.full(len(runs), 1 / len(runs))
    if rows.size and not isinstance(task.loss, Custom) and not runs[0].metric:
        some = np.random.default_rng(0).random(rows.size) < _MOST_CELLS / start.size
        y, weight, base, steps = task.y[rows[some]], task.weight[rows[some]], start[:, some], changes[:, :, some]
        weights = _descend(lambda w: (weight * task.loss.by_row(y, base + _mix(w, steps))).sum(), weights)
    held_out = np.full((start.shape[0], n), np.nan)
    held_out[:, rows] = start + _mix(weights, changes)
    return weights, problem.raw(held_out)


def _mix(weights: np.ndarray, changes: np.ndarray) -> np.ndarray:
    return np.einsum("m,mkn->kn", weights, changes)


def _descend(loss: Callable[[np.ndarray], float], weights: np.ndarray) -> np.ndarray:
    """Minimise a convex loss, smooth or not, on a grid of weights from 0 to 2.

    Members predict much alike, so the search moves weight between two of them, or scales them all.
    """
    least, unit = loss(weights), np.eye(weights.size)
    trades = [unit[i] - unit[j] for i in range(weights.size) for j in range(i)]
    for step in (8 * _STEP, 4 * _STEP, 2 * _STEP, _STEP):
        for way in (None, *trades):
            for sign in (1, -1):
                moved = False
                while True:
                    tried = np.maximum(
                        weights + sign * step * (weights / (weights.sum() or 1) if way is None else way), 0
                    )
                    if tried.sum() > 2 or not (value := loss(tried)) < least - 1e-6 * abs(least):
                        break
                    weights, least, moved = tried, value, True
                if moved:
                    break
    return np.where(weights < _STEP / 2, 0, weights)
