"""Predicting many rows with a circuit of bits: a *mask* has a bit for each of 1,024 rows.

Each distinct question that the trees ask is answered once, as a mask. A split is then one instruction for all the
rows. Number a tree's leaves from left to right, and let ``past[k]`` mark the rows that end in leaf ``k`` or beyond.
A split whose leaves are ``low`` to ``high - 1``, with those from ``middle`` on to its right, gives

    past[middle] = past[low] where the answer is "right", and past[high] elsewhere.

Bit ``b`` of a row's leaf is the parity of ``past`` at the multiples of ``2**b``. The answers about a number come the
same way round: the bits of its code give ``past`` for its cuts. Those about a category are looked up by its code.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.bins import locate
from sapwood.data.table import Table
from sapwood.kernels.compile import i64, inline, kernel, u64
from sapwood.kernels.lookup import BYTE_ENTRIES, WIDTH, permute
from sapwood.kernels.machine import bit_length, retyped
from sapwood.kernels.simd import load, resize, splat, store, where
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.features import Features, read_feature
from sapwood.model.leaf_sums import add_numbers, add_vectors
from sapwood.model.plan import GROUP, Plan
from sapwood.model.questions import ROWS, WORDS, Questions

_APART = ROWS + 8  # from one output's sums to the next; a power of two would put them all in the same cache sets
_BAND = 16  # features that are read together, as they share cache lines in a table of rows


class _Room(NamedTuple):
    x: np.ndarray  # the values of a band of features
    codes: np.ndarray  # uint32: a feature's codes
    planes: np.ndarray  # for each tree of a group, two bytes a row or sixteen masks; or scratch
    past: np.ndarray
    answers: np.ndarray
    sums: np.ndarray  # by outputs (in eights, if leaves are vectors) and rows


def run_circuit(
    plan: Plan, features: Features, table: Table, n_outputs: int, finish: Callable[[np.ndarray], Any], threads: int
) -> np.ndarray:
    """Return the sums of the trees by rows and outputs. ``finish`` changes each run of them while it is in cache."""
    out = np.empty((table.n_rows, n_outputs))
    n_values = plan.values.size * int(plan.n_leaves.sum()) // plan.values.shape[1]  # without the padding
    work = n_values // 32 + plan.n_leaves.size + 8 * plan.questions.used.size  # for a row, in about 0.1 ns
    threads = threads if table.n_rows * work > 5_000_000 else 1  # a thread gains nothing under 0.5 ms
    for first, count, layout in table.chunks(features.source[plan.questions.used]):
        blocks = math.ceil(count / (ROWS * threads))  # for each thread
        runs = 1 + blocks * work // 20_000  # of a few milliseconds each

        def run(span: tuple[int, int], first: int = first, layout: np.ndarray = layout) -> None:
            sums = out[first + span[0] : first + span[1]]
            _write_sums(plan, layout, features, span[0], sums, _new_room(plan, n_outputs))
            finish(sums)

        thread_map(run, spans(count, math.ceil(blocks / runs) * ROWS), threads)
    return out


def _new_room(plan: Plan, n_outputs: int) -> _Room:
    """Cut the room from one array, on whole cache lines. While a thread makes its room, the others wait for the GIL."""
    masks = GROUP * 16, plan.n_masks, len(plan.questions.masks) + 8
    n_sums = _APART * max(n_outputs, plan.values.shape[0] * plan.values.shape[2])
    sizes = _BAND * ROWS, ROWS // 2, *(count * WORDS for count in masks), n_sums
    words = np.empty(sum(sizes) + 8, np.int64)
    bounds = pairwise(accumulate(sizes, initial=-words.ctypes.data % 64 // 8))
    x, codes, planes, past, answers, sums = (words[start:stop] for start, stop in bounds)
    x, planes = x.view(float).reshape(_BAND, ROWS), planes.reshape(GROUP, -1)
    return _Room(x, codes.view(np.uint32), planes, past, answers, sums.view(float))


@kernel
def _write_sums(plan: Plan, layout: np.ndarray, features: Features, start: int, out: np.ndarray, room: _Room) -> None:
    """The rows of ``out`` begin at row ``start`` of the layout."""
    store(room.past, 0, splat(i64(0), WORDS))
    store(room.past, WORDS, splat(i64(-1), WORDS))
    for first in range(0, out.shape[0], ROWS):
        count = min(ROWS, out.shape[0] - first)
        for band in range(0, plan.questions.used.size, _BAND):
            used = plan.questions.used[band : band + _BAND]
            for row in range(0, count, 128):
                for k in range(used.size):
                    read_feature(layout, features, used[k], start + first + row, room.x[k, row : min(row + 128, count)])
            for k in range(used.size):
                if plan.questions.n_levels[used[k]]:
                    _ask_category(plan.questions, used[k], room.x[k, :count], room)
                else:
                    _ask_number(plan.questions, used[k], room.x[k, :count], room)
        _add_trees(plan, room, out[first : first + count])


@inline
def _add_trees(plan: Plan, room: _Room, out: np.ndarray) -> None:
    """Work out each group's gates from the answers, find its trees' leaves, and add those up."""
    starts, sums, width, gates = plan.leaf_starts, room.sums, plan.values.shape[2], plan.gates
    for i in range(sums.size):
        sums[i] = 0.0
    for first in range(0, plan.outputs.size, plan.group):
        n_gates = 0
        for tree in range(first, first + plan.group):
            n_gates += plan.n_leaves[u64(tree)] - 1
        for i in range(n_gates):  # an address to store at that had to be loaded would hold back the next loads
            _split(room.past, load(room.answers, gates[i].answer, WORDS), gates[i].low, (i + 2) * WORDS, gates[i].high)
        gates = gates[n_gates:]
        for tree in range(first, first + plan.group):
            at, n_leaves, planes = starts[tree], plan.n_leaves[tree], room.planes[tree - first if width > 1 else 0]
            _find_leaves(plan.pasts[at:], n_leaves, room.past, planes)
            if width == 1:
                own = sums[plan.outputs[tree] * _APART :]
                add_numbers(plan.values[0, at:], plan.slices[at:], n_leaves, retyped(planes, np.uint8), own)
        if width > 1:
            add_vectors(plan.values, starts[first:], retyped(room.planes, np.uint8), sums)
    for i in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[i, k] = sums[u64(k * _APART + i if width == 1 else (k & -8) * ROWS + 8 * i + (k & 7))]


@inline
def _flip(planes: np.ndarray) -> None:
    """Turn a byte for each row into a mask for each of its bits, or back. The masks' rows are in another order."""
    for at in range(0, WORDS, WIDTH):
        a, b = _swap(load(planes, at, WIDTH), load(planes, at + WORDS, WIDTH), 1)
        c, d = _swap(load(planes, at + 2 * WORDS, WIDTH), load(planes, at + 3 * WORDS, WIDTH), 1)
        e, f = _swap(load(planes, at + 4 * WORDS, WIDTH), load(planes, at + 5 * WORDS, WIDTH), 1)
        g, h = _swap(load(planes, at + 6 * WORDS, WIDTH), load(planes, at + 7 * WORDS, WIDTH), 1)
        (a, c), (b, d), (e, g), (f, h) = _swap(a, c, 2), _swap(b, d, 2), _swap(e, g, 2), _swap(f, h, 2)
        (a, e), (b, f), (c, g), (d, h) = _swap(a, e, 4), _swap(b, f, 4), _swap(c, g, 4), _swap(d, h, 4)
        for k, plane in enumerate((a, b, c, d, e, f, g, h)):
            store(planes, at + k * WORDS, plane)


@inline
def _swap(low: np.ndarray, high: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """Exchange the odd runs of ``shift`` bits in one vector with the even runs in another."""
    even = 0x5555555555555555 if shift == 1 else 0x3333333333333333 if shift == 2 else 0x0F0F0F0F0F0F0F0F
    change = ((low >> shift) ^ high) & even
    return low ^ (change << shift), high ^ change


@inline
def _split(past: np.ndarray, right: np.ndarray, low: int, middle: int, high: int) -> None:
    store(past, middle, (load(past, low, WORDS) & right) | load(past, high, WORDS))  # `low` has all of `high`


@inline
def _ask_category(questions: Questions, feature: int, x: np.ndarray, room: _Room) -> None:
    """Answer the questions about a category with these levels, eight at a time. The last eight may overrun."""
    parts, size = retyped(room.planes, np.uint8), questions.table_sizes[feature]
    for i in range(x.size):
        code = np.int32(x[i]) + 1 if x[i] >= 0 else 0
        parts[i], parts[u64(ROWS + i)] = code & (BYTE_ENTRIES - 1), code // BYTE_ENTRIES
    table = questions.tables[questions.table_starts[feature] :]
    for question in range(questions.starts[feature], questions.starts[feature + 1], 8):
        answers = room.answers[question * WORDS :]
        for i in range(0, ROWS, 64):
            entry, part = load(parts, i, 64), load(parts, ROWS + i, 64)
            found = permute(load(table, 0, BYTE_ENTRIES), entry)
            for k in range(1, size // BYTE_ENTRIES):
                found = where(part == k, permute(load(table, k * BYTE_ENTRIES, BYTE_ENTRIES), entry), found)
            store(retyped(answers, np.uint8), i, found)
        _flip(answers)
        table = table[size:]


@inline
def _ask_number(questions: Questions, feature: int, x: np.ndarray, room: _Room) -> None:
    """Answer the questions about a number with these values."""
    codes, planes, past = room.codes, room.planes[0], room.past
    edges = questions.edges[questions.edge_starts[feature] : questions.edge_starts[feature + 1]]
    locate(edges, x, codes)
    end = edges.size + 1
    top = bit_length(end - 1) - 1
    for bit in range(top, -1, -1):
        if bit == top or bit & 7 == 7:  # on to the next byte of the codes
            for i in range(0, ROWS, 64):
                store(retyped(planes, np.uint8), i, resize(load(codes, i, 64) >> (bit & -8), np.uint8))
            _flip(planes)
        right, step = load(planes, (bit & 7) * WORDS, WORDS), 1 << bit
        for low in range(1, end + 1 - step, 2 * step):
            high = low + 2 * step if low + 2 * step <= end else 0
            _split(past, right, low * WORDS, (low + step) * WORDS, high * WORDS)
    missing, masks = load(past, 2 * WORDS, WORDS) ^ -1, questions.masks
    for k in range(questions.starts[feature], questions.starts[feature + 1]):
        store(room.answers, k * WORDS, load(past, masks[u64(k), 0], WORDS) | (missing & masks[u64(k), 1]))


@inline
def _find_leaves(pasts: np.ndarray, n_leaves: int, past: np.ndarray, planes: np.ndarray) -> None:
    """Write the low byte of each row's leaf to ``planes``, and after those any high bytes."""
    parity = splat(i64(0), WORDS)
    for bit in range(15 if n_leaves > 256 else 7, -1, -1):
        odd, leaf = splat(i64(0), WORDS), 1 << bit
        while leaf < n_leaves:
            odd = odd ^ load(past, pasts[u64(leaf)], WORDS)
            leaf += 2 << bit
        parity = parity ^ odd
        store(planes, bit * WORDS, parity)
    for byte in range(1 + (n_leaves > 256)):
        _flip(planes[byte * 8 * WORDS :])
