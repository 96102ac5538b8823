"""The distinct questions that the trees ask, laid out so that ``circuit`` answers each with a mask of rows.

A mask is named by the place of its first word. Mask 0 has no row and mask 1 has all. A feature's *code* is 0 where it
is missing, and otherwise counts its edges up to the value, or is its level plus 1. For a number, mask ``k + 1`` has the
rows whose code is at least ``k``. A category's questions come in eights, which share a table of a byte for each code.
"""

import secrets
from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, kernel
from sapwood.kernels.lookup import BYTE_ENTRIES
from sapwood.kernels.machine import retyped
from sapwood.kernels.memory import aligned
from sapwood.model.nodes import CHAINED, FLAG_BITS, LEAF, MISSING_LEFT, POOLED, Trees, goes_right

ROWS = 1024
WORDS = ROWS // 64
_LEVELS_PER_ANSWER = 32  # a question on a category counts as one for each so many levels
_MOST_LEVELS = 256 * 16 - 1  # a byte names the part of a table, and the shortest parts have 16 entries


class Questions(NamedTuple):
    used: np.ndarray  # features
    n_levels: np.ndarray  # by feature
    starts: np.ndarray  # of each feature's questions, and the end
    edge_starts: np.ndarray  # likewise
    edges: np.ndarray  # -inf, then the feature's cuts
    masks: np.ndarray  # by question on a number: the mask of the rows that go right, and -1 if the missing do too
    table_sizes: np.ndarray  # by feature
    table_starts: np.ndarray  # by feature, and the end
    tables: np.ndarray


def find_questions(
    trees: Trees, n_levels: np.ndarray, used: np.ndarray, most: int, outputs: np.ndarray
) -> tuple[Questions, np.ndarray] | None:
    """Return the questions and the mask of each split's answer, or ``None`` if they cost more than ``most`` answers.

    Also write each tree's output, or -1 if it has several.
    """
    room = min(trees.nodes.size // 2, most) + 1
    tests, cuts = np.empty(room, np.int64), np.empty(room)
    table, asked = np.zeros(2 << room.bit_length(), np.uint32), np.zeros(trees.nodes.size, np.uint32)
    mixer = secrets.randbits(63) | 1  # so that no model file can be made to collide; the result is the same
    count = _hash_questions(trees, mixer, table, tests, cuts, asked, outputs)
    features = tests[:count] >> FLAG_BITS
    levels = n_levels[features]
    if max(count, levels.sum() // _LEVELS_PER_ANSWER) > most or levels.max(initial=0) > _MOST_LEVELS:
        return None
    order = np.lexsort((cuts[:count], features))
    starts = np.searchsorted(features[order], np.arange(n_levels.size + 1))
    table_sizes = np.where(n_levels > 0, (n_levels // BYTE_ENTRIES + 1) * BYTE_ENTRIES, 0)  # with room for code 0
    table_starts = np.append(0, np.cumsum((np.diff(starts) + 7) // 8 * table_sizes))
    edges, masks = np.empty(used.size + count), np.empty((count, 2), np.int64)
    tables = aligned(int(table_starts[-1]), np.uint8)
    out = Questions(used, n_levels, starts, np.zeros_like(starts), edges, masks, table_sizes, table_starts, tables)
    _write_questions(tests[order], cuts[order], trees.pool, out)
    return out, np.append(np.argsort(order) * WORDS, 0).astype(np.uint32).take(asked)


@kernel
def _hash_questions(
    trees: Trees,
    mixer: int,
    table: np.ndarray,
    tests: np.ndarray,
    cuts: np.ndarray,
    asked: np.ndarray,
    outputs: np.ndarray,
) -> int:
    """List the distinct splits until ``tests`` is full, and write which of them each split asks.

    ``table`` is a hash table of their positions plus 1, whose size is a power of two.
    """
    count = 0
    for tree in range(outputs.size):
        nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
        last = i64(nodes[-1].test)  # a leaf
        outputs[tree] = -1 if last & POOLED else last >> FLAG_BITS
        for index in range(nodes.size):
            test, cut = nodes[index].test & ~CHAINED, nodes[index].cut
            if test & LEAF:
                outputs[tree] |= -1 if test != last else 0
                continue
            if test & POOLED:
                cut += trees.pool_starts[tree]
            cuts[count] = cut
            mixed = (retyped(cuts, np.int64)[count] + test * mixer) * mixer
            slot = ((mixed ^ (mixed >> 32)) * mixer >> 32) & (table.size - 1)
            while table[slot] and (tests[table[slot] - 1] != test or cuts[table[slot] - 1] != cut):
                slot = (slot + 1) & (table.size - 1)
            if not table[slot]:
                tests[count], table[slot] = test, count + 1
                count += 1
                if count == tests.size:
                    return count
            asked[trees.starts[tree] + index] = table[slot] - 1
    return count


@kernel
def _write_questions(tests: np.ndarray, cuts: np.ndarray, pool: np.ndarray, out: Questions) -> None:
    """The questions come by feature, in the order of their cuts."""
    edges, n_edges = out.edges, 0
    for feature in range(out.n_levels.size):
        n_levels, first = out.n_levels[feature], n_edges
        for k in range(out.starts[feature + 1] - out.starts[feature]):
            question = out.starts[feature] + k
            test, cut = tests[question], cuts[question]
            if n_levels:
                table = out.tables[out.table_starts[feature] + (k >> 3) * out.table_sizes[feature] :]
                for code in range(n_levels + 1):
                    table[code] |= goes_right(cut, test, pool, code - 1.0 if code else np.nan) << (k & 7)
                continue
            for edge in (-np.inf, cut):
                if n_edges == first or edge > edges[n_edges - 1]:
                    edges[n_edges] = edge
                    n_edges += 1
            out.masks[question, 0] = (n_edges - first + 1) * WORDS
            out.masks[question, 1] = 0 if test & MISSING_LEFT else -1
        out.edge_starts[feature + 1] = n_edges
