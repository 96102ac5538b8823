"""``predict``: a row out for each row in, batch by batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.shap import shap_values
from sapwood.cli import screen
from sapwood.cli.options import Predicting, Reading
from sapwood.cli.progress import working
from sapwood.cli.tables import batches
from sapwood.data.files import check_output, write_batches
from sapwood.data.files.source import counted
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier
from sapwood.estimators.storage import load
from sapwood.estimators.tree import Tree
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import spans
from sapwood.views.conditions import value_text
from sapwood.views.nodes import share_name

_REASONS = 3
_MOST_VALUES = 1 << 23  # SHAP values in memory at a time


def predict(model_path: str, table: str, reading: Reading, wanted: Predicting) -> None:
    out = wanted.out
    check_output(out, [model_path, table])
    model = load(model_path).set_params(n_jobs=wanted.threads)
    _check(model, wanted)

    def frames() -> Iterator[pd.DataFrame]:
        for X, kept in batches(table, reading, model.schema_, keep=wanted.keep or ()):
            yield pd.concat([kept, pd.DataFrame(_predictions(model, X, wanted), X.index)], axis=1)
            report_progress("Predicting rows", X.index[-1] + 1, None)

    to_file = out not in (None, "-")
    with working("Predicting rows", quiet=not to_file):
        rows = write_batches(frames(), out)
    if to_file:
        screen.note(f"Wrote {counted(rows, 'prediction')} to {out}.")


def _check(model: Any, wanted: Predicting) -> None:
    if wanted.threshold is not None:
        if not (isinstance(model, Classifier) and model.classes_.size == 2):
            raise InputError("--threshold needs a model of two classes.")
        if not 0 <= wanted.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {wanted.threshold}.")


def _predictions(model: Any, X: pd.DataFrame, wanted: Predicting) -> dict[str, Any]:
    if isinstance(model, Classifier):
        shares = model.predict_proba(X)
        chosen = _choose_classes(model, X, shares, wanted.threshold)
        columns = {"prediction": model.classes_[chosen]}
        columns |= zip(map(share_name, model.classes_), shares.T, strict=True)
    else:
        chosen, columns = None, {"prediction": model.predict(X)}
    return columns | (_reasons(model, X, chosen) if wanted.explain else {})


def _choose_classes(model: Classifier, X: pd.DataFrame, shares: np.ndarray, threshold: float | None) -> np.ndarray:
    if threshold is not None:
        return (shares[:, 1] >= threshold).astype(int)
    if isinstance(model, Tree):  # it has its own rule for ties
        return pd.Index(model.classes_).get_indexer(model.predict(X))
    return shares.argmax(axis=1)


def _reasons(model: Any, X: pd.DataFrame, chosen: np.ndarray | None) -> dict[str, Any]:
    """Return each row's largest SHAP values. For a classifier, a positive one speaks for the predicted class."""
    effects, table = _effects(model, X, chosen), model.encode(X)
    columns: dict[str, Any] = {}
    for place, top in enumerate(np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_REASONS].T, 1):
        effect, words = effects[np.arange(top.size), top], np.full(top.size, None)
        for j in np.unique(top[effect != 0]):
            column, rows = model.schema_.columns[j], (top == j) & (effect != 0)
            values, positions = np.unique(table.column(j)[rows], return_inverse=True)
            words[rows] = np.array([f"{column.name} = {value_text(column, x)}" for x in values], object)[positions]
        columns |= {f"reason_{place}": pd.array(words, "string"), f"effect_{place}": np.where(effect, effect, np.nan)}
    return columns


def _effects(model: Any, X: pd.DataFrame, chosen: np.ndarray | None) -> np.ndarray:
    n_outputs = model.ensemble_.n_outputs
    if n_outputs == 1:
        values = shap_values(model, X).values
        return values if chosen is None else values * np.where(chosen, 1, -1)[:, None]
    size = max(1, _MOST_VALUES // (n_outputs * model.n_features_in_))
    parts = ((shap_values(model, X.iloc[a:b]).values, chosen[a:b]) for a, b in spans(len(X), size))  # type: ignore[index]
    return np.concatenate([values[np.arange(classes.size), :, classes] for values, classes in parts])
