"""The options that several commands share."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Argument, Option

Family = Literal["tree", "bagging", "forest", "boost"]

until_the_end = ExitStack()  # of the command, such as a connection that one of its options opened

_TABLE = "A CSV, TSV, Parquet, JSON or xlsx file, or - for standard input."
TablePath = Annotated[str, Argument(metavar="TABLE", help=_TABLE, show_default=False)]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A file that fit --out wrote.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Out = Annotated[str | None, Option("--out", "-o", metavar="MODEL", help="Save the model here.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="Carry this column along, such as an id. Repeatable.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="A scikit-learn scorer, such as roc_auc.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
OffsetColumn = Annotated[str | None, Option(metavar="COL", help="Added to boosting's prediction before the link.")]
ExposureColumn = Annotated[str | None, Option(metavar="COL", help="What a count grows with, such as years insured.")]
Plot = Annotated[str | None, Option(metavar="FILE", help="Draw the result as .png, .svg or .pdf.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Use at most so many cores.")]


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, or its number from 1.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="'.' or ',', where 1.234 is in doubt.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="Where 01/02/2024 is in doubt.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Stands for a missing value, such as - or -999. Repeatable.")
    ] = None


@dataclass(frozen=True)
class Learning:
    """What to learn from which table, and how to judge it."""

    table: TablePath
    target: Annotated[str, Option("--target", "-t", metavar="COL", help="The column to predict.")]
    task: Annotated[
        Literal["regression", "classification"] | None, Option(help="By default the target's values tell.")
    ] = None
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave this column out. Repeatable.")] = None
    weight: Weight = None
    offset: OffsetColumn = None
    exposure: ExposureColumn = None
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter, such as max_depth=4. Repeatable.")
    ] = None
    group: Annotated[str | None, Option(metavar="COL", help="Hold out whole groups, such as patients.")] = None
    time: Annotated[str | None, Option(metavar="COL", help="Hold out the latest rows by this column.")] = None
    test: Annotated[str | None, Option(metavar="FILE", help="Measure the error on this table.")] = None
    metric: Metric = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the model and the held-out rows.")] = 0
    threads: Threads = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Fit on the Dask cluster at this address.")] = None


@dataclass(frozen=True)
class Splitting:
    """How often rows are held out. By default the table's size decides."""

    cv: Annotated[int | None, Option(min=2, metavar="K", help="Cross-validate on so many folds.")] = None
    repeats: Annotated[int | None, Option(min=1, metavar="N", help="So many random splits, or rounds of --cv.")] = None
    test_size: Annotated[float | None, Option(metavar="SHARE", help="What a random split holds out.")] = None


@dataclass(frozen=True)
class Predicting:
    """What to write for each row, and where."""

    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. Else CSV is printed.")
    ] = None
    keep: Keep = None
    threshold: Annotated[
        str | None, Option(metavar="[CLASS=]P", help="Of two classes, predict this (or the second) from P on.")
    ] = None
    interval: Annotated[
        float | None, Option(metavar="COVERAGE", help="Add bounds that cover this share of rows, such as 0.9.")
    ] = None
    explain: Annotated[bool, Option("--explain", help="Add each row's three main reasons.")] = False
    offset: OffsetColumn = None
    exposure: ExposureColumn = None
    threads: Threads = None


@dataclass(frozen=True)
class Examining:
    """A saved model, and a table that has its target."""

    model: ModelPath
    table: TablePath
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COL", help="The target, if it is not named as in training.")
    ] = None
    offset: OffsetColumn = None
    exposure: ExposureColumn = None
    metric: Metric = None
    threads: Threads = None


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of those of its parameters that are dataclasses."""
    own = inspect.signature(command).parameters
    kinds: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    groups = {name: inspect.signature(kind).parameters for name, kind in kinds.items()}
    flat = [field for name, parameter in own.items() for field in groups.get(name, {name: parameter}).values()]

    @wraps(command)
    def run(**given: Any) -> None:
        gathered = {name: kinds[name](*map(given.pop, fields)) for name, fields in groups.items()}
        with until_the_end:
            command(**given, **gathered)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
