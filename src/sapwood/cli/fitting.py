"""``fit``, the main job: compare models, refit the best on all rows, and say how well it will do."""

import shlex
from typing import Any

import sapwood
from sapwood.analysis.evaluation import problem_for
from sapwood.analysis.explain.ranking import keep_ranking, rank_by_refitting, rank_on_unseen_rows
from sapwood.analysis.problem import group_copies
from sapwood.cli import screen
from sapwood.cli.job import Job, read_job
from sapwood.cli.options import Learning, Reading
from sapwood.cli.outputs import check_outputs, save_model
from sapwood.cli.progress import working
from sapwood.cli.showing import model_facts, say_importance
from sapwood.cli.verdict import say_comparison, say_error
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.kernels.progress import report_progress
from sapwood.views.summary import headline, size_text

_LEADING = 0.1  # of the top column's importance


def fit(
    learning: Learning, reading: Reading, family: str, out: str | None, page: str | None, measure: bool, as_json: bool
) -> None:
    check_outputs({"--out": out, "--report": page}, [learning.table, learning.test])
    if not measure and (family == "auto" or learning.time or learning.test or learning.metric):
        raise InputError("--no-holdout needs a --model, and cannot go with --time, --test or --metric.")
    job = read_job(learning, reading)
    models = job.models(None if family == "auto" else [family])
    if not (out or page):
        screen.note("The model will not be saved. To keep it, add --out FILE.")
    comparison = None
    with working("Fitting"):
        if measure:
            result = run_comparison(job, models, with_baseline=family == "auto" or page is not None)
            model, comparison = result.best_, result.summary()
            _rank_columns(model, job)
        else:
            options = {} if job.offset is None else {"offset": job.offset}
            model = models[family].fit(job.placed, job.y, job.weight, job.groups, **options)
    if out:  # before anything is printed: a closed pipe must not cost the model
        save_model(model, out, reading, job.offset_source)
    if page:
        with working("Writing the report"):
            X, y, options = _measured_rows(job)
            sapwood.report(model, X, y, page, **options)
    if as_json:
        screen.say_json(model_facts(model) | {"rows": len(job.X), "out": out, "report": page})
    else:
        _say_result(model, comparison)
    screen.notes([f"Saved the {what} as {path}." for what, path in (("model", out), ("report", page)) if path])


def run_comparison(job: Job, models: dict[str, Estimator], with_baseline: bool = True, **splits: Any) -> Any:
    baseline = "logistic" if job.classify else "linear"
    entrants = {baseline: baseline} if with_baseline and job.offset is None else {}
    return sapwood.compare(job.placed, job.y, entrants | models, task=job.task, **job.holding_out, **splits)


def _rank_columns(model: Estimator, job: Job) -> None:
    report_progress("Ranking the columns", 0, None)
    X, y, options = _measured_rows(job)
    problem = group_copies(problem_for(model, X, y, **options))
    ranking = rank_on_unseen_rows(model, problem, "new" if job.test else "training") or rank_by_refitting(
        model, problem
    )
    if not ranking:
        return
    keep_ranking(model, ranking)
    leading = set(ranking.table.index[ranking.table["relative"] >= _LEADING])
    dates = [column.name for column in job.schema.columns if column.kind == "datetime" and column.name in leading]
    if dates and job.time is None and job.test is None:
        screen.note(
            f"The model leans on {dates[0]!r}, and its error is for dates among those that it has seen. "
            f"For its error on later ones, use --time {shlex.quote(str(dates[0]))}."
        )


def _measured_rows(job: Job) -> tuple[Any, Any, dict[str, Any]]:
    """Return the test rows or else the training rows, and what ``report`` needs to know of them."""
    if job.test:
        return job.test.X, job.test.y, {"sample_weight": job.test.weight, "offset": job.test.offset}
    return job.X, job.y, {"sample_weight": job.weight, "groups": job.groups, "time": job.time, "offset": job.offset}


def _say_result(model: Estimator, comparison: dict[str, Any] | None) -> None:
    if comparison and len(comparison["models"]) > 1:
        screen.say()
        say_comparison(comparison)
    screen.say()
    screen.say(f"{headline(model)}: {size_text(model)}", "bold")
    if comparison:
        say_error(comparison)
    else:
        screen.say("\n".join(f"  {line}" for line in model.summary().splitlines()[1:]))
    say_importance(model)
    screen.say()
