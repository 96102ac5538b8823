"""``compare`` and ``tune``: choosing among families, and among one family's parameters."""

from dataclasses import asdict
from typing import Any

from sapwood.cli import screen
from sapwood.cli.fitting import run_comparison
from sapwood.cli.job import read_job
from sapwood.cli.options import Learning, Reading, Splitting
from sapwood.cli.outputs import check_outputs, save_plot
from sapwood.cli.progress import working
from sapwood.cli.settings import FAMILIES, make_models
from sapwood.cli.verdict import say_comparison, say_error
from sapwood.data.files import match_name


def compare(
    learning: Learning,
    reading: Reading,
    names: list[str] | None,
    splitting: Splitting,
    out: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    check_outputs({"--out": out, "--plot": plot}, [learning.table, learning.test])
    families = [match_name(part, list(FAMILIES), "model") for name in names or FAMILIES for part in name.split(",")]
    job = read_job(learning, reading)
    models = make_models(families, job.classify, job.settings)
    splits = asdict(splitting)
    if splitting.test_size and splitting.test_size.is_integer():  # a count of rows
        splits["test_size"] = int(splitting.test_size)
    with working("Comparing models"):
        result = run_comparison(job, models, **splits)
        summary = result.summary()
    _keep(result, out, plot)
    if as_json:
        screen.say_json(summary)
        return
    screen.say()
    say_comparison(summary)
    screen.say()
    screen.say(f"The best tree model: {summary['best']}", "bold")
    say_error(summary)


def _keep(result: Any, out: str | None, plot: str | None) -> None:
    if out:
        with working("Fitting the best on all rows"):
            result.best_.save(out)
        screen.note(f"Saved the model as {out}.")
    save_plot(result.plot, plot)
