"""Reading the files that a command names, and saying how they were read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.cli import screen
from sapwood.cli.offsets import Offset, offset_for
from sapwood.cli.options import Examining, Reading
from sapwood.data.files import ReadOptions, read_batches
from sapwood.data.files.batches import Batch
from sapwood.data.files.names import listed
from sapwood.data.files.source import counted
from sapwood.data.schema import Column, Schema
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator


class Rows(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weight: pd.Series | None
    offset: np.ndarray | None


def read_options(reading: Reading) -> ReadOptions:
    return ReadOptions(*astuple(reading))


def batches(
    path: str,
    reading: Reading,
    schema: Schema,
    extra: Sequence[Column] = (),
    keep: Sequence[str] = (),
    optional: Sequence[str] = (),
    offset: Offset | None = None,
) -> Iterator[Batch]:
    """Yield a table as a model's schema says to read it. At the end, say what the model had not seen in training."""
    columns = [column for column in schema.columns if column.kind != "ignored"]
    offsets, named = offset.columns if offset else [], [column.name for column in (*columns, *extra)]
    extra = [*extra, *(Column(name) for name in offsets if name not in named)]
    optional = [name for name in optional if name not in offsets]
    blanks = dict.fromkeys(map(str, schema.names[:1]))  # a table of no columns would have no rows to predict
    notes: list[str] = []
    unseen: Counter[str | int] = Counter()
    examples: dict[str | int, Any] = {}
    options = read_options(reading)
    for batch in read_batches(path, [*columns, *extra], keep, options=options, notes=notes, optional=optional):
        for column in columns:
            values = batch.features[column.name]
            if column.levels and (new := [x for x in values.cat.categories if np.isnan(column.position(x))]):
                unseen[column.name] += int(values.isin(new).sum())
                examples.setdefault(column.name, new[0])
        yield batch if columns else batch._replace(features=batch.features.assign(**blanks))
    for name, count in unseen.items():
        levels = f"levels that training lacked, such as {examples[name]!r}"
        notes.append(f"Column {name!r} has {levels}, in {counted(count, 'row')}. They count as missing.")
    screen.notes(notes)


def read_rows(
    path: str,
    reading: Reading,
    schema: Schema,
    target: str,
    classes: Sequence[Any] | None,
    weight: str | None,
    offset: Offset | None,
) -> Rows:
    """Read a table with its target, for a model that is or will be fitted on another."""
    for name in {target, weight} & set(schema.names):
        raise InputError(f"Column {name!r} is one that the model reads, so it cannot be the target or the weight.")
    extra = [Column(target) if classes is None else Column(target, "category", tuple(classes))]
    weights = [weight] if weight else []
    parts = batches(path, reading, schema, [*extra, *map(Column, weights)], optional=weights, offset=offset)
    table = with_target(pd.concat(batch.features for batch in parts), target)
    y = table[target] if classes is None else table[target].astype(object).infer_objects()
    if classes is not None and (new := sorted(set(y) - set(classes), key=str)):
        raise InputError(f"The target in {path} has classes that training lacks: {listed(new)}.")
    return Rows(table.reindex(columns=schema.names), y, table.get(weight), offset.of(table) if offset else None)


def read_rows_for(model: Estimator, given: Examining, reading: Reading, weight: str | None = None) -> Rows:
    if not (target := given.target or model.target_name_):
        raise InputError("The model does not know its target's name. Give it with --target.")
    classes = model.classes_.tolist() if hasattr(model, "classes_") else None
    rows = read_rows(given.table, reading, model.schema_, target, classes, weight, offset_for(model, given, True))
    if weight and rows.weight is None:
        raise InputError(f"There is no column {weight!r} in {given.table}.")
    return rows


def with_target(table: Any, target: str) -> Any:
    """Return the rows whose target is known. The index still counts the file's rows."""
    missing = table[target].isna()
    if missing.all():
        raise InputError(f"The target {target!r} is missing in every row.")
    if missing.any():
        screen.note(f"Left out {counted(missing.sum(), 'row')} where the target {target!r} is missing.")
        table = table[~missing]
    if table[target].dtype.kind == "f":
        refuse_rows(table[target], np.isinf(table[target]), "is infinite")
    return table


def refuse_rows(column: pd.Series, wrong: pd.Series, cause: str) -> None:
    if wrong.any():
        raise InputError(
            f"Column {column.name!r} {cause} in {counted(wrong.sum(), 'row')}, first in row {wrong.idxmax() + 1}."
        )
