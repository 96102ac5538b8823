"""What the user sees: results on standard output, and notes on standard error. Their text is never markup."""

import json
import math
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_BAR = 24


@cache
def _console(stream: Any) -> "Console":
    from rich.console import Console

    live = False if "JPY_PARENT_PID" in os.environ else None  # a notebook passes for a terminal, but cannot erase a bar
    return Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True, force_interactive=live)


def errors() -> "Console":
    """Return the console of standard error, which keeps notes clear of a progress bar."""
    return _console(sys.stderr)


def say(text: object = "", style: str | None = None) -> None:
    if style:
        _console(sys.stdout).print(_safe(text), style=style)
    else:
        print(_safe(text), flush=True)


def note(text: object) -> None:
    errors().print(_safe(text))


def notes(texts: Iterable[str], most: int = 8) -> None:
    listed = list(dict.fromkeys(texts))
    for text in listed[:most]:
        note(text)
    if len(listed) > most:
        note(f"There are {len(listed) - most:,} more notes like these.")


def _safe(text: object) -> str:
    """Spell out control characters, so that no cell of a table steers the terminal."""
    lines = str(text).split("\n")
    if all(map(str.isprintable, lines)):
        return str(text)
    from sapwood.views.results import printable

    return "\n".join(map(printable, lines))


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Return rows of cells as indented lines. ``align`` has < or > for each column."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return [("  " + "  ".join(map(pad, row, widths, align))).rstrip() for row in rows]


def bar(share: float) -> str:
    return ("#" if _console(sys.stdout).options.ascii_only else "■") * round(share * _BAR)


def say_json(content: Any) -> None:
    print(json.dumps(_plain(content), indent=2, default=str), flush=True)


def _plain(value: Any) -> Any:
    """Return a table as a list of records, and NaN, which JSON lacks, as null."""
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        value = value.reset_index(drop=not any(value.index.names)).to_dict("records")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
