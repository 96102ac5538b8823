"""The commands and their help."""

from typing import Annotated, Literal

import typer
from typer import Option

import sapwood
from sapwood.cli import screen
from sapwood.cli.options import (
    Examining,
    Family,
    Json,
    Keep,
    Learning,
    ModelPath,
    Out,
    Plot,
    Predicting,
    Reading,
    Splitting,
    TablePath,
    Weight,
    spread,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(wanted: bool) -> None:
    if wanted:
        screen.say(f"sapwood {sapwood.__version__}")
        raise typer.Exit


@app.callback()
def introduction(
    _: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Decision trees, random forests and gradient boosting: a table in, the best model out.

    \b
      sapwood fit sales.csv --target Sales --out sales.sapwood
      sapwood predict sales.sapwood new.csv
    """


@app.command()
@spread
def fit(
    learning: Learning,
    model: Annotated[
        Literal["auto", Family], Option("--model", "-m", help="auto compares the four and keeps the best.")
    ] = "auto",
    out: Out = None,
    report: Annotated[str | None, Option(metavar="PAGE", help="Write an HTML report here.")] = None,
    no_holdout: Annotated[bool, Option("--no-holdout", help="Fit a --model once, and measure no error.")] = False,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Find the best model for a table, and its error on new rows."""
    from sapwood.cli import fitting

    fitting.fit(learning, reading, model, out, report, not no_holdout, json)


@app.command()
@spread
def predict(model: ModelPath, table: TablePath, wanted: Predicting, reading: Reading) -> None:
    """Predict each row of a table, in order."""
    from sapwood.cli import predicting

    predicting.predict(model, table, reading, wanted)


@app.command()
def show(
    model: ModelPath,
    rules: Annotated[bool, Option("--rules", help="List a tree as one rule for each leaf.")] = False,
    leaves: Annotated[int | None, Option(min=1, metavar="N", help="Prune a tree to about so many leaves.")] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Describe a saved model, and list or draw a tree."""
    from sapwood.cli import showing

    showing.show(model, rules, leaves, plot, json)


@app.command()
@spread
def evaluate(
    given: Examining,
    weight: Weight = None,
    plot: Plot = None,
    curve: Annotated[str | None, Option(metavar="FILE", help="Draw the loss by leaves or by trees.")] = None,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Measure a saved model's errors on a table."""
    from sapwood.cli import examining

    examining.evaluate(given, reading, weight, plot, curve, json)


@app.command()
@spread
def explain(
    given: Examining,
    page: Annotated[
        str | None, Option("--out", "--report", "-o", metavar="PAGE", help="Write the full HTML report here.")
    ] = None,
    method: Annotated[
        Literal["permutation", "conditional", "oob", "shap", "impurity"], Option(help="How columns are ranked.")
    ] = "permutation",
    plot: Plot = None,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Rank a saved model's columns, and write its report."""
    from sapwood.cli import examining

    examining.explain(given, reading, page, method, plot, json)


@app.command()
def export(
    model: ModelPath,
    out: Annotated[str | None, Option("--out", "-o", metavar="FILE", help="Else SQL or DOT is printed.")] = None,
    to: Annotated[
        Literal["onnx", "sql", "dot"] | None, Option("--to", "--format", help="By default the suffix of --out tells.")
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="The table that the SQL reads (data).")] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="duckdb (default), sqlite, postgres, bigquery, snowflake or spark.")
    ] = None,
    keep: Keep = None,
) -> None:
    """Write a saved model as ONNX, SQL or a Graphviz drawing."""
    from sapwood.cli import exporting

    exporting.export(model, out, to, table, dialect, keep)


@app.command()
@spread
def compare(
    learning: Learning,
    models: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="NAME", help="tree, bagging, forest or boost. Repeatable. By default all."),
    ] = None,
    *,
    splitting: Splitting,
    out: Out = None,
    plot: Plot = None,
    json: Json = False,
    reading: Reading,
) -> None:
    """Score the families and a linear model on the same rows."""
    from sapwood.cli import choosing

    choosing.compare(learning, reading, models, splitting, out, plot, json)


@app.command()
@spread
def tune(
    learning: Learning,
    model: Annotated[Family, Option("--model", "-m", help="The family.")] = "boost",
    grid: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,...", help="A parameter's values. Repeatable. Each family has a default grid."),
    ] = None,
    rule: Annotated[
        Literal["min", "1se"], Option(help="The least loss, or the simplest within a standard error of it.")
    ] = "min",
    *,
    splitting: Splitting,
    out: Out = None,
    plot: Plot = None,
    json: Json = False,
    reading: Reading,
) -> None:
    """Try a grid of parameters, and measure the best."""
    from sapwood.cli import choosing

    choosing.tune(learning, reading, model, grid, rule, splitting, out, plot, json)


@app.command()
def demo(folder: Annotated[str, Option(metavar="DIR", help="Where its files go.")] = "sapwood-demo") -> None:
    """Fit, predict and write a report, on a bundled table."""
    from sapwood.cli import demonstration

    demonstration.demo(folder, lambda arguments: app(arguments, standalone_mode=False))


@app.command()
def warmup() -> None:
    """Compile every kernel now, such as while building an image."""
    from sapwood.cli import warming

    warming.warmup()
