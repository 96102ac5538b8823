"""Which rows a forest treats alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.inputs import ensemble_of, read_rows, require_room
from sapwood.analysis.result import Result
from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters import check, count
from sapwood.kernels.compile import kernel
from sapwood.kernels.threads import spans, thread_map


@dataclass(repr=False, eq=False)
class Proximity(Result):
    """``table`` has ``row``, ``neighbor`` and ``proximity``, the share of the trees in which the two meet in a leaf.

    Attributes:
        neighbors: Each row's nearest other rows, nearest and then earliest first; -1 where it meets no more.
        values: Their proximities.
    """

    _drawn_by = "importance_plots.draw_proximity"

    neighbors: np.ndarray
    values: np.ndarray

    @cached_property
    def table(self) -> pd.DataFrame:
        met = self.neighbors >= 0
        return pd.DataFrame({"row": met.nonzero()[0], "neighbor": self.neighbors[met], "proximity": self.values[met]})

    @property
    def title(self) -> str:
        return "Nearest rows, by the share of trees in which they meet in a leaf"

    def to_sparse(self) -> Any:
        """Return the proximities as a SciPy matrix of rows by rows."""
        from scipy import sparse

        table, n = self.table, len(self.neighbors)
        return sparse.csr_array((table["proximity"], (table["row"], table["neighbor"])), (n, n))


def proximity(forest: Estimator, X: Any, n_neighbors: int = 10) -> Proximity:
    """Return each row's nearest rows of ``X``. Memory grows with rows × trees, and never with rows × rows."""
    trees = ensemble_of(forest).trees
    check("n_neighbors", n_neighbors, count(1))
    table = read_rows(forest, X)
    n, k = table.n_rows, min(n_neighbors, table.n_rows - 1)
    require_room(n * max(trees.n_trees, 2 * k), "The leaves and neighbours of these rows")
    leaves = forest.ensemble_.leaves(table, forest._threads)
    ends, members = np.zeros(trees.nodes.size + 1, np.int64), np.empty(leaves.size, np.uint32)
    _list_members(leaves, trees.starts, ends, members)
    neighbors, meetings = np.full((n, k), -1), np.zeros((n, k))

    def search(span: tuple[int, int]) -> None:
        scratch = np.zeros(n, np.uint32), np.empty(n + 1, np.uint32)
        _find_nearest(leaves, trees.starts, ends, members, *span, *scratch, neighbors, meetings)

    thread_map(search, spans(n if k else 0, 256), forest._threads)
    return Proximity(neighbors, meetings / trees.n_trees)


@kernel
def _list_members(leaves: np.ndarray, roots: np.ndarray, ends: np.ndarray, members: np.ndarray) -> None:
    """Sort the rows by leaf: those of node ``i`` become ``members[ends[i]:ends[i + 1]]``."""
    for tree in range(leaves.shape[1]):
        places, filled = ends[roots[tree] + 1 : roots[tree + 1] + 1], tree * len(leaves)
        for leaf in leaves[:, tree]:
            places[leaf] += 1
        for node in range(places.size):
            places[node], filled = filled, filled + places[node]
        for row, leaf in enumerate(leaves[:, tree]):
            members[places[leaf]] = row
            places[leaf] += 1


@kernel
def _find_nearest(
    leaves: np.ndarray,
    roots: np.ndarray,
    ends: np.ndarray,
    members: np.ndarray,
    start: int,
    stop: int,
    tally: np.ndarray,
    met: np.ndarray,
    neighbors: np.ndarray,
    meetings: np.ndarray,
) -> None:
    for row in range(start, stop):
        n_met = 0
        for tree in range(leaves.shape[1]):
            node = roots[tree] + leaves[row, tree]
            for other in members[ends[node] : ends[node + 1]]:
                met[n_met] = other
                n_met += (tally[other] == 0) & (other != row)
                tally[other] += 1
        nearest, times = neighbors[row], meetings[row]
        for other in met[:n_met]:
            at, found = nearest.size, tally[other]
            while at and (found > times[at - 1] or (found == times[at - 1] and other < nearest[at - 1])):
                if at < nearest.size:
                    nearest[at], times[at] = nearest[at - 1], times[at - 1]
                at -= 1
            if at < nearest.size:
                nearest[at], times[at] = other, found
            tally[other] = 0
        tally[row] = 0
