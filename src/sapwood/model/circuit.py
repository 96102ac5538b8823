"""Predicting many rows with a circuit of bits: a *mask* has a bit for each of 1,024 rows.

Each distinct question that the trees ask is answered once, as a mask. A split is then one instruction for all the
rows. Number a tree's leaves from left to right, and let ``past[k]`` mark the rows that end in leaf ``k`` or beyond.
A split whose leaves are ``low`` to ``high - 1``, with those from ``middle`` on to its right, gives

    past[middle] = past[low] where the answer is "right", and past[high] elsewhere.

Bit ``b`` of a row's leaf is the parity of ``past`` at the multiples of ``2**b``. The answers come the same way round:
the bits of a feature's code give ``past`` for its cuts or levels, and an answer is the parity of a few of those.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.bins import locate
from sapwood.kernels.compile import i64, inline, kernel, u64
from sapwood.kernels.machine import bit_length, prefetch, retyped
from sapwood.kernels.memory import aligned
from sapwood.kernels.simd import load, permute, permutes_quickly, pick, resize, shuffler, splat, store, view, where
from sapwood.model.features import Features, read_feature
from sapwood.model.plan import ROWS, WORDS, Plan

_BAND = 16  # features that are read together, as they share cache lines in a table of rows
_GROUP = 4  # trees whose leaves are added in one pass over the sums
_SMALL = 96  # leaves, up to which looking them up in registers is the quicker

# Pairing lanes is cheapest within 16 bytes. So 64 rows are first dealt out in the order that this undoes.
_ORDER = np.arange(64).reshape(4, 4, 2, 2).swapaxes(1, 2).ravel()
_pair = shuffler(*np.c_[_ORDER, 64 + _ORDER].ravel().tolist())
_deal = shuffler(*np.argsort(_ORDER).repeat(4).tolist())


class _Room(NamedTuple):
    x: np.ndarray  # the values of a band of features
    codes: np.ndarray  # uint32: its codes, or each row's leaf in each tree of a group
    planes: np.ndarray  # for each tree of a group, two bytes a row or sixteen masks
    past: np.ndarray
    answers: np.ndarray
    sums: np.ndarray  # by outputs (in eights, if leaves are vectors) and rows


def add_sums(plan: Plan, layout: np.ndarray, features: Features, start: int, out: np.ndarray) -> None:
    """Write the sums of the trees for the rows of ``out``, which begin at row ``start`` of the layout."""
    room = _Room(
        aligned((_BAND, ROWS), np.float64),
        aligned(_GROUP * ROWS, np.uint32),
        aligned((_GROUP, 16 * WORDS), np.int64),
        aligned(plan.n_masks * WORDS, np.int64),
        aligned(plan.term_starts.size * WORDS, np.int64),
        aligned(ROWS * max(out.shape[1], plan.values.shape[0] * plan.values.shape[2]), np.float64),
    )
    _add_sums(plan, layout, features, start, out, room)


@kernel
def _add_sums(plan: Plan, layout: np.ndarray, features: Features, start: int, out: np.ndarray, room: _Room) -> None:
    store(room.past, WORDS, splat(i64(-1), WORDS))
    for first in range(0, out.shape[0], ROWS):
        count = min(ROWS, out.shape[0] - first)
        for band in range(0, plan.used.size, _BAND):
            used = plan.used[band : band + _BAND]
            for row in range(0, count, 128):
                for k in range(used.size):
                    read_feature(layout, features, used[k], start + first + row, room.x[k, row : min(row + 128, count)])
            for k in range(used.size):
                _answer(plan, used[k], room.x[k, :count], room)
        _add_trees(plan, room, out[first : first + count])


@inline
def _add_trees(plan: Plan, room: _Room, out: np.ndarray) -> None:
    sums, width = room.sums, plan.values.shape[2]
    for i in range(sums.size):
        sums[i] = 0.0
    for output in range(plan.tree_starts.size - 1):
        stop = plan.tree_starts[output + 1]
        for first in range(plan.tree_starts[output], stop, _GROUP):
            starts = plan.leaf_starts[first : min(first + _GROUP, stop) + 1]
            is_small = permutes_quickly() and width == 1
            for k in range(starts.size - 1):
                gates = plan.gates[starts[k] - first - k : starts[k + 1] - first - k - 1]
                _find_leaves(gates, room, room.planes[k])
                is_small &= gates.size < _SMALL
            if is_small:
                _add_from_registers(plan.values, starts, room, sums[output * ROWS :])
            else:
                _add_from_memory(plan.values, starts, room, sums[output * ROWS :])
    for i in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[i, k] = sums[u64(k * ROWS + i if width == 1 else (k & -8) * ROWS + 8 * i + (k & 7))]


@inline
def _flip(planes: np.ndarray) -> None:
    """Turn a byte for each row into a mask for each of its bits, or back. The masks' rows are in another order."""
    for at in range(0, WORDS, 8):
        a, b = _swap(load(planes, at, 8), load(planes, at + WORDS, 8), 1)
        c, d = _swap(load(planes, at + 2 * WORDS, 8), load(planes, at + 3 * WORDS, 8), 1)
        e, f = _swap(load(planes, at + 4 * WORDS, 8), load(planes, at + 5 * WORDS, 8), 1)
        g, h = _swap(load(planes, at + 6 * WORDS, 8), load(planes, at + 7 * WORDS, 8), 1)
        (a, c), (b, d), (e, g), (f, h) = _swap(a, c, 2), _swap(b, d, 2), _swap(e, g, 2), _swap(f, h, 2)
        (a, e), (b, f), (c, g), (d, h) = _swap(a, e, 4), _swap(b, f, 4), _swap(c, g, 4), _swap(d, h, 4)
        for k, plane in enumerate((a, b, c, d, e, f, g, h)):
            store(planes, at + k * WORDS, plane)


@inline
def _swap(low: np.ndarray, high: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """Exchange the odd runs of ``shift`` bits in one vector with the even runs in another."""
    even = 0x5555555555555555 if shift == 1 else 0x3333333333333333 if shift == 2 else 0x0F0F0F0F0F0F0F0F
    change = (low >> shift ^ high) & even
    return low ^ change << shift, high ^ change


@inline
def _split(past: np.ndarray, right: np.ndarray, low: int, middle: int, high: int) -> None:
    beyond = load(past, high, WORDS)
    store(past, middle, load(past, low, WORDS) & right | beyond)


@inline
def _answer(plan: Plan, feature: int, x: np.ndarray, room: _Room) -> None:
    """Answer the questions about a feature with these values."""
    codes, planes, past, answers = room.codes, room.planes[0], room.past, room.answers
    edges = plan.edges[plan.edge_starts[feature] : plan.edge_starts[feature + 1]]
    end = edges.size + plan.n_levels[feature] + 1
    if edges.size:
        locate(edges, x, codes)
    else:
        for i in range(x.size):
            codes[i] = np.int32(x[i]) + 1 if x[i] >= 0 else 0
    top = bit_length(end - 1) - 1
    for bit in range(top, -1, -1):
        if bit == top or bit & 7 == 7:
            for i in range(0, ROWS, 64):
                store(retyped(planes, np.uint8), i, resize(load(codes, i, 64) >> (bit & -8), np.uint8))
            _flip(planes)
        right, step = load(planes, (bit & 7) * WORDS, WORDS), 1 << bit
        for low in range(1, end + 1 - step, 2 * step):
            high = low + 2 * step if low + 2 * step <= end else 0
            _split(past, right, low * WORDS, (low + step) * WORDS, high * WORDS)
    terms, term_starts = plan.terms, plan.term_starts
    for question in range(plan.question_starts[feature], plan.question_starts[feature + 1]):
        answer = splat(i64(0), WORDS)
        for i in range(term_starts[u64(question)], term_starts[u64(question + 1)], 4):
            one, two = load(past, terms[u64(i)], WORDS), load(past, terms[u64(i + 1)], WORDS)
            answer = (
                answer ^ (one ^ two) ^ (load(past, terms[u64(i + 2)], WORDS) ^ load(past, terms[u64(i + 3)], WORDS))
            )
        store(answers, question * WORDS, answer)


@inline
def _find_leaves(gates: np.ndarray, room: _Room, planes: np.ndarray) -> None:
    """Write the low byte of each row's leaf to ``planes``, and after those any high bytes."""
    past, n_leaves = room.past, gates.size + 1
    for i in range(gates.size):
        gate = gates[i]
        _split(past, load(room.answers, gate.answer, WORDS), gate.low, (i + 2) * WORDS, gate.high)
    parity = splat(i64(0), WORDS)
    for bit in range(15 if n_leaves > 256 else 7, -1, -1):
        odd, leaf = splat(i64(0), WORDS), 1 << bit
        while leaf < n_leaves:
            odd = odd ^ load(past, gates[u64(leaf - 1)].past, WORDS)
            leaf += 2 << bit
        parity = parity ^ odd
        store(planes, bit * WORDS, parity)
    for byte in range(1 + (n_leaves > 256)):
        _flip(planes[byte * 8 * WORDS :])


@inline
def _add_from_registers(values: np.ndarray, starts: np.ndarray, room: _Room, sums: np.ndarray) -> None:
    """Add the leaves of a group of trees. One instruction looks up half the bits of 32 values for 16 rows."""
    halves = room.codes
    for k in range(starts.size - 1):
        n_leaves = starts[k + 1] - starts[k]
        for first in range(0, n_leaves, 32):
            whole = view(load(values, starts[k] + first, 32), np.int64)
            store(halves, 2 * first, resize(whole, np.uint32))
            store(halves, 2 * first + 32, resize(whole >> 32, np.uint32))
        lows, highs = load(halves, 0, 32), load(halves, 32, 32)
        for i in range(0, ROWS, 64):
            leaves = view(load(room.planes[k], i // 8, 8), np.uint8)
            leaves = view(_deal(leaves, leaves), np.uint32)
            low, high = permute(lows, leaves), permute(highs, leaves)
            for first in range(32, n_leaves, 32):
                is_here = leaves & 0xE0 == first
                low = where(is_here, permute(load(halves, 2 * first, 32), leaves), low)
                high = where(is_here, permute(load(halves, 2 * first + 32, 32), leaves), high)
            store(sums, i, load(sums, i, 64) + view(_pair(low, high), np.float64))


@inline
def _add_from_memory(values: np.ndarray, starts: np.ndarray, room: _Room, sums: np.ndarray) -> None:
    halves, places, width = retyped(room.planes, np.uint8), room.codes, values.shape[2]
    for k in range(_GROUP):
        tree = min(k, starts.size - 2)
        size = starts[k + 1] - starts[k] if k == tree else 0
        first, kept = (starts[tree], 0xFFFF if size > 256 else 0xFF) if size else (values.shape[1] - 1, 0)
        for i in range(0, ROWS, 32):
            low, high = load(halves, 2 * ROWS * k + i, 32), load(halves, 2 * ROWS * k + ROWS + i, 32)
            leaf = (resize(low, np.uint32) | resize(high, np.uint32) << 8) & kept
            store(places, k * ROWS + i, leaf + first << (0 if width == 1 else 3))
    if width == 1:
        for i in range(0, ROWS, 8):
            summed = load(sums, i, 8)
            for k in range(_GROUP):
                summed += pick(values, places, k * ROWS + i, 8)
            store(sums, i, summed)
        return
    for part in range(values.shape[0]):
        ahead = (part + 1) * values.shape[1] + starts[0] if part + 1 < values.shape[0] else starts[-1]
        for i in range(ROWS):
            prefetch(values, 8 * (ahead + min(i, starts[-1] - starts[0])))  # vector leaves seldom fit in the cache
            summed = load(sums, 8 * (part * ROWS + i), 8)
            for k in range(_GROUP):
                summed += load(values[part], places[k * ROWS + i], 8)
            store(sums, 8 * (part * ROWS + i), summed)
