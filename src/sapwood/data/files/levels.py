"""Text columns: their distinct values, which spellings are one level, and which words mean missing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.source import Cells, counted, shown

# Among words only these are missing, so that "None", "?" and sodium's "Na" stay levels.
_ERROR_CELLS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING_WORDS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_ERROR_CELLS)
GAP_WORDS = {*map(str.lower, MISSING_WORDS), "", "?", ".", "none", "nat", "n.a.", "-nan"}  # among numbers
_MISSING_AMONG_NUMBERS = pa.array(GAP_WORDS)
_MISSING_AMONG_WORDS, _ANSWERS = pa.array(MISSING_WORDS), pa.array(["YES", "TRUE", "FALSE", "MALE", "HIGH"])
_GLANCE, _TIDY = 100, re.compile(r"[!-~]+(?: [!-~]+)*(?<!\.)")  # ASCII, with single spaces and no final point
_RARE = 4  # a spelling is a slip if another is this many times as common


def is_missing(texts: pa.Array) -> pa.Array:
    """Mark the texts that stand for a missing number, date or boolean."""
    return pc.is_in(pc.ascii_lower(texts), _MISSING_AMONG_NUMBERS)


def trimmed(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim(texts, " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff")


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct ``texts`` and each row's position among them, with -1 for missing."""

    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> "Distinct":
        """Spaces around a text and the Unicode form of its accents never tell two values apart."""
        encoded = cells.dictionary_encode()
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        raw = cls(_as_string(encoded.dictionary), codes_of(encoded))
        if raw.is_tidy:
            return raw
        texts = _normalized(trimmed(raw.texts), "NFC")
        raw = raw if texts.equals(raw.texts) else raw.renamed(texts)
        return raw.without(pc.equal(raw.texts, ""))

    @cached_property
    def is_tidy(self) -> bool:
        """Whether a glance shows that there is nothing to trim or merge. That saves a short column half its time."""
        words = self.texts.to_pylist() if len(self.texts) <= _GLANCE else [""]
        return all(map(_TIDY.fullmatch, words)) and len(set(map(str.lower, words))) == len(words)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def renamed(self, texts: pa.Array) -> "Distinct":
        """Replace each text. Those that become equal merge."""
        encoded = texts.dictionary_encode()
        return Distinct(encoded.dictionary, self.recoded(codes_of(encoded)))

    def without(self, mask: pa.Array) -> "Distinct":
        """Make the rows of these texts missing."""
        if not mask.true_count:
            return self
        kept = ~mask.to_numpy(zero_copy_only=False)
        return Distinct(self.texts.filter(kept), self.recoded(kept.cumsum() * kept - 1))

    def recoded(self, new_codes: np.ndarray) -> np.ndarray:
        return np.concatenate([new_codes, [-1]], dtype=np.int32).take(self.codes, mode="wrap")  # the quickest mode

    def spread(self, values: pa.Array) -> pa.Array:
        """Turn one value for each text into one for each row."""
        return values.take(pa.array(self.codes, mask=self.codes < 0))


def codes_of(encoded: pa.DictionaryArray) -> np.ndarray:
    """Return each row's position in the dictionary, or -1."""
    return (encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices).to_numpy()


def _as_string(texts: pa.Array) -> pa.Array:
    return texts if texts.type == pa.string() else texts.cast(pa.large_string()).cast(pa.string())


def _normalized(texts: pa.Array, form: str) -> pa.Array:
    foreign = pc.invert(pc.string_is_ascii(texts))
    if not foreign.true_count:
        return texts
    changed = [unicodedata.normalize(form, text) for text in texts.filter(foreign).to_pylist()]  # type: ignore[arg-type]
    return pc.replace_with_mask(texts, foreign, pa.array(changed, texts.type))


def _spelling_keys(texts: pa.Array) -> pa.Array:
    """Spellings share a key if they differ only in case, width, doubled spaces or a final point."""
    keys = pc.utf8_rtrim(pc.utf8_lower(_normalized(trimmed(texts), "NFKC")), ".")
    return pc.replace_substring(keys, "  ", " ")


def categories(cells: Cells, column: Distinct, notes: list[str]) -> pa.DictionaryArray:
    """Return a text column with its levels in sorted order."""
    if cells.name not in cells.source.declared:
        column = _without_missing_words(column, cells)
    column = _without_slips(column, cells.name, notes)
    order = pc.sort_indices(column.texts).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    codes = column.recoded(ranks)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), column.texts.take(order), safe=False)


def _without_missing_words(column: Distinct, cells: Cells) -> Distinct:
    missing = pc.is_in(column.texts, _MISSING_AMONG_WORDS)
    if not missing.true_count:
        return column
    if _na_is_a_level(column):
        missing = pc.and_(missing, pc.not_equal(column.texts, "NA"))
    if missing.true_count:
        cells.source.gap_words[cells.name] = column.texts.filter(missing).to_pylist()
    return column.without(missing)


def _na_is_a_level(column: Distinct) -> bool:
    """NA is North America or Namibia among other such codes, or where missing values are left empty."""
    codes = pc.match_substring_regex(column.texts, "^[A-Z]{2,5}$").true_count
    answers = pc.is_in(column.texts, _ANSWERS).true_count
    return -1 in column.codes or (codes > 2 and codes > 0.8 * len(column.texts) and not answers)


def _without_slips(column: Distinct, name: str, notes: list[str]) -> Distinct:
    """Merge a rare ``good`` into a common ``Good``. Spellings that are both common stay apart."""
    if column.is_tidy:
        return column
    keys = _spelling_keys(column.texts)
    if keys.equals(column.texts) or len((encoded := keys.dictionary_encode()).dictionary) == len(keys):
        return column
    group, counts = encoded.indices.to_numpy(), column.counts
    by_count = np.lexsort((-counts, group))
    usual = by_count[np.unique(group[by_count], return_index=True)[1]][group]
    lone = (counts == 1) & (counts[usual] > 1) & (len(keys) <= 20)
    slips = lone | (counts * _RARE <= counts[usual])
    if not slips.any():
        return column
    first = slips.argmax()
    example = f"{shown(column.texts[first].as_py())} as {shown(column.texts[usual[first]].as_py())}"
    more = f", and merged {counted(slips.sum() - 1, 'more rare spelling')}" if slips.sum() > 1 else ""
    notes.append(f"Read {example} in column {name!r}{more}.")
    return column.renamed(column.texts.take(np.where(slips, usual, np.arange(len(keys)))))


class KnownLevels:
    """A model's levels for one column. Any spelling that matches just one of them is that level."""

    def __init__(self, levels: Sequence[Hashable]) -> None:
        self._levels = levels
        texts = list(map(str, levels))
        self._exact = dict(zip(texts, levels, strict=True))
        self._loose: dict[Hashable, list[Hashable]] = defaultdict(list)

    def _by_key(self) -> dict[Hashable, list[Hashable]]:
        if not self._loose:
            for level, key in zip(self._levels, _level_keys(list(map(str, self._levels))), strict=True):
                self._loose[key].append(level)
        return self._loose

    def match(self, column: Distinct) -> pd.Categorical:
        """Return the column in the model's levels. A value that matches none of them stays as written."""
        texts = column.texts.to_pylist()
        found = [self._exact.get(text) for text in texts]
        odd = [at for at, level in enumerate(found) if level is None]
        for at, key in zip(odd, _level_keys([texts[at] for at in odd]), strict=True):
            matches = self._by_key().get(key, [])
            if len(matches) == 1:
                found[at] = matches[0]
            elif texts[at] not in MISSING_WORDS:
                found[at] = texts[at]
        codes, levels = pd.factorize(np.array(found, dtype=object))
        return pd.Categorical.from_codes(column.recoded(codes), pd.Index(levels.tolist()))


def _level_keys(texts: list[str]) -> list[Hashable]:
    """``3``, ``3.0``, ``3,0`` and ``003`` share a key, as do ``true`` and ``1``."""
    return [_as_number(key) for key in _spelling_keys(pa.array(texts, pa.string())).to_pylist()]


def _as_number(key: str) -> Hashable:
    if key in ("true", "false"):
        return key == "true"
    whole, comma, fraction = key.partition(",")
    thousands = len(fraction) >= 3 and fraction[:3].isdigit() and not fraction[3:4].isdigit()
    try:
        number = Decimal(key.replace(",", "") if thousands else whole + (comma and ".") + fraction)
    except InvalidOperation:
        return key
    return number if number.is_finite() and "_" not in key else key
