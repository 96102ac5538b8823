"""The bootstrap, bagging and random forests."""

import numpy as np
from lab import halves, keep, many

import sapwood


def best_share(returns):
    """Return the share to put in X that gives the least variance."""
    (var_x, covariance), (_, var_y) = np.cov(returns["X"], returns["Y"])
    return (var_y - covariance) / (var_x + var_y - 2 * covariance)


resamples = sapwood.bootstrap(sapwood.datasets.load("portfolio"), best_share, many(1000, 50))
print(resamples)
keep(resamples.plot(), "bootstrap")

AS_R = {"n_estimators": many(500, 25), "min_samples_split": 6, "min_samples_leaf": 1, "max_bins": None}
X = sapwood.datasets.load("boston")
y = X.pop("medv")
train, test = halves(X, y)
forest = sapwood.ForestRegressor(max_features=4, **AS_R).fit(*train)
print(f"\nWhat share of rows is out of bag? {forest.left_out(0, forest.n_estimators).mean():.3f}; 1/e is 0.368.")
keep(sapwood.evaluate(forest, *test).plot(kind="curve"), "forest-curve")
keep(sapwood.importance(forest, *train, method="oob").plot(), "importance")

print("\nHow many trees does a forest need?")
splits = {"repeats": many(30, 2), "test_size": 0.5}
print(sapwood.tune(forest, X, y, {"n_estimators": many([1, 10, 25, 50, 100, 500, 2000], [1, 10])}, **splits))

print("\nWhich max_features is best?")
columns = sapwood.tune(forest, X, y, {"max_features": many(range(1, 13), [2, 12])})
print(columns)
keep(columns.plot(), "max-features")

bagged, drawn = (
    sapwood.stability(sapwood.ForestRegressor(max_features=count, **AS_R), X, y, many(100, 3)).table["loss"]
    for count in (None, 4)
)
print(f"\nDoes bagging ever win? On {(bagged < drawn).sum()} of {len(bagged)} splits:", end=" ")
print(f"its mean test MSE is {bagged.mean():.2f}, against {drawn.mean():.2f} with 4 columns.")

print("\nDoes a majority vote differ from averaged probabilities?")
X = sapwood.datasets.load("carseats")
train, (X_test, y_test) = halves(X, X.pop("Sales") > 8)
for leaf in (1, 5, 20):
    forest = sapwood.ForestClassifier(many(501, 25), max_features=3, min_samples_leaf=leaf).fit(*train)
    nodes = forest.nodes()
    shares = nodes["probability_True"].to_numpy()[forest.apply(X_test) + np.flatnonzero(nodes["node"] == 0)]
    vote, average = np.sign(shares - 0.5).sum(axis=1) > 0, forest.predict(X_test)
    print(f"leaves of {leaf}+ rows: on {(vote != average).sum()} of {len(vote)} test rows;", end=" ")
    print(f"accuracy {(vote == y_test).mean():.3f} by vote, {(average == y_test).mean():.3f} by average")
