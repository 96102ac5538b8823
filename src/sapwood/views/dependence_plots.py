"""Plots of a column's effect: curves, points for levels, and a map for a pair."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from sapwood.analysis.explain.dependence import Dependence
from sapwood.analysis.explain.grids import is_discrete
from sapwood.analysis.explain.inputs import choose_rows, output_of
from sapwood.analysis.result import figure
from sapwood.data.column import Column
from sapwood.views import style
from sapwood.views.style import BLUE, COLOURS, DIVERGING, GREY, SEQUENTIAL, axes, styled
from sapwood.views.values import value_text

_MOST_CURVES, _MOST_TICKS = 200, 24


@styled
def draw_dependence(result: Dependence, ax: Axes | None = None, label: Any = None, least_span: float = 0) -> Axes:
    """Draw the effect. Of many classes, those that move most are shown, unless ``label`` names one.

    ``least_span`` is the least height of the axis, which keeps a slight effect from looking steep.
    """
    ax = axes(ax, grid="y" if len(result.columns) == 1 else None)
    effects = result.effects.mean(axis=0) if result.kind == "individual" else result.effects
    outputs = np.argsort(-np.ptp(effects.reshape(-1, effects.shape[-1]), axis=0), kind="stable")[: len(COLOURS) - 1]
    if label is not None:
        outputs = np.array([output_of(result.classes, label)])
    elif len(result.columns) == 1 and result.kind != "individual":
        outputs.sort()  # so that a class keeps its colour from plot to plot
    else:
        outputs = outputs[:1]
    name = f"{'change in ' if result.kind == 'ale' else ''}{result.output}"
    if result.classes and outputs.size == 1:
        name += f" of {result.classes[outputs[0]]}"
    name = "\n".join(style.label(line, 40) for line in textwrap.wrap(style.shorten(name, 60), 34))
    if len(result.columns) == 2:
        _draw_map(ax, result, effects[..., outputs[0]], name)
    else:
        _draw_curves(ax, result, effects, outputs)
        ax.set_ylabel(name)
        if np.ptp(ends := ax.get_ylim()) < least_span:
            ax.set_ylim(*np.mean(ends) + np.array([-0.5, 0.5]) * least_span)
    ax.set_title(style.label(result.title, 60))
    return ax


def _draw_curves(ax: Axes, result: Dependence, effects: np.ndarray, outputs: np.ndarray) -> None:
    column, grid = result.columns[0], result.grids[0]
    order = np.argsort(grid)
    if column.kind == "category":
        order = np.argsort(-effects[:, outputs[0]], kind="stable")
    elif not is_discrete(column):
        order = order[np.isfinite(grid[order])]
    is_to_scale = not is_discrete(column) and style.can_place(column, grid[order]).all()
    x = (_lay_out if is_to_scale else _space_evenly)(ax.xaxis, column, grid[order])
    if result.kind == "individual":
        curves = result.effects[choose_rows(result.rows.size, _MOST_CURVES)][:, order, outputs[0]]
        ax.plot(x, curves.T, color=GREY, alpha=0.25, linewidth=0.6)
    marks = "o" if column.kind == "category" else "o-" if grid.size <= 12 else "-"
    size = 7 if marks == "o" and grid.size <= 12 else 4
    for output, colour in zip(outputs, COLOURS, strict=False):
        name = style.label(result.classes[output], 14) if result.classes else None
        ax.plot(x, effects[order, output], marks, color=colour, label=name, markersize=size)
    if outputs.size > 1:
        title = None if outputs.size == len(result.classes) else f"{outputs.size} of {len(result.classes)}"
        ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1, borderaxespad=0.2)
    if is_to_scale:
        inside = result.deciles[(result.deciles >= grid[order].min()) & (result.deciles <= grid[order].max())]
        rug = _positions(column, inside)
        ax.plot(rug, np.full(len(rug), 0.02), "|", color=BLUE, markersize=7, transform=ax.get_xaxis_transform())


def _draw_map(ax: Axes, result: Dependence, effects: np.ndarray, name: str) -> None:
    """Each grid point gets a cell of one size, so that a long tail does not crowd the other rows out."""
    reach = np.abs(effects).max() or 1.0
    colours: Any = {"cmap": DIVERGING, "vmin": -reach, "vmax": reach} if result.kind == "ale" else {"cmap": SEQUENTIAL}
    cells = ax.pcolormesh(*map(np.arange, effects.shape), effects.T, shading="nearest", **colours)
    for axis, column, grid in zip((ax.xaxis, ax.yaxis), result.columns, result.grids, strict=True):
        _name_ticks(axis, column, grid, _MOST_TICKS if is_discrete(column) else 7)
    ax.figure.colorbar(cells, ax=ax).set_label(name)


def _space_evenly(axis: Axis, column: Column, grid: np.ndarray) -> Any:
    _name_ticks(axis, column, grid, 2 * _MOST_TICKS + 2 if is_discrete(column) else 7)
    axis.axes.margins(x=0.5 / grid.size)
    return np.arange(grid.size)


def _lay_out(axis: Axis, column: Column, grid: np.ndarray) -> Any:
    """Label an axis for a column, and return where the grid's points lie on it."""
    axis.set_label_text(style.label(column.name, 40))
    if column.kind == "datetime":
        style.date_ticks(axis)
    elif column.kind == "duration" or column.origin:
        axis.set_ticks(ticks := np.unique(grid[[0, -1]]), [value_text(column, tick) for tick in ticks])
    elif grid.size <= 3:
        axis.set_ticks(grid)
    else:
        axis.axes.locator_params(axis="x", nbins=5)
    return _positions(column, grid)


def _positions(column: Column, points: np.ndarray) -> Any:
    if column.kind != "datetime":
        return points
    return np.array([dates.date2num(column.decode(point).tz_localize(None)) for point in points])


def _name_ticks(axis: Axis, column: Column, grid: np.ndarray, most: int) -> None:
    ticks = np.arange(0, grid.size, -(-grid.size // most))
    if not is_discrete(column):  # both ends are named, as either may lie far from the rest
        ticks = np.linspace(0, grid.size - 1, ticks.size).round().astype(int)
    names = [value_text(column, point) for point in grid[ticks]]
    if column.kind == "number" and (grid % 1).any() and len({*map(figure, grid[ticks])}) == ticks.size:
        names = [figure(point) for point in grid[ticks]]
    names = [style.label(name, 19) for name in names]
    is_crowded = axis is axis.axes.xaxis and (max(map(len, names)) + 1) * len(names) > 36
    slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if ticks.size <= 8 else {"rotation": 90}
    axis.set_ticks(ticks, names, **(slant if is_crowded else {}))
    axis.set_tick_params(labelsize=9 if ticks.size <= 16 else 7)
    is_part = column.kind == "category" and grid.size < len(column.levels)
    axis.set_label_text(style.label(column.name, 28) + f"\n{grid.size:,} of {len(column.levels):,} levels" * is_part)
