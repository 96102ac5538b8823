"""Plots of SHAP values: all rows at a glance, and one row step by step."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from sapwood.analysis.explain.inputs import choose_rows, output_of
from sapwood.analysis.explain.shap import ShapValues
from sapwood.analysis.result import figure
from sapwood.estimators.parameters import check, count
from sapwood.views import style
from sapwood.views.importance_plots import ranking_axes
from sapwood.views.style import BLUE, COLOURS, GREY, INK, RED, styled
from sapwood.views.values import signed, value_text

_MOST_POINTS = 2000
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#B9A5B0", RED]).with_extremes(bad="#555555")


@styled
def draw_shap(
    result: ShapValues, ax: Axes | None = None, row: int | None = None, label: Any = None, top: int = 12
) -> Axes:
    """Draw the ``top`` columns for all rows or, given ``row``, for that one. ``label`` is one of many classes."""
    check("top", top, count(1))
    output = None if label is None else output_of(result.classes, label)
    if row is not None:
        check("row", row, count(0, result.rows.n_rows - 1))
        likeliest = int((result.by_output[row].sum(axis=0) + result.base).argmax())
        return _draw_waterfall(result, ax, row, likeliest if output is None else output, top)
    if result.classes and output is None:
        return _draw_classes(result, ax, top)
    return _draw_swarms(result, ax, output or 0, top)


def _output_text(result: ShapValues, output: int) -> str:
    return style.label(result.output + (f" of {result.classes[output]}" if result.classes else ""), 40)


def _leading(result: ShapValues, ax: Axes | None, sizes: np.ndarray, top: int) -> tuple[Axes, np.ndarray]:
    order = np.argsort(-sizes, kind="stable")[:top]
    ax = ranking_axes(ax, [style.label(result.schema.names[j], 26) for j in order])
    ax.set_title("SHAP values")
    return ax, order


def _draw_swarms(result: ShapValues, ax: Axes | None, output: int, top: int) -> Axes:
    values = result.by_output[..., output]
    ax, order = _leading(result, ax, np.abs(values).mean(axis=0), top)
    rows = choose_rows(len(values), _MOST_POINTS)
    ax.axvline(0, color=GREY, linewidth=0.8)
    for line, j in enumerate(order):
        x, ranks = values[rows, j], pd.Series(result.rows.column(j)[rows]).rank()
        shades = ((ranks - ranks.min()) / (ranks.max() - ranks.min() or 1)).to_numpy()
        colours = _LOW_TO_HIGH(shades * np.nan if result.schema.columns[j].kind == "category" else shades)
        ax.scatter(x, line + _spread(x), 7, colours, linewidths=0, alpha=0.8, rasterized=True)
    keys = {"low value": 0.0, "high value": 1.0, "level or missing": np.nan}
    marks = [Line2D([], [], color=_LOW_TO_HIGH(at), marker="o", linestyle="", label=key) for key, at in keys.items()]
    below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    spacing: Any = {"fontsize": 8, "handletextpad": 0, "columnspacing": 0.6, "borderaxespad": 0}
    ax.legend(handles=marks, ncols=3, loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=below, **spacing)
    ax.set_xlabel(f"Part in {_output_text(result, output)}")
    return ax


def _spread(x: np.ndarray) -> np.ndarray:
    """Return offsets that make a line of points as thick as it is dense."""
    bins = pd.Series(np.floor((x - x.min()) / (np.ptp(x) or 1) * 60))
    place = bins.groupby(bins).cumcount().to_numpy()
    return 0.36 * place * (-1) ** place / max(place.max() + 1, 8)


def _draw_classes(result: ShapValues, ax: Axes | None, top: int) -> Axes:
    sizes = np.abs(result.by_output).mean(axis=0)
    ax, order = _leading(result, ax, sizes.sum(axis=1), top)
    named, others = np.split(np.argsort(-sizes.sum(axis=0), kind="stable"), [len(COLOURS)])
    parts = [(style.label(result.classes[k], 16), [k], colour) for k, colour in zip(named, COLOURS, strict=False)]
    if others.size:
        parts.append((f"{others.size} more", list(others), "#C4C4C4"))
    left = np.zeros(order.size)
    for name, outputs, colour in parts:
        width = sizes[order][:, outputs].sum(axis=1)
        ax.barh(range(order.size), width, 0.7, left.copy(), color=colour, label=name)
        left += width
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, handlelength=1)
    ax.set_xlabel(f"Mean size of the part in the {result.output}")
    return ax


def _draw_waterfall(result: ShapValues, ax: Axes | None, row: int, output: int, top: int) -> Axes:
    values, base = result.by_output[row, :, output], result.base[output]
    shown, rest = np.split(np.argsort(-np.abs(values), kind="stable"), [top + (values.size == top + 1)])
    cells = [(result.schema.columns[j], result.rows.column(j)[row]) for j in shown]
    names = [f"{style.label(column.name, 22)} = {style.label(value_text(column, x), 19)}" for column, x in cells]
    steps = values[shown]
    if rest.size:
        names, steps = [*names, f"{rest.size:,} other columns"], np.append(steps, values[rest].sum())
    ends = base + np.cumsum(steps)
    ax = ranking_axes(ax, names)
    ax.use_sticky_edges = False
    ax.barh(range(steps.size), steps, 0.7, ends - steps, color=np.where(steps > 0, RED, BLUE))
    ax.vlines(ends[:-1], np.arange(steps.size - 1), np.arange(1, steps.size), GREY, linewidth=0.6, zorder=0)
    ax.axvline(base, color=GREY, linewidth=0.8, linestyle=":")
    for line, step in enumerate(steps):
        ax.text(1.02, line, signed(step), va="center", color=INK, transform=ax.get_yaxis_transform())
    ax.set_xlabel(_output_text(result, output))
    ax.set_title(f"Row {row:,}: from {figure(base)} on average to {figure(ends[-1])}")
    return ax
