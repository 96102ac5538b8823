"""Boosting on a Dask cluster beside LightGBM and XGBoost, its traffic, and a long file under a memory cap.

The cluster is two worker processes of one thread each, on this machine. The cap needs Linux.
"""

import argparse
import itertools
import json
import logging
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss
from speed import timed
from workloads import Workload

import sapwood
from sapwood.cluster.peers import PeerRelay

COLUMNS, PART_ROWS, CAP = 28, 1_000_000, 4 << 30
LOOPBACK = "127.0.0.1"


def part(seed, rows=PART_ROWS):
    w = Workload("", rows, COLUMNS, classes=2, seed=seed).load(None)
    return w.X.copy(), w.y.copy()  # without the test rows behind them


def table(rows):
    """Return X and y, computed and held on the workers."""
    count = max(2, rows // PART_ROWS)
    parts, size = [dask.delayed(part)(seed, rows // count) for seed in range(1, count + 1)], rows // count
    X = da.concatenate([da.from_delayed(pair[0], (size, COLUMNS), np.float32) for pair in parts])
    y = da.concatenate([da.from_delayed(pair[1], (size,), np.int64) for pair in parts])
    X, y = dask.persist(X, y)
    wait([X, y])
    return X, y


def sapwood_boost(client, X, y, trees):
    return sapwood.BoostClassifier(trees).fit(X, y)


def lightgbm(client, X, y, trees):
    """Not with use_quantized_grad, with which 4.7 fails a check of its own on a cluster."""
    from lightgbm import DaskLGBMClassifier

    return DaskLGBMClassifier(n_estimators=trees, verbose=-1).fit(X, y).to_local()


def xgboost(client, X, y, trees):
    from xgboost import XGBClassifier, collective
    from xgboost.dask import DaskQuantileDMatrix, train

    settings = {"objective": "binary:logistic", "eta": 0.1, "lambda": 0, "max_bin": 255}
    settings |= {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
    rows, tracker = DaskQuantileDMatrix(client, X, y, max_bin=255), collective.Config(tracker_host_ip=LOOPBACK)
    model = XGBClassifier()
    model.load_model(train(client, settings, rows, trees, coll_cfg=tracker)["booster"].save_raw())
    return model


def cluster():
    options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "silence_logs": logging.ERROR}
    return LocalCluster(n_workers=2, threads_per_worker=1, **options)


def peers(options):
    X_test, y_test = part(0, 200_000)
    with cluster() as workers, Client(workers) as client:
        small, large, seconds = table(100_000), table(options.rows), {}
        for fit in (sapwood_boost, lightgbm, xgboost):
            fit(client, *small, 2)  # imports, and compiled kernels
            before = sum(client.run(time.process_time).values())
            seconds[fit], model = timed(fit, client, *large, 100)
            busy = sum(client.run(time.process_time).values()) - before
            loss = log_loss(y_test, model.predict_proba(X_test))
            print(f"{fit.__name__}: {seconds[fit]:.1f} s ({busy:.1f} s on a core), log loss {loss:.4f}", flush=True)
    ours = seconds.pop(sapwood_boost)
    fastest = min(seconds, key=seconds.get)
    print(f"{options.rows:,} × {COLUMNS}, 100 trees: {seconds[fastest] / ours:.1f}× {fastest.__name__}")


def _count_exchanges():
    trade, tally = PeerRelay.trade, np.zeros(3)

    def counted(relay, mine, *seats):
        start, every = time.perf_counter(), trade(relay, mine, *seats)
        tally[:] += 1, mine.nbytes, time.perf_counter() - start
        return every

    PeerRelay.trade, PeerRelay.tally = counted, tally


def traffic(options):
    """The difference between two fits leaves out what is done once."""
    with cluster() as workers, Client(workers) as client:
        client.run(_count_exchanges)
        for rows in (100_000, options.rows):
            X, y = table(rows)
            totals = []
            for trees in (2, 2, 22):
                before = np.array([*client.run(lambda: PeerRelay.tally).values()])
                seconds = timed(sapwood_boost, client, X, y, trees)[0]
                totals.append([*(np.array([*client.run(lambda: PeerRelay.tally).values()]) - before).mean(0), seconds])
            exchanges, sent, waited, seconds = np.subtract(totals[2], totals[1]) / 20
            print(f"{rows:,} rows: {totals[1][3] - 2 * seconds:.1f} s to start, and for each tree")
            print(f"  {exchanges:.1f} exchanges, and {sent / 1e6:.2f} MB sent by each worker")
            print(f"  {seconds * 1000:.0f} ms, of which {waited * 1000:.0f} in exchanges")


def capped(options):
    with tempfile.TemporaryDirectory() as folder:
        path, names = Path(folder, "long.parquet"), [*(f"x{j}" for j in range(COLUMNS)), "y"]
        parts = (pa.table([*X.T, y], names) for X, y in map(part, range(3 * options.rows // PART_ROWS)))
        with pq.ParquetWriter(path, (first := next(parts)).schema, use_dictionary=False) as writer:
            for rows in itertools.chain([first], parts):
                writer.write_table(rows)
        command = [sys.executable, "-m", "sapwood", "fit", path, "--target", "y", "--json"]
        command += ["--model", "boost", "--set", "n_estimators=200"]
        start = time.perf_counter()
        answer = subprocess.check_output(
            command, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, [CAP] * 2)
        )
        seconds, facts = time.perf_counter() - start, json.loads(answer)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{facts['rows']:,} × {COLUMNS} under {CAP >> 30} GiB: {seconds:.0f} s ({used.ru_utime + used.ru_stime:.0f} s "
        f"on a core), peak {used.ru_maxrss / 2**20:.2f} GiB, log loss {facts['comparison']['winner']['loss']:.4f}"
    )


if __name__ == "__main__":
    runs = {run.__name__: run for run in (capped, peers, traffic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(runs), help=", ".join(runs))
    parser.add_argument("--rows", type=int, default=10_000_000, help="on the cluster; the file has three times as many")
    options = parser.parse_args()
    for name in options.parts:
        runs[name](options)
