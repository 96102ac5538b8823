"""Bootstrap samples, many trees on many threads, and their out-of-bag predictions."""

import threading
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sapwood.data.codes import Codes
from sapwood.data.parts import PartedTable
from sapwood.data.table import Table
from sapwood.engine.cart.grower import Grower
from sapwood.engine.cart.sample import make_sample
from sapwood.engine.cart.state import Rules
from sapwood.kernels.compile import i64, kernel, u64
from sapwood.kernels.progress import report_progress
from sapwood.kernels.random import draw, stream_keys
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import FLAG_BITS, POOLED, Trees, add_leaf
from sapwood.model.walk import GROUP, Walker, descend


@dataclass(frozen=True, eq=False)
class Bags:
    """Each tree's draw with replacement, of rows or, where there are groups, of whole groups."""

    seed: int
    n_rows: int
    n_draws: int
    groups: np.ndarray | None = None  # each row's, numbered from 0

    def draws(self, first: int, stop: int) -> np.ndarray:
        """Return how often each of these trees drew each row."""
        n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        counts = np.zeros((stop - first, n_units), np.uint8)
        _draw_bags(stream_keys(self.seed, stop)[first:], self.n_draws, counts)
        return counts if self.groups is None else counts.take(self.groups, axis=1)


class Batch(NamedTuple):
    trees: Trees
    left_out: np.ndarray  # bytes of bits, by tree and row
    members: np.ndarray  # see `Grower.grow`


class Planter:
    """Grows any run of a forest's trees. A tree depends on its number alone, not on the run that it is in."""

    def __init__(self, y: np.ndarray, weight: np.ndarray, bags: Bags, codes: Codes, threads: int) -> None:
        heaviest = weight.max() if bags.groups is None else np.bincount(bags.groups, weight).max()
        self._sample = make_sample(codes, y, weight, min(bags.n_draws * heaviest, 255 * y.size), threads)
        self._bags, self._threads = bags, threads

    def grow(self, rules: Rules, first: int, stop: int) -> list[Batch]:
        keys, local = stream_keys(self._bags.seed, stop, purpose=1), threading.local()
        size = max(1, min(50_000 // self._bags.n_rows, (stop - first) // (2 * self._threads)))

        def grow_batch(span: tuple[int, int]) -> Batch:
            if not hasattr(local, "grower"):
                local.grower = Grower(self._sample, rules)
            draws = self._bags.draws(first + span[0], first + span[1])
            members = np.empty(0 if rules.n_classes else np.count_nonzero(draws), np.uint32)
            trees = local.grower.grow(draws, keys[first + span[0] : first + span[1]], members)
            report_progress("Growing trees", first + span[1], stop)
            return Batch(trees, np.packbits(draws == 0, axis=1, bitorder="little"), members)

        return thread_map(grow_batch, spans(stop - first, size), self._threads)


class OutOfBag(NamedTuple):
    """By row, over the trees that left it out."""

    sums: np.ndarray  # of their outputs
    squares: np.ndarray  # of their squared errors or, with several outputs, of the squares of those
    counts: np.ndarray
    label: np.ndarray  # the leading class so far
    loss: np.ndarray  # squared error, or 1 if the label is wrong

    @property
    def means(self) -> np.ndarray:
        """By row and output; NaN for a row that no tree left out."""
        with np.errstate(invalid="ignore"):
            return self.sums / self.counts[:, None]

    def loss_with(self, n_trees: int, y: np.ndarray, weight: np.ndarray) -> float:
        """Estimate the squared error of a forest of ``n_trees``, by taking off the noise of having fewer."""
        seen = self.counts > 1
        if not seen.any():
            return np.inf
        counts, means = self.counts[seen], self.means[seen]
        if means.shape[1] == 1:
            error = length = (means[:, 0] - y[seen]) ** 2
        else:
            length = np.einsum("ij,ij->i", means, means)
            error = length + 1 - 2 * means[np.arange(counts.size), y[seen].astype(np.intp)]
        variance = (self.squares[seen] / counts - length) * counts / (counts - 1)  # of one tree
        return float(np.average(error + variance * (1 / n_trees - 1 / counts), weights=weight[seen]))


def out_of_bag(
    forest: Ensemble, left_out: np.ndarray, table: Table, y: np.ndarray, weight: np.ndarray, threads: int
) -> tuple[OutOfBag, np.ndarray]:
    """Return the rows' out-of-bag sums, and the out-of-bag error after each tree."""
    if isinstance(table, PartedTable):
        parts = table.parts
        bits = [_bits_between(left_out, *ends) for ends in pairwise(parts.bounds)]
        walk = partial(_walk_table, forest, 1 if table.is_remote else threads)
        results, changes = zip(*parts.map(walk, bits, parts.split(y), parts.split(weight)), strict=True)
        result, total = OutOfBag(*map(np.concatenate, zip(*results, strict=True))), sum(changes)
    else:
        result, total = _walk_table(forest, threads, table, left_out, y, weight)
    losses, weights = np.cumsum(total, axis=1)
    losses[-1], weights[-1] = (weight * result.loss).sum(), (weight * (result.counts > 0)).sum()  # whatever the parts
    return result, np.divide(np.maximum(losses, 0), weights, out=np.full(losses.size, np.nan), where=weights > 0)


def _bits_between(bits: np.ndarray, start: int, stop: int) -> np.ndarray:
    spread = np.unpackbits(bits[:, start >> 3 : (stop + 7) >> 3], axis=1, bitorder="little")
    return np.packbits(spread[:, start & 7 :], axis=1, bitorder="little")


def _walk_table(
    forest: Ensemble, threads: int, table: Table, left_out: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[OutOfBag, np.ndarray]:
    n, classify, weight = y.size, forest.link == "shares", np.array(weight)
    result = OutOfBag(np.zeros((n, forest.n_outputs)), np.zeros(n), np.zeros(n), np.zeros(n, np.int64), np.zeros(n))

    def visit(walker: Walker, start: int, count: int) -> np.ndarray:
        changes = np.zeros((2, forest.trees.n_trees))
        _walk_left_out(forest.trees, walker, start, count, left_out, y, weight, classify, result, changes)
        report_progress("Predicting out of bag", start + count, n)
        return changes

    return result, sum(forest.each_block(table, visit, threads), np.zeros((2, forest.trees.n_trees)))


@kernel
def _draw_bags(keys: np.ndarray, n_draws: int, counts: np.ndarray) -> None:
    for tree in range(keys.size):
        bag = counts[tree]
        for i in range(n_draws):
            unit = u64((draw(keys[tree], i) >> 30) * bag.size >> 33)
            bag[unit] += bag[unit] < 255


@kernel
def _walk_left_out(
    trees: Trees,
    walker: Walker,
    start: int,
    count: int,
    left_out: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    classify: bool,
    out: OutOfBag,
    changes: np.ndarray,
) -> None:
    """Add a block's out-of-bag leaves, and how each tree changes its loss and the weight of its rows seen."""
    width, stop = out.sums.shape[1], start + count
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] :], trees.pool[trees.pool_starts[tree] :]
        byte, loss_change, weight_change = start >> 3, 0.0, 0.0
        while byte << 3 < stop:
            n = 0
            while n <= GROUP - 8 and byte << 3 < stop:
                for bit in range(8):
                    row = (byte << 3) + bit
                    walker.rows[u64(n)] = row - start
                    n += left_out[tree, byte] >> bit & (start <= row) & (row < stop)
                byte += 1
            descend(nodes, pool, walker, n)
            for local in walker.rows[:n]:
                row, node = u64(start + local), nodes[walker.leaf[local]]
                test, sums = i64(node.test), out.sums[row]
                add_leaf(node.cut, test, pool, 1.0, sums, 0)
                weight_change += weight[row] * (out.counts[row] == 0)
                out.counts[row] += 1
                if width == 1:
                    out.squares[row] += (node.cut - y[row]) ** 2
                    mean = sums[0] / out.counts[row]
                    loss = 1.0 * ((mean > 0.5) != y[row]) if classify else (mean - y[row]) ** 2
                else:
                    at, label = i64(node.cut), out.label[row]
                    for pair in range(i64(pool[at]) if test & POOLED else 1):
                        c = i64(pool[at + 1 + 2 * pair]) if test & POOLED else test >> FLAG_BITS
                        out.squares[row] += pool[at + 2 + 2 * pair] ** 2 if test & POOLED else 1.0
                        label = c if (sums[c] > sums[label]) | ((sums[c] == sums[label]) & (c < label)) else label
                    out.label[row], loss = label, 1.0 * (label != y[row])
                loss_change += weight[row] * (loss - out.loss[row])
                out.loss[row] = loss
        changes[0, tree], changes[1, tree] = loss_change, weight_change
