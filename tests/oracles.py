"""Slow, plain versions of what the kernels compute, written from the definitions."""

import itertools

import numpy as np
import pandas as pd

from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MISSING_LEFT, POOLED


def messy_table(rng, n, levels=5):
    """Ties, gaps, infinities and a category with gaps."""
    X = pd.DataFrame(
        {"fine": rng.normal(size=n), "coarse": rng.integers(0, 6, n) * 1.0, "gappy": rng.random(n).round(2)}
    )
    X.loc[rng.random(n) < 0.25, "gappy"] = np.nan
    X.loc[rng.random(n) < 0.03, "coarse"] = rng.choice([-np.inf, np.inf])
    X["kind"] = pd.Series(rng.integers(0, levels, n)).map("k{}".format).mask(rng.random(n) < 0.1)
    signal = (
        X.fine
        + X.coarse.clip(0, 5) / 3
        + X.gappy.fillna(1.5)
        + X.kind.map(lambda k: len(str(k)) + sum(str(k).encode()) % 3)
    )
    return X, (signal + rng.normal(size=n)).to_numpy()


def impurity(y, w, criterion):
    """Impurity times weight."""
    if criterion == "squared_error":
        return np.sum(w * (y - np.average(y, weights=w)) ** 2)
    shares = np.bincount(y, w) / w.sum()
    shares = shares[shares > 0]
    return (
        w.sum()
        * {"gini": 1 - shares @ shares, "entropy": -2 * shares @ np.log(shares), "error": 1 - shares.max()}[criterion]
    )


def every_split(x, is_category):
    """Yield the mask of the left child for each way of parting a column."""
    missing = np.isnan(x)
    if is_category:
        x = np.where(missing, -1, x)
        for size in range(1, len(set(x))):
            yield from (np.isin(x, subset) for subset in itertools.combinations(set(x), size))
        return
    for cut in np.unique(x[~missing]):
        yield x < cut
        yield (x < cut) | missing


def best_gain(columns, n_levels, rows, score, min_leaf):
    """The most that any split of these rows adds to ``score(rows)``."""
    gains = [
        score(rows[left]) + score(rows[~left]) - score(rows)
        for x, levels in zip(columns, n_levels, strict=True)
        for left in every_split(x[rows], levels > 0)
        if min_leaf <= left.sum() <= len(rows) - min_leaf
    ]
    return max(gains, default=0)


def columns_of(model, X):
    table = model.encode(X)
    return [table.column(j).astype(float) for j in range(table.n_columns)]


def rows_by_node(model, X):
    """Send the rows down every tree, by the documented meaning of a node."""
    trees, features, columns = model.ensemble_.trees, model.ensemble_.features, columns_of(model, X)
    reached, left = dict.fromkeys(trees.starts[:-1].tolist(), np.arange(len(X))), trees.left
    for node, (cut, test, _) in enumerate(trees.nodes.tolist()):
        if test & LEAF:
            continue
        rows, feature = reached[node], test >> FLAG_BITS
        x = columns[features.source[feature]][rows]
        if features.lookup(feature).size:
            x = np.array([np.nan if np.isnan(level) else features.lookup(feature)[int(level)] for level in x])
        if test & (MASK | POOLED):
            goes_left = np.isin(x, trees.levels(node)[0]) != bool(test & MISSING_LEFT)
        else:
            goes_left = np.where(np.isnan(x), bool(test & MISSING_LEFT), x < cut)
        reached[left[node]], reached[left[node] + 1] = rows[goes_left], rows[~goes_left]
    return reached


def raw_predictions(model, X):
    ensemble = model.ensemble_
    values, is_leaf = ensemble.trees.values(ensemble.n_outputs), ensemble.trees.is_leaf
    sums = np.zeros((len(X), ensemble.n_outputs))
    for node, rows in sorted(rows_by_node(model, X).items()):
        if is_leaf[node]:
            sums[rows] += values[node]
    return sums / ensemble.divisor + ensemble.intercept
