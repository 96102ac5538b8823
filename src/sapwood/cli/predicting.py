"""``predict``: a row out for each row in, batch by batch."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.inputs import output_name
from sapwood.cli import screen
from sapwood.cli.offsets import offset_for
from sapwood.cli.options import Predicting, Reading
from sapwood.cli.outputs import load_model
from sapwood.cli.progress import working
from sapwood.cli.tables import batches
from sapwood.data.files import check_output, match_name, write_batches
from sapwood.data.files.source import counted
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier
from sapwood.estimators.tree import Tree
from sapwood.kernels.progress import report_progress
from sapwood.views.nodes import share_name
from sapwood.views.reasons import main_reasons

Threshold = tuple[int, float]  # the position of a class, and its least probability


def predict(model_path: str, table: str, reading: Reading, wanted: Predicting) -> None:
    out = wanted.out
    check_output(out, [model_path, table])
    model, reading = load_model(model_path, reading, wanted.threads)
    if wanted.interval is not None and not hasattr(model, "predict_interval"):
        raise InputError(f"--interval needs a forest or boosting for a number, not a {type(model).__name__}.")
    threshold = None if wanted.threshold is None else _read_threshold(model, wanted.threshold)
    offset = offset_for(model, wanted, is_needed=False)
    if wanted.explain:
        of_likeliest = " of the likeliest class" * (model.ensemble_.n_outputs > 1)
        screen.note(f"Each reason gives a column's part in the {output_name(model)}{of_likeliest}.")

    def frames() -> Iterator[pd.DataFrame]:
        for X, kept in batches(table, reading, model.schema_, keep=wanted.keep or (), offset=offset):
            options = {"offset": offset.of(X)} if offset else {}
            columns = _predictions(
                model, X.reindex(columns=model.schema_.names) if offset else X, wanted, threshold, **options
            )
            yield pd.concat([kept, pd.DataFrame(columns, X.index)], axis=1)
            report_progress("Predicting rows", X.index[-1] + 1, None)

    to_file = out not in (None, "-")
    with working("Predicting rows", quiet=not to_file):
        rows = write_batches(frames(), out)
    if to_file:
        screen.note(f"Wrote {counted(rows, 'prediction')} to {out}.")


def _read_threshold(model: Any, text: str) -> Threshold:
    if not (isinstance(model, Classifier) and model.classes_.size == 2):
        raise InputError("--threshold needs a model of two classes.")
    name, _, number = text.rpartition("=")
    names = list(map(str, model.classes_))
    flagged = names.index(match_name(name, names, "class")) if name else 1
    with suppress(ValueError):
        if 0 <= (least := float(number)) <= 1:
            hint = "" if name else f" For the other class, write --threshold {shlex.quote(names[0])}=P."
            screen.note(f"Predicting {names[flagged]!r} where its probability is at least {least:g}.{hint}")
            return flagged, least
    raise InputError(f"--threshold must be from 0 to 1, not {number}.")


def _predictions(
    model: Any, X: pd.DataFrame, wanted: Predicting, threshold: Threshold | None, **options: Any
) -> dict[str, Any]:
    if isinstance(model, Classifier):
        shares = model.predict_proba(X, **options)
        columns = {"prediction": _labels(model, X, shares, threshold)}
        columns |= zip(map(share_name, model.classes_), shares.T, strict=True)
    else:
        columns = {"prediction": model.predict(X, **options)}
    if wanted.interval is not None:
        columns["lower"], columns["upper"] = model.predict_interval(X, wanted.interval, **options).T
    return columns | ({"reasons": main_reasons(model, X)} if wanted.explain else {})


def _labels(model: Classifier, X: pd.DataFrame, shares: np.ndarray, threshold: Threshold | None) -> np.ndarray:
    if threshold is not None:
        flagged, least = threshold
        return model.classes_[np.where(shares[:, flagged] >= least, flagged, 1 - flagged)]
    if isinstance(model, Tree):  # it has its own rule for ties
        return model.predict(X)
    return model.classes_[shares.argmax(axis=1)]
