"""What differs between SQL engines: quoting, a few expressions, and limits."""

import math
from dataclasses import dataclass
from typing import Any

from sapwood.errors import InputError
from sapwood.extras import import_extra


@dataclass(frozen=True)
class Dialect:
    """The texts are templates, in which ``{x}`` is a column.

    ``whole`` gives an integer in a type so wide that taking an origin from it cannot overflow. ``instant`` (a time
    with a zone), ``clock`` (one without) and ``duration`` give nanoseconds in such a type.
    """

    name: str  # sqlglot's
    title: str
    instant: str
    clock: str
    duration: str = "CAST({x} AS DECIMAL(38, 0))"
    whole: str = "CAST({x} AS DECIMAL(38, 0))"
    boolean: str = "CAST({x} AS INTEGER)"
    double: str = "DOUBLE"
    text: str = "VARCHAR"
    number: str = "NULLIF(CAST({x} AS {double}), CAST('NaN' AS {double}))"
    infinity: str = "CAST('{sign}inf' AS {double})"
    digits: str = ""  # the format of a cut; the shortest text that reads back as the same double
    cut: str = "{cut}"
    member: str = "{x} IN ({levels})"
    tree: str = "{tree}"
    total: str = "({terms})"
    plus: str = "+"
    greatest: str = "GREATEST"
    fence: str = ""  # keeps the engine from pasting a step's expressions into each place where they are used
    terms: int = 50  # in one run of additions, each of which is a level of the expression
    step_characters: float = math.inf  # of trees in one SELECT
    max_columns: float = math.inf
    max_characters: float = math.inf
    ignores_case: bool = True
    forbidden: str = ""  # in names
    advice: str = ""  # a comment above the query, for whoever runs it

    @property
    def _sqlglot(self) -> Any:
        return import_extra("sqlglot", "sql")

    def quote(self, name: object) -> str:
        if name == "" or set(str(name)) & {"\0", *self.forbidden}:
            raise InputError(f"{self.title} does not allow the name {name!r}.")
        return self._sqlglot.exp.to_identifier(str(name), quoted=True).sql(self.name)

    def literal(self, value: str | float) -> str:
        if isinstance(value, float):
            return self.real(value, self.digits)
        if not isinstance(value, str):
            return str(value).upper()
        if "\0" in value:
            raise InputError(f"A query cannot hold the NUL character in {value!r}.")
        return self._sqlglot.exp.Literal.string(value).sql(self.name)

    def real(self, value: float, digits: str = "") -> str:
        """Return a double. Without an exponent, most engines would read a decimal."""
        if math.isinf(value):
            return self.infinity.format(sign="-" * (value < 0), double=self.double)
        text = format(value, digits)
        return text if "e" in text else text + "e0"


# Nanoseconds overflow 64 bits outside the years 1678 to 2261.
_DUCKDB_TIME = "COALESCE(TRY(CAST(EPOCH_NS({x}) AS HUGEINT)), CAST(EPOCH_US({x}) AS HUGEINT) * 1000)"
# SQLite rounds a time to milliseconds, so the fraction is taken out of the text and read by itself.
_SQLITE_TIME = (
    "(STRFTIME('%s', SUBSTR({x}, 1, 19) || LTRIM(SUBSTR({x}, 20), '.0123456789')) * 1000000000"
    " + CAST(ROUND(CASE SUBSTR({x}, 20, 1) WHEN '.' THEN SUBSTR({x}, 20) * 1e9 ELSE 0 END) AS INTEGER))"
)
_SQLITE_TIME_OF_DAY = _SQLITE_TIME.format(x="'1970-01-01 ' || {x}")
_POSTGRES_TIME = "EXTRACT(EPOCH FROM {x}) * 1000000000"
_BIGQUERY_TIME = "CAST(UNIX_MICROS(CAST({x} AS TIMESTAMP)) AS NUMERIC) * 1000"

DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        "DuckDB",
        instant=_DUCKDB_TIME.replace("_US({x})", "_US(CAST({x} AS TIMESTAMPTZ))"),  # it refuses nanoseconds
        clock=_DUCKDB_TIME.replace("_US({x})", "_US(CAST({x} AS TIMESTAMP))"),  # else seconds become nanoseconds
        duration=_DUCKDB_TIME,
        whole="CAST({x} AS HUGEINT)",
        member="CONTAINS(', {levels},', ' ' || {x} || ',')",  # thousands of lists are slow to plan
        total="LIST_SUM([{terms}])",  # planning a run of + is quadratic: seven times slower at 256 trees
        plus=",",
        terms=500,
        step_characters=300_000,  # planning one SELECT is quadratic too: three times slower at 3 MB
    ),
    "sqlite": Dialect(
        "sqlite",
        "SQLite",
        instant=_SQLITE_TIME,
        clock=_SQLITE_TIME,
        duration=f"CASE WHEN {{x}} LIKE '%:%' THEN {_SQLITE_TIME_OF_DAY} ELSE NULLIF({{x}}, '') END",
        whole="NULLIF({x}, '')",  # on overflow, SQLite carries on in doubles
        boolean="NULLIF({x}, '')",
        double="REAL",
        text="TEXT",
        number="CAST(NULLIF({x}, '') AS REAL)",  # it stores NaN as NULL, and imports an empty cell as text
        infinity="{sign}9e999",
        digits=".17g",  # its reading of the shortest text can be one step off
        cut="IFNULL({cut}, {x})",  # it compares each bare constant with all earlier ones, which is quadratic
        member="INSTR(', {levels},', ' ' || {x} || ',')",  # each IN list would get a temporary table
        greatest="MAX",
        fence="MATERIALIZED ",
        terms=500,  # the limit on depth is 1,000
        max_columns=2000,
        max_characters=1_000_000_000,
    ),
    "postgres": Dialect(
        "postgres",
        "PostgreSQL",
        instant=_POSTGRES_TIME,
        clock=_POSTGRES_TIME,
        duration=_POSTGRES_TIME,
        whole="CAST({x} AS NUMERIC)",
        double="DOUBLE PRECISION",
        text="TEXT",
        tree="CAST({tree} AS DOUBLE PRECISION)",  # its literals are decimals
        fence="MATERIALIZED ",
        terms=500,
        max_columns=1600,
        max_characters=1_000_000_000,
        ignores_case=False,
        advice="/* Run SET jit = off first, or PostgreSQL may spend minutes compiling this query. */\n",
    ),
    "bigquery": Dialect(
        "bigquery",
        "BigQuery",
        instant=_BIGQUERY_TIME,
        clock=_BIGQUERY_TIME,
        duration="CAST({x} AS NUMERIC)",
        whole="CAST({x} AS NUMERIC)",
        double="FLOAT64",
        text="STRING",
        number="IF(IS_NAN(CAST({x} AS FLOAT64)), NULL, CAST({x} AS FLOAT64))",
        max_columns=10_000,
        max_characters=1024 * 1024,
        forbidden="`\\",
    ),
    "snowflake": Dialect(
        "snowflake",
        "Snowflake",
        instant="DATE_PART(EPOCH_NANOSECOND, {x})",
        clock="DATE_PART(EPOCH_NANOSECOND, CAST({x} AS TIMESTAMP_NTZ))",
        ignores_case=False,
    ),
    "spark": Dialect(
        "spark",
        "Spark",
        instant="CAST(UNIX_MICROS({x}) AS DECIMAL(20, 0)) * 1000",
        clock=(
            "CAST(TIMESTAMPDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), CAST({x} AS TIMESTAMP_NTZ))"
            " AS DECIMAL(20, 0)) * 1000"
        ),
        text="STRING",
    ),
}


def find_dialect(name: str) -> Dialect:
    """Return a dialect by sqlglot's name for it or by the engine's own."""
    for dialect in DIALECTS.values():
        if str(name).lower() in (dialect.name, dialect.title.lower()):
            return dialect
    raise InputError(f"dialect must be one of {', '.join(DIALECTS)}, not {name!r}.")
