"""The files that commands write, other than predictions."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sapwood.cli import screen
from sapwood.data.files import check_output
from sapwood.data.output import replacing
from sapwood.errors import InputError

_PICTURES = (".png", ".svg", ".pdf")


def check_outputs(outputs: dict[str, str | None], inputs: Sequence[str | None]) -> None:
    """Refuse, before any long work, what could not be written or would cost a file. The keys are the options."""
    taken: dict[Path, str] = {}
    for option, out in outputs.items():
        if out is None:
            continue
        check_output(out, inputs)
        if out == "-" or (Path(out).exists() and not Path(out).is_file()):
            raise InputError(f"{option} needs the name of a file, not {out}.")
        if option in ("--plot", "--curve") and Path(out).suffix.lower() not in _PICTURES:
            raise InputError(f"{option} writes {', '.join(_PICTURES)}, not {out}.")
        if (other := taken.setdefault(Path(out).resolve(), option)) != option:
            raise InputError(f"{other} and {option} both name {out}.")


def save_plot(draw: Callable[[], Any], path: str | None) -> None:
    if path is None:
        return
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    figure = draw().figure
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150, format=Path(path).suffix[1:].lower())
    pyplot.close(figure)
    screen.note(f"Drew {path}.")
