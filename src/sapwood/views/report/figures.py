"""Plots as SVG within a page, and the two plots that only the report has."""

import io
import re
import warnings
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG

from sapwood.analysis.evidence import Evidence
from sapwood.views.style import BLUE, GREY, axes, detached_axes, fit_margins, label, styled

WIDTH = 4.4  # inches: two fit side by side on a desk, and one is still legible on a phone
_CURVE_POINTS, _BINS, _ROWS_PER_BIN = 200, 10, 20
_UNIT_SQUARE: Any = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}


@styled
def as_svg(draw: Callable[[Axes], Any], description: str, height: float = 3.2, width: float = WIDTH) -> Markup:
    """Return a plot without its title. Its text stays text, which the browser draws in any script."""
    text = io.StringIO()
    with (
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": description, "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        draw(ax := detached_axes((width, height)))
        ax.set_title("")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure: Any = ax.figure
        FigureCanvasSVG(figure)
        fit_margins(ax)
        figure.savefig(text, format="svg", dpi=220, metadata=blank)
    opening, body = text.getvalue().partition("<svg ")[2].split(">", 1)
    box = opening.partition('viewBox="')[2].partition('"')[0]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # every plot has the same ones
    return Markup(f'<svg viewBox="{box}" role="img" aria-label="{escape(description)}">{body}')


def draw_roc(evidence: Evidence, focus: int, ax: Axes) -> None:
    """Draw the ``focus`` of two classes, or each of more against the rest."""
    from sklearn.metrics import roc_curve

    rows, proba = evidence.rows, np.asarray(evidence.predicted.proba)[0]
    present = np.unique(rows.y).astype(np.intp)
    ax = axes(ax, grid="both")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    for k in [focus] if proba.shape[1] == 2 else present[:40]:
        false, true, _ = roc_curve(rows.y == k, proba[:, k], sample_weight=rows.weights)
        kept = np.searchsorted(false + true, np.linspace(0, false[-1] + true[-1], _CURVE_POINTS))
        look: Any = {"color": BLUE, "alpha": 0.4, "linewidth": 0.9} if present.size > 6 else {}
        ax.plot(false[kept], true[kept], label=label(np.asarray(rows.classes)[k], 18), **look)
    if present.size <= 6:
        ax.legend(loc="lower right")
    ax.set(xlabel="share of the other rows flagged", ylabel="share of the class's rows found", **_UNIT_SQUARE)


def draw_calibration(evidence: Evidence, focus: int, ax: Axes) -> None:
    """Draw how often a class comes true against its probability: the ``focus`` of two, or else the likeliest."""
    rows, proba = evidence.rows, np.asarray(evidence.predicted.proba)[0]
    is_binary = proba.shape[1] == 2
    stated = proba[:, focus] if is_binary else proba.max(axis=1)
    came_true = rows.y == (focus if is_binary else proba.argmax(axis=1))
    n_bins = int(np.clip(rows.n_rows // _ROWS_PER_BIN, 2, _BINS))
    edges = np.quantile(stated, np.arange(1, n_bins) / n_bins) if is_binary else np.arange(1, n_bins) / n_bins
    bins = np.unique(np.searchsorted(edges, stated), return_inverse=True)[1]
    x, y = (np.bincount(bins, rows.weights * v) / np.bincount(bins, rows.weights) for v in (stated, came_true))
    ax = axes(ax, grid="both")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    ax.errorbar(x, y, np.sqrt(x * np.abs(1 - x) / np.bincount(bins)), fmt="o-", color=BLUE, elinewidth=0.8)
    what = label(np.asarray(rows.classes)[focus], 20) if is_binary else "the likeliest class"
    ax.set(xlabel=f"predicted probability of {what}", ylabel="share that came true")
    top = min(1.02, 1.3 * max(x.max(), y.max()) or 1.02)  # a rare class would sit in one corner
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
