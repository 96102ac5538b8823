"""Test loss and fit time of the default models, as ratios to a peer's defaults in the same run.

Split k tests the rows whose position is k modulo 5. Tables under 3,000 rows use five splits, those under 15,000
three, and the rest one. The loss is RMSE; for classes, log loss for boosting and the Brier score otherwise.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scoring import mean_loss


def tables(folder):
    for about in json.loads((folder / "index.json").read_text()):
        X = pd.read_parquet(folder / f"{about['name']}.parquet")
        y, classify = X.pop(about["target"]), about["task"] != "regression"
        yield about["name"], X, pd.factorize(y, sort=True)[0] if classify else y.to_numpy(float), classify


def splits(n):
    return [np.arange(n) % 5 == k for k in range(5 if n < 3000 else 3 if n < 15_000 else 1)]


def text(X):
    return X.select_dtypes(exclude="number").columns.tolist()


def build(module, stem, classify, **settings):
    return getattr(module, stem + ("Classifier" if classify else "Regressor"))(**settings)


def train(model, X, y, classify, prepare=lambda X: X, **options):
    model.fit(prepare(X), y, **options)
    return lambda X: (model.predict_proba if classify else model.predict)(prepare(X))


def filled(X):
    return X.fillna(dict.fromkeys(text(X), "missing"))


def by_frequency(X):
    order = {name: X[name].value_counts().index for name in text(X)}
    return lambda part: part.assign(**{name: levels.get_indexer(part[name]) for name, levels in order.items()})


def fit_sapwood(family):
    import sapwood

    return lambda X, y, classify: train(build(sapwood, family.title(), classify), X, y, classify)


def fit_catboost(X, y, classify):
    import catboost

    model = build(catboost, "CatBoost", classify, verbose=0, allow_writing_files=False)
    return train(model, X, y, classify, filled, cat_features=text(X))


def fit_chimeraboost(X, y, classify):
    import chimeraboost

    model = build(chimeraboost, "ChimeraBoost", classify, random_state=0)
    return train(model, X, y, classify, filled, cat_features=X.columns.get_indexer(text(X)).tolist())


def fit_sklearn_forest(X, y, classify):
    from sklearn import ensemble

    return train(build(ensemble, "RandomForest", classify, n_jobs=-1, random_state=0), X, y, classify, by_frequency(X))


def fit_sklearn_tree(X, y, classify):
    from sklearn import model_selection, tree

    alphas = np.geomspace(1e-5, 1e-1, 13) * (0.5 if classify else y.var())
    grown = build(tree, "DecisionTree", classify, min_samples_leaf=5, random_state=0)
    scoring = "neg_log_loss" if classify else "neg_mean_squared_error"
    search = model_selection.GridSearchCV(grown, {"ccp_alpha": alphas}, scoring=scoring, cv=3, n_jobs=-1)
    return train(search, X, y, classify, by_frequency(X))


PEERS = {"boost": [fit_catboost, fit_chimeraboost], "forest": [fit_sklearn_forest], "tree": [fit_sklearn_tree]}


def measure(fit, X, y, classify, family):
    """Return the mean loss and the median fit time over the splits."""
    losses, seconds = [], []
    for test in splits(len(y)):
        X_train, y_train, start = X[~test], y[~test], time.perf_counter()
        predict = fit(X_train, y_train, classify)
        seconds.append(time.perf_counter() - start)
        losses.append(mean_loss(y[test], predict(X[test]), classify, family))
    return np.mean(losses), np.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="folder of Parquet tables with their index.json")
    parser.add_argument("--families", nargs="+", default=list(PEERS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for family in args.families:
        baseline, *others = PEERS[family]
        fits, rows = [fit_sapwood(family), *others], {}
        names = ["sapwood", *(fit.__name__[4:] for fit in others)]
        print(f"\n{family}, over {baseline.__name__[4:]}: its seconds, then loss and time of {', '.join(names)}")
        for name, X, y, classify in tables(args.tables):
            for fit in fits:  # compiling is not fitting
                fit(X[:1500], y[:1500], classify)
            base = measure(baseline, X, y, classify, family)
            rows[name] = np.ravel([np.divide(measure(fit, X, y, classify, family), base) for fit in fits])
            print(f"| {name} | {base[1]:.2f} | {' | '.join(f'{ratio:.3f}' for ratio in rows[name])} |", flush=True)
        means = np.exp(np.log(list(rows.values())).mean(axis=0))
        print(f"| Geometric mean | | {' | '.join(f'{ratio:.3f}' for ratio in means)} |")


if __name__ == "__main__":
    main()
