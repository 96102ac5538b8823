"""A single tree as a listing of its nodes, and as a rule for each leaf."""

import pandas as pd

from sapwood.estimators.tree import Tree
from sapwood.views.nodes import share_name
from sapwood.views.outline import Outline
from sapwood.views.results import figure, printable
from sapwood.views.summary import Text

_DEEPEST = 60  # below this, R's node numbers and the indents would be longer than the lines
_MOST_CLASSES = 10


def list_nodes(tree: Tree) -> str:
    """Node ``i`` has the children ``2i`` and ``2i + 1``, as in R. Where that cannot be, nodes are numbered in order."""
    outline = Outline(tree)
    branches = list(outline.branches())
    in_order = outline.is_link.any() or max(branch.depth for branch in branches) > _DEEPEST
    numbers = {0: 1}
    for line, (node, parent, _, _) in enumerate(branches[1:], 2):
        numbers[node] = line if in_order else 2 * numbers[parent] + node - int(outline.left[parent])
    lines = [f"node), split, n, deviance, {_value_heading(outline)}", "      * denotes terminal node", ""]
    rows, deviance, is_leaf = outline.rows.tolist(), outline.deviance.tolist(), outline.is_leaf.tolist()
    for node, _, depth, condition in branches:
        number = f"{numbers[node]})".rjust(2 * min(depth, _DEEPEST) + 3)
        facts = f"{rows[node]} {_plain(deviance[node])} {_value(outline, node)}{' *' * is_leaf[node]}"
        lines.append(f"{number} {condition.text() if condition else 'root'} {facts}")
    return Text("\n".join(map(printable, lines)))


def _value_heading(outline: Outline) -> str:
    if outline.classes is None:
        return "yval"
    return f"yval, ({' '.join(map(str, outline.classes)) if outline.classes.size <= _MOST_CLASSES else 'its share'})"


def _value(outline: Outline, node: int) -> str:
    if outline.classes is None:
        return _plain(outline.values.item(node))
    shares = outline.values[node]
    shown = shares if shares.size <= _MOST_CLASSES else [shares.max()]
    return f"{outline.predictions[node]} ( {' '.join(f'{max(share, 0):.3f}' for share in shown)} )"


def _plain(number: float) -> str:
    return figure(number).replace(",", "")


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
