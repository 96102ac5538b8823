import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from sapwood.data.bins import find_bins
from sapwood.data.codes import make_codes
from sapwood.data.table import Table
from sapwood.engine.boost.gradients import exp, log1p
from sapwood.engine.ranking import new_sorter, rank_keys
from sapwood.kernels import compile as compiling
from sapwood.kernels.compile import kernel
from sapwood.kernels.simd import load, store
from sapwood.kernels.threads import abandon, meet, new_barrier, run_together, thread_map


@pytest.mark.parametrize("max_bins", [2, 16, 255, 300, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_codes_are_positions_among_the_edges(max_bins, dtype):
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.normal(size=2000), rng.poisson(3, 2000), np.full(2000, np.nan), rng.choice([-np.inf, 0, np.inf], 2000)
    ]
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X).astype(dtype)
    codes = make_codes(Table(X.T, 2000), np.zeros(4, int), max_bins, 2)
    for x, column in zip(X.T, codes.columns, strict=True):
        found = codes.data[column["start"] :][: 2000 * column["width"]].view(f"u{column['width']}")
        edges = codes.edges[column["first"] :][: column["n_bins"]]
        assert np.array_equal(found, np.where(np.isnan(x), 0, np.searchsorted(edges, x, "right")))
        assert column["n_bins"] == np.unique(found[found > 0]).size == min(np.unique(x[x == x]).size, max_bins or 2000)


def test_long_columns_get_their_exact_ranks():
    X = np.random.default_rng(0).normal(size=(70_000, 3)).round(5)
    codes = make_codes(Table(X.T, len(X)), np.zeros(3, int), None, 2)
    for x, column in zip(X.T, codes.columns, strict=True):
        found = codes.data[column["start"] :][: len(X) * column["width"]].view(f"u{column['width']}")
        assert np.array_equal(found, 1 + np.unique(x, return_inverse=True)[1])


def test_a_common_value_has_a_bin_to_itself_and_the_rest_are_even():
    x = np.r_[np.linspace(-1, 1, 900), np.zeros(5000)]
    counts = np.bincount(np.searchsorted(find_bins(x[None].copy(), 11, np.zeros(1))[1][1], x, "right"))[1:]
    assert sorted(counts) == [90] * 10 + [5000]


@kernel
def ranked(keys, n, low, high, sorter):
    return rank_keys(keys, n, low, high, sorter)


@pytest.mark.parametrize("n", [1, 15, 17, 160, 161, 5000])
@pytest.mark.parametrize("span", [3, 5000, 2**30])
def test_ranks_keep_order_ties_and_the_missing(n, span):
    rng = np.random.default_rng(n)
    keys = np.where(rng.random(n) < 0.1, 0, 1000 + rng.integers(0, span, n))
    ranks = np.r_[keys, np.zeros(32)].astype(np.uint32)
    assert ranked(ranks, n, 1000, 1000 + span, new_sorter(n)) >= ranks[:n].max() <= n
    assert np.array_equal(np.unique(ranks[:n], return_inverse=True)[1], np.unique(keys, return_inverse=True)[1])
    assert np.array_equal(ranks[:n] == 0, keys == 0)


@kernel
def exps_and_logs(x, shares):
    for i in range(0, x.size, 8):
        store(x, i, exp(load(x, i, 8)))
        store(shares, i, log1p(load(shares, i, 8)))


def test_vector_exp_and_log():
    x, shares = np.linspace(-700, 700, 4000), np.linspace(0, 1, 4000)
    expected = np.exp(x), np.log1p(shares)
    exps_and_logs(x, shares)
    np.testing.assert_allclose([x, shares], expected, rtol=1e-12)


@kernel
def meets(barrier, thread):
    return meet(barrier, thread)


def test_a_thread_that_fails_frees_those_that_wait_for_it():
    barrier, waited, before = new_barrier(3), [], threading.active_count()
    with pytest.raises(ZeroDivisionError):
        run_together(
            lambda thread: waited.append(meets(barrier, thread) if thread else 1 / 0), 3, lambda: abandon(barrier)
        )
    assert (waited, threading.active_count()) == ([False, False], before)


def test_thread_map_keeps_the_order():
    assert thread_map(lambda x: x * x, range(100), 5) == [x * x for x in range(100)]


def test_editing_a_routine_recompiles_its_callers_in_other_files(tmp_path):
    """The cache leans on Numba's private classes, so this also warns of a change in those."""
    package = tmp_path / "sapwood"
    (package / "kernels").mkdir(parents=True)
    (package / "__init__.py").touch()
    for name in ("compile.py", "signals.py"):
        (package / "kernels" / name).write_bytes(compiling.Path(compiling.__file__).with_name(name).read_bytes())
    (package / "outer.py").write_text(
        "from sapwood.kernels.compile import kernel\nfrom sapwood.inner import one\n"
        "@kernel\ndef two():\n    return 2 * one()\n"
    )
    script = "from sapwood.outer import two; print(two(), sum(two.stats.cache_hits.values()))"
    answers = []
    for value in (1, 1, 7):
        (package / "inner.py").write_text(
            f"from sapwood.kernels.compile import routine\n@routine\ndef one():\n    return {value}\n"
        )
        run = subprocess.run(
            [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        answers.append(run.stdout.split())
    assert answers == [["2", "0"], ["2", "1"], ["14", "0"]]


def test_a_cache_entry_that_points_at_other_code_is_not_used(tmp_path):
    """Two processes that save at once can leave this behind."""
    module = tmp_path / "doubling.py"
    module.write_text("from sapwood.kernels.compile import kernel\n@kernel\ndef double(x):\n    return x + x\n")
    command = [sys.executable, "-c", "from doubling import double; print(double(2), double(0.25))"]
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    assert subprocess.check_output(command, **options) == "4 0.5\n"
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert subprocess.check_output(command, **options) == "4 0.5\n"
