"""``demo``: the main job on a bundled table, as commands that the user can then repeat."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from sapwood import datasets
from sapwood.cli import screen
from sapwood.data.output import replacing


def demo(folder: str, run: Callable[[list[str]], int | None]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    endings = ".csv", ".sapwood", "-predictions.csv", "-report.html"
    table, model, predictions, page = (str(Path(folder, f"demo{ending}")) for ending in endings)
    with replacing(table) as draft:
        shutil.copyfile(datasets.path("boston"), draft)
    screen.say("What sets the median value of a home, medv, in 506 districts of Boston?")
    for arguments in (
        ["fit", table, "--target", "medv", "--out", model, "--report", page],
        ["predict", model, table, "--keep", "medv", "--explain", "--out", predictions],
    ):
        screen.say()
        screen.say(f"$ sapwood {shlex.join(arguments)}", "bold cyan")
        if status := run(arguments):
            raise SystemExit(status)
    screen.say()
    screen.say(f"Now open the report: {Path(page).resolve().as_uri()}")
