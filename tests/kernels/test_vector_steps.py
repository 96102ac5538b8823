"""The steps that take another shape on another processor, each beside a plain twin."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sapwood.engine.scan import Terms, best_cut, new_running, run_up
from sapwood.kernels.compile import kernel
from sapwood.kernels.lookup import WIDTH, pick_pairs
from sapwood.kernels.machine import address_of
from sapwood.kernels.masks import append_rows
from sapwood.kernels.scatter import STRIDE, TILE, add_by_code
from sapwood.kernels.simd import store

COUNT_BITS = 12


@kernel
def scanned(cells, count, running, missing, node, terms):
    run_up(cells, 1, count, running, True)
    return best_cut(running, count, missing, node, terms, 0.0)


def cuts_one_by_one(g, weight, rows, terms):
    """Yield the score of each cut that is allowed. The first cell holds the missing rows."""
    for missing_left in range(2 if rows[0] else 1):
        for entry in range(g.size - 1):
            left = np.r_[missing_left, np.arange(g.size - 1) < entry].astype(bool)
            a, b = weight[left].sum(), weight[~left].sum()
            has_rows = min(rows[left].sum(), rows[~left].sum()) >= terms.min_rows and rows[1 + entry :].any()
            if has_rows and min(a, b) >= terms.min_weight:
                yield a * b * (g[left].sum() / a - g[~left].sum() / b) ** 2, entry, bool(missing_left)


@pytest.mark.parametrize("seed", range(60))
def test_the_scan_finds_the_best_cut_that_is_allowed(seed):
    rng = np.random.default_rng(seed)
    count, terms = (
        int(rng.choice([1, 3, 9, 17, 33, 255])),
        Terms(COUNT_BITS, int(rng.choice([1, 5, 20])), seed % 3 * 40.0),
    )
    rows = np.r_[seed % 2 * rng.integers(30), rng.poisson(rng.choice([0.2, 4]), count)]
    g, weight = rows * rng.integers(-1000, 1000, count + 1), rows * rng.integers(1, 9, count + 1)
    cells, running = np.c_[g, weight << COUNT_BITS | rows], new_running(count)
    running.h[:] = rng.integers(1 << 20, size=running.h.size)  # as an earlier column leaves it
    beyond = np.vstack([cells, rng.integers(1 << 20, size=(8, 2))])
    score, *place = scanned(beyond.ravel(), count, running, tuple(cells[0]), tuple(cells.sum(axis=0)), terms)
    assert np.array_equal(np.c_[running.g, running.h][:count], np.cumsum(cells[1:], axis=0) - cells[1:])
    assert not beyond[:count].any()
    best, *expected = max(cuts_one_by_one(g, weight, rows, terms), key=lambda cut: cut[0], default=(0.0, -1, False))
    assert (score, place) == (pytest.approx(best), expected)


@kernel
def listed(rows, mask):
    return append_rows(rows, 3, 128, mask)


def test_a_set_of_any_size_lists_its_rows_in_order():
    rng = np.random.default_rng(0)
    for size in [*range(65)] * 3:
        chosen, rows = np.sort(rng.permutation(64)[:size]), np.full(80, 7, np.uint32)
        end = listed(rows, np.bitwise_or.reduce(1 << chosen))
        assert rows[:end].tolist() == [7, 7, 7, *(128 + chosen)]
        assert (rows[3 + 64 :] == 7).all()


@kernel
def counted(counters, codes, places, count):
    add_by_code(counters, 5, address_of(codes), places, count)


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_row_of_any_length_adds_to_its_own_counters(is_listed):
    rng = np.random.default_rng(0)
    codes, places = rng.integers(256, size=TILE, dtype=np.uint8), rng.permutation(TILE).astype(np.uint32)
    for count in range(1, TILE + 1):
        counters, expected = np.ones((2, TILE, STRIDE), np.int64)
        counted(counters, codes, places if is_listed else None, count)
        expected[np.arange(count), (codes[places] if is_listed else codes)[:count]] += 5
        assert np.array_equal(counters, expected)


@kernel
def picked(array, indices, out):
    firsts, seconds = pick_pairs(array, indices, 2)
    store(out, 0, firsts)
    store(out, 8, seconds)


def test_pairs_keep_the_order_of_their_indices():
    array, indices = np.arange(100) ** 2, np.random.default_rng(0).integers(99, size=10, dtype=np.uint32)
    picked(array, indices, out := np.empty(16, np.int64))
    assert out.tolist() == [*array[indices[2:]], *array[indices[2:] + 1]]


def test_the_same_holds_on_a_plain_processor_and_with_the_other_width(tmp_path):
    script = (
        f"import sapwood.kernels.lookup as lookup, pytest; lookup.WIDTH = {12 - WIDTH};"
        f"raise SystemExit(pytest.main([{__file__!r}, '-k', 'not other_width', '-p', 'no:cacheprovider']))"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
