"""Every node of a model as one table."""

from typing import Any

import numpy as np
import pandas as pd

from sapwood.estimators.base import Estimator
from sapwood.estimators.tree import Tree
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import MISSING_LEFT, POOLED, Trees
from sapwood.views.conditions import split_sides


def share_name(label: Any) -> str:
    """Return the name of the column that holds a class's share or probability."""
    return f"probability_{label}"


def node_table(estimator: Estimator) -> pd.DataFrame:
    """Return a row for each node. ``node``, ``left`` and ``right`` count from the tree's root, and -1 is none.

    A row goes left if its ``column`` is below ``cut`` or among ``levels``. ``chained`` marks a split that
    carries on its parent's multiway split.
    """
    model = estimator._model
    trees = model.trees
    tree, left, feature = trees.tree_of_node, trees.left, trees.feature
    root, is_leaf, is_link = trees.starts[tree], left < 0, trees.is_link
    source = np.where(is_leaf, -1, model.features.source[feature])
    cuts, levels = _cuts_and_levels(model, source)
    table = {
        "tree": tree,
        "node": np.arange(tree.size) - root,
        "depth": depths(trees, left, is_link),
        "left": np.where(is_leaf, -1, left - root),
        "right": np.where(is_leaf, -1, left - root + 1),
        "column": pd.Categorical.from_codes(source, model.schema.names),
        "cut": cuts,
        "levels": levels,
        "missing_left": (trees.nodes["test"] & MISSING_LEFT > 0) & ~is_leaf,
        **({"chained": is_link} if is_link.any() else {}),
        "n": trees.rows.astype(np.int64),
        "weight": trees.weight.copy(),
        "gain": np.where(is_leaf, 0.0, trees.gain),
    }
    return pd.DataFrame(table | _values(estimator), copy=False)


def depths(trees: Trees, left: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """Return each node's depth, counting a multiway split as one step."""
    depth = np.zeros(left.size, np.int64)
    nodes = trees.starts[:-1]
    while nodes.size:
        splits = nodes[left[nodes] >= 0]
        nodes = np.concatenate([left[splits], left[splits] + 1])
        depth[nodes] = np.tile(depth[splits], 2) + ~is_link[nodes]
    return depth


def _cuts_and_levels(model: Ensemble, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cuts in the columns' own units, and the levels that go left. Equal splits are worked out once."""
    nodes = model.trees.nodes
    cuts, levels = np.where(source >= 0, nodes["cut"], np.nan), np.full(source.size, None)
    columns = model.schema.columns
    is_encoded = np.array([c.kind not in ("number", "boolean") or c.origin != 0 for c in columns])
    at = np.flatnonzero(is_encoded[source] & (source >= 0))
    keys = {"cut": nodes["cut"][at], "test": nodes["test"][at], "own": at * (nodes["test"][at] & POOLED > 0)}
    kind = pd.DataFrame(keys).groupby(list(keys), sort=False).ngroup().to_numpy()
    examples = at[np.unique(kind, return_index=True)[1]]
    found = np.full((2, examples.size), None)
    for i, node in enumerate(examples):
        column = columns[source[node]]
        if column.levels:
            going_left = split_sides(model, node, seen_only=False)[0].positions()
            found[0, i] = np.nan
            found[1, i] = tuple(column.levels[position] for position in going_left)
        else:
            found[0, i] = column.decode(nodes["cut"][node])
    if not all(isinstance(cut, float) for cut in found[0]):
        cuts = cuts.astype(object)
    cuts[at], levels[at] = found[0, kind], found[1, kind]
    return cuts, levels


def _values(estimator: Estimator) -> dict[str, np.ndarray]:
    """Return each node's mean, its class shares or, in a boosted model, what it adds to the raw prediction."""
    model = estimator.ensemble_
    if isinstance(estimator, Tree):
        values = estimator.full_tree_.values[estimator.full_nodes_]
    else:
        values = model.trees.values(model.n_outputs)
    classes = getattr(estimator, "classes_", ())
    if model.link == "shares":
        return dict(zip(map(share_name, classes), model.respond(values).T, strict=False))
    if model.n_outputs == 1:
        return {"value": values[:, 0]}
    return {f"value_{label}": column for label, column in zip(classes, values.T, strict=True)}
