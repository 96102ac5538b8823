"""The quick paths for clean files give what the rules give without them."""

import numpy as np
import pytest

from sapwood import InputError
from sapwood.data.files import converting, delimited, kinds, levels, read_with_notes

CELLS = ["", " ", " 7 ", "NA", "?", "nan", "-inf", "007", " 07", "-07", "0x1F", "+1e3", "+5", "1.234", "1,5", "1,234.5"]
CELLS += ["$2", "x", "1\n", "9007199254740993", "99999999999999999999", "09:30", "01.5"]
LABELS = [
    "a",
    "A",
    "a.",
    " a",
    "a  b",
    "a b",
    "é",
    "e\u0301",
    "NA",
    "EU",
    "US",
    "None",
    "?",
    "",
    "1",
    "2",
    "3 kg",
    "inf",
]
LABELS += ["true", "FALSE", "class1", "March 2024", "12:30", "1Fam", "Infant"]


def outcome(path):
    try:
        table, notes = read_with_notes(path)
    except InputError as error:
        return str(error)
    return table.to_csv(), list(table.dtypes), notes


@pytest.mark.parametrize(("separator", "fraction"), [(",", ".25"), (";", ",25"), (";", ".25"), (",", ""), ("|", "")])
@pytest.mark.parametrize("row", [0, 40, 2000])
def test_converting_numbers_early_changes_nothing(separator, fraction, row, saved, small_pieces, monkeypatch):
    def with_cell(cell):
        lines = [f"{at % 90}{fraction}{separator}1.{100 + at % 7}{separator}{'ab'[: at % 3]}" for at in range(2100)]
        quote = '"' * ("," in cell or "\n" in cell or row == 40)
        lines[row] = separator.join([quote + cell + quote, "1.234" * (row < 2000), ""])
        return outcome(saved("\n".join([separator.join(["x", "open", "word"]), *lines])))

    converted = list(map(with_cell, CELLS))
    monkeypatch.setattr(delimited.Delimited, "convert", lambda *_: None)
    assert converted == list(map(with_cell, CELLS))


@pytest.mark.parametrize("row", [3, 2000])
def test_a_row_of_gaps_is_kept_and_an_empty_row_is_not(row, saved, small_pieces):
    lines = [f"{at},{at}.25" for at in range(2100)]
    lines[row : row + 2] = "NA,NA", ","
    table = read_with_notes(saved("\n".join(["n,x", *lines])))[0]
    assert len(table) == 2099
    assert table.isna().all(axis=1).to_numpy().nonzero()[0].tolist() == [row]


@pytest.mark.parametrize("at", range(8))
def test_a_code_is_seen_where_two_scans_meet(at, monkeypatch):
    monkeypatch.setattr(converting, "_SCANNED_BYTES", 4)
    assert converting.may_hold_codes(b"1" * at + b",05", ",")
    assert not converting.may_hold_codes(b"1" * at + b",0,105,0.05,01/02", ",")


def test_glancing_at_labels_changes_nothing(column_file, monkeypatch):
    rng = np.random.default_rng(0)
    columns = [rng.choice(rng.choice(LABELS, size), 40, p=rng.dirichlet([0.5] * size)) for size in [1, 2, 3, 5] * 60]
    quick = [outcome(column_file(cells)) for cells in columns]
    monkeypatch.setattr(levels, "_GLANCE", -1)
    monkeypatch.setattr(kinds, "_is_word", lambda text: False)
    assert quick == [outcome(column_file(cells)) for cells in columns]
