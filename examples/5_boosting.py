"""Boosting: shrinkage, overfitting, classes, a linear learner, and a grid."""

import numpy as np
from lab import halves, keep, many
from sklearn.linear_model import LinearRegression

import sapwood

AS_R = {"max_leaf_nodes": 5, "min_samples_leaf": 10, "subsample": 0.5}
X = sapwood.datasets.load("boston")
y = X.pop("medv")
train, test = halves(X, y)
boost = sapwood.BoostRegressor(many(5000, 50), learning_rate=0.1, **AS_R).fit(*train)
keep(sapwood.evaluate(boost, *test).plot(kind="curve"), "boost-curve")
keep(sapwood.partial_dependence(boost, train[0], "lstat").plot(), "dependence")
print(sapwood.importance(boost), "\n\nDoes boosting's error depend on the split?")
print(sapwood.stability(boost, X, y, repeats=many(100, 3)))

print("\nHow many trees does each shrinkage need, and do 5,000 at 0.1 overfit?")
counts = np.union1d(np.geomspace(10, many(50_000, 100), 75).astype(int), boost.n_estimators)
grid = {"learning_rate": [0.1, 0.01, 0.001], "n_estimators": counts}
rates = sapwood.tune(boost, X, y, grid, repeats=many(20, 1), test_size=0.5)
keep(rates.plot(), "shrinkage")
for rate, cells in rates.table.groupby("learning_rate"):
    loss = cells.set_index("n_estimators")["loss"]
    print(f"{rate}: least MSE {loss.min():.2f} at {loss.idxmin():,} trees;", end=" ")
    print(f"within 2% from {(loss < 1.02 * loss.min()).idxmax():,};", end=" ")
    print(f"{loss[boost.n_estimators]:.2f} at {boost.n_estimators:,}")

print("\nWhat does it do with a one-column linear learner?")
mean, spread = train[0].mean(), train[0].std(ddof=0)
Z, Z_test = (((rows - mean) / spread).to_numpy() for rows in (train[0], test[0]))
slopes, residuals = np.zeros(Z.shape[1]), (train[1] - train[1].mean()).to_numpy()
for step in range(1, 10_001):
    fits = residuals @ Z / len(Z)  # each column's own least-squares slope
    best = np.abs(fits).argmax()
    slopes[best] += 0.1 * fits[best]
    residuals = residuals - 0.1 * fits[best] * Z[:, best]
    if step in (10, 100, 1000, 10_000):
        mse = np.mean((train[1].mean() + Z_test @ slopes - test[1]) ** 2)
        print(f"{step:,} rounds: {np.count_nonzero(slopes)} columns, test MSE {mse:.2f}")
for name, model in (("least squares", LinearRegression().fit(*train)), ("boosted trees", boost)):
    print(f"{name}: test MSE {sapwood.evaluate(model, *test).table.loc['mse', 'value']:.2f}")

print("\nDoes the best cell of a depth × shrinkage grid hold up on fresh rows?")
grid = {"max_leaf_nodes": [2, 3, 4, 5, 6], "learning_rate": np.linspace(0.01, 0.2, many(10, 2))}
boost.set_params(n_estimators=many(1000, 20))
results = []
for seed in range(many(10, 1)):
    half, rest = np.split(np.random.default_rng(seed).permutation(len(y)), 2)
    one, other = (sapwood.tune(boost, X, y, grid, cv=[(half, part)]).table["loss"] for part in np.array_split(rest, 2))
    for seen, fresh in ((one, other), (other, one)):  # both ways round, so that neither quarter is the easier
        results.append([seen.min(), fresh[seen.idxmin()], fresh.median()])
print(
    "MSE {:.2f} on the rows that chose it, {:.2f} on fresh ones; the median cell has {:.2f}.".format(
        *np.mean(results, 0)
    )
)

print("\nHow does boosting classify? It adds up log odds:")
X = sapwood.datasets.load("carseats")
train, test = halves(X, X.pop("Sales") > 8)
classifier = sapwood.BoostClassifier(many(300, 30), learning_rate=0.05, **AS_R).fit(*train)
shop = test[0].head(1)
print(f"one shop has {classifier.decision_function(shop)[0]:.2f}, so a probability of", end=" ")
print(f"{classifier.predict_proba(shop)[0, 1]:.3f}.\n\n{sapwood.evaluate(classifier, *test)}")
