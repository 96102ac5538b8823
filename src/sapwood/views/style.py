"""One quiet look for every plot.

A drawing function is decorated with ``@styled``, starts with ``ax = axes(ax)``, and passes whatever the user
wrote (column names, levels, classes) through ``label``.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

import matplotlib as mpl
import numpy as np
from matplotlib import dates, font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sapwood.data.column import Column
from sapwood.views.results import printable
from sapwood.views.values import DAY

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442"
BLUE, ORANGE, _, RED = COLOURS[:4]
INK, GREY, FAINT = "#262626", "#808080", "#E6E6E6"
SEQUENTIAL, DIVERGING = "Blues", "RdBu_r"
SIZE = (6.4, 4.0)

_WIDE_FONTS = (
    *("Noto Sans CJK KR", "Noto Sans CJK JP", "Noto Sans KR", "NanumGothic", "WenQuanYi Zen Hei"),
    *("Apple SD Gothic Neo", "Hiragino Sans", "Arial Unicode MS", "Malgun Gothic", "Microsoft YaHei"),
)

_own: WeakSet[Axes] = WeakSet()  # those whose figure ``axes`` made, while they are being drawn


@cache
def fonts() -> list[str]:
    """Return Matplotlib's own font, then those on this machine that have the East Asian scripts it lacks."""
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)]


@contextmanager
def look() -> Iterator[None]:
    """Give new artists the look. The user's settings are back when this ends.

    ``rc_context`` would also undo what a notebook's backend sets as it starts, and no later plot would show.
    """
    settings: Any = {
        "font.family": fonts(),
        "font.size": 9.5,
        "text.color": INK,
        "text.usetex": False,
        "text.parse_math": True,  # else the backslashes that `label` adds would show
        "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "legend.frameon": False,
        "lines.linewidth": 1.6,
        "lines.markersize": 4,
    }
    earlier = {key: mpl.rcParams[key] for key in settings}
    mpl.rcParams.update(settings)
    try:
        yield
    finally:
        mpl.rcParams.update(earlier)


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    """Make a drawing function run within ``look()``, and fit the margins of a figure that ``axes`` made for it."""

    @wraps(draw)
    def drawing(*args: P.args, **options: P.kwargs) -> R:
        with look():
            drawn = draw(*args, **options)
            if isinstance(drawn, Axes) and drawn in _own:
                _own.remove(drawn)
                fit_margins(drawn)
        return drawn

    return drawing


def fit_margins(ax: Axes) -> None:
    """Make room for the labels, once. A layout engine would double the time of every drawing."""
    figure: Any = ax.figure
    figure.tight_layout(pad=0.5)
    figure.set_layout_engine(None)
    if not ax.yaxis.get_offset_text().get_text():  # nothing is in the title's way, so no drawing need look again
        ax.set_title(ax.get_title("left"), y=1.0)


def has_own_figure(ax: Axes) -> bool:
    return ax in _own


def axes(ax: Axes | None, size: tuple[float, float] = SIZE, grid: Any = "y") -> Axes:
    """Return the axes to draw on: those given, or those of a new pyplot figure. ``grid`` is x, y, both or None."""
    if ax is None:
        from matplotlib import pyplot

        _own.add(ax := pyplot.figure(figsize=size).add_subplot())
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9, labelfontfamily=fonts())
    for text in (ax.xaxis.label, ax.yaxis.label):
        text.set(fontfamily=fonts(), fontsize=9.5, color=INK)
    ax.set_axisbelow(True)
    ax.grid(False)
    if grid:
        ax.grid(True, axis=grid, color=FAINT, linewidth=0.7)
    return ax


@styled
def detached_axes(size: tuple[float, float] = SIZE) -> Axes:
    """Return the axes of a figure that pyplot does not know, which needs no display and no closing."""
    return Figure(figsize=size).add_subplot()


def log_scale(ax: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers for ticks."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False, color=GREY)


def can_place(column: Column, values: np.ndarray) -> np.ndarray:
    """Return which values have a place on a linear axis. Matplotlib fails on 9999-12-31, 1e308 or a span of 1e-320."""
    if column.kind == "datetime":
        return np.abs(values + float(column.origin)) < 800 * 365 * float(DAY)
    size = np.abs(values, dtype=float)
    return (size < 1e300) & ((size == 0) | (size > 1e-300).any())


def histogram(ax: Axes, values: np.ndarray, bins: int) -> None:
    """Draw the finite values. NumPy refuses to find bins for those that differ by rounding alone."""
    values = values[np.isfinite(values)]
    is_flat = values.size and np.ptp(values) < 1e-12 * abs(values[0])
    ends = (values[0] - abs(values[0]) / 2, values[0] + abs(values[0]) / 2) if is_flat else None
    ax.hist(values, bins | 1 if is_flat else bins, range=ends, color=BLUE, edgecolor="white")


def date_ticks(axis: Axis) -> None:
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def shorten(value: Any, most: int = 32) -> str:
    """Return a user's text on one line of at most so many characters. Both ends stay: either may tell names apart."""
    text = printable(value)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def label(value: Any, most: int = 32) -> str:
    """Return a user's text, shortened, in the form that Matplotlib draws as it stands."""
    text = shorten(value, most).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # a legend skips labels that start with an underscore
