"""The commands and their help."""

from typing import Annotated, Literal

import typer
from typer import Option

import sapwood
from sapwood.cli import screen
from sapwood.cli.options import Family, Json, Keep, Learning, ModelPath, Out, Plot, Reading, TablePath, Threads, spread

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
def predict(
    *,
    model: ModelPath,
    table: TablePath,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. Else CSV is printed.")
    ] = None,
    keep: Keep = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the second of two classes from this probability on.")
    ] = None,
    threads: Threads = None,
    reading: Reading,
) -> None:
    """Predict each row of a table, in order."""
    from sapwood.cli import predicting

    predicting.predict(model, table, reading, out, keep or [], threshold, threads)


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
