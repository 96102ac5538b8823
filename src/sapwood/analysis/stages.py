"""An ensemble's predictions after many numbers of trees, from one pass through its trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sapwood.analysis.metrics import Forecast
from sapwood.data.table import Table
from sapwood.engine.cart.bagging import out_of_bag
from sapwood.estimators.forest import Forest
from sapwood.model.stages import staged_responses


def staged(
    model: Any, table: Table, counts: np.ndarray, threads: int, offset: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield responses by stage and row, a run of stages at a time. ``counts`` are rising trees or rounds."""
    ends = counts if isinstance(model, Forest) else model.round_ends_[np.minimum(counts, model.round_ends_.size) - 1]
    return staged_responses(model.ensemble_, table, ends, threads, offset)


def staged_out_of_bag(forest: Forest, table: Table, counts: np.ndarray, threads: int) -> Iterator[np.ndarray]:
    """Yield the training rows' responses by those of the first trees that left them out, a stage at a time."""
    ensemble, unused = forest.ensemble_, np.zeros(table.n_rows)
    sums, seen = np.zeros((table.n_rows, ensemble.n_outputs)), np.zeros((table.n_rows, 1))
    for first, stop in zip([0, *counts[:-1]], counts, strict=True):
        left_out = np.packbits(forest.left_out(first, stop), axis=1, bitorder="little")
        part, _ = out_of_bag(ensemble.part(first, stop), left_out, table, unused, unused, threads)
        sums += part.sums
        seen += part.counts[:, None]
        yield ensemble.respond(sums / np.where(seen > 0, seen, np.nan))[None]


def kept_predictions(model: Any) -> tuple[str, np.ndarray] | None:
    """Return what a model's responses for its training rows are, and those, if it kept any from rows held out."""
    for source, attribute in ("out-of-bag", "oob_prediction_"), ("out-of-fold", "held_out_prediction_"):
        if (kept := getattr(model, attribute, None)) is not None and not np.isnan(kept).all():
            return source, kept
    return None


def as_forecast(model: Any, response: np.ndarray, classes: np.ndarray | None) -> Forecast:
    """Return a model's responses with a probability for each of ``classes``, of which it may have met only some."""
    if classes is None:
        return Forecast(response)
    known = {label: position for position, label in enumerate(classes.tolist())}
    proba = np.zeros((*response.shape[:2], classes.size))
    proba[..., [known[label] for label in model.classes_.tolist()]] = response[..., : model.classes_.size]
    proba[np.isnan(response[..., 0])] = np.nan
    return Forecast.of(proba)
