"""A regression tree of Boston's house values, and a classification tree of car seat sales."""

from lab import halves, keep, many

import sapwood

AS_R = {"min_gain": 0.01, "cv_rule": "lower"}

X = sapwood.datasets.load("boston")
y = X.pop("medv")
train, test = halves(X, y)
tree = sapwood.TreeRegressor(**AS_R).fit(*train)
evaluation = sapwood.evaluate(tree, *test)
print(tree.summary(), evaluation, sep="\n\n")
keep(tree.plot(), "boston-tree")
keep(evaluation.plot(), "boston-predictions")

print("\nDoes the chosen tree depend on the split?")
splits = sapwood.stability(tree, X, y, repeats=many(100, 5))
print(splits)
keep(splits.plot(), "stability")

X = sapwood.datasets.load("carseats")
y = (X.pop("Sales") > 8).map({True: "Yes", False: "No"}).rename("High")
train, test = halves(X, y)
tree = sapwood.TreeClassifier(criterion="entropy", prune_by="error", **AS_R).fit(*train)
evaluation = sapwood.evaluate(tree, *test)
print("", tree.summary(), evaluation, sapwood.stability(tree, X, y, repeats=many(100, 5)), sep="\n\n")
keep(evaluation.plot(), "confusion")
