"""Quantile, Poisson and monotone boosting beside LightGBM, and quantile forests beside quantile-forest."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from contestants import lightgbm, sapwood_boost
from quantile_forest import RandomForestQuantileRegressor
from scipy.stats import sem
from sklearn import metrics
from speed import timed
from workloads import Workload

import sapwood

SAMPLES = 16


def boosting(workload, folder, count_target):
    """The ratio of losses varies by about 2% from one sample to the next, so this takes the mean of many."""
    samples = [replace(workload, seed=seed).load(folder) for seed in range(SAMPLES)]
    w = samples[0]
    p = w.X.shape[1]
    rising = [int(j in (6, 7, 8)) for j in range(p)] if w.rows else [int(X == "temp") for X in w.X]
    cases = {
        "quantile 0.9": (
            {"loss": "quantile", "quantile": 0.9},
            {"objective": "quantile", "alpha": 0.9},
            lambda y, predicted: metrics.mean_pinball_loss(y, predicted, alpha=0.9),
        ),
        "monotone": ({"monotonic_cst": rising}, {"monotone_constraints": rising}, metrics.root_mean_squared_error),
        "Poisson": ({"loss": "poisson"}, {"objective": "poisson"}, metrics.mean_poisson_deviance),
    }
    for case, (ours, theirs, loss) in cases.items():
        speeds, losses = [], []
        for w in samples:
            if case == "Poisson":
                w.y, w.y_test = count_target(w.y), count_target(w.y_test)
            a, mine = timed(partial(sapwood_boost, w, 2, **ours), repeats=2)
            b, other = timed(partial(lightgbm, w, 2, **theirs), repeats=2)
            speeds.append(b / a)
            losses.append(loss(w.y_test, mine(w.X_test)) / loss(w.y_test, other(w.X_test)))
        print(
            f"| {w.name}, {case} | {np.median(speeds):.1f}× | {np.mean(losses):.3f} ± {sem(losses):.3f} |", flush=True
        )


def quantile_forests(w, levels=(0.05, 0.5, 0.95)):
    settings = {"n_estimators": 100, "max_features": 6, "min_samples_leaf": 5, "n_jobs": 2, "random_state": 0}
    ours, theirs = sapwood.ForestRegressor(**settings), RandomForestQuantileRegressor(max_samples_leaf=None, **settings)
    a, mine = timed(lambda: ours.fit(w.X, w.y).predict_quantiles(w.X_test, levels), repeats=2)
    b, other = timed(lambda: theirs.fit(w.X, w.y).predict(w.X_test, quantiles=list(levels)))
    losses = [
        sum(metrics.mean_pinball_loss(w.y_test, found[:, k], alpha=level) for k, level in enumerate(levels))
        for found in (mine, other)
    ]
    print(f"| {w.name}, quantile forest, fit and predict | {b / a:.1f}× | {losses[0] / losses[1]:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="?", help="folder of Parquet tables with their index.json")
    tables, rng = parser.parse_args().tables, np.random.default_rng(0)
    print("| Job | Speed over the peer's | Loss over the peer's |\n| --- | --- | --- |")
    boosting(Workload("100kx28", 100_000, 28), None, lambda y: rng.poisson(np.exp(y / 4)).astype(float))
    if tables:
        boosting(Workload("bikeshare", boost={"trees": 300}), tables, lambda y: y)
    quantile_forests(Workload("20kx20", 20_000, 20).load(None))


if __name__ == "__main__":
    main()
