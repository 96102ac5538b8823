"""The regions that a tree on two columns cuts out, with the rows in them."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from sapwood.data.column import Column
from sapwood.errors import InputError
from sapwood.estimators.tree import Tree
from sapwood.views.conditions import Condition
from sapwood.views.outline import Outline
from sapwood.views.style import GREY, INK, SEQUENTIAL, axes, can_place, date_ticks, label, styled
from sapwood.views.tree_plot import class_colour, node_colours, prediction_label
from sapwood.views.values import DAY, listing, value_text

_MOST_POINTS, _MOST_TICKS, _MOST_CLASSES = 5_000, 20, 12
_FRAME = {"boxstyle": "square,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
_LABEL: dict[str, Any] = {"ha": "center", "va": "center", "bbox": _FRAME, "in_layout": False}


class _Scale:
    """One column along one axis. A level is a band of width 1, and times are in days."""

    def __init__(self, column: Column, values: np.ndarray) -> None:
        self.column = column
        self.n_levels = 2 if column.kind == "boolean" else len(column.levels)
        self.unit = float(DAY) if column.kind in ("datetime", "duration") else 1.0
        self.offset = column.origin / self.unit if self.unit > 1 else 0.0
        self.points = values / self.unit + self.offset
        self.points[~can_place(column, values)] = np.nan
        finite = self.points[np.isfinite(self.points)]
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
        margin = 0.04 * (high - low) or 0.5
        self.limits = (-0.5, self.n_levels - 0.5) if self.n_levels else (low - margin, high + margin)

    def spans(self, conditions: list[Condition]) -> list[tuple[float, float]]:
        """Return the stretches of the axis that a leaf's conditions allow."""
        condition = next((c for c in conditions if c.column is self.column), None)
        if condition is None:
            return [self.limits]
        if self.n_levels:
            at = np.array(condition.positions(), int)
            runs = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1)
            return [(run[0] - 0.5, run[-1] + 0.5) for run in runs if run.size]
        cuts = np.array([condition.low, np.inf if condition.high is None else condition.high])
        low, high = np.clip(cuts / self.unit + self.offset, *self.limits)
        return [(low, high)] if low < high else []

    def mark(self, axis: Axis) -> None:
        column = self.column
        unit = " (days)" if column.kind == "duration" else ""
        axis.set_label_text(label(column.name) + unit)
        if self.n_levels:
            ticks = range(0, self.n_levels, -(-self.n_levels // _MOST_TICKS))
            axis.set_ticks(ticks, [label(value_text(column, tick), 14) for tick in ticks])
            axis.set_tick_params(labelrotation=90 if axis.axis_name == "x" and len(ticks) > 6 else 0)  # type: ignore[attr-defined]
        elif column.kind == "datetime":
            date_ticks(axis)
        elif column.origin and not unit:
            axis.set_label_text(f"{label(column.name)} − {column.origin}")


@styled
def plot_partition(tree: Tree, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the regions of a tree that splits on at most two columns, and the rows of ``X`` coloured by ``y``."""
    outline = Outline(tree)
    table = tree.encode(X)
    across, up = (_Scale(tree.schema_.columns[j], table.column(j)) for j in _two_columns(tree))
    ax = axes(ax, (6.4, 4.4), grid=None)
    ax.locator_params(nbins=5)
    _draw_regions(ax, outline, across, up)
    rng = np.random.default_rng(0)
    rows = rng.permutation(table.n_rows)[:_MOST_POINTS]
    points = np.array([s.points[rows] + rng.uniform(-0.3, 0.3, rows.size) * bool(s.n_levels) for s in (across, up)])
    _draw_rows(ax, tree, points, None if y is None else tree.encode_target(y, table.n_rows)[rows])
    ax.set(xlim=across.limits, ylim=up.limits)
    across.mark(ax.xaxis)
    up.mark(ax.yaxis)
    return ax


def _two_columns(tree: Tree) -> list[int]:
    used, schema = tree.ensemble_.used.tolist(), tree.schema_
    if len(used) > 2:
        names = listing([repr(schema.names[j]) for j in used], 6)
        raise InputError(f"A partition shows two columns, but the tree splits on {names}. Prune it, or fit on two.")
    if len(schema.columns) < 2:
        raise InputError("A partition shows two columns, but the tree was fitted on one.")
    return sorted([*used, *(j for j in range(2) if j not in used)][:2])


def _draw_regions(ax: Axes, outline: Outline, across: _Scale, up: _Scale) -> None:
    colour, corners, fills = node_colours(outline), [], []
    for leaf, conditions in outline.leaves():
        words = prediction_label(outline, leaf)
        for left, right in across.spans(conditions):
            for bottom, top in up.spans(conditions):
                corners.append([(left, bottom), (right, bottom), (right, top), (left, top)])
                fills.append((*colour(leaf), 0.45))
                wide, high = (right - left) / np.ptp(across.limits), (top - bottom) / np.ptp(up.limits)
                if wide > 0.017 * (len(words) + 1) and high > 0.05:
                    ax.text((left + right) / 2, (bottom + top) / 2, words, **_LABEL)
    ax.add_collection(PolyCollection(corners, facecolors=fills, edgecolors=INK, linewidths=0.7))


def _draw_rows(ax: Axes, tree: Tree, points: np.ndarray, y: np.ndarray | None) -> None:
    """Dots of one colour are stamped, which is several times as quick as painting each."""
    dots: dict[str, Any] = {"markersize": 4 if points.shape[1] < 1000 else 2.4, "mec": INK, "mew": 0.3}
    if y is None:
        ax.plot(*points, "o", color=GREY, **dots)
        return
    if (classes := getattr(tree, "classes_", None)) is not None:
        keys = [(label(level, 20), class_colour(k, classes.size)) for k, level in enumerate(classes)]
    else:
        edges = MaxNLocator(4).tick_values(y.min(), y.max())
        y, shades = np.digitize(y, edges[1:-1]), colormaps[SEQUENTIAL](np.linspace(0, 1, len(edges) - 1))
        keys = [
            (f"{low:,.10g} to {high:,.10g}", shade) for (low, high), shade in zip(pairwise(edges), shades, strict=True)
        ]
    for k, (name, colour) in enumerate(keys):
        ax.plot(*points[:, y == k], "o", color=colour, label=name, **dots)
    if len(keys) <= _MOST_CLASSES:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handlelength": 0.5}
        ax.legend(title=label(tree.target_name_ or ""), markerscale=6 / dots["markersize"], **place)
