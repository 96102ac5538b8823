"""The sides of splits, in the words of the user's own columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.data.column import Column
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import CHAINED, FLAG_BITS, LEAF, MASK, MISSING_LEFT, POOLED
from sapwood.views.values import listing, value_text


@dataclass(slots=True)  # frozen, it would take four times as long to make
class Condition:
    """The values of one column that take one side of a split, or of several splits in a row.

    These are a category's ``levels`` (positions) or else ``low <= x < high``, and perhaps the missing values.
    Those follow the larger side unless the split learned otherwise, and only then does the text speak of them.
    """

    column: Column
    missing: bool
    learned: bool = False
    low: float = -math.inf
    high: float | None = None
    levels: frozenset[int] | None = None

    def __and__(self, other: "Condition") -> "Condition":
        highs = [high for high in (self.high, other.high) if high is not None]
        sets = [levels for levels in (self.levels, other.levels) if levels is not None]
        return Condition(
            self.column,
            self.missing and other.missing,
            self.learned or other.learned,
            max(self.low, other.low),
            min(highs, default=None),
            frozenset.intersection(*sets) if sets else None,
        )

    @property
    def is_discrete(self) -> bool:
        return self.column.kind in ("category", "ordered", "boolean")

    def positions(self) -> Sequence[int]:
        """Return the levels that satisfy a condition on a category, an ordered category or a boolean."""
        if self.levels is not None:
            return sorted(self.levels)
        size = len(self.column.levels) or 2
        return range(math.ceil(max(self.low, 0)), size if self.high is None else math.ceil(np.clip(self.high, 0, size)))

    def text(self, most: int | None = None, name: str | None = None) -> str:
        """Return the condition with at most ``most`` levels, and with ``name`` in place of the column's own."""
        name = str(self.column.name) if name is None else name
        is_discrete = self.is_discrete
        is_empty = not self.positions() if is_discrete else self.high is not None and self.high <= self.low
        if is_empty:
            return f"{name} is {'missing' if self.missing else 'any other level'}".strip()
        if self.levels is None and self.low == -math.inf and self.high is None:
            return f"{name} is {'anything' if self.missing else 'not missing'}".strip()
        words = self._range_text(name, is_discrete) if self.levels is None else self._levels_text(name, most)
        return words.strip() + (" or missing" if self.missing and self.learned else "")

    def _levels_text(self, name: str, most: int | None) -> str:
        levels = [self.column.levels[position] for position in self.positions()]
        if not name:
            return listing(levels, most)
        return f"{name} = {levels[0]}" if len(levels) == 1 else f"{name} in {{{listing(levels, most)}}}"

    def _range_text(self, name: str, is_discrete: bool) -> str:
        column, has_low = self.column, self.low > -math.inf
        if is_discrete:
            first, last = self.positions()[0], self.positions()[-1]
            low, high = value_text(column, first), value_text(column, last)
            if first == last:
                return f"{name} = {low}" if name else low
            has_low, has_high, below = first > 0, last < len(column.levels) - 1, "<="
        else:
            has_high, below = self.high is not None, "<"
            low = value_text(column, self.low) if has_low else ""
            high = "" if self.high is None else value_text(column, self.high)
            if has_low and has_high and column.kind == "number" and not column.origin and float(low) >= float(high):
                low, high = repr(self.low), repr(self.high)  # rounded, the range would hold nothing
        if has_low and has_high:
            return f"{low} <= {name} {below} {high}"
        return f"{name} >= {low}" if has_low else f"{name} {below} {high}"


def split_sides(model: Ensemble, node: int, seen_only: bool = True) -> tuple[Condition, Condition]:
    """Return the conditions of a split's left and right child. ``node`` is a position in ``model.trees.nodes``.

    Levels that had no training row at the split go with the missing values. A single tree knows which those
    are, and with ``seen_only`` they are left out, as R does.
    """
    trees = model.trees
    cut, test, first = trees.nodes.item(node)
    feature, missing_left = test >> FLAG_BITS, bool(test & MISSING_LEFT)
    source = model.features.source.item(feature)
    column = model.schema.columns[source]
    if trees.starts.size > 2:
        first += trees.starts.item(trees.starts.searchsorted(node, "right") - 1)
    left_weight, right_weight = trees.weight.item(first), trees.weight.item(first + 1)
    learned = left_weight < right_weight if missing_left else right_weight <= left_weight
    left, right = Condition(column, missing_left, learned), Condition(column, not missing_left, learned)
    if test & (MASK | POOLED):
        against, along = (frozenset(levels.tolist()) for levels in trees.levels(node))
        if not (seen_only and test & POOLED and (along or trees.n_trees == 1)):
            along = frozenset(range(len(column.levels))) - against
        left.levels, right.levels = (along, against) if missing_left else (against, along)
    elif feature != source:
        numbers = model.features.lookup(feature)
        goes_left = np.where(np.isnan(numbers), missing_left, numbers < cut)
        left.levels, right.levels = (frozenset(np.flatnonzero(side).tolist()) for side in (goes_left, ~goes_left))
    else:
        left.high = right.low = cut
    return left, right


def children(tree: Ensemble, node: int, seen_only: bool = True) -> list[tuple[int, Condition]]:
    """Return the children of a single tree's split, each with its condition.

    A multiway split ends in a child for missing values, which ``seen_only`` leaves out if it had no rows.
    """
    nodes = tree.trees.nodes
    child = nodes.item(node)[2]
    is_multiway = nodes.item(child + 1)[1] & (CHAINED | LEAF) == CHAINED
    left, rest = split_sides(tree, node, seen_only and not is_multiway)
    found = [(child, left)]
    while is_multiway and nodes.item(child + 1)[1] & (CHAINED | LEAF) == CHAINED:
        left, right = split_sides(tree, child + 1, seen_only=False)
        found.append((child := nodes.item(child + 1)[2], left))
        rest &= right
    return found if seen_only and not tree.trees.rows.item(child + 1) else [*found, (child + 1, rest)]
