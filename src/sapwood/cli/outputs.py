"""The files of models and plots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sapwood
from sapwood.cli import screen
from sapwood.cli.offsets import Offset, keep_offset
from sapwood.cli.options import Reading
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


def save_model(model: Any, path: str, reading: Reading, offset: Offset | None) -> None:
    """Save a model with its table's markers of missing values, lest a later table's -999 pass for an amount."""
    if reading.missing:
        model.notes_["missing"] = list(reading.missing)
    keep_offset(model, offset)
    model.save(path)


def load_model(path: str, reading: Reading, threads: int | None) -> tuple[Any, Reading]:
    """Return a model, and how to read tables for it."""
    model = sapwood.load(path).set_params(n_jobs=threads)
    kept = model.notes_.get("missing")
    markers = list(map(str, kept)) if isinstance(kept, list) else []
    return model, replace(reading, missing=[*markers, *(reading.missing or ())])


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
