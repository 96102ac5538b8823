"""A fitted model in a few lines. Each error says which rows it is from."""

from typing import Any

import numpy as np

from sapwood.analysis.curves import loss_words, pruning_words
from sapwood.analysis.explain.inputs import used_columns
from sapwood.analysis.metrics import plain_metric
from sapwood.analysis.result import figure
from sapwood.estimators.base import Classifier, Estimator
from sapwood.estimators.forest import Forest
from sapwood.estimators.tree import Tree
from sapwood.views.outline import Outline
from sapwood.views.results import printable
from sapwood.views.values import listing

Facts = dict[str, str]

_QUARTILES = ("min", "1st quartile", "median", "3rd quartile", "max")


class Text(str):
    """A string that shows as its lines, and not in quotes, at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def summarise(model: Estimator) -> str:
    columns = model._model.schema.columns  # raises unless it is fitted
    facts = {"Classes": listing(model.classes_.tolist(), 10)} if isinstance(model, Classifier) else {}
    if isinstance(model, Tree):
        facts |= _tree_facts(model)
    elif isinstance(model, Forest):
        facts |= _forest_facts(model)
    else:
        facts |= _boost_facts(model)
    if ignored := [column.name for column in columns if column.kind == "ignored"]:
        facts["Left out, as text that differs on nearly every row"] = listing(ignored, 5)
    lines = [headline(model), *(f"{name}: {fact}" for name, fact in facts.items())]
    return Text("\n".join(map(printable, lines)))


def headline(model: Estimator) -> str:
    """Return what kind of model this is, and what it predicts."""
    if isinstance(model, Tree):
        kind = "Classification tree" if isinstance(model, Classifier) else "Regression tree"
    elif isinstance(model, Forest):
        kind = "Bagged trees" if model.max_features_ == model.n_features_in_ else "Random forest"
    else:
        kind = "Boosted trees"
    return f"{kind} for {model.target_name_}" if model.target_name_ else kind


def size_text(model: Any) -> str:
    """Return a model's size in a few words."""
    if isinstance(model, Tree):
        return "1 leaf" if model.n_leaves_ == 1 else f"{model.n_leaves_:,} leaves"
    trees = model.ensemble_.trees
    each = f"{trees.is_leaf.sum() / trees.n_trees:,.0f} leaves"
    return f"1 tree of {each}" if trees.n_trees == 1 else f"{trees.n_trees:,} trees of {each} on average"


def _tree_facts(tree: Tree) -> Facts:
    outline = Outline(tree)
    leaves, n = outline.is_leaf & (outline.rows > 0), int(outline.rows[0])
    deviance, freedom = outline.deviance[leaves].sum(), n - int(leaves.sum())
    mean_deviance = figure(deviance / freedom) if freedom else "undefined"
    facts = {
        "Columns used": listing(_in_order_of_use(outline), 20) or "none",
        "Leaves": f"{tree.n_leaves_:,}",
        "Training rows": f"{n:,}",
        "Residual mean deviance": f"{mean_deviance} = {figure(deviance)} / {freedom:,}",
    }
    if outline.classes is not None:
        wrong = outline.weight[leaves] @ (1 - outline.values[leaves].max(axis=1))
        facts["Training error rate"] = f"{figure(wrong / n)} = {figure(round(wrong, 6))} / {n:,}"
    elif (quartiles := tree.residual_quartiles_) is not None:
        facts["Training residuals"] = ", ".join(map("{} {}".format, _QUARTILES, map(figure, quartiles)))
    return facts | _pruning_facts(tree)


def _in_order_of_use(outline: Outline) -> list[str | int]:
    """Return the columns as a walk from the root meets them, left side first, which is R's order."""
    left, feature = outline.left.tolist(), outline.model.trees.feature.tolist()
    met, pending = {}, [0]
    while pending:
        if left[node := pending.pop()] >= 0:
            met[outline.model.schema.names[feature[node]]] = True
            pending += left[node] + 1, left[node]
    return list(met)


def _pruning_facts(tree: Tree) -> Facts:
    path = tree.path_
    grown, (step,) = path.n_leaves[0], np.flatnonzero(path.n_leaves == tree.n_leaves_)
    facts = {"Pruning": f"from {grown:,} leaves, at alpha {figure(tree.alpha_)}" if step else "none"}
    if "cv_loss" in path:
        loss = f"{figure(path.cv_loss[step])} ± {figure(path.cv_se[step])}"
        facts[f"Cross-validated {pruning_words(tree)}"] = f"{loss} (a selection score: these folds judge the sizes)"
    return facts


def _used(model: Estimator) -> Facts:
    used = used_columns(model.ensemble_)
    return {"Size": size_text(model), "Columns used": f"{used.size:,} of {model.n_features_in_:,}"}


def _forest_facts(forest: Forest) -> Facts:
    is_tuned = forest.max_features == "auto"
    drawn = f"{forest.max_features_:,}" + (", chosen by out-of-bag error" if is_tuned else "")
    facts = _used(forest) | {
        "Columns drawn at each split": drawn,
        "Fewest rows in a leaf": f"{forest.min_samples_leaf_:,}",
        "Training rows": f"{len(forest.oob_prediction_):,}",
    }
    error = forest.oob_error_
    name = f"Out-of-bag {plain_metric(getattr(forest, 'classes_', None)).words}"
    if error != error:
        return facts | {name: "unknown, as no row was left out"}
    root = "" if isinstance(forest, Classifier) else f", RMSE {figure(error**0.5)}"
    return facts | {name: figure(error) + root + (" (a selection score)" if is_tuned else "")}


def _boost_facts(boost: Any) -> Facts:
    last = boost.history_.iloc[-1]
    facts = _used(boost) | {
        "Rounds": f"{boost.n_estimators_:,}" + (", chosen on held-out rows" if boost.n_estimators == "auto" else ""),
        "Learning rate": figure(boost.learning_rate_),
        "Loss": loss_words(boost),
        "Loss on the training rows": figure(last.train_loss),
    }
    if np.isfinite(held_out := last.get("validation_loss", np.nan)):
        facts["Loss on held-out rows"] = figure(held_out) + " (a selection score)" * (boost.n_estimators == "auto")
    return facts
