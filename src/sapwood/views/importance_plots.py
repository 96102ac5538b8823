"""Plots of rankings: importance, interactions and proximity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sapwood.analysis.explain.importance import Importance
from sapwood.analysis.explain.interactions import Interactions
from sapwood.analysis.proximity import Proximity
from sapwood.estimators.parameters import check, count, one_of
from sapwood.views.style import BLUE, INK, SIZE, axes, label, styled


def ranking_axes(ax: Axes | None, names: Sequence[str]) -> Axes:
    """Return axes with a line for each name, the first at the top."""
    ax = axes(ax, (SIZE[0], ranking_height(len(names))), grid="x")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    return ax


def ranking_height(n_lines: int) -> float:
    return 1.0 + 0.26 * max(n_lines, 2)


def of_all(shown: int, total: int, what: str) -> str:
    return "" if shown >= total else f", top {shown} of {total:,} {what}"


@styled
def draw_importance(result: Importance, ax: Axes | None = None, top: int = 20) -> Axes:
    """Draw the leading columns as bars, with one standard error to either side."""
    check("top", top, count(1))
    shown = result.table.head(top)
    ax = ranking_axes(ax, [label(name, 26) for name in shown.index])
    errors: Any = shown["se"] if shown["se"].notna().all() else None
    ax.barh(range(len(shown)), shown["importance"], 0.7, xerr=errors, color=BLUE, ecolor=INK, error_kw={"lw": 1})
    ax.set_xlabel(label(result.unit, 48) + of_all(top, len(result.table), "columns"))
    ax.set_title(result.title)
    return ax


@styled
def draw_interactions(result: Interactions, ax: Axes | None = None, top: int = 12, by: str = "h") -> Axes:
    """Draw the leading pairs by ``"h"`` or by ``"strength"``."""
    check("top", top, count(1))
    check("by", by, one_of("h", "strength"))
    shown = result.table.sort_values(by, ascending=False, kind="stable").head(top)
    ax = ranking_axes(ax, [f"{label(pair.first, 18)} × {label(pair.second, 18)}" for pair in shown.itertuples()])
    ax.barh(range(len(shown)), shown[by], 0.7, color=BLUE)
    ax.set_xlabel(("H" if by == "h" else "Strength") + of_all(top, len(result.table), "pairs"))
    ax.set_title("Interactions")
    return ax


@styled
def draw_proximity(result: Proximity, ax: Axes | None = None) -> Axes:
    """Draw how proximity falls from the nearest row to the furthest one listed."""
    ax = axes(ax)
    ranks = np.arange(1, result.values.shape[1] + 1)
    low, middle, high = np.quantile(result.values, [0.1, 0.5, 0.9], axis=0)
    ax.fill_between(ranks, low, high, color=BLUE, alpha=0.15, linewidth=0, label="8 rows in 10")
    ax.plot(ranks, middle, "o-", color=BLUE, label="median")
    ax.set(xlabel="Neighbour, nearest first", ylabel="Share of trees with both in one leaf", ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    ax.set_title("Proximity")
    ax.legend()
    return ax
