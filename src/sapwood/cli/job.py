"""A table to learn from, read and parted into features, target, weights and held-out rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sapwood.analysis.problem import infer_task
from sapwood.analysis.result import figure
from sapwood.cli import screen
from sapwood.cli.offsets import Offset, given_offset
from sapwood.cli.options import Learning, Reading, until_the_end
from sapwood.cli.progress import working
from sapwood.cli.settings import FAMILIES, make_models, match_columns, parse_settings
from sapwood.cli.tables import Rows, read_options, read_rows, refuse_rows, with_target
from sapwood.cluster import connect
from sapwood.data.files import match_name
from sapwood.data.files.long import FileFrame, read_any_length
from sapwood.data.files.names import listed
from sapwood.data.files.source import counted
from sapwood.data.parts import as_frame
from sapwood.data.schema import Schema
from sapwood.data.survey import infer_schema
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.boost_options import REGRESSION_LOSSES
from sapwood.kernels.threads import spans

AnyFrame: TypeAlias = pd.DataFrame | FileFrame

_MASK_CELLS = 1 << 25
_KIND_WORDS = {"number": "numeric", "boolean": "true/false", "datetime": "date", "duration": "duration"}


@dataclass(frozen=True)
class Job:
    X: AnyFrame
    placed: Any  # the same table, on the cluster if there is one
    y: pd.Series
    classify: bool
    schema: Schema
    settings: dict[str, Any]
    weight: pd.Series | None
    groups: pd.Series | None
    time: pd.Series | None
    offset: np.ndarray | None
    offset_source: Offset | None
    test: Rows | None
    metric: str | None

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"

    def models(self, families: Sequence[str] | None) -> dict[str, Estimator]:
        """Return an estimator of each family: by default, of all that can do the job."""
        able = ["boost"] if self.offset_source else FAMILIES
        for family in set(families or ()) - set(able):
            raise InputError(f"--offset and --exposure are for boost, not for {family}.")
        return make_models(families or able, self.classify, self.settings)

    @property
    def holding_out(self) -> dict[str, Any]:
        """The arguments of ``compare`` and ``tune`` that say which rows are held out and how they are scored."""
        return {
            "sample_weight": self.weight,
            "groups": self.groups,
            "time": self.time,
            "offset": self.offset,
            "test": self.test,
            "metric": self.metric,
            "random_state": self.settings["random_state"],
            "n_jobs": self.settings["n_jobs"],
        }


def read_job(learning: Learning, reading: Reading) -> Job:
    if learning.group and learning.time:
        raise InputError("Give --group or --time, not both.")
    if learning.table == learning.test == "-":
        raise InputError("Standard input can be the table or --test, not both.")
    settings: dict[str, Any] = {"random_state": learning.seed, "n_jobs": learning.threads} | parse_settings(
        learning.settings
    )
    source = given_offset(learning)
    task = learning.task or ("regression" if learning.exposure or _has_regression_loss(settings) else None)
    if learning.exposure:
        settings = _for_exposure(settings, task)
    send = until_the_end.enter_context(connect(learning.scheduler)) if learning.scheduler else None
    table, roles = _read(learning, reading, settings.get("categorical_features") or [])
    table = with_target(table, roles["--target"])
    y = table[roles["--target"]]
    weight, groups, time = (_helper(table, roles.get(option), option) for option in ("--weight", "--group", "--time"))
    source = source._replace(source=roles[source.option]) if source else None
    offset = source.of(table) if source else None
    X = table.drop(columns=[name for option, name in roles.items() if option != "--time"])
    gaps = _count_gaps(X)
    if empty := X.columns[gaps == len(X)].tolist():  # nothing tells their kind, so later values could not be read
        screen.note(f"Left out {listed(empty)}: empty in every row.")
        X = X.drop(columns=empty)
    if X.columns.empty:
        raise InputError(f"The table has no column to predict {y.name!r} from.")
    classify = _is_classification(y, task)
    y = _as_classes(y).astype("category") if classify else y  # a byte a row
    settings = match_columns(settings, list(X.columns))
    schema = infer_schema(as_frame(X), settings.get("categorical_features"))
    _describe(X, y, classify, schema, int(gaps[gaps < len(X)].sum()))
    classes = y.unique().tolist() if classify else None
    weighted_by = roles.get("--weight")
    test = None
    if learning.test is not None:
        test = read_rows(learning.test, reading, schema, str(y.name), classes, weighted_by, source)
        if weighted_by and test.weight is None:
            screen.note(f"The test rows are not weighted, as they have no column {weighted_by!r}.")
    placed = send(X) if send else X
    return Job(X, placed, y, classify, schema, settings, weight, groups, time, offset, source, test, learning.metric)


def _has_regression_loss(settings: dict[str, Any]) -> bool:
    """Counts are a few whole numbers that keep recurring, and would pass for classes."""
    return settings.get("boost.loss", settings.get("loss")) in list(REGRESSION_LOSSES)


def _for_exposure(settings: dict[str, Any], task: str | None) -> dict[str, Any]:
    """The log of an exposure multiplies a prediction only under a log link."""
    loss = settings.get("boost.loss", settings.get("loss", "poisson"))
    if task != "regression" or loss not in ("poisson", "gamma", "tweedie"):
        raise InputError("--exposure needs regression with the poisson, gamma or tweedie loss. Else use --offset.")
    screen.note(f"Predictions are in proportion to the exposure, and the loss is {loss}.")
    return settings | {"loss": loss}


def _read(learning: Learning, reading: Reading, labels: list[str]) -> tuple[AnyFrame, dict[str, str]]:
    """Return the table, and the column that each option names."""
    given = {"--target": learning.target, "--weight": learning.weight, "--group": learning.group}
    given |= {"--time": learning.time, "--offset": learning.offset, "--exposure": learning.exposure}
    given = {option: name for option, name in given.items() if name is not None}
    labels = [*labels, *filter(None, [learning.group, learning.target if learning.task == "classification" else None])]
    drop = learning.drop or []
    for option, name in given.items():
        if name in drop and option != "--time":
            raise InputError(f"Column {name!r} is given to both --drop and {option}.")
    read_drop = [name for name in drop if name != learning.time]
    with working("Reading"):
        table, notes = read_any_length(learning.table, read_options(reading), labels, read_drop)
    roles = {option: match_name(str(name), list(table.columns)) for option, name in given.items()}
    for name, count in Counter(roles.values()).items():
        if count > 1:
            raise InputError(f"Column {name!r} is given to {' and '.join(o for o in roles if roles[o] == name)}.")
    screen.notes(notes)
    return table, roles | ({"--drop": roles["--time"]} if learning.time in drop else {})


def _helper(table: AnyFrame, name: str | None, option: str) -> pd.Series | None:
    """Return the column of the weights, the groups or the times."""
    if name is None:
        return None
    column = table[name]
    refuse_rows(column, column.isna(), f"({option}) is missing")
    if option != "--group" and column.dtype.kind not in ("iufb" if option == "--weight" else "iufMm"):
        raise InputError(
            f"{option} needs numbers{' or dates' * (option == '--time')}, but {name!r} has {_example(column)}."
        )
    if option == "--weight":
        refuse_rows(column, ~column.astype(float).between(0, 1e100), "(--weight) is negative or infinite")
    return column


def _count_gaps(X: AnyFrame) -> np.ndarray:
    """Return each column's missing values, without a mask as large as the table."""
    if isinstance(X, FileFrame):
        return X.count_missing()
    runs = spans(len(X), _MASK_CELLS // max(X.shape[1], 1) + 1)
    return np.sum([X.iloc[start:stop].isna().to_numpy(bool).sum(axis=0) for start, stop in runs], axis=0)


def _example(column: pd.Series) -> str:
    return f"values such as {str(column.iloc[0])!r}"


def _is_classification(y: pd.Series, task: str | None) -> bool:
    """Words are classes, and so are a few whole numbers that keep recurring."""
    distinct = y.nunique()
    if y.dtype.kind not in "iufb":
        if task == "regression" or (task is None and y.dtype.kind in "mM"):
            raise InputError(f"Regression needs a target of numbers, but {y.name!r} has {_example(y)}.")
        if task is None and len(y) >= 20 and distinct > len(y) / 2:
            raise InputError(
                f"The target {y.name!r} has {distinct:,} different texts in {len(y):,} rows, which is too many "
                "for classes. If they are classes all the same, add --task classification."
            )
        return True
    if task or y.dtype.kind == "b":
        return task != "regression"
    classify = infer_task(y) == "classification"
    if classify and distinct > 2:
        screen.note(f"The {distinct} whole numbers in {y.name!r} count as classes. For amounts, add --task regression.")
    return classify


def _as_classes(y: pd.Series) -> pd.Series:
    """Return labels that print as they were written: 3 and not 3.0."""
    if y.dtype.kind in "iub":
        return y.astype(getattr(y.dtype, "numpy_dtype", y.dtype))
    if y.dtype.kind == "f" and not (y % 1).any() and y.abs().max() < 2**53:
        return y.astype("int64")
    if isinstance(y.dtype, pd.CategoricalDtype):
        return y.cat.remove_unused_categories()
    return y.astype(str) if y.dtype.kind in "fmM" else y.astype(object).infer_objects()


def _describe(X: AnyFrame, y: pd.Series, classify: bool, schema: Schema, gaps: int) -> None:
    if ignored := [column.name for column in schema.columns if column.kind == "ignored"]:
        screen.note(f"Left out {listed(ignored)}: text that differs on nearly every row, as a name or an id does.")
    if numbered := [c.name for c in schema.columns[:1000] if c.kind == "number" and _numbers_rows(X[c.name])]:
        screen.note(f"{listed(numbered)} seems to number the rows. If so, leave it out with --drop.")
    kinds = Counter(_KIND_WORDS.get(c.kind, "categorical") for c in schema.columns if c.kind != "ignored")
    parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()) or "none"
    missing = f", with {counted(gaps, 'missing value')}" if gaps else ""
    screen.note(f"Read {counted(len(X), 'row')} and {counted(kinds.total(), 'column')} ({parts}){missing}.")
    if classify:
        classes = sorted(y.unique().tolist())
        counts = y.value_counts()
        is_uneven = counts.iloc[-1] < counts.iloc[0] / 4
        rarest = f" Only {counts.iloc[-1]:,} of the rows are {listed(counts.index[-1:].tolist())}." * bool(is_uneven)
        screen.note(f"Classification: {y.name!r} is one of {listed(classes, 6)}.{rarest}")
    else:
        screen.note(f"Regression: {y.name!r} runs from {figure(y.min())} to {figure(y.max())}.")


def _numbers_rows(column: pd.Series) -> bool:
    is_whole = column.dtype.kind in "iu" and len(column) >= 50 and not column.hasnans
    return is_whole and int(column.max()) - int(column.min()) < 1.25 * len(column) and column.is_unique
