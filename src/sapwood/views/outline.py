"""A single tree as a person reads it: from the top down, with a multiway split as one node."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sapwood.errors import InputError
from sapwood.estimators.tree import Tree
from sapwood.views.conditions import Condition, children


class Branch(NamedTuple):
    """A node, and the condition that leads to it from its parent. The root has none."""

    node: int
    parent: int
    depth: int
    condition: Condition | None


class Outline:
    """The arrays have an entry for each row of ``tree.nodes()``. ``values`` are means or class shares."""

    def __init__(self, tree: Tree) -> None:
        if not isinstance(tree, Tree):
            raise InputError(f"This takes a single tree, not a {type(tree).__name__}.")
        full, at = tree.full_tree_, tree.full_nodes_
        self.model, trees = tree.ensemble_, tree.ensemble_.trees
        self.left, self.rows, self.weight = trees.left, trees.rows, trees.weight
        self.is_leaf, self.is_link = trees.is_leaf, trees.is_link
        self.deviance = np.maximum(full.costs("entropy")[at], 0)
        self.classes: np.ndarray | None = getattr(tree, "classes_", None)
        if self.classes is None:
            self.values = self.predictions = full.values[at, 0]
        else:
            self.values, self.labels = full.shares[at, : self.classes.size], full.labels[at]
            self.predictions = self.classes[self.labels]

    def branches(self, seen_only: bool = True, opened: set[int] | None = None) -> Iterator[Branch]:
        """Yield the nodes depth first, going below the ``opened`` ones only. ``split_sides`` explains ``seen_only``."""
        pending, is_leaf = [Branch(0, -1, 0, None)], self.is_leaf.tolist()
        while pending:
            node, _, depth, _ = branch = pending.pop()
            yield branch
            if not is_leaf[node] and (opened is None or node in opened):
                for child, condition in reversed(children(self.model, node, seen_only)):
                    pending.append(Branch(child, node, depth + 1, condition))

    def leaves(self) -> Iterator[tuple[int, list[Condition]]]:
        """Yield each leaf with one condition for each column on the way to it."""
        merged: list[dict[str | int, Condition]] = [{}]
        for node, _, depth, condition in self.branches(seen_only=False):
            if condition is not None:
                above, name = merged[depth - 1], condition.column.name
                merged[depth:] = [above | {name: above[name] & condition if name in above else condition}]
            if self.is_leaf[node]:
                yield node, list(merged[depth].values())
