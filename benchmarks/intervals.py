"""Coverage and width of 90% intervals on the regression tables, beside split-conformal intervals around CatBoost."""

import argparse
from pathlib import Path

import numpy as np
from accuracy import fit_catboost, splits, tables

import sapwood


def split_conformal(X, y, X_test):
    calibrates = np.random.default_rng(0).random(len(y)) < 0.2
    predict = fit_catboost(X[~calibrates], y[~calibrates], False)
    sizes = np.sort(np.abs(y[calibrates] - predict(X[calibrates])))
    half = sizes[int(np.ceil(0.9 * (len(sizes) + 1))) - 1]
    return predict(X_test)[:, None] + [-half, half]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="folder of Parquet tables with their index.json")
    methods = [
        split_conformal,
        lambda X, y, X_test: sapwood.BoostRegressor().fit(X, y).predict_interval(X_test),
        lambda X, y, X_test: sapwood.ForestRegressor().fit(X, y).predict_interval(X_test),
    ]
    print("| Table | Test rows | Boost covers | Width | Forest covers | Width |\n| --- | --- | --- | --- | --- | --- |")
    for name, X, y, classify in tables(parser.parse_args().tables):
        if classify:
            continue
        truth = np.concatenate([y[test] for test in splits(len(y))])
        bounds = [np.vstack([method(X[~test], y[~test], X[test]) for test in splits(len(y))]) for method in methods]
        widths = [np.diff(pair).mean() for pair in bounds]
        covered = [np.mean((pair[:, 0] <= truth) & (truth <= pair[:, 1])) for pair in bounds]
        cells = [f"{covered[i]:.1%} | {widths[i] / widths[0]:.2f}" for i in (1, 2)]
        print(f"| {name} | {len(truth):,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
