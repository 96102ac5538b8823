"""The sums of a model's first trees, for many numbers of trees, from one pass through them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sapwood.data.table import Table
from sapwood.kernels.compile import kernel
from sapwood.kernels.threads import spans
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import Trees
from sapwood.model.walk import NO_LEAVES, Walker, walk_block

_CELLS = 1 << 20  # of predictions held at a time


def staged_responses(
    model: Ensemble, table: Table, ends: np.ndarray, threads: int, offset: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield the responses of ``model.part(0, end)`` for the rising ``ends``, by stage and row, a run at a time."""
    ends = np.concatenate([[0], ends]).astype(np.int64)
    sums = np.zeros((table.n_rows, model.n_outputs))
    for first, stop in spans(ends.size - 1, max(1, _CELLS // max(sums.size, 1))):
        raw = np.empty((stop - first, sums.size))

        def visit(walker: Walker, start: int, count: int, run: Any = ends[first : stop + 1], raw: Any = raw) -> None:
            block = sums[start : start + count].ravel()
            _walk_stages(model.trees, run, walker, count, block, NO_LEAVES, raw, start * model.n_outputs)

        model.each_block(table, visit, threads)
        if model.divisor > 1:
            raw /= ends[first + 1 : stop + 1, None]
        raw += np.tile(model.intercept, table.n_rows)
        if offset is not None:
            raw += offset
        response = model.respond(raw.reshape(-1, model.n_outputs))
        yield response.reshape(stop - first, table.n_rows, *response.shape[1:])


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
