"""``evaluate`` and ``explain``: a saved model on a table whose target is known."""

import sapwood
from sapwood.analysis.explain.ranking import kept_ranking
from sapwood.cli import screen
from sapwood.cli.options import Examining, Reading
from sapwood.cli.outputs import check_outputs, load_model, save_plot
from sapwood.cli.progress import working
from sapwood.cli.tables import read_rows_for
from sapwood.kernels.progress import report_progress

_MOST_SHUFFLED_ROWS = 10_000


def evaluate(
    given: Examining, reading: Reading, weight: str | None, plot: str | None, curve: str | None, as_json: bool
) -> None:
    check_outputs({"--plot": plot, "--curve": curve}, [given.model, given.table])
    model, reading = load_model(given.model, reading, given.threads)
    rows = read_rows_for(model, given, reading, weight)
    with working("Evaluating"):
        result = sapwood.evaluate(
            model, rows.X, rows.y, metric=given.metric, sample_weight=rows.weight, offset=rows.offset
        )
    save_plot(lambda: result.plot(kind="curve"), curve)
    save_plot(result.plot, plot)
    if not as_json:
        screen.say(result)
        return
    facts = {"rows": len(result.predictions), "source": result.source, "measures": result.table.to_dict("index")}
    confusion = None if result.confusion is None else result.confusion.to_dict("index")
    screen.say_json(facts | {"confusion": confusion, "curve": result.curve, "notes": result.notes})


def explain(given: Examining, reading: Reading, page: str | None, method: str, plot: str | None, as_json: bool) -> None:
    check_outputs({"--out": page, "--plot": plot}, [given.model, given.table])
    model, reading = load_model(given.model, reading, given.threads)
    X, y, _, offset = read_rows_for(model, given, reading)
    with working("Ranking the columns"):
        # On its training rows a model also leans on noise, so the ranking that `fit` kept is the better answer.
        is_known = method == "permutation" and given.metric is None and model.recognise(X, y) == "training"
        shuffled_with = offset if method in ("permutation", "conditional") else None
        result = (is_known and kept_ranking(model)) or sapwood.importance(
            model, X, y, method, metric=given.metric, offset=shuffled_with, max_rows=_MOST_SHUFFLED_ROWS
        )
        if page:
            report_progress("Writing the report", 0, None)
            sapwood.report(model, X, y, page, offset=offset)
    save_plot(result.plot, plot)
    if as_json:
        screen.say_json({"method": method, "importance": result.table, "notes": result.notes})
    else:
        screen.say(result)
    screen.note(f"Saved the report as {page}." if page else "For the full report, add --out PAGE.html.")
