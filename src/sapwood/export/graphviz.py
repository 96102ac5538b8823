"""A single tree in Graphviz's DOT language."""

from sapwood.analysis.result import figure
from sapwood.estimators.tree import Tree
from sapwood.views.outline import Outline
from sapwood.views.results import printable
from sapwood.views.tree_plot import node_colours

_MOST_LEVELS = 8
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})  # dot reads \N and &lt; inside labels


def to_graphviz(tree: Tree) -> str:
    """Return DOT text with a box for each node of ``tree.nodes()`` and each branch's condition on its arrow."""
    outline = Outline(tree)
    colour = node_colours(outline)
    lines = [
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=11]",
    ]
    for node, parent, _, condition in outline.branches():
        rows = int(outline.rows[node])
        prediction = outline.predictions[node]
        label = _quote(
            figure(prediction) if outline.classes is None else str(prediction), f"{rows:,} row{'s' * (rows != 1)}"
        )
        fill = f', fillcolor="{_half_clear(colour(node))}"' if outline.is_leaf[node] else ""
        lines.append(f"{node} [label={label}{fill}]")
        if condition is not None:
            lines.append(f"{parent} -> {node} [label={_quote(f' {condition.text(_MOST_LEVELS)} ')}]")
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _half_clear(colour: tuple[float, ...]) -> str:
    return f"#{bytes(round(255 * part) for part in colour).hex()}80"


def _quote(*lines: str) -> str:
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in lines) + '"'
