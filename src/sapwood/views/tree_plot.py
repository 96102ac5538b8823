"""Drawing a single tree.

The root is at the left and each leaf has a line to itself. A branch is as long as its label, so labels
cannot overlap, however many leaves there are and however long the levels' names.
"""

import heapq
from collections.abc import Callable
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from sapwood.analysis.result import figure
from sapwood.estimators.tree import Tree
from sapwood.views.conditions import children
from sapwood.views.outline import Branch, Outline
from sapwood.views.style import COLOURS, GREY, INK, SEQUENTIAL, axes, has_own_figure, label, shorten, styled
from sapwood.views.summary import headline

_MOST_LEAVES = 48
_FONT, _LINE, _GAP = 9.0, 21.0, 6.0  # points


@styled
def draw_tree(tree: Tree, ax: Axes | None = None) -> Axes:
    """Draw a tree, or the strongest splits of a large one. Given axes that are too small, the text shrinks."""
    outline = Outline(tree)
    opened = _strongest_splits(outline)
    branches = list(outline.branches(opened=opened))
    ends = [branch.node for branch in branches if branch.node not in opened]
    words = {branch.node: _branch_label(branch) for branch in branches}
    x, y = _place(branches, ends, words)
    boxes, remarks = [prediction_label(outline, end) for end in ends], _remarks(outline, ends)
    box_x = max(x.values()) + _GAP
    remark_x = box_x + max(map(_width, boxes)) + 2 * _GAP
    width, height = remark_x + max(map(_width, remarks)) + _GAP, _LINE * (len(ends) + 0.5)

    ax = axes(ax, (max(width / 72 + 0.2, 4.0), height / 72 + 0.5), grid=None)
    room = _room(ax)
    scale = min(1.0, room[0] / width, room[1] / height)
    ax.set(xlim=(-2, room[0] / scale - 2), ylim=(height - _LINE, -_LINE))
    ax.set_axis_off()
    shown = "" if outline.is_leaf[ends].all() else f": the top of its {tree.n_leaves_:,} leaves"
    ax.set_title(label(headline(tree), 48) + shown)

    text: dict[str, Any] = {"fontsize": _FONT * scale, "in_layout": False}
    for node, parent, _, _ in branches[1:]:
        thickness = scale * (0.7 + 3 * outline.weight[node] / outline.weight[0])
        end = x[node] if node in opened else box_x
        ax.plot([x[parent], x[parent], end], [y[parent], y[node], y[node]], color="#B0B0B0", linewidth=thickness)
        ax.text(x[parent] + _GAP, y[node] - 2.5, words[node], va="bottom", **text)
    colour = node_colours(outline, ends)
    for end, box, remark in zip(ends, boxes, remarks, strict=True):
        fill = colour(end)
        ink = INK if np.dot(fill, (0.3, 0.6, 0.1)) > 0.5 else "white"
        frame = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.4}
        ax.text(box_x, y[end], box, va="center", color=ink, bbox=frame, **text)
        ax.text(remark_x, y[end], remark, va="center", color="#606060", **text)
    return ax


def _room(ax: Axes) -> np.ndarray:
    """Return the axes' size in points. Alone in a figure that is laid out, they will fill it but for the title."""
    page = np.array(ax.figure.bbox.size) * 72 / ax.figure.dpi
    is_alone = has_own_figure(ax) or (ax.figure.get_layout_engine() is not None and len(ax.figure.axes) == 1)
    return page - (14, 36) if is_alone else page * ax.get_position().size


def prediction_label(outline: Outline, node: int) -> str:
    return figure(outline.values[node]) if outline.classes is None else label(outline.predictions[node], 20)


@cache
def class_colour(position: int, n_classes: int) -> tuple[float, ...]:
    if n_classes <= len(COLOURS):
        return to_rgb(COLOURS[position])
    return to_rgb(mpl.colormaps["turbo"](0.05 + 0.9 * position / (n_classes - 1)))


def node_colours(outline: Outline, shown: list[int] | None = None) -> Callable[[int], tuple[float, ...]]:
    """Return a function that colours the leaves, or the nodes shown: darker for a higher mean or a surer class."""
    if outline.classes is None:
        values = outline.values[shown or outline.is_leaf]
        low, span = values.min(), np.ptp(values) or 1.0
        shades = mpl.colormaps[SEQUENTIAL](0.05 + 0.75 * (outline.values - low) / span)[:, :3].tolist()
        return lambda node: tuple(shades[node])
    n_classes = outline.classes.size

    def tint(node: int) -> tuple[float, ...]:
        strength = 0.1 + 0.6 * (outline.values[node].max() * n_classes - 1) / max(n_classes - 1, 1)
        return tuple(1 - strength * (1 - np.array(class_colour(outline.labels[node], n_classes))))

    return tint


def _strongest_splits(outline: Outline) -> set[int]:
    """Open the splits that have the most gain in and below them, as far as there is room."""
    gain = _sum_below(outline, outline.model.trees.gain * ~outline.is_leaf)
    opened, n_ends, waiting = set(), 1, [(0.0, 0)]
    while waiting:
        node = heapq.heappop(waiting)[1]
        below = [] if outline.is_leaf[node] else [child for child, _ in children(outline.model, node)]
        if below and (node == 0 or n_ends + len(below) - 1 <= _MOST_LEAVES):
            opened.add(node)
            n_ends += len(below) - 1
            for child in below:
                heapq.heappush(waiting, (-gain[child], child))
    return opened


def _sum_below(outline: Outline, by_node: np.ndarray) -> list[float]:
    sums = by_node.astype(float).tolist()
    for node, left in reversed(list(enumerate(outline.left.tolist()))):
        sums[node] += sums[left] + sums[left + 1] if left >= 0 else 0
    return sums


def _branch_label(branch: Branch) -> str:
    if branch.condition is None:
        return ""
    name = shorten(branch.condition.column.name, 24)
    texts = [branch.condition.text(most, name) for most in (8, 5, 3, 2, 1)]
    return label(next((text for text in texts if len(text) <= 44), texts[-1]), 60)


def _place(branches: list[Branch], ends: list[int], words: dict[int, str]) -> tuple[dict[int, float], dict[int, float]]:
    """Return where each branch ends, in points. A split lies halfway between its outer children."""
    x, y = {-1: -2 * _GAP}, {end: line * _LINE for line, end in enumerate(ends)}
    for node, parent, _, _ in branches:
        x[node] = x[parent] + _width(words[node]) + 2 * _GAP
    below: dict[int, list[float]] = {}
    for node, parent, _, _ in reversed(branches):
        if node in below:
            y[node] = (below[node][0] + below[node][-1]) / 2
        below.setdefault(parent, []).append(y[node])
    return x, y


def _remarks(outline: Outline, ends: list[int]) -> list[str]:
    leaves = _sum_below(outline, outline.is_leaf)
    remarks = []
    for end in ends:
        share = "" if outline.classes is None else f"{outline.values[end].max():.0%} of "
        more = "" if outline.is_leaf[end] else f" in {leaves[end]:,.0f} leaves"
        rows = outline.rows[end]
        remarks.append(f"{share}{rows:,} row{'s' * int(rows != 1)}{more}" if rows else "no rows")
    return remarks


def _width(text: str) -> float:
    measured = text_to_path.get_text_width_height_descent(text, FontProperties(size=_FONT), ismath=False)[0]
    return 1.04 * measured  # hinting widens text on a screen
