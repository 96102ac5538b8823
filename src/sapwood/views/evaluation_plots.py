"""Plots of an evaluation: predicted against observed, the confusion table, and loss by size."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from sapwood.analysis.result import figure
from sapwood.errors import InputError
from sapwood.estimators.parameters import check, one_of
from sapwood.views.style import BLUE, GREY, INK, ORANGE, SEQUENTIAL, axes, label, log_scale, styled

_MOST_DOTS, _MOST_CLASSES, _WRITTEN_CLASSES, _MOST_BARS = 5000, 40, 12, 40
_LINES = {
    "train": ("training", GREY),
    "cv": ("cross-validated", BLUE),
    "oob": ("out of bag", BLUE),
    "validation": ("validation", BLUE),
    "test": ("test", ORANGE),
}


def draw_evaluation(evaluation: Any, ax: Axes | None = None, kind: str = "predictions") -> Axes:
    """``kind`` is ``"predictions"`` (for classes, the confusion table) or ``"curve"``."""
    check("kind", kind, one_of("predictions", "confusion", "curve"))
    if kind == "curve" and evaluation.curve is not None:
        return draw_curve(evaluation, ax)
    if kind != "curve" and evaluation.confusion is not None:
        return draw_confusion(evaluation, ax)
    if kind == "predictions" and "accuracy" not in "".join(evaluation.table.index):
        return draw_predictions(evaluation, ax)
    raise InputError(f"This evaluation has no {'curve' if kind == 'curve' else 'confusion table'}.")


@styled
def draw_predictions(evaluation: Any, ax: Axes | None = None) -> Axes:
    ax, rows = axes(ax, (4.8, 4.4), grid="both"), evaluation.predictions
    shown = rows.sample(_MOST_DOTS, random_state=0) if len(rows) > _MOST_DOTS else rows
    size, alpha = (4, 0.6) if len(shown) < 1000 else (2.5, 0.3)
    ax.plot(shown["predicted"], shown["observed"], "o", markersize=size, alpha=alpha, color=BLUE, markeredgewidth=0)
    ax.locator_params(nbins=5)
    ends = [shown.min(axis=None), shown.max(axis=None)]
    ax.plot(ends, ends, color=GREY, linewidth=1)
    name = "" if evaluation.target_name is None else f" {label(evaluation.target_name)}"
    ax.set(xlabel=f"predicted{name}", ylabel=f"observed{name}")
    ax.set_title(f"{len(shown):,} of " * (len(shown) < len(rows)) + f"{len(rows):,} {evaluation.source} rows")
    return ax


@styled
def draw_confusion(evaluation: Any, ax: Axes | None = None) -> Axes:
    """Each cell is shaded by its share of the observed class, so that a rare class's errors show too."""
    table = evaluation.confusion
    common = np.sort(np.argsort(-table.sum().to_numpy(), kind="stable")[:_MOST_CLASSES])
    counts, names = table.to_numpy()[np.ix_(common, common)], [label(name, 18) for name in table.index[common]]
    side = min(3.4 + 0.25 * common.size, 8)
    ax, shares = axes(ax, (side, side), grid=None), counts / np.maximum(table.sum().to_numpy()[common], 1e-300)
    ax.imshow(shares, cmap=SEQUENTIAL, vmin=0, vmax=1)
    if common.size <= _WRITTEN_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else INK
            ax.text(column, row, figure(count), ha="center", va="center", color=ink)
    slanted = max(map(len, names)) * common.size > 9 * side
    turn: Any = {"rotation": 90} if common.size > _WRITTEN_CLASSES else {"rotation": 45, "ha": "right"}
    ax.set_xticks(range(common.size), names, **(turn if slanted else {}))
    ax.set_yticks(range(common.size), names)
    ax.tick_params(labelsize=9 if common.size <= 20 else 7)
    ax.set(xlabel="observed" + f" (the {common.size} commonest)" * (common.size < len(table)), ylabel="predicted")
    ax.set_title(f"{len(evaluation.predictions):,} {evaluation.source} rows")
    return ax


@styled
def draw_curve(evaluation: Any, ax: Axes | None = None) -> Axes:
    ax, curve = axes(ax), evaluation.curve
    is_tree, sizes = "n_leaves" in curve, curve.iloc[:, 0]
    few = len(curve) <= _MOST_BARS
    for prefix, (words, colour) in _LINES.items():
        if (loss := curve.get(f"{prefix}_loss")) is not None:
            ax.plot(sizes, loss, color=colour, label=words, marker="o" * few)
            if is_tree and (se := curve.get(f"{prefix}_se")) is not None:
                if few:
                    ax.errorbar(sizes, loss, se, fmt="none", color=colour, linewidth=0.8, capsize=2)
                else:
                    ax.fill_between(sizes, loss - se, loss + se, color=colour, alpha=0.15, linewidth=0)
    if is_tree:
        ax.axvline(evaluation.size, color=INK, linestyle=":", linewidth=1, label="this tree")
    elif 0 < (least := curve.filter(regex="(oob|validation|test)_loss").min().max()) < ax.get_ylim()[1] / 4:
        ax.set_yscale("log")  # or the first few rounds would flatten all the others
        ax.set_ylim(max(ax.get_ylim()[0], least / 4), None)
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.yaxis.set_major_formatter("{x:,g}")
        ax.tick_params(axis="y", which="minor", left=False, labelleft=False)
    if sizes.max() > 60:
        log_scale(ax)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=evaluation.size_unit, ylabel=label(evaluation.curve_loss))
    ax.set_title(
        "Loss of each subtree ± one standard error" if is_tree else f"Loss by number of {evaluation.size_unit}"
    )
    ax.legend()
    return ax
