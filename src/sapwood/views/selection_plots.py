"""Plots of comparisons, grids and repeated splits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sapwood.views.style import BLUE, ORANGE, axes, label, styled


@styled
def draw_comparison(comparison: Any, ax: Axes | None = None) -> Axes:
    table = comparison.table
    ax = axes(ax, (6.4, 1.4 + 0.4 * len(table)), grid="x")
    for row, (name, loss, se) in enumerate(table[["loss", "se"]].itertuples()):
        ax.errorbar(loss, row, xerr=se, fmt="o", markersize=6, color=ORANGE if name == comparison.best_name_ else BLUE)
    ax.set_yticks(np.arange(len(table)), [label(name) for name in table.index])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{comparison.metric.words} ± one standard error")
    ax.set_title(comparison.title.split(":")[0])
    return ax
