"""``predict``: a row out for each row in, batch by batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sapwood.cli import screen
from sapwood.cli.options import Reading
from sapwood.cli.progress import working
from sapwood.cli.tables import batches
from sapwood.data.files import check_output, write_batches
from sapwood.data.files.source import counted
from sapwood.errors import InputError
from sapwood.estimators.base import Classifier
from sapwood.estimators.storage import load
from sapwood.estimators.tree import Tree
from sapwood.kernels.progress import report_progress
from sapwood.views.nodes import share_name


def predict(
    model_path: str,
    table: str,
    reading: Reading,
    out: str | None,
    keep: list[str],
    threshold: float | None,
    threads: int | None,
) -> None:
    check_output(out, [model_path, table])
    model = load(model_path).set_params(n_jobs=threads)
    if threshold is not None and not (isinstance(model, Classifier) and model.classes_.size == 2):
        raise InputError("--threshold needs a model of two classes.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold must be from 0 to 1, not {threshold}.")

    def frames() -> Iterator[pd.DataFrame]:
        for X, kept in batches(table, reading, model.schema_, keep=keep):
            yield pd.concat([kept, pd.DataFrame(_predictions(model, X, threshold), X.index)], axis=1)
            report_progress("Predicting rows", X.index[-1] + 1, None)

    to_file = out not in (None, "-")
    with working("Predicting rows", quiet=not to_file):
        rows = write_batches(frames(), out)
    if to_file:
        screen.note(f"Wrote {counted(rows, 'prediction')} to {out}.")


def _predictions(model: Any, X: pd.DataFrame, threshold: float | None) -> dict[str, np.ndarray]:
    if not isinstance(model, Classifier):
        return {"prediction": model.predict(X)}
    shares = model.predict_proba(X)
    if threshold is not None:
        labels = model.classes_[(shares[:, 1] >= threshold).astype(int)]
    else:  # a tree has its own rule for ties
        labels = model.predict(X) if isinstance(model, Tree) else model.classes_[shares.argmax(axis=1)]
    return {"prediction": labels} | dict(zip(map(share_name, model.classes_), shares.T, strict=True))
