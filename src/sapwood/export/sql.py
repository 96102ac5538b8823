"""A model as one SELECT, in steps: columns to numbers, the sums of the trees, the link, the prediction.

sqlglot quotes every name and level, once each. The trees hold only numbers and names of our own, so they are
written as text, with no syntax tree of millions of objects.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby
from typing import Any

from sapwood.errors import InputError
from sapwood.export.dialects import Dialect, find_dialect
from sapwood.export.scores import Score, Scores, has_text_levels
from sapwood.extras import import_extra
from sapwood.views.nodes import share_name

MAX_SPLITS = 2_000_000
_ARGUMENTS = 100  # of a function; SQLite allows 127
_MOST_STEPS = 100


def to_sql(model: Any, table: str | Sequence[str], dialect: str = "duckdb", keep: Iterable[str] = ()) -> str:
    """Return a query that gives the ``keep`` columns, ``prediction`` and each class's probability.

    Args:
        model: Any fitted sapwood estimator.
        table: The table to read. Dots part a schema from a name; a list gives the parts as they are.
        dialect: ``"duckdb"``, ``"sqlite"``, ``"postgres"``, ``"bigquery"``, ``"snowflake"`` or ``"spark"``.
        keep: Columns of the table to pass through, such as a key.
    """
    import_extra("sqlglot", "sql")
    engine, scores = find_dialect(dialect), Scores(model)
    kept = [keep] if isinstance(keep, str) else list(keep)
    features = scores.ensemble.used.tolist()
    names = ["prediction", *map(share_name, scores.classes or ())]
    _check_columns(engine, [*kept, *names], "The result")
    _check_columns(engine, list(dict.fromkeys(scores.column(j).name for j in features)), "The table")
    _check_width(engine, len(kept) + max(len(features), len(names) + 1))
    source = ".".join(map(engine.quote, table.split(".") if isinstance(table, str) else table))

    # A bare name that SQLite cannot find is taken for text, so each is qualified.
    passed = {f"k{i}": f"t.{engine.quote(name)}" for i, name in enumerate(kept)}
    inputs = passed | {f"x{j}": _feature(engine, scores, j) for j in features}
    steps = [inputs or {"x": "0"}, *_sums(engine, scores, [f"x{j}" for j in features])]
    *links, results = _respond(engine, scores)
    text = []
    for i, step in enumerate([*steps, *links]):
        columns = step if i == 0 else {name: name for name in passed} | step
        text.append(f"sapwood_{i} AS {engine.fence}(\n{_select(columns, source)}\n)")
        source = f"sapwood_{i}"
    final = dict(zip(map(engine.quote, [*kept, *names]), [*passed, *results.values()], strict=True))
    query = engine.advice + "WITH " + ", ".join(text) + "\n" + _select(final, source)
    if len(query) > engine.max_characters:
        raise InputError(
            f"The query has {len(query):,} characters, and {engine.title}'s limit is {engine.max_characters:,}. "
            "Fit fewer or smaller trees, or export to ONNX."
        )
    return query


def _check_columns(engine: Dialect, names: list[Any], owner: str) -> None:
    seen: dict[bytes, Any] = {}
    for name in names:
        key = str(name).encode().lower() if engine.ignores_case else str(name).encode()
        if key in seen:
            raise InputError(f"{owner} would have columns {seen[key]!r} and {name!r}, one name to {engine.title}.")
        seen[key] = name


def _check_width(engine: Dialect, n_columns: int) -> None:
    if n_columns > engine.max_columns:
        raise InputError(
            f"The query needs {n_columns:,} columns, and {engine.title}'s limit is {engine.max_columns:,}."
        )


def _select(columns: dict[str, str], source: str) -> str:
    listed = ",\n  ".join(name if value == name else f"{value} AS {name}" for name, value in columns.items())
    return f"SELECT\n  {listed}\nFROM {source} AS t"


def _feature(engine: Dialect, scores: Scores, feature: int) -> str:
    """Return the number that splits see, as ``Column.encode`` gives it. It is NULL where that is NaN."""
    column = scores.column(feature)
    x = f"t.{engine.quote(column.name)}"
    if column.levels:
        numbers = scores.level_numbers(feature).tolist()
        if not scores.ensemble.features.lookup(feature).size:
            numbers = [int(position) for position in numbers]
        cases = (
            f"WHEN {engine.literal(level)} THEN {engine.literal(number)}"
            for level, number in zip(column.levels, numbers, strict=True)
            if number == number
        )
        return f"CASE {f'CAST({x} AS {engine.text})' if has_text_levels(column) else x} {' '.join(cases)} END"
    if column.kind == "boolean":
        return f"CAST({engine.boolean.format(x=x)} AS {engine.double})"
    if column.kind == "number" and not column.origin:
        return engine.number.format(x=x, double=engine.double)
    time = engine.instant if column.time_zone else engine.clock
    ticks = {"number": engine.whole, "duration": engine.duration, "datetime": time}[column.kind]
    return f"CAST({ticks.format(x=x)} - ({column.origin}) AS {engine.double})"


def _sums(engine: Dialect, scores: Scores, inputs: list[str]) -> list[dict[str, str]]:
    """Return the steps to the outputs before the link. Trees are added in order, so that ties fall the same way."""
    ensemble = scores.ensemble
    parts = scores.split(MAX_SPLITS, "which is too many for a query. Fit fewer or smaller trees, or export to ONNX.")
    outputs = [f"s{k}" for k in range(ensemble.n_outputs)]
    named = zip([*outputs, "label"], parts, strict=False)
    trees = [(name, engine.tree.format(tree=tree)) for name, score in named for tree in _trees(engine, scores, score)]
    ends = list(accumulate(len(tree) for _, tree in trees))
    size = max(engine.step_characters, ends[-1] / _MOST_STEPS)
    steps: list[dict[str, str]] = []
    terms: dict[str, list[str]] = {}
    for _, run in groupby(zip(ends, trees, strict=True), lambda pair: pair[0] // size):
        terms = {name: [name] for name in terms}  # the sums so far
        for _, (name, tree) in run:
            terms.setdefault(name, []).append(tree)
        steps.append({x: x for x in inputs} | {name: _add(engine, some) for name, some in terms.items()})
    sums = {name: steps[-1][name] for name in terms}
    for name, intercept in zip(outputs, ensemble.intercept.tolist(), strict=True):
        sums[name] += f" / {engine.real(float(ensemble.divisor))}" * (ensemble.divisor != 1)
        sums[name] += f" + {engine.real(intercept)}" * (intercept != 0)
    return [*steps[:-1], sums]


def _trees(engine: Dialect, scores: Scores, score: Score) -> list[str]:
    """Return each tree as a CASE.

    The branch that nests less goes under THEN and the other carries on the same CASE. So however deep a tree is,
    n leaves nest at most log2(n) deep; SQLite's parser overflows at about 16.
    """
    # For each open branch: how deep it nests, and its clauses from the last to the first.
    branches = {
        node: (0, [engine.real(v)]) for node, v in zip(score.leaves.tolist(), score.values.tolist(), strict=True)
    }

    def close(clauses: list[str]) -> str:
        return clauses[0] if len(clauses) == 1 else f"CASE {' '.join(clauses[:0:-1])} ELSE {clauses[0]} END"

    splits = score.splits[::-1]
    for node, left in zip(splits.tolist(), scores.left[splits].tolist(), strict=True):
        sides = branches.pop(left), branches.pop(left + 1)
        right = sides[1][0] < sides[0][0] if sides[0][0] != sides[1][0] else bool(scores.missing_left[node])
        (inner_depth, inner), (depth, clauses) = sides[right], sides[not right]
        clauses.append(f"WHEN {_condition(engine, scores, node, right)} THEN {close(inner)}")
        branches[node] = max(depth, inner_depth + 1), clauses
    return [close(branches[root][1]) for root in score.roots.tolist()]


def _condition(engine: Dialect, scores: Scores, node: int, right: bool) -> str:
    """Return what is true of just the rows that go one way."""
    x, takes_missing = f"x{scores.feature[node]}", right != bool(scores.missing_left[node])
    if scores.is_set[node]:
        levels = ", ".join(map(str, scores.ensemble.trees.levels(node)[0].tolist()))
        test = "NOT " * takes_missing + engine.member.format(x=x, levels=levels)
    else:
        cut = engine.cut.format(x=x, cut=engine.literal(float(scores.cut[node])))
        test = f"{x} {'>=' if right else '<'} {cut}"
    return f"{test} OR {x} IS NULL" if takes_missing else test


def _respond(engine: Dialect, scores: Scores) -> list[dict[str, str]]:
    """Return the steps from the sums to the prediction and the probabilities, as in ``Ensemble.respond``."""
    link, classes, outputs = scores.ensemble.link, scores.classes, range(scores.ensemble.n_outputs)
    if classes is None:
        return [{"prediction": "EXP(s0)" if link == "log" else "s0"}]

    def greatest(terms: list[str]) -> str:
        return _nest(terms, _ARGUMENTS, lambda some: f"{engine.greatest}({', '.join(some)})")

    steps: list[dict[str, str]] = []
    ranks = [f"s{k}" for k in outputs] if len(outputs) > 1 else ["(1 - s0)" if link == "shares" else "0", "s0"]
    shares = ranks
    if link == "logit":
        steps.append({f"r{k}": rank for k, rank in enumerate(ranks)} | {"best": greatest(ranks)})
        # PostgreSQL raises an error where EXP underflows.
        steps.append({f"e{k}": f"EXP({greatest([f'r{k} - best', '-700'])})" for k in range(len(ranks))})
        ranks = list(steps[-1])
        total = _add(engine, ranks)
        steps.append({rank: rank for rank in ranks} | {"total": total})
        shares = [f"{rank} / total" for rank in ranks]
    chosen, choices = ("label", range(len(classes))) if scores.has_labels else (greatest(ranks[: len(classes)]), ranks)
    cases = " ".join(
        f"WHEN {choice} THEN {engine.literal(name)}" for choice, name in zip(choices, classes, strict=False)
    )
    return [*steps, {"prediction": f"CASE {chosen} {cases} END"} | {f"p{k}": shares[k] for k in range(len(classes))}]


def _add(engine: Dialect, terms: list[str]) -> str:
    between = f" {engine.plus}\n    "
    return _nest(terms, engine.terms, lambda some: engine.total.format(terms=between.join(some)))


def _nest(terms: list[str], size: int, join: Callable[[list[str]], str]) -> str:
    """Join terms, at most ``size`` at a time."""
    while len(terms) > 1:
        groups = (terms[i : i + size] for i in range(0, len(terms), size))
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]
