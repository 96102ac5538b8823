import numpy as np
import pytest

from sapwood.data.bins import find_bins, locate
from sapwood.kernels.compile import kernel


def lows_run_by_run(x, most, shift):
    values, sizes = np.unique(x, return_counts=True)
    most, lows, room = min(most, x.size), [], 0
    is_heavy = sizes >= x.size / most
    for k, size in enumerate(sizes):
        free = most - len(lows)
        if free and (sizes.size - k <= free or is_heavy[k] or room < size / 2):
            room = sizes[k:][~is_heavy[k:]].sum() / max(free - is_heavy[k:].sum(), 1) * (1 if lows else 1 - shift)
            lows.append(values[k])
        room = 0 if is_heavy[k] else room - size
    return lows


@pytest.mark.parametrize("seed", range(40))
def test_leaping_over_runs_finds_the_same_bins_as_visiting_each(seed):
    rng = np.random.default_rng(seed)
    n, most, shift = rng.integers(1, 3000), rng.choice([2, 16, 255, 3000]), rng.random() * (seed % 2)
    x = np.where(rng.random(n) < rng.choice([0, 0.3]), 1, np.exp(rng.normal(size=n)).round(seed % 5))
    assert find_bins(x[None].copy(), int(most), np.array([shift]))[1][0].tolist() == lows_run_by_run(x, most, shift)


@kernel
def located(edges, values, codes):
    locate(edges, values, codes)


def test_locate_counts_the_edges_at_or_below():
    rng = np.random.default_rng(0)
    for size in [*range(300), 511, 512, 513, 1000, 5000]:
        edges = np.r_[-np.inf, np.sort(rng.normal(size=size))][:size]
        x = np.r_[edges, np.nextafter(edges, -np.inf), np.nan, np.inf]
        codes = np.empty(x.size + 32, np.uint32)
        located(edges, np.r_[x, np.zeros(32)][: x.size], codes)
        assert np.array_equal(codes[: x.size], np.where(np.isnan(x), 0, np.searchsorted(edges, x, "right")))
