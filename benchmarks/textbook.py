"""Time three textbook jobs beside their usual tools: ``python benchmarks/textbook.py [stability] [grid] [tree]``.

Both sides use every core, except that one scikit-learn tree cannot. ``tree`` reads ``../shared/datasets``.
With ``--every 7`` a peer runs only each seventh split or cell, and its time is scaled up to all of them.
The table of docs/assessment.md goes to standard output, and the losses to standard error.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

import sapwood

CORES = joblib.cpu_count()
FLIGHTS = Path(__file__).resolve().parents[2] / "shared" / "datasets" / "flights.parquet"


def report(job: str, ours: Callable[[], float], peer: str, theirs: Callable[[], float], share: float = 1) -> None:
    """Run both sides, each of which returns its held-out mean squared error. The peer does a ``share`` of the job."""
    seconds = []
    for name, run, part in (("sapwood", ours, 1), (peer, theirs, share)):
        start = time.perf_counter()
        loss = run()
        seconds.append((time.perf_counter() - start) / part)
        print(f"{name}: held-out MSE {loss:.4g} on {part:.0%} of the job", file=sys.stderr)
    print(f"| {job} | {seconds[0]:.3g} s | {seconds[1]:.3g} s, {peer} | {seconds[1] / seconds[0]:.1f} |", flush=True)


def boston() -> tuple[np.ndarray, np.ndarray]:
    table = sapwood.datasets.load("boston")
    return table.drop(columns="medv").to_numpy(float), table["medv"].to_numpy()


def pruned_by_search(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    tree = DecisionTreeRegressor(min_samples_split=10, min_samples_leaf=5, random_state=0)
    alphas = tree.cost_complexity_pruning_path(X[train], y[train]).ccp_alphas.clip(0)
    folds = KFold(10, shuffle=True, random_state=0)
    search = GridSearchCV(tree, {"ccp_alpha": alphas}, cv=folds, scoring="neg_mean_squared_error")
    return np.mean((search.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)


def stability(every: int) -> None:
    """100 times over: split Boston in half, grow a tree, prune it by ten-fold cross-validation, and test it."""
    X, y = boston()
    splits = sapwood.stability(sapwood.TreeRegressor(), X, y).splits
    with joblib.Parallel(CORES) as workers:
        workers(joblib.delayed(pruned_by_search)(X, y, *split) for split in splits[:CORES])  # starts the processes
        report(
            "`stability`: 100 cross-validated trees on Boston",
            lambda: sapwood.stability(sapwood.TreeRegressor(), X, y).loss_,
            "scikit-learn's pruning path and `GridSearchCV`",
            lambda: np.mean(workers(joblib.delayed(pruned_by_search)(X, y, *split) for split in splits[::every])),
            len(splits[::every]) / len(splits),
        )


def grid(every: int) -> None:
    """5 depths × 50 shrinkages × 5,000 trees, fitted on half of Boston and scored on the other half."""
    import lightgbm

    X, y = boston()
    train, test = np.split(np.random.default_rng(0).permutation(y.size), 2)
    cells = {"max_leaf_nodes": [2, 3, 4, 5, 6], "learning_rate": np.linspace(0.001, 0.2, 50)}
    fixed = {"min_samples_leaf": 10, "subsample": 0.5}
    sapwood.tune(sapwood.BoostRegressor(5, **fixed), X, y, {"max_leaf_nodes": [2, 3]})

    def ours() -> float:
        return sapwood.tune(sapwood.BoostRegressor(5000, **fixed), X, y, cells, cv=[(train, test)]).table["loss"].mean()

    def one_cell(leaves: int, rate: float) -> float:
        settings = {"num_leaves": leaves, "learning_rate": rate, "bagging_freq": 1, "min_data_in_bin": 1}
        settings |= {"num_threads": 1, "verbose": -1, "force_col_wise": True, **fixed}
        model = lightgbm.train(settings, lightgbm.Dataset(X[train], y[train]), 5000, keep_training_booster=True)
        return np.mean((model.predict(X[test], num_threads=1) - y[test]) ** 2)

    jobs = [(leaves, rate) for leaves in cells["max_leaf_nodes"] for rate in cells["learning_rate"]]

    def theirs() -> float:
        return np.mean(workers(joblib.delayed(one_cell)(*job) for job in jobs[::every]))

    with joblib.Parallel(CORES) as workers:
        workers(joblib.delayed(one_cell)(2, 0.1) for _ in range(CORES))
        job = "`tune`: 5 depths × 50 shrinkages × 5,000 trees on half of Boston"
        report(job, ours, "LightGBM", theirs, len(jobs[::every]) / len(jobs))


def tree(_: int) -> None:
    """A tree pruned by ten-fold cross-validation, beside one unpruned tree, on four fifths of ``flights``."""
    if not FLIGHTS.exists():
        print(f"tree: skipped, as {FLIGHTS} is absent", file=sys.stderr)
        return
    X = pd.read_parquet(FLIGHTS)
    y, n = X.pop("arr_delay").to_numpy(), len(X) * 4 // 5
    words = X.select_dtypes(exclude="number")
    codes = X.assign(**{name: pd.factorize(words[name])[0] for name in words}).to_numpy(np.float32)
    sapwood.TreeRegressor().fit(X[:5000], y[:5000])
    peer = DecisionTreeRegressor(min_samples_split=10, min_samples_leaf=5, random_state=0)
    report(
        "A tree pruned by 10 folds on 262,000 flights (nycflights13, Hadley Wickham)",
        lambda: np.mean((sapwood.TreeRegressor().fit(X[:n], y[:n]).predict(X[n:]) - y[n:]) ** 2),
        "one unpruned scikit-learn tree on one core",
        lambda: np.mean((peer.fit(codes[:n], y[:n]).predict(codes[n:]) - y[n:]) ** 2),
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stability, grid, tree)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(jobs))
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    print("| Job | Sapwood | Peer | Peer ÷ Sapwood |\n| --- | --- | --- | --- |")
    for name in arguments.names:
        jobs[name](arguments.every)
