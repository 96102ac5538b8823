"""Numbers as programs write them, which is quick, and as people and spreadsheets do."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.conventions import COMMA, EITHER, POINT

Ways = dict[str, pa.Array]

_NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf)"
_PLAIN = re.compile(_NUMBER)
_PLAIN_LINES = re.compile(rf"(?:(?:{_NUMBER})?\n)*+", re.ASCII)
_WHOLE_LINES = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})?\n)*+")
_SURE_POINT = re.compile(r"\.(?:\d\d?|\d{4,})\n")
_SWAPPED_MARKS = bytes.maketrans(b",.", b".,")
_WHOLE = re.compile(r"-?\d+")
_MAYBE_THOUSANDS = r"^[-+]?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)$"

_CURRENCY = r"(?:[A-Z]{1,2})?\p{Sc}|USD|EUR|GBP|CHF|JPY|kr\.?|zł"
_UNIT = (
    r"%|°[CF]?|[km]g|lbs?|oz|[kcm]m|mi|ft|m[lLs]|min|sec|hrs?|km/h|mph|kWh?|[KMG]B|m²|"
    r"(?:year|month|week|day|hour)s?| [gmlLsht]| in"
)
_PARTS = (
    rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY})? ?(?P<late_sign>-?)"
    rf"(?P<digits>[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?|(?i:inf|infinity)) ?(?P<after>{_CURRENCY}|{_UNIT})?$"
)
_TIDYING = [
    (r"[\x{a0}\x{202f}\x{2009}]", " "),
    ("’", "'"),
    ("[−–]", "-"),
    (r"^(\p{Sc}?) ?\((.*)\)$", r"-\1\2"),  # accountants' negatives
    (r"^(.*\d)-$", r"-\1"),
]


def plain(cells: pa.ChunkedArray) -> Ways | None:
    """Read a column of nothing but plain numbers, or return None. This is the path of a clean file."""
    head = [cell for cell in cells[:8].to_pylist() if cell is not None]
    if not all(map(_PLAIN.fullmatch, head)):
        return None
    if all(map(_WHOLE.fullmatch, head)):
        padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
        if pc.any(padded).as_py() and _any(cells, r"^0[\dxX]"):  # Arrow would read 007 and 0x1F
            return None
        if (whole := _cast(cells, pa.int64())) is not None:
            return {EITHER: whole}
        if _all(cells, r"^[-+]?\d+$"):
            return None
    if (values := _cast(cells, pa.float64())) is None:
        return None
    if not any("." in cell for cell in head) and not _any(cells, r"\."):
        return {EITHER: values}
    if all(re.match(_MAYBE_THOUSANDS, cell) for cell in head) and _all(cells, _MAYBE_THOUSANDS):
        return {POINT: values, COMMA: pc.replace_substring(cells, ".", "").cast(pa.float64())}
    return {POINT: values}


def are_wholes(lines: str) -> bool:
    """Say whether a column's first cells, one on each line, are plain whole numbers or empty."""
    return bool(_WHOLE_LINES.fullmatch(lines + "\n") and lines.strip())


def are_decimals(lines: str, mark: str) -> bool:
    """Say whether such cells are plain numbers or empty, and show that this is their decimal mark."""
    text = (lines if mark == POINT else lines.encode().translate(_SWAPPED_MARKS).decode()) + "\n"
    return bool(_SURE_POINT.search(text) and _PLAIN_LINES.fullmatch(text))


def plain_with_comma(cells: pa.ChunkedArray) -> Ways | None:
    """The same quick path for ``12,5``, where the first rows show that the comma is the decimal mark."""
    if not _any(cells[:64], r"^-?\d+,(?:\d\d?|\d{4,})$"):
        return None
    ways = plain(pa.chunked_array(list(map(_with_points, cells.chunks))))
    return {COMMA: ways[POINT]} if ways else None


def _with_points(texts: pa.Array) -> pa.Array:
    """Swap commas and points in the array's bytes, which is several times as quick as cell by cell."""
    valid, ends, letters = texts.buffers()
    swapped = pa.py_buffer(bytes(letters or b"").translate(_SWAPPED_MARKS))
    return pa.Array.from_buffers(texts.type, len(texts), [valid, ends, swapped], offset=texts.offset)


def parse(texts: pa.Array) -> Ways:
    """Read texts with a decimal point and with a decimal comma. What is not a number is null."""
    digits, _ = _split(texts)
    return {POINT: _with_mark(digits, ".", ","), COMMA: _with_mark(digits, ",", ".")}


def unit(texts: pa.Array) -> str:
    """Return the unit or currency that a column of numbers carries."""
    return _split(texts[:100])[1]


def is_currency(symbol: str) -> bool:
    return _any(pa.array([symbol]), f"^(?:{_CURRENCY})$")


def are_codes(texts: pa.Array) -> bool:
    """Zeros in front, or more digits than any count has, mark a label."""
    if _any(texts, r"^0\d\d+$"):
        return True
    if not _all(texts, r"^-?\d+$"):
        return False
    return _any(texts, r"^0\d") or all(_cast(texts, kind) is None for kind in (pa.int64(), pa.uint64()))


def _split(texts: pa.Array) -> tuple[pa.Array, str]:
    """Return signed digits, null where the text is no number in the column's unit, and that unit."""
    if _all(texts, r"^-?[\d.,]*\d$"):
        return texts, ""
    for pattern, replacement in _TIDYING:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    sign, before, late_sign, digits, after = pc.extract_regex(texts, _PARTS).flatten()
    digits = pc.binary_join_element_wise(pc.utf8_ltrim(sign, "+"), late_sign, digits, "")
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    units = pc.replace_substring_regex(units, "(year|month|week|day|hour|lb|hr)s$", r"\1")
    tally = sorted(pc.value_counts(units.drop_null()).to_pylist(), key=lambda entry: -entry["counts"])
    symbols = [entry["values"] for entry in tally] or [""]
    # 1200 beside $1,200 is clear. 0.3 beside 12% is not.
    symbol = next(filter(is_currency, symbols[:2]), symbols[0])
    fits = pc.is_in(units, pa.array([symbol, ""] if is_currency(symbol) else [symbol]))
    return pc.if_else(pc.or_(fits, pc.equal(digits, "0")), digits, None), symbol


def _with_mark(digits: pa.Array, mark: str, thousands: str) -> pa.Array:
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|{lakhs})"
    pattern = rf"^-?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
    digits = pc.if_else(pc.match_substring_regex(digits, pattern), digits, None)
    for old, new in (thousands, ""), ("'", ""), (" ", ""), (mark, "."):
        digits = pc.replace_substring(digits, old, new)
    kinds = [pa.int64(), pa.uint64()] if _all(digits, r"^-?\d+$") else []
    return next(values for kind in [*kinds, pa.float64()] if (values := _cast(digits, kind)) is not None)


def _cast(texts: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _all(texts: pa.Array, pattern: str) -> bool:
    # A sample first: most columns fail at once, and the pattern costs more than parsing the numbers does.
    parts = [texts[:64], texts] if len(texts) > 1000 else [texts]
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)
