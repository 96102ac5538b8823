"""Fits on a real cluster of worker processes equal the local ones."""

import gc
import json
import logging
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from itertools import product
from queue import SimpleQueue
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from scale_tables import mixed_table, same_model
from sklearn.base import clone

import sapwood
from sapwood.analysis.problem import infer_task
from sapwood.cli.main import main
from sapwood.cluster import boosting, stripes, workers
from sapwood.cluster.peers import PeerRelay
from sapwood.errors import ClusterError, InputError
from sapwood.kernels.progress import watching
from sapwood.kernels.threads import thread_map

X, AMOUNT, LABEL = mixed_table(4000)
ON_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "silence_logs": logging.CRITICAL}
ON_LOOPBACK |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
ON_LOOPBACK |= {"memory_limit": 0}  # or on a small machine, a worker that compiles would be paused
PATIENCE = 300  # seconds, which only a failing test waits out


@pytest.fixture(scope="module", autouse=True)
def patient_clusters():
    """15 s after a worker's death, a LocalCluster closes it for good if a later death has it restarting again."""
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}), pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "_patience", lambda: PATIENCE)
        yield


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=3, threads_per_worker=1, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_members(monkeypatch):
    monkeypatch.setattr(boosting, "MEMBER_CELLS", 1)


def parted(table, cuts=(0, 700, 700, 1111, 3000)):
    """Uneven partitions, of which two are empty."""
    pieces = [table[start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=table[:0], verify_meta=False)


def wait_until(is_done):
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def killing(client, count):
    """Yield a function whose first call kills so many workers. At the end, wait for those that take their place."""
    pids = client.run(os.getpid)
    doomed = sorted(pids)[:count]
    left = [pids[address] for address in doomed]

    def kill(*_):
        with suppress(IndexError):  # several threads may call at once
            while True:
                os.kill(left.pop(), signal.SIGKILL)

    yield kill
    assert not left
    wait_until(lambda: len(client.nthreads().keys() - doomed) == len(pids))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sapwood.BoostRegressor(4, subsample=0.7, max_leaf_nodes=8), AMOUNT),
        (sapwood.BoostRegressor(3, loss="quantile", quantile=0.8, max_leaf_nodes=4), AMOUNT),
        (sapwood.BoostRegressor(3, loss=lambda y, raw: (raw - y - np.mean(y), 1.0), max_leaf_nodes=4), AMOUNT),
        (sapwood.BoostClassifier(2, max_leaf_nodes=4, categorical_features=["count"]), LABEL),
        (sapwood.BoostClassifier(max_leaf_nodes=3, learning_rate=0.9, cv=2), LABEL),
        (sapwood.ForestRegressor(8, max_depth=6), AMOUNT),
        (sapwood.ForestClassifier(5, max_features=3, max_bins=None), LABEL),
        (sapwood.TreeRegressor(cv=2), AMOUNT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_model_is_the_local_one(client, model, y):
    weight = pd.Series(np.arange(len(X)) % 7 / 3)
    assert same_model(clone(model).fit(X, y, weight), clone(model).fit(parted(X), parted(y), parted(weight)))


@pytest.mark.parametrize("members", [1, 2])
def test_arrays_with_a_watched_eval_set_and_an_offset(client, monkeypatch, members):
    A, y, offset = X[["fine", "small"]].to_numpy(), AMOUNT.to_numpy(), np.linspace(0, 1, len(X))
    monkeypatch.setattr(boosting, "MEMBER_CELLS", A.size // members)
    model = sapwood.BoostRegressor(8, learning_rate=1.0, early_stopping_rounds=2)
    local = clone(model).fit(A[:3000], y[:3000], eval_set=(A[3000:], y[3000:], None, 0), offset=offset[:3000])
    B, z, shift = da.from_array(A, (900, 1)), da.from_array(y, 1300), da.from_array(offset, 500)
    model.fit(B[:3000], z[:3000], eval_set=((A if members == 1 else B)[3000:], z[3000:], None, 0), offset=shift[:3000])
    assert same_model(local, model)
    assert np.array_equal(model.predict(B, offset=shift).compute(), local.predict(A, offset))
    assert np.array_equal(model.predict_interval(B, 0.8).compute(), local.predict_interval(A, 0.8))


def test_predictions_are_lazy_and_keep_the_index(client):
    model, table = sapwood.BoostClassifier(3).fit(X, LABEL), parted(X)
    labels, shares = model.predict(table), model.predict_proba(table[X.columns[::-1].tolist()])
    assert isinstance(labels, dd.Series) and shares.columns.tolist() == ["low", "mid", "top"]
    assert table.assign(label=labels).compute().label.tolist() == model.predict(X).tolist()
    assert np.array_equal(shares.compute(), model.predict_proba(X))
    amounts = sapwood.BoostRegressor(3).fit(X, AMOUNT)
    assert np.array_equal(amounts.predict(table, table.small).compute(), amounts.predict(X, X.small))
    assert model.score(table, parted(LABEL)) == model.score(X, LABEL)
    with pytest.raises(InputError, match="'shop'"):
        model.predict(table.drop(columns="shop"))


def test_comparisons_spread_their_fits(client, monkeypatch):
    models = {"linear": "linear", "tree": sapwood.TreeRegressor(cv=2), "boost": sapwood.BoostRegressor(3)}
    forest = sapwood.ForestRegressor(4, max_features=3)

    def study(X, y):
        compared = sapwood.compare(X, y, models, repeats=1)
        tuned = sapwood.tune(forest, X, y, {"max_depth": [2, 5], "n_estimators": [2, 4]})
        tables = compared.table, tuned.table, sapwood.stability(models["boost"], X, y, 3).table
        return compared.best_, [table.drop(columns="seconds", errors="ignore") for table in tables]

    best, tables = study(X, AMOUNT)
    monkeypatch.setattr(sapwood.ForestRegressor, "_fit", pytest.fail)  # but not in the workers
    cluster_best, cluster_tables = study(parted(X), parted(AMOUNT))
    assert same_model(best, cluster_best)
    for ours, theirs in zip(tables, cluster_tables, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


def test_a_comparison_of_large_fits_gives_each_the_whole_cluster(client, monkeypatch):
    model = sapwood.BoostClassifier(2, max_leaf_nodes=3)
    local = sapwood.stability(model, X, LABEL, 1).table
    monkeypatch.setattr("sapwood.analysis.trials._CELLS_FOR_A_THREAD", 0)
    assert sapwood.stability(model, parted(X), LABEL, 1).table.equals(local)


def test_a_random_draw_in_the_graph_is_the_same_for_the_table_and_its_target(client):
    drawn = parted(X[["small"]]).map_partitions(lambda part: part.assign(x=np.random.default_rng().random(len(part))))
    model = sapwood.BoostRegressor(1, learning_rate=1.0).fit(drawn[["x"]], drawn.x * 2)
    assert model.history_.train_loss[0] < 0.01


def test_a_fit_leaves_nothing_on_the_cluster(client):
    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    before = tasks()
    gc.disable()
    try:
        models = [
            kind(2, max_depth=2).fit(parted(X), AMOUNT) for kind in (sapwood.BoostRegressor, sapwood.ForestRegressor)
        ]
        wait_until(lambda: tasks() <= before)
        assert all(model.ensemble_.trees.n_trees == 2 for model in models)
    finally:
        gc.enable()


def test_a_cluster_that_has_lost_all_its_workers_ends_the_fit(monkeypatch):
    monkeypatch.setattr(workers, "_patience", lambda: 1)
    with LocalCluster(n_workers=1, processes=False, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        model = sapwood.BoostRegressor(3, callback=lambda *_: client.sync(cluster.workers[0].close) and None)
        with pytest.raises(ClusterError, match="no worker"):
            model.fit(parted(X), AMOUNT)


def test_an_absent_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "table.csv", "--target", "y", "--scheduler", "tcp://127.0.0.1:8786"])
    assert "sapwood[dask]" in capsys.readouterr().err


def test_the_command_line(client, tmp_path):
    X.assign(label=LABEL).to_parquet(tmp_path / "table.parquet")
    line = ["fit", str(tmp_path / "table.parquet"), "-t", "label", "-m", "boost", "--no-holdout"]
    line += ["--set", "n_estimators=2", "--set", "max_leaf_nodes=3"]
    for name, more in {"local": [], "spread": ["--scheduler", client.scheduler.address]}.items():
        with pytest.raises(SystemExit, match="0"):
            main([*line, "--out", str(tmp_path / name), *more])
    assert same_model(sapwood.load(tmp_path / "local"), sapwood.load(tmp_path / "spread"))


@pytest.mark.parametrize(
    "model", [sapwood.BoostRegressor(6, max_leaf_nodes=4), sapwood.ForestRegressor(12, max_features=3)]
)
def test_a_worker_is_killed_in_mid_fit(client, model):
    local = clone(model).fit(X, AMOUNT)
    if isinstance(model, sapwood.BoostRegressor):
        model.set_params(callback=lambda *_: False)  # so that progress is told after each round
    with killing(client, 1) as kill, watching(kill):
        model.fit(parted(X), parted(AMOUNT))
    assert same_model(local, model)


def test_rows_that_cannot_be_rebuilt_end_the_fit(client):
    drawn = parted(X[["small"]]).map_partitions(lambda part: part.assign(x=np.random.default_rng().random(len(part))))
    drawn = drawn.persist()
    wait(drawn)
    model = sapwood.BoostRegressor(3)
    with killing(client, 3) as kill, pytest.raises(ClusterError, match="other rows than before"):
        model.set_params(callback=kill).fit(drawn, AMOUNT)  # all die, as Dask may have copied a partition to any
    assert not hasattr(model, "ensemble_")


@pytest.mark.slow
@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_real_tables_give_the_local_models_with_and_without_a_death(shared, n_workers):
    targets = {table["name"]: table["target"] for table in json.loads((shared / "datasets/index.json").read_text())}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        for name, kind in product(("flights", "adult"), ("Boost", "Forest")):
            X = pd.read_parquet(shared / f"datasets/{name}.parquet")
            y = X.pop(targets[name])
            family = getattr(sapwood, kind + ("Regressor" if infer_task(y) == "regression" else "Classifier"))
            model = family(learning_rate=0.5, max_leaf_nodes=8) if kind == "Boost" else family(12, max_depth=8)
            local, table = clone(model).fit(X, y), dd.from_pandas(X, 7, sort=False)
            for deaths in (0, 1):
                with killing(client, deaths) as kill, watching(kill):
                    assert same_model(local, clone(model).fit(table, y))


@pytest.mark.parametrize("size", range(2, 10))
def test_any_number_of_peers_add_up_their_integers(size):
    mail = {pair: SimpleQueue() for pair in product(range(size), repeat=2)}

    def add(seat):
        def trade(mine, receivers, senders):
            for other in receivers:
                mail[seat, other].put(mine)
            return [mail[other, seat].get(timeout=PATIENCE) for other in senders]

        return PeerRelay.add(SimpleNamespace(_addresses=range(size), _seat=seat, trade=trade), np.array([10**seat]))

    assert np.ravel(thread_map(add, range(size), size)).tolist() == [int("1" * size)] * size
    assert all(box.empty() for box in mail.values())


@pytest.mark.parametrize("seed", range(20))
def test_stripes_are_dealt_evenly_and_stay_at_home_where_they_can(seed):
    rng = np.random.default_rng(seed)
    part_bounds, addresses = np.cumsum([0, 1, *rng.integers(3000, size=6)]), [*"abcd"[: 1 + seed % 4]]
    homes = rng.choice([*"abce"], 7).tolist()
    bounds, seats = stripes.deal_stripes(part_bounds, homes, addresses)
    assert bounds[-1] == part_bounds[-1] and np.ptp(np.bincount(seats)) <= 1
    home_of_row = np.repeat(homes, np.diff(part_bounds))
    lying = home_of_row[(bounds[:-1] + bounds[1:]) // 2]
    for seat in np.unique(seats):
        at_home, dealt = lying == addresses[seat], seats == seat
        assert (at_home & dealt).sum() == min(at_home.sum(), dealt.sum())
