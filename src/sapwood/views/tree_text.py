"""A single tree as a listing of its nodes, and as a rule for each leaf."""

import numpy as np
import pandas as pd

from sapwood.analysis.result import figure
from sapwood.estimators.tree import Tree
from sapwood.views.nodes import depths, share_name
from sapwood.views.outline import Outline
from sapwood.views.results import printable
from sapwood.views.summary import Text

_DEEPEST = 60  # below this, R's node numbers and the indents would be longer than the lines
_MOST_CLASSES, _MOST_LEVELS = 10, 32


def list_nodes(tree: Tree) -> str:
    """Node ``i`` has the children ``2i`` and ``2i + 1``, as in R. Where that cannot be, nodes are numbered in order."""
    outline = Outline(tree)
    in_order = outline.is_link.any() or depths(outline.model.trees, outline.left, outline.is_link).max() > _DEEPEST
    numbers, left, rows = [1] * outline.left.size, outline.left.tolist(), outline.rows.tolist()
    deviances, values = _plain(outline.deviance), _values(outline)
    lines = [f"node), split, n, deviance, {_value_heading(outline)}", "      * denotes terminal node", ""]
    for line, (node, parent, depth, condition) in enumerate(outline.branches(), 1):
        if condition:
            numbers[node] = line if in_order else 2 * numbers[parent] + node - left[parent]
        number = str(numbers[node]).rjust(2 * min(depth, _DEEPEST) + 2)
        split, star = condition.text(_MOST_LEVELS) if condition else "root", " *" if left[node] < 0 else ""
        lines.append(f"{number}) {split} {rows[node]} {deviances[node]} {values[node]}{star}")
    return Text("\n".join(map(printable, lines)))


def _value_heading(outline: Outline) -> str:
    if outline.classes is None:
        return "yval"
    return f"yval, ({' '.join(map(str, outline.classes)) if outline.classes.size <= _MOST_CLASSES else 'its share'})"


def _values(outline: Outline) -> list[str]:
    if outline.classes is None:
        return _plain(outline.values)
    shares = outline.values if outline.classes.size <= _MOST_CLASSES else outline.values.max(axis=1, keepdims=True)
    form, names = "%s (" + " %.3f" * shares.shape[1] + " )", list(map(str, outline.classes))
    return [form % (names[k], *row) for k, row in zip(outline.labels.tolist(), shares.clip(0).tolist(), strict=True)]


def _plain(numbers: np.ndarray) -> list[str]:
    return [figure(number).replace(",", "") for number in numbers.tolist()]


def list_rules(tree: Tree) -> pd.DataFrame:
    """Return ``node``, ``rule``, ``n``, ``prediction``, any class shares, and ``takes_missing``.

    That last one lists the rule's columns in which a missing value also satisfies it.
    """
    outline = Outline(tree)
    leaves, paths = map(list, zip(*outline.leaves(), strict=True))
    rules = {
        "node": leaves,
        "rule": [" and ".join(_clause(part.text(), len(path)) for part in path) or "always" for path in paths],
        "n": outline.rows[leaves].astype(int),
        "prediction": outline.predictions[leaves],
    }
    if outline.classes is not None:
        rules |= dict(zip(map(share_name, outline.classes), outline.values[leaves].T, strict=True))
    rules["takes_missing"] = [tuple(part.column.name for part in path if part.missing) for path in paths]
    return pd.DataFrame(rules)


def _clause(text: str, n_clauses: int) -> str:
    return f"({text})" if n_clauses > 1 and text.endswith(" or missing") else text
