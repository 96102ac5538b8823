import pandas as pd
import pytest

import sapwood


@pytest.mark.parametrize("name", sapwood.datasets.NAMES)
def test_bundled_tables_equal_those_of_r(name, shared):
    expected = pd.read_csv(shared / "reference" / "data" / f"{name}.csv").drop(columns="black", errors="ignore")
    pd.testing.assert_frame_equal(sapwood.datasets.load(name), expected, check_dtype=False, atol=1e-12)


def test_missing_salaries_are_missing():
    assert sapwood.datasets.load("Hitters")["Salary"].isna().sum() == 59


def test_an_unknown_name_lists_the_tables():
    with pytest.raises(sapwood.InputError, match="carseats"):
        sapwood.datasets.load("../iris")
