"""The one place that decides what a column is: numbers, booleans, dates, durations or text."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files import dates, levels, numbers
from sapwood.data.files.conventions import COMMA, EITHER, Reading
from sapwood.data.files.levels import Distinct
from sapwood.data.files.numbers import Ways
from sapwood.data.files.source import Cells, counted, is_text, shown
from sapwood.errors import InputError

_SAMPLE_ROWS = 200
_DIGIT = re.compile("[0-9]")
_WORD = re.compile("[A-Za-z]{4}")
_INFINITY = re.compile("inf", re.IGNORECASE)
_NO_NUMBER = re.compile(r"^[A-Za-z]{4}|\d[-/:]\d")
_TRUE_FALSE = {"true": True, "false": False}
_OTHER_BOOLEANS = {"1": True, "0": False, "1.0": True, "0.0": False, "yes": True, "no": False}
_OTHER_BOOLEANS |= {"t": True, "f": False}


def _booleans(texts: pa.Array, words: dict[str, bool] = _TRUE_FALSE | _OTHER_BOOLEANS) -> Ways:
    positions = pc.index_in(pc.ascii_lower(texts), pa.array(list(words)))
    return {EITHER: pa.array(list(words.values())).take(positions)}


_PARSERS: dict[str, Callable[[pa.Array], Ways]] = {
    "number": numbers.parse,
    "datetime": dates.parse,
    "duration": dates.parse_durations,
    "boolean": _booleans,
}
_NOUNS = {"number": "number", "datetime": "date", "duration": "duration", "boolean": "true or false value"}


def guess(cells: Cells, *, as_text: bool = False) -> Reading:
    """Read a column as what its cells look like.

    With ``as_text`` its values are labels: it is never refused, and only plain whole numbers stay numbers.
    """
    cells = cells.unmarked()
    if not is_text(cells.values.type):
        return Reading({cells.source.mark if pa.types.is_floating(cells.values.type) else EITHER: typed(cells)})
    declared = cells.name in cells.source.declared
    ways = None if declared else _plain(cells.values, cells.source.separator)
    if ways and (not as_text or _are_distinct_labels(cells, ways)):
        return Reading(ways)
    column = Distinct.of(cells.values)
    notes: list[str] = []
    if not declared and (reading := _guess_spelled(cells, column, as_text, notes)):
        return reading
    return Reading({EITHER: levels.categories(cells, column, notes)}, notes)


def require(cells: Cells, kind: str) -> Reading:
    """Read a column as the kind that a model expects."""
    values = cells.values if is_text(cells.values.type) else typed(cells)
    if _kind_of(values.type) == kind or (kind == "number" and pa.types.is_boolean(values.type)):
        return Reading({EITHER: values})
    texts = values if is_text(values.type) else values.cast(pa.string())
    if kind == "number" and (ways := _plain(texts, cells.source.separator)):
        return Reading(ways)
    column = _present(Distinct.of(texts))
    ways = _PARSERS[kind](column.texts)
    unread = _unread(column, ways)
    if unread.any():
        row = _first_row(column, unread)
        advice = "Correct it or, if it stands for a gap, name it with --missing."
        raise cells.refusal(row, f"is not a {_NOUNS[kind]} like those the model was fitted on. {advice}")
    return _reading(cells, kind, column, ways)


def _plain(texts: pa.ChunkedArray, separator: str) -> Ways | None:
    """Try the quick paths as the cells are, and then without spaces and missing-value markers."""
    if ways := numbers.plain(texts):
        return ways
    if any(cell and _is_word(cell) and cell.strip().lower() not in levels.GAP_WORDS for cell in texts[:8].to_pylist()):
        return None
    head = _cleaned(texts[:64])
    if numbers.plain(head):
        return numbers.plain(_cleaned(texts))
    if separator == ";" and numbers.plain_with_comma(head):
        return numbers.plain_with_comma(texts) or numbers.plain_with_comma(_cleaned(texts))
    return None


def _cleaned(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.ascii_trim_whitespace(texts)
    return pc.if_else(levels.is_missing(texts), None, texts)


def _are_distinct_labels(cells: Cells, ways: Ways) -> bool:
    """As labels, 3 and 3.0 are the same, but sections 1.1 and 1.10 are not."""
    values, *others = ways.values()
    if others:
        return False
    whole = pa.types.is_integer(values.type) or pc.all(pc.equal(pc.floor(values), values)).as_py()
    return bool(whole or pc.count_distinct(values) == pc.count_distinct(_cleaned(cells.values)))


def _present(column: Distinct) -> Distinct:
    return column.without(levels.is_missing(column.texts))


def _guess_spelled(cells: Cells, column: Distinct, as_text: bool, notes: list[str]) -> Reading | None:
    """Read numbers or dates that are spelt for people. Return None if the column is text."""
    column = _present(column)
    kind = _likely_kind(column)
    if kind is None or (as_text and kind != "boolean"):
        return None
    if kind == "number" and numbers.are_codes(column.texts):
        notes.append(f"Read column {cells.name!r} as text, since it holds codes rather than amounts.")
        return None
    ways = _booleans(column.texts, _TRUE_FALSE) if kind == "boolean" else _PARSERS[kind](column.texts)
    unread = _unread(column, ways)
    if not unread.any():
        return _reading(cells, kind, column, ways)
    if kind == "boolean":
        return None
    row, words = _first_row(column, unread), int(column.counts[unread].sum())
    if _are_few(column, unread):
        raise cells.refusal(row, _advice(kind, row, words))
    example = shown(cells.values[row].as_py())
    notes.append(f"Read column {cells.name!r} as text: {words:,} cells such as {example} are not {_NOUNS[kind]}s.")
    return None


def _is_word(text: str) -> bool:
    """Say whether it is plain to see that a text is no number, date or duration."""
    if _DIGIT.search(text):
        return bool(_WORD.match(text) and not dates.NAMED_START.match(text))
    return not _INFINITY.search(text)


def _likely_kind(column: Distinct) -> str | None:
    """Return the kind that at least half of a sample of the rows have."""
    codes = column.codes[column.codes >= 0]
    if not len(codes):
        return None
    tally = Counter(codes[:: 1 + len(codes) // _SAMPLE_ROWS].tolist())
    texts, counts = column.texts.take(np.array(list(tally))), np.array(list(tally.values()))
    words = texts.to_pylist()
    if not _DIGIT.search("".join(words)):
        return "boolean" if set(map(str.lower, words)) <= _TRUE_FALSE.keys() else None
    # Compiling a parser's patterns takes longer than reading a small file, so rule out what is plain to see.
    if 2 * counts[list(map(_is_word, words))].sum() > counts.sum():
        return None
    times = ["datetime", "duration"]
    for kind in times if all(map(_NO_NUMBER.search, words)) else ["number", *times]:
        read = [values.is_valid().to_numpy(zero_copy_only=False) for values in _PARSERS[kind](texts).values()]
        if 2 * counts[np.any(read, axis=0)].sum() >= counts.sum():
            return kind
    return None


def _unread(column: Distinct, ways: Ways) -> np.ndarray:
    """Mark the texts that the best-fitting style cannot read."""
    masks = [values.is_null().to_numpy(zero_copy_only=False) for values in ways.values()]
    counts = column.counts
    return min(masks, key=lambda mask: counts[mask].sum())


def _first_row(column: Distinct, marked: np.ndarray) -> int:
    return int(np.append(marked, False)[column.codes].argmax())


def _are_few(column: Distinct, unread: np.ndarray) -> bool:
    """Tell amounts with stray words, which are refused, from labels such as 2, 3, 4, 5more."""
    counts = column.counts
    words = counts[unread].sum()
    many_amounts = (~unread).sum() > max(10, 3 * unread.sum()) and unread.sum() <= 10
    return bool(words <= max(2, counts.sum() / 10) or many_amounts)


def _advice(kind: str, row: int, words: int) -> str:
    others = f", and neither are {counted(words - 1, 'more cell')}" if words > 1 else ""
    units = " If this is a row of units under the header, remove it." if row == 0 else ""
    return (
        f"is not a {_NOUNS[kind]} like the rest of the column{others}.{units} Correct such cells, "
        "name what stands for a gap with --missing, leave the column out with --drop, or make it text with "
        "--set categorical_features (missing=, drop= and text= in Python)."
    )


def _reading(cells: Cells, kind: str, column: Distinct, ways: Ways) -> Reading:
    fitting = {style: values for style, values in ways.items() if not values.null_count}
    first, *others = fitting.values()
    if others and first.equals(others[0]):
        fitting = {EITHER: first}
    unit = numbers.unit(column.texts) if kind == "number" else ""
    notes = [f"Read column {cells.name!r} as numbers, without the {unit!r}."] if unit else []
    if list(fitting) == [COMMA] and cells.source.separator != ";":
        notes.append(f"Read column {cells.name!r} as numbers with a decimal comma.")
    spread = {style: column.spread(values) for style, values in fitting.items()}
    return Reading(spread, notes, "" if numbers.is_currency(unit) else unit)


def _kind_of(kind: pa.DataType) -> str | None:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "number"
    if pa.types.is_timestamp(kind):
        return "datetime"
    if pa.types.is_duration(kind):
        return "duration"
    return "boolean" if pa.types.is_boolean(kind) else None


def typed(cells: Cells) -> pa.ChunkedArray:
    """Return a column whose type the file declares, in a type that a model can use."""
    values, kind = cells.values, cells.values.type
    if _kind_of(kind) or pa.types.is_dictionary(kind):
        return values
    if pa.types.is_date(kind):
        return values.cast(pa.timestamp("us"))
    if pa.types.is_time(kind):
        return values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_null(kind):
        return values.cast(pa.float64())
    if pa.types.is_decimal(kind):  # through text, since Arrow's own cast can miss the nearest float
        texts = values.cast(pa.string())
        return next(iter((numbers.plain(texts) or {EITHER: texts.cast(pa.float64())}).values()))
    raise InputError(f"Column {cells.name!r} holds {kind}, which a model cannot use. Leave it out with --drop.")


def to_pandas(values: pa.Array | pa.ChunkedArray) -> np.ndarray | pd.api.extensions.ExtensionArray:
    """Missing numbers become NaN, except among whole numbers that a float would round."""
    if _kind_of(values.type) == "number":
        if values.null_count and pa.types.is_integer(values.type) and _exceeds_floats(values):
            dtype = pd.Int64Dtype() if pa.types.is_signed_integer(values.type) else pd.UInt64Dtype()
            return dtype.__from_arrow__(values)
        return np.require(values.to_numpy(zero_copy_only=False), requirements="W")
    if pa.types.is_boolean(values.type) and values.null_count:
        return pd.BooleanDtype().__from_arrow__(values)
    return values.to_pandas().array.copy()


def _exceeds_floats(values: pa.Array | pa.ChunkedArray) -> bool:
    return any(abs(end or 0) > 2**53 for end in pc.min_max(values).as_py().values())
