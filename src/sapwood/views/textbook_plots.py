"""Plots of a bootstrap and of a table of splits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sapwood.errors import InputError
from sapwood.views.style import COLOURS, INK, ORANGE, axes, histogram, label, styled

_MOST_BARS = 20


@styled
def draw_bootstrap(bootstrap: Any, ax: Axes | None = None, which: Any = None) -> Axes:
    """A histogram of the replicates. Of several numbers, ``which`` names one; the default is the first."""
    names = bootstrap.table.index.tolist()
    if which is not None and which not in names:
        raise InputError(f"The statistic has no number {which!r}.")
    ax, at = axes(ax), 0 if which is None else names.index(which)
    values, row = bootstrap.replicates.reshape(-1, len(names))[:, at], bootstrap.table.iloc[at]
    histogram(ax, values, 30)
    ax.axvline(row["estimate"], color=ORANGE, label="estimate")
    ax.axvline(row["low"], color=INK, linestyle="--", linewidth=1, label="interval")
    ax.axvline(row["high"], color=INK, linestyle="--", linewidth=1)
    ax.set(xlabel=label(names[at]) if isinstance(names[at], str) else "statistic", ylabel="resamples")
    ax.set_title(bootstrap.title)
    ax.legend()
    return ax


@styled
def draw_splits(splits: Any, ax: Axes | None = None) -> Axes:
    table, measures = splits.table.head(_MOST_BARS), list(splits.parent)
    ax = axes(ax, (6.4, 1.5 + (0.15 + 0.15 * len(measures)) * len(table)), grid="x")
    rows, height = np.arange(len(table)), 0.8 / len(measures)
    for place, name in enumerate(measures):
        ax.barh(rows - 0.4 + (place + 0.5) * height, table[f"{name}_gain"], height, color=COLOURS[place], label=name)
    ax.set_yticks(rows, [label(name) for name in table.index])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="fall in impurity")
    ax.set_title(splits.title)
    if len(measures) > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax
