"""Plots of comparisons, grids and repeated splits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from sapwood.estimators.parameters import check, one_of
from sapwood.views.style import BLUE, COLOURS, GREY, INK, ORANGE, axes, histogram, label, log_scale, styled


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


@styled
def draw_grid(tuning: Any, ax: Axes | None = None) -> Axes:
    """Loss along the setting with the most values, a line for each value of the next, at the best of any others."""
    ax, table = axes(ax), tuning.table
    varied = sorted(tuning.parameters, key=lambda name: -_as_text(table[name]).nunique())
    across, places = varied[0], table[varied[0]]
    if not is_numeric_dtype(places) or is_bool_dtype(places):
        codes, names = pd.factorize(_as_text(places))
        places = pd.Series(codes)
        ax.set_xticks(range(names.size), [label(name, 16) for name in names])
    elif places.min() > 0 and places.max() >= 50 * places.min() and places.median() < places.max() / 4:
        log_scale(ax)
    elif is_integer_dtype(places):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    lines = _as_text(table[varied[1]]) if len(varied) > 1 else pd.Series("", table.index)
    groups = table.assign(place=places).groupby(lines.to_numpy(), sort=False)
    shades = colormaps["viridis"](np.linspace(0, 0.9, len(groups)))
    for line, (name, rows) in enumerate(groups):
        rows = rows.sort_values("loss").drop_duplicates("place").sort_values("place")
        colour = COLOURS[line] if len(groups) < len(COLOURS) else shades[line]
        named = line % -(-len(groups) // 10) == 0
        ax.plot(rows["place"], rows["loss"], marker="o" * (len(rows) <= 25), color=colour, label=label(name) * named)
    best = table.iloc[tuning.best_index_]
    ax.errorbar(places[tuning.best_index_], best["loss"], best["se"], fmt="o", color=INK, capsize=3, markersize=6)
    if len(groups) > 1:
        ax.legend(title=label(varied[1]), loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=label(across), ylabel=tuning.metric.words)
    ax.set_title("Selection scores, and the chosen cell ± one standard error")
    return ax


def _as_text(values: pd.Series) -> pd.Series:
    return values if is_integer_dtype(values) else values.map(lambda v: f"{v:.3g}" if isinstance(v, float) else str(v))


@styled
def draw_stability(stability: Any, ax: Axes | None = None, kind: str | None = None) -> Axes:
    """``kind`` is ``"size"``, each split's loss against the size that it chose, or ``"loss"``, a histogram."""
    check("kind", kind, one_of("loss", None, *["size"] * bool(stability.size_name)))
    ax, table, size = axes(ax), stability.table, stability.size_name
    words = f"test {stability.metric.words}"
    if kind == "loss" or (kind is None and (size is None or table[size].nunique() == 1)):
        histogram(ax, table["loss"].to_numpy(), 20)
        ax.axvline(stability.loss_, color=GREY, linestyle="--", label="mean")
        ax.set(xlabel=words, ylabel="splits")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.scatter(table[size], table["loss"], color=BLUE, alpha=0.55, linewidths=0, s=26)
        typical = table.loc[stability.typical_index_]
        ax.scatter(typical[size], typical["loss"], color=ORANGE, s=44, label="typical split")
        ax.axhline(stability.loss_, color=GREY, linestyle="--", linewidth=1, label="mean")
        ax.set(xlabel=f"{size} chosen", ylabel=words)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    ax.set_title(stability.title)
    return ax
