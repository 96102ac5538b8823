"""Time the explanations beside their peers, on equal threads: ``python benchmarks/explaining.py [PART ...]``.

The parts are shap, dependence, permutation and report. The last needs ``../shared/datasets/flights.parquet``.
The table of docs/explaining.md goes to standard output, and the sizes of the peers' models to standard error.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from sklearn import inspection
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sweep import fastest

import sapwood
from sapwood.kernels.threads import usable_cores

THREADS = usable_cores()
FLIGHTS = Path(__file__).resolve().parents[2] / "shared" / "datasets" / "flights.parquet"


def friedman_table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first function of five columns, weak slopes on ten more, and five of noise."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 20))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, y + X[:, 5:15].sum(axis=1) + rng.normal(size=rows)


X_TRAIN, Y_TRAIN = friedman_table(10_000, 0)
X, Y = friedman_table(5_000, 1)


def forests(n_trees: int) -> tuple:
    kinds = partial(sapwood.ForestRegressor, max_bins=None), partial(RandomForestRegressor, n_jobs=THREADS)
    return tuple(kind(n_trees, max_features=7).fit(X_TRAIN, Y_TRAIN) for kind in kinds)


def boosted() -> tuple:
    models = sapwood.BoostRegressor(300), HistGradientBoostingRegressor(max_iter=300, early_stopping=False)
    return tuple(model.fit(X_TRAIN, Y_TRAIN) for model in models)


def show(task: str, model: str, ours: float, peers: dict[str, float]) -> None:
    others = "; ".join(f"{peers[name]:.3g}, {name}" for name in sorted(peers, key=peers.get))
    print(f"| {task} | {model} | {ours:.3g} | {others} | {min(peers.values()) / ours:.1f} |", flush=True)


def shap_package(model: object, rows: np.ndarray) -> float:
    """It has no threads of its own. Its time is divided by ours, as if it scaled perfectly."""
    explainer = shap.TreeExplainer(model)
    return fastest(partial(explainer.shap_values, rows, check_additivity=False), 1) / THREADS


def time_shap() -> None:
    plain = (
        {"n_estimators": 300, "learning_rate": 0.1},
        {"max_leaves": 31, "min_child_weight": 20, "grow_policy": "lossguide"},
    )
    deep = {"n_estimators": 10, "subsample": 0.632}, {"reg_lambda": 0}
    light_forest = {"boosting_type": "rf", "subsample_freq": 1, "num_leaves": 8192, "min_child_samples": 1}
    cases = [
        ("300 trees of 31 leaves", boosted(), X[:2000], plain, {}, xgboost.XGBRegressor),
        ("10 full trees", forests(10), X[:256], deep, light_forest, xgboost.XGBRFRegressor),
    ]
    for name, (ours, theirs), rows, (common, of_xgboost), of_lightgbm, kind in cases:
        light = lightgbm.LGBMRegressor(**common, **of_lightgbm, n_jobs=THREADS, verbose=-1).fit(X_TRAIN, Y_TRAIN)
        extreme = kind(**common, **of_xgboost, max_depth=0, n_jobs=THREADS).fit(X_TRAIN, Y_TRAIN)
        peers = {
            "LightGBM": fastest(partial(light.booster_.predict, rows, pred_contrib=True, num_threads=THREADS), 1),
            "XGBoost": fastest(partial(extreme.get_booster().predict, xgboost.DMatrix(rows), pred_contribs=True), 1),
            "shap": shap_package(theirs, rows),
        }
        show(f"SHAP, {len(rows):,} rows", name, fastest(partial(sapwood.shap_values, ours, rows), 3), peers)
        leaves = {
            "sapwood": ours.ensemble_.trees.is_leaf.sum(),
            "LightGBM": light_leaves(light),
            "XGBoost": "".join(extreme.get_booster().get_dump()).count("leaf="),
        }
        print("leaves:", ", ".join(f"{peer} {count:,}" for peer, count in leaves.items()), file=sys.stderr)


def light_leaves(model: lightgbm.LGBMRegressor) -> int:
    lines = model.booster_.model_to_string().splitlines()
    return sum(int(line.split("=")[1]) for line in lines if line.startswith("num_leaves="))


def time_dependence() -> None:
    """Only scikit-learn's brute method gives the mean prediction: its recursion reads no rows."""
    grid = np.linspace(0.01, 0.99, 50)
    for name, (ours, theirs) in {"300 trees of 31 leaves": boosted(), "100 full trees": forests(100)}.items():
        for column, what in ((0, "a strong"), (19, "a weak")):
            peer = partial(inspection.partial_dependence, theirs, X, [column], custom_values={column: grid})
            seconds = fastest(partial(sapwood.partial_dependence, ours, X, column, grid), 3)
            peers = {"scikit-learn": fastest(partial(peer, method="brute"), 1)}
            show(f"Dependence on {what} column, 5,000 rows × 50 points", name, seconds, peers)


def time_permutation() -> None:
    for name, (ours, theirs) in {"300 trees of 31 leaves": boosted(), "100 full trees": forests(100)}.items():
        peer = partial(inspection.permutation_importance, theirs, X, Y, scoring="neg_mean_squared_error", n_repeats=5)
        seconds = fastest(partial(sapwood.importance, ours, X, Y, "permutation"), 3)
        show("Permutation, 5,000 rows × 5 shuffles", name, seconds, {"scikit-learn": fastest(peer, 1)})


def time_report() -> None:
    if not FLIGHTS.exists():
        return print("Report: skipped, as the flights table is absent", file=sys.stderr)
    table = pd.read_parquet(FLIGHTS)
    y = table.pop("arr_delay")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (500, len(table)):  # the first round loads the kernels
            start = time.perf_counter()
            model = sapwood.compare(table[:rows], y[:rows]).best_
            fitting = time.perf_counter() - start
            seconds = fastest(partial(sapwood.report, model, table[:rows], y[:rows], Path(folder) / "page.html"), 1)
    return show(f"Report on {rows:,} flights", "`compare`'s winner", seconds, {"choosing and fitting it": fitting})


if __name__ == "__main__":
    parts = {"shap": time_shap, "dependence": time_dependence, "permutation": time_permutation, "report": time_report}
    print("| Task | Model | Sapwood | Peers | Fastest peer ÷ Sapwood |\n| --- | --- | --- | --- | --- |")
    for part in sys.argv[1:] or parts:
        parts[part]()
