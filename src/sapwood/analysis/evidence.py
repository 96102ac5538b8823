"""The most honest predictions that a model and some rows allow, and its error beside two baselines."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sapwood.analysis.baselines import constant_model, linear_model, offset_alone
from sapwood.analysis.explain.inputs import choose_rows
from sapwood.analysis.fitting import Trainer, forecast
from sapwood.analysis.metrics import Forecast, as_root, plain_metric
from sapwood.analysis.problem import Problem
from sapwood.analysis.splits import BASELINE_ROWS, HELD_SHARE, Split, folds, hold_out, thinned
from sapwood.analysis.stages import as_forecast, kept_predictions
from sapwood.estimators.boost import Boost
from sapwood.estimators.notes import kept_comparison
from sapwood.estimators.tree import Tree

_SCORED_ROWS, _REFITTED_ROWS = 100_000, 5_000
_PREDICTORS = {"out-of-bag": "the trees that left it out", "out-of-fold": "a fold's model that held it out"}


class Score(NamedTuple):
    """An RMSE or an error rate, and the rows that it was measured on. NaN is unknown."""

    error: float
    se: float
    measured_on: str


@dataclass(frozen=True, eq=False)
class Evidence:
    """Predictions for the rows at ``positions``. ``source`` names their kind, and ``words`` describes them."""

    positions: np.ndarray
    rows: Problem
    predicted: Forecast
    source: str
    words: str

    @property
    def score(self) -> Score:
        loss, variance = plain_metric(self.rows.classes).measure(self.rows.truth, self.predicted)[:, 0]
        error, se = as_root(loss, variance**0.5) if self.rows.classes is None else (loss, variance**0.5)
        return Score(error, se, self.words)


def weigh(model: Any, problem: Problem, seen: str) -> tuple[Evidence, dict[str, Score]]:
    """Return predictions, and the scores of ``"model"``, ``"linear"`` and ``"constant"`` where rows can be held out.

    ``seen`` is the answer of ``model.recognise``.
    """
    scored = problem.usable[choose_rows(problem.usable.size, _SCORED_ROWS)]
    known = {} if seen == "new" else compared_scores(model)
    if known:
        words = f"{known['model'].measured_on} (rows that neither trained nor chose it)"
        known["model"] = known["model"]._replace(measured_on=words)
    if seen == "new":
        words = f"{_count(scored.size, problem)} rows that the model never saw"
        found: Evidence | None = _evidence(problem, scored, forecast(model, problem.take(scored)), "test", words)
    else:
        found = _kept(model, problem, scored, "model" in known) if seen == "training" else None
    once = problem.time is not None or (found is None and problem.usable.size > _REFITTED_ROWS)
    splits = hold_out(problem, problem.usable, HELD_SHARE, 0) if once else folds(problem, 3 if found else 5, 0)
    splits = [Split(train, np.intersect1d(held, scored, assume_unique=True)) for train, held in splits]
    if not splits:
        words = "the training rows, too few to hold any out, so this is training error"
        found = found or _evidence(problem, scored, forecast(model, problem.take(scored)), "training", words)
        return found, known or ({} if found.source == "training" else {"model": found.score})
    found = found or _refitted(model, problem, splits)
    scores = {"model": found.score} | known
    for name, baseline in _baselines(model, problem).items():
        if name not in scores:
            score = _refitted(baseline, problem, thinned(splits)).score
            is_cut = splits[0].train.size > BASELINE_ROWS
            scores[name] = score._replace(measured_on=score.measured_on + f" on {BASELINE_ROWS:,} rows" * is_cut)
    return found, scores


def _baselines(model: Any, problem: Problem) -> dict[str, Any]:
    if problem.offset is not None:
        return {"constant": offset_alone(model)}
    classify = problem.classes is not None
    return {"linear": linear_model(classify), "constant": constant_model(classify)}


def compared_scores(model: Any) -> dict[str, Score]:
    """Return the scores that were stored with a model, if a comparison chose it."""
    comparison = kept_comparison(getattr(model, "notes_", {}))
    if not comparison or comparison["winner"]["loss"] is None:
        return {}
    key, scores = "rmse" if comparison["task"] == "regression" else "error_rate", {}
    for name, entry in {"model": "winner", "constant": "constant", "linear": "linear"}.items():
        if figures := comparison.get(entry):
            error, se = np.array([figures[key], figures.get(f"{key}_se")], float)
            scores[name] = Score(error, se, comparison["measured_on"])
    return scores


def _kept(model: Any, problem: Problem, scored: np.ndarray, has_error: bool) -> Evidence | None:
    """Return the held-out predictions that a model kept, unless they would flatter it.

    Bags and random folds know nothing of time, and a model from an earlier release knew nothing of copies.
    """
    if (problem.time is not None and not _marks_latest(model, problem)) or (problem.has_copies and not has_error):
        return None
    is_tuned = "auto" in (getattr(model, "max_features", None), getattr(model, "n_estimators", None))
    if not (found := kept_predictions(model)) or (is_tuned and not has_error and problem.usable.size <= _REFITTED_ROWS):
        return None
    source, kept = found
    at = scored[~np.isnan(kept.reshape(len(kept), -1)[scored, 0])]
    words = f"{_count(at.size, problem)} training rows, each predicted by {_PREDICTORS[source]}"
    words += " (a selection score: they also tuned the model)" * is_tuned
    predicted = as_forecast(model, kept[at][None], problem.classes)
    return _evidence(problem, at, predicted, source, words) if at.size else None


def refit(model: Any, problem: Problem, rows: np.ndarray) -> Any:
    """Fit a copy of a model to some rows, without the parameters that need the ``eval_set`` that it may have had."""
    recipe = clone(model)
    if isinstance(model, Boost) and model.__sklearn_is_fitted__():
        recipe.set_params(callback=None)
        if model.n_estimators != "auto":
            recipe.set_params(n_estimators=model.n_estimators_, early_stopping_rounds=None, metric=None)
    if _marks_latest(model, problem):
        recipe.set_params(cv=type(model)().cv)  # these rows may lack the latest of all
    fitted = Trainer(problem, rows).fit(recipe)
    return fitted.prune(n_leaves) if (n_leaves := _hand_pruned_size(model)) else fitted


def _marks_latest(model: Any, problem: Problem) -> bool:
    """Say whether a model's ``cv`` holds out the latest rows, as ``Trainer`` sets it to."""
    return problem.time is not None and isinstance(getattr(model, "cv", None), np.ndarray)


def _hand_pruned_size(model: Any) -> int | None:
    """Return a tree's leaves if ``prune`` set them, which its parameters do not tell."""
    if not isinstance(model, Tree):
        return None
    path = model.path_
    if "cv_loss" in path:
        least = path.loc[path["cv_loss"][::-1].idxmin()]
        path = path[path["cv_loss"] <= least["cv_loss"] * (1 + 1e-9) + least["cv_se"] * (model.pruning == "1se")][-1:]
    return None if model.n_leaves_ == path["n_leaves"].iloc[0] else model.n_leaves_


def _refitted(model: Any, problem: Problem, splits: list[Split]) -> Evidence:
    parts = [forecast(refit(model, problem, train), problem.take(held)) for train, held in splits]
    held = np.concatenate([split.held for split in splits])
    order = np.argsort(held)
    joined: Any = (None if arrays[0] is None else np.hstack(arrays)[:, order] for arrays in zip(*parts, strict=True))
    if len(splits) > 1:
        words = f"{_count(held.size, problem)} rows, by {len(splits)}-fold cross-validation"
    else:
        words = f"{held.size:,} {'rows' if problem.time is None else 'of the latest rows'}, held out of a fresh fit"
    return _evidence(problem, held[order], Forecast(*joined), "held-out", words)


def _evidence(problem: Problem, at: np.ndarray, predicted: Forecast, source: str, words: str) -> Evidence:
    return Evidence(at, problem.take(at), predicted, source, words)


def _count(used: int, problem: Problem) -> str:
    return f"{used:,}" if used == problem.n_rows else f"{used:,} of the {problem.n_rows:,}"
