"""An ensemble's predictions after many numbers of trees, from one pass through its trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sapwood.analysis.metrics import Forecast
from sapwood.data.table import Table
from sapwood.engine.cart.bagging import out_of_bag
from sapwood.estimators.forest import Forest
from sapwood.kernels.compile import kernel
from sapwood.kernels.threads import spans
from sapwood.model.nodes import Trees
from sapwood.model.walk import Walker, walk_block

_CELLS = 1 << 20  # of predictions held at a time
_NO_LEAVES = np.empty((0, 0), np.int32)


def staged(
    model: Any, table: Table, counts: np.ndarray, threads: int, offset: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield responses by stage and row, a run of stages at a time. ``counts`` are rising trees or rounds."""
    ensemble, is_forest = model.ensemble_, isinstance(model, Forest)
    ends = counts if is_forest else np.asarray(model.round_ends_)[np.minimum(counts, len(model.round_ends_)) - 1]
    ends = np.concatenate([[0], ends]).astype(np.int64)
    sums = np.zeros((table.n_rows, ensemble.n_outputs))
    for first, stop in spans(counts.size, max(1, _CELLS // sums.size)):
        raw = np.empty((stop - first, sums.size))

        def visit(walker: Walker, start: int, count: int, run: Any = ends[first : stop + 1], raw: Any = raw) -> None:
            block = sums[start : start + count].ravel()
            _walk_stages(ensemble.trees, run, walker, count, block, _NO_LEAVES, raw, start * ensemble.n_outputs)

        ensemble.each_block(table, visit, threads)
        raw /= ends[first + 1 : stop + 1, None] if is_forest else ensemble.divisor
        raw += 0 if offset is None else offset
        response = ensemble.respond(raw.reshape(-1, ensemble.n_outputs) + ensemble.intercept)
        yield response.reshape(stop - first, table.n_rows, *response.shape[1:])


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


@kernel
def _walk_stages(
    trees: Trees,
    ends: np.ndarray,
    walker: Walker,
    count: int,
    sums: np.ndarray,
    no_leaves: np.ndarray,
    out: np.ndarray,
    at: int,
) -> None:
    """Add the trees between each two of ``ends`` to a block's ``sums``, and copy those to a row of ``out``."""
    nodes, rows, weight, gain, pool, starts, pool_starts = trees
    for stage in range(ends.size - 1):
        first, stop = ends[stage], ends[stage + 1] + 1
        part = Trees(nodes, rows, weight, gain, pool, starts[first:stop], pool_starts[first:stop])
        walk_block(part, walker, count, sums, no_leaves)
        for i in range(sums.size):
            out[stage, at + i] = sums[i]
