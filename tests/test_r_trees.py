"""Trees, their pruning and its cross-validation, against R's ``tree``."""

import numpy as np
import pytest
from reference import load_case

import sapwood
from sapwood.model.nodes import MISSING_LEFT

CASES = ["borrowers", "boston", "carseats", "carseats_full", "hitters", "hitters_full"]


def fit(case, X, y, method="deviance", **options):
    control = case["control"]
    options = {"pruning": None} | options
    options |= {"min_samples_leaf": control["mincut"], "min_samples_split": control["minsize"]}
    if case["data"]["task"] == "classification":
        prune_by = "entropy" if method == "deviance" else "error"
        model = sapwood.TreeClassifier(criterion="entropy", prune_by=prune_by, **options)
    else:
        model = sapwood.TreeRegressor(**options)
    rows = case["train_rows"]
    return model.set_params(min_gain=control["mindev"]).fit(X.iloc[rows], y.iloc[rows])


def assert_same_tree(model, expected, test, X):
    trees, full = model.ensemble_.trees, model.full_tree_
    deviance = full.costs("entropy")[model.full_nodes_]
    index = {1: 0}
    assert trees.nodes.size == len(expected["nodes"])
    for node in expected["nodes"]:
        at = index[node["id"]]
        assert trees.rows[at] == node["n"]
        assert deviance[at] == pytest.approx(node["dev"], rel=1e-9, abs=1e-9)
        if "var" not in node:
            assert trees.is_leaf[at]
            continue
        index[2 * node["id"]], index[2 * node["id"] + 1] = trees.left[at], trees.left[at] + 1
        column = model.schema_.columns[trees.feature[at]]
        assert column.name == node["var"]
        if "gap" in node:
            assert trees.nodes["cut"][at] == pytest.approx(np.mean(node["gap"]))
        else:
            sides = [[column.levels[level] for level in side] for side in trees.levels(at)]
            assert sides[:: -1 if trees.nodes["test"][at] & MISSING_LEFT else 1] == [node["left"], node["right"]]
    if test:
        assert model.apply(X).tolist() == [index[node] for node in test["node"]]
        assert model.predict(X).tolist() == pytest.approx(test["pred"])


@pytest.mark.parametrize("name", CASES)
def test_nodes_and_predictions(shared, name):
    case, X, y = load_case(shared, f"tree_{name}")
    X_test = X.iloc[case["test_rows"] or []]
    assert_same_tree(fit(case, X, y), case["tree"], case["test"], X_test)
    if pruned := case.get("pruned"):
        model = fit(case, X, y, pruned["method"]).prune(n_leaves=pruned["best"])
        assert_same_tree(model, pruned["tree"], pruned["test"], X_test)
        if "residual_quartiles" in pruned["tree"]:
            assert model.residual_quartiles_ == pytest.approx(pruned["tree"]["residual_quartiles"])


@pytest.mark.parametrize("name", CASES)
def test_pruning_sequence_and_cross_validation(shared, name):
    case, X, y = load_case(shared, f"tree_{name}")
    n = len(case["train_rows"])
    for method, expected in case["prune"].items():
        path = fit(case, X, y, method).path_
        assert path.n_leaves.tolist() == expected["size"]
        assert (path.alpha * n).tolist() == pytest.approx([k or 0 for k in expected["k"]])
        assert (path.train_loss * n).tolist() == pytest.approx(expected["dev"], abs=1e-9)
        if not case["cv"]:
            continue
        folds, cv = np.array(case["cv"]["folds"]), case["cv"][method]
        clear = np.setdiff1d(folds, cv["ambiguous_folds"])
        ids = np.where(np.isin(folds, clear), folds, -1)
        model = fit(case, X, y, method, pruning="min", cv=ids, cv_rule="lower")
        totals = np.array(cv["fold_dev"])[clear].sum(axis=0)
        assert (model.path_.cv_loss * (ids >= 0).sum()).tolist() == pytest.approx(totals)
        assert cv["ambiguous_folds"] or model.n_leaves_ == cv["best_size"]
