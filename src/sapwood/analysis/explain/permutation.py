"""The rise in loss when a column is shuffled: for the whole model, or tree by tree as R's randomForest has it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.analysis.explain.detours import EVERY_TREE, MAX_COLUMNS, MAX_SHUFFLES, output_changes
from sapwood.analysis.explain.inputs import used_columns
from sapwood.analysis.explain.shuffles import cells_of, shuffled
from sapwood.analysis.metrics import BRIER, Forecast, Truth, find_metric
from sapwood.data.table import Table
from sapwood.errors import InputError
from sapwood.estimators.forest import Forest
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.ensemble import Ensemble

_BATCH_CELLS = 1 << 24  # of the changes that are held at a time


class Rises(NamedTuple):
    """Each column's rise and its standard error."""

    rises: np.ndarray
    se: np.ndarray
    loss: str


class Sample(NamedTuple):
    """The rows to score. With their ``positions`` among a forest's training rows, they are scored out of bag."""

    table: Table
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None = None
    positions: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(None if part is None else part.take(rows) for part in self))  # type: ignore[arg-type]


class Shuffling(NamedTuple):
    n_repeats: int
    rng: np.random.Generator
    conditional: bool = False
    metric: Any = None


def by_rows(model: Any, sample: Sample, columns: np.ndarray, shuffling: Shuffling) -> Rises:
    """Score the whole model on some rows, as each of ``columns`` is shuffled.

    The standard error is over the rows where the loss is a mean over rows, and otherwise over the repeats.
    """
    ensemble, threads = model.ensemble_, model._threads
    n_repeats, rng, conditional, metric = shuffling
    if sample.positions is None:
        raw, counted, divisor = ensemble.raw(sample.table, threads), EVERY_TREE, np.array(ensemble.divisor)
        raw += 0 if sample.offset is None else sample.offset[:, None]
    else:
        left_out, raw, counted, divisor = _out_of_bag(model, sample.positions)
        sample = sample.take(left_out)
    table, truth = sample.table, Truth(sample.y, sample.weight / sample.weight.mean())
    judge = find_metric(metric, truth.y, getattr(model, "classes_", None), True)
    if metric is None and ensemble.link == "shares":  # a few shares of 0 would make up the whole log loss
        judge = BRIER

    def losses(raw: np.ndarray) -> np.ndarray:
        """One for each row or, if the metric is no mean over rows, one in all."""
        forecast = Forecast.of(ensemble.respond(raw)[None])
        found = judge.by_row(truth.y, forecast) if judge.by_row else judge.measure(truth, forecast, variance=False)
        return found[0].astype(float)

    def alike(column: int) -> np.ndarray | None:
        return cells_of(ensemble.schema, table, column, columns) if conditional else None

    rises, se, before = np.zeros(table.n_columns), np.zeros(table.n_columns), losses(raw)
    for batch in _batches(ensemble, columns, table.n_rows * min(n_repeats, MAX_SHUFFLES)):
        cells = thread_map(alike, batch, threads)
        found = np.zeros((len(batch), table.n_rows if judge.by_row else n_repeats))
        for first, stop in spans(n_repeats, MAX_SHUFFLES):
            pairs = zip(batch, cells, strict=True)
            others = {j: shuffled(table.column(j), within, stop - first, rng) for j, within in pairs}
            for at, changes in enumerate(output_changes(ensemble, table, others, threads, counted)):
                rise = np.array([losses(raw + change / divisor) - before for change in changes])
                if judge.by_row:
                    found[at] += rise.sum(axis=0) * truth.weight / n_repeats
                else:
                    found[at, first:stop] = rise[:, 0]
        report_progress("Shuffling columns", batch[-1] + 1, int(columns[-1]) + 1)
        rises[batch], se[batch] = found.mean(axis=1), pd.DataFrame(found.T).sem()
    return Rises(rises, se, judge.words)


def by_trees(forest: Forest, table: Table, y: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Rises:
    """Score each tree on those of ``rows`` that it left out. The standard error is R's, with divisor n."""
    ensemble, classify = forest.ensemble_, forest.ensemble_.link == "shares"
    n_trees = ensemble.trees.n_trees
    streams = rng.spawn(n_trees)

    def score(index: int) -> np.ndarray | None:
        tree, left_out = ensemble.part(index, index + 1), rows[forest.left_out(index, index + 1)[0, rows]]
        if not left_out.size:
            return None
        part, rises = table.take(left_out), np.zeros(table.n_columns)
        raw = tree.raw(part)

        def loss(raw: np.ndarray) -> np.ndarray:
            predicted = tree.respond(raw.reshape(-1, tree.n_outputs).round(12) if classify else raw.reshape(-1, 1))
            errors = (predicted.argmax(axis=1) if classify else predicted).reshape(-1, left_out.size) - y[left_out]
            return np.mean(errors != 0 if classify else errors**2, axis=1)

        for batch in _batches(tree, used_columns(tree), left_out.size):
            others = {j: shuffled(part.column(j), None, 1, streams[index]) for j in batch}
            rises[batch] = loss(raw + output_changes(tree, part, others, 1)) - loss(raw)
        return rises

    found = [rises for rises in thread_map(score, range(n_trees), forest._threads) if rises is not None]
    _require_left_out(len(found))
    se = np.std(found, axis=0) / np.sqrt(len(found))
    return Rises(np.mean(found, axis=0), se, "error rate" if classify else "mean squared error")


def _out_of_bag(forest: Forest, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return which of the rows some tree left out, their outputs by those trees, the trees as bits, and how many."""
    ensemble, n_given = forest.ensemble_, len(forest.oob_prediction_)
    outputs = forest.oob_prediction_.reshape(n_given, -1)[:, -ensemble.n_outputs :]
    found = np.flatnonzero(~np.isnan(outputs[rows, 0]))
    rows = rows[found]
    _require_left_out(rows.size)
    bits, counts = [], np.zeros(rows.size)
    for span in spans(ensemble.trees.n_trees, max(1, _BATCH_CELLS // n_given)):
        left_out = forest.left_out(*span).take(rows, axis=1)
        bits.append(np.packbits(left_out, axis=1, bitorder="little"))
        counts += left_out.sum(axis=0)
    return found, outputs[rows], np.concatenate(bits), counts[:, None]


def _require_left_out(count: int) -> None:
    if not count:
        raise InputError("No tree left any of these rows out, so they have no out-of-bag error. Pass other rows.")


def _batches(model: Ensemble, columns: np.ndarray, n_rows: int) -> Iterator[list[int]]:
    size = min(max(_BATCH_CELLS // (n_rows * model.n_outputs), 1), MAX_COLUMNS)
    return (columns[start:stop].tolist() for start, stop in spans(columns.size, size))
