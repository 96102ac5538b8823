"""Very large jobs either run or are refused early. The slow ones run with ``pytest -m slow``."""

import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, close, mixed_table, new_model, same
from scipy import sparse

from sapwood import ForestRegressor, InputError, load
from sapwood.kernels.progress import watching

every_family = pytest.mark.parametrize("family", FAMILIES)
BRIEF = {"tree": {"cv": 2}, "forest": {"n_estimators": 8}, "plain": {"n_estimators": 8}, "auto": {"learning_rate": 0.5}}


def zeros(*shape):
    return np.broadcast_to(np.float32(0), shape)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def survives_a_file(model, X, folder):
    model.save(folder / "model")
    same(load(folder / "model").predict(X), model.predict(X))


@every_family
def test_a_table_past_a_limit_is_refused(family, monkeypatch):
    with pytest.raises(InputError, match="1,000,001 columns, and the limit is 1,000,000"):
        new_model(family).fit(zeros(2, 1_000_001), [1, 2])
    with pytest.raises(InputError, match="rows, and the limit is 1,000,000,000"):
        new_model(family).fit(zeros(10**10, 1), zeros(10**10))
    with pytest.raises(InputError, match="10,001 classes, and the limit is 10,000"):
        new_model(family, "two").fit(zeros(10_001, 1), np.arange(10_001))
    monkeypatch.setattr("sapwood.data.column.MAX_LEVELS", 10)
    with pytest.raises(InputError, match="'shop' has 40 levels, and the limit is 10"):
        new_model(family).fit(*mixed_table())


@every_family
def test_a_job_that_cannot_fit_in_memory_is_refused(family, monkeypatch):
    monkeypatch.setattr("sapwood.kernels.memory.memory_limit", lambda: 2**32)
    with pytest.raises(InputError, match="memory limit is 4 GiB"):
        new_model(family).fit(sparse.csr_array((10**6, 10**5)), np.arange(10**6))
    if family != "tree":
        with pytest.raises(InputError, match="memory limit is 4 GiB"):
            new_model(family, "two").fit(zeros(10**6, 1), np.arange(10**6) % 10_000)


@pytest.mark.parametrize("max_features", ["auto", 2])
def test_a_forest_that_cannot_fit_is_refused_after_a_few_trees(max_features):
    grown = []
    watch = watching(lambda what, done, _: grown.append(done * (what == "Growing trees")))
    with watch, pytest.raises(InputError, match="min_samples_leaf"):
        ForestRegressor(10**6, max_features=max_features).fit(np.arange(20_000.0).reshape(-1, 2), np.arange(10_000))
    assert max(grown, default=0) < 100


def test_a_tree_may_be_thousands_of_splits_deep(tmp_path):
    x = np.arange(3000)[:, None]
    tree = new_model("tree", "two", pruning=None, min_samples_split=2, min_samples_leaf=1).fit(x, x[:, 0] % 2)
    assert tree.nodes().depth.max() == 2999
    assert tree.score(x, x[:, 0] % 2) == 1
    survives_a_file(tree, x, tmp_path)


@pytest.mark.slow
@every_family
def test_a_hundred_thousand_columns(family, tmp_path):
    X = np.random.default_rng(0).random((100, 100_000), np.float32)
    briefer = {"forest": {"max_features": 0.5}, "auto": {"callback": lambda done, *_: done == 3}}
    model = new_model(family, **BRIEF[family] | briefer.get(family, {}))
    assert peak_bytes(model.fit, X, X[:, 77_777] > 0.5) < (6 if family == "plain" else 3) * 2**30
    assert model.feature_importances_.argmax() == 77_777
    survives_a_file(model, X, tmp_path)


@pytest.mark.slow
@every_family
def test_a_million_levels(family, tmp_path):
    level = np.arange(2_000_000) % 1_000_000
    X = pd.DataFrame({"level": level, "x": np.arange(2_000_000) % 7})
    model = new_model(family, categorical_features=["level"], max_depth=4, **BRIEF[family]).fit(X, X.x + level % 2)
    assert model.score(X, X.x + level % 2) > 0.8
    survives_a_file(model, X[:1000], tmp_path)


@pytest.mark.slow
@every_family
def test_a_thousand_classes(family, tmp_path):
    y = np.arange(10_000) % 1000
    X = np.column_stack([y % 10, y // 10 % 10, y // 100])
    briefer = {"callback": lambda done, *_: done == 2} if family == "auto" else {}
    model = new_model(family, "three", **BRIEF[family] | briefer).fit(X, y)
    close(model.predict_proba(X[:1000]).sum(axis=1), 1)
    assert model.score(X[:1000], y[:1000]) > 0.3
    survives_a_file(model, X[:1000], tmp_path)


@pytest.mark.slow
@every_family
def test_a_large_sparse_matrix_never_becomes_dense_floats(family):
    X = sparse.random_array((100_000, 10_000), density=0.001, format="csr", rng=0)
    y = X[:, [123]].toarray()[:, 0]
    briefer = {"auto": {"callback": lambda done, *_: done == 3}, "forest": {"max_features": None, "n_estimators": 2}}
    model = new_model(family, max_depth=2, **BRIEF[family] | briefer.get(family, {}))
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 4 * 100_000 * 10_000
    assert model.feature_importances_.argmax() == 123


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_thousand_fits_leave_memory_and_threads_flat():
    def footprint(n_fits):
        for seed in range(n_fits // 4):
            for family in FAMILIES:
                X, y = mixed_table(400 + seed, seed=seed)
                briefer = {"cv": 2, "callback": lambda done, *_: done == 5} if family == "auto" else {}
                new_model(family, **BRIEF[family] | briefer).fit(X, y).predict(X)
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return resident, threading.active_count()

    (memory, threads), (later_memory, later_threads) = footprint(100), footprint(1000)
    assert later_memory < memory + 20 * 2**20
    assert later_threads == threads


@pytest.mark.slow
def test_eight_processes_start_at_once_on_an_empty_kernel_cache(tmp_path):
    models = "TreeRegressor()", "ForestRegressor(9)", "BoostRegressor(200)", "BoostRegressor(200, loss='quantile')"
    script = "import sapwood; print(sapwood.{}.fit([[0], [1]] * 40, [3, 5] * 40).predict([[1]]).round(3))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for batch in (models * 2, models):  # the second reads what the first left
        started = [
            subprocess.Popen([sys.executable, "-c", script.format(model)], env=environment, stdout=subprocess.PIPE)
            for model in batch
        ]
        assert [process.communicate()[0].strip() for process in started] == [b"[5.]"] * len(batch)
