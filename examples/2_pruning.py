"""Growing and pruning a tree of baseball players' log salaries."""

import numpy as np
from lab import halves, keep, many

import sapwood

hitters = sapwood.datasets.load("hitters").dropna(subset="Salary")
X = hitters[["Years", "Hits", "RBI", "PutOuts", "Walks", "Runs", "AtBat", "HmRun", "Assists"]]
y = np.log(hitters["Salary"]).rename("log salary")

two_columns = X[["Years", "Hits"]]
three_leaves = sapwood.TreeRegressor().fit(two_columns, y).prune(n_leaves=3)
print(three_leaves.to_text())
keep(sapwood.plot_partition(three_leaves, two_columns, y), "partition")

train, test = halves(X, y)
tree = sapwood.TreeRegressor(min_gain=0.01, cv=6).fit(*train)
evaluation = sapwood.evaluate(tree, *test)
print(f"\n{evaluation.curve.round(3).to_string(index=False)}")
keep(evaluation.plot(kind="curve"), "pruning")

for rule in ("min", "1se"):
    print(f"\nDoes the size depend on the split, with pruning={rule!r}?")
    print(sapwood.stability(tree.set_params(pruning=rule), X, y, repeats=many(100, 5)))
