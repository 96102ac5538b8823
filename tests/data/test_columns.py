"""Columns and values as users bring them, for every family."""

import datetime as dt
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import FAMILIES, close, mixed_table, new_model, same
from scipy import sparse

from sapwood import InputError, load

pytestmark = pytest.mark.parametrize("family", FAMILIES)

HIGH = np.arange(80) % 2 == 1
NOON = pd.Timestamp("2024-01-31 12:00")


def two(low, high, dtype=None):
    """Return a column that is ``high`` in the rows ``HIGH``."""
    return pd.Series([high if is_high else low for is_high in HIGH], dtype=dtype)


def text_as(kind):
    def convert(X):
        table = pa.Table.from_pandas(X, preserve_index=False)
        for name in ("colour", "shop"):
            table = table.set_column(table.column_names.index(name), name, kind(table[name].cast(pa.string())))
        return table

    return convert


FORMS = {
    "polars": pl.from_pandas,
    "lazy": lambda X: pl.from_pandas(X).lazy(),
    "polars categories": lambda X: pl.from_pandas(X).cast({"shop": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "chunks": lambda X: pa.concat_tables(text_as(lambda c: c.dictionary_encode())(p) for p in (X[:3], X[3:])),
    "string views": text_as(lambda column: column.cast(pa.string_view())),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "categories": lambda X: X.astype({"colour": pd.CategoricalDtype(["red", "mauve", "green", "blue"])}),
    "odd index": lambda X: X.set_axis(["row"] * len(X)),
    "array": lambda X: X.to_numpy(),
    "rows": lambda X: X.to_numpy().tolist(),
    "dict": lambda X: X.to_dict("list"),
    "dicts": lambda X: X.to_dict("records"),
    "records": lambda X: X.to_records(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(family, form):
    (X, y), convert = mixed_table(100), FORMS[form]
    weight = np.arange(100) % 10 > 0
    model = new_model(family).fit(X, y, weight)
    expected = model.predict(X)
    same(new_model(family).fit(convert(X), y, weight).predict(X), expected)
    same(model.predict(convert(X)), expected)
    same(model.predict(convert(X[:5])), expected[:5])


def test_columns_are_matched_by_name(family):
    X, y = mixed_table(100)
    model = new_model(family).fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra=[[1]] * 100)
    for table in (shuffled, pl.from_pandas(shuffled), shuffled[:1]):
        same(model.predict(table), model.predict(X)[: len(table)])
    with pytest.raises(InputError, match="'colour'"):
        model.predict(X.drop(columns="colour"))
    with pytest.raises(InputError, match="'size'"):
        model.predict(X.assign(size="large"))
    assert model.predict(X[:0]).shape == (0,)


PAIRS = {
    "days as integers": two(20240131, 20240132),
    "days as int32": two(20240131, 20240132, "int32"),
    "huge integers": two(2**62, 2**62 + 1),
    "huge unsigned": two(2**64 - 2, 2**64 - 1, "uint64"),
    "huge nullable": two(2**62, 2**62 + 1, "Int64"),
    "past 64 bits": two(10**30, 2 * 10**30, object),
    "neighbouring floats": two(1.0, np.nextafter(1.0, 2)),
    "tiny floats": two(0.0, 5e-324),
    "huge floats": two(1.6e308, 1.7e308),
    "half floats": two(1, 1.001, "float16"),
    "infinity": two(1e308, np.inf),
    "minus infinity": two(-np.inf, -1e308),
    "both infinities": two(-np.inf, np.inf),
    "missing or not": two(1.0, np.nan),
    "missing or infinite": two(np.inf, np.nan),
    "missing or minus infinity": two(-np.inf, np.nan),
    "missing text or not": two("a", None),
    "nullable booleans": two(True, None, "boolean"),
    "decimals": two(Decimal("0.10"), Decimal("0.11")),
    "nanoseconds": two(NOON, NOON + pd.Timedelta(1, "ns")),
    "time zones": two(NOON, NOON + pd.Timedelta(1, "s")).dt.tz_localize("Asia/Seoul"),
    "missing times": two(NOON, pd.NaT),
    "dates": two(dt.date(1500, 1, 1), dt.date(1500, 1, 2)),
    "a date and a time": two(dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 12), object),
    "broken text": two("\udc80", "\udc81", object),
    "times of day": two(dt.time(9), dt.time(9, 0, 1)),
    "durations": two(pd.Timedelta(1, "s"), pd.Timedelta(2, "s")),
    "months": two(pd.Period("2024-01"), pd.Period("2024-02")),
    "intervals": pd.Series(pd.cut(HIGH * 1.0, 2)),
    "bytes": two(b"\xff", b"\xfe"),
    "numbers and words": two(3, "three"),
    "words that look missing": two("nan", "None"),
    "codes": two("01", "1"),
    "sparse": two(0.0, 1.0, pd.SparseDtype(float, 0.0)),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_two_values_are_told_apart(family, kind, tmp_path):
    X = pd.DataFrame({"x": PAIRS[kind]})
    model = new_model(family).fit(X, HIGH * 1.0)
    close(model.predict(X), HIGH, 0.1)
    model.save(tmp_path / "model")
    same(load(tmp_path / "model").predict(X[:2]), model.predict(X)[:2])


@pytest.mark.parametrize("odd", [Decimal(1), 10**30, Fraction(1, 2)])
def test_a_mix_of_kinds_of_number_is_numbers(family, odd):
    X, y = pd.DataFrame({"x": [odd, None, *np.arange(2, 60.0)]}, dtype=object), np.arange(60.0)
    same(new_model(family).fit(X, y).predict(X), new_model(family).fit(X.astype(float), y).predict(X.astype(float)))


def test_cuts_on_times_are_times(family):
    times = pd.Series(pd.date_range("2024-01-01", periods=80, tz="Europe/Paris"))
    model = new_model(family).fit(times.to_frame("when"), np.arange(80.0) >= 40)
    assert all(times[0] < cut <= times[79] for cut in model.nodes().query("left >= 0").cut)
    expected = model.predict(times.to_frame("when"))
    for other in (times.dt.tz_convert("Asia/Tokyo"), times.dt.as_unit("s"), times.dt.tz_localize(None)):
        same(model.predict(other.to_frame("when")), expected)
        same(model.predict(pl.from_pandas(other.to_frame("when"))), expected)


def test_dates_as_text_are_read_at_predict(family):
    times = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=80)})
    model = new_model(family).fit(times, np.arange(80.0))
    same(model.predict(times.astype(str)), model.predict(times))
    with pytest.raises(InputError, match="'when'"):
        model.predict(times.astype("int64"))


def test_infinities_lie_beyond_every_number(family):
    x = np.arange(100.0)[:, None]
    model = new_model(family).fit(x, x[:, 0])
    same(model.predict([[-np.inf], [np.inf]]), model.predict([[0], [99]]))


@pytest.mark.parametrize("n_shops", [5, 60, 300])
def test_an_unseen_level_goes_the_way_of_the_missing(family, n_shops):
    X, y = mixed_table(700, n_shops=n_shops)
    for training in (X, X.assign(shop=X.shop.where(X.index % 7 > 0))):
        model = new_model(family).fit(training, y)
        same(model.predict(X.assign(shop="new")), model.predict(X.assign(shop=None)))
        same(model.predict(X.assign(shop="new")), model.predict(X.assign(shop=np.nan)))


@pytest.mark.parametrize("pair", [("a", "b"), ("b", "a"), (0.0, 1.0), (1.0, 0.0)])
def test_with_none_missing_in_training_the_missing_join_the_larger_child(family, pair):
    X = pd.DataFrame({"x": np.repeat(pair, [150, 30])})
    model = new_model(family).fit(X, np.repeat([1.0, 5.0], [150, 30]))
    close(model.predict(pd.DataFrame({"x": [None]})), model.predict(X[:1]))


def test_levels_are_known_by_value_whatever_their_type(family):
    codes = pd.DataFrame({"code": np.arange(90) % 3 * 10})
    model = new_model(family, categorical_features=["code"]).fit(codes, codes.code == 10)
    for dtype in (float, "float32", "Int8", str, object, pd.CategoricalDtype([20, 0, 10], ordered=True)):
        same(model.predict(codes.astype(dtype)), model.predict(codes))
        same(model.predict(codes.astype(dtype)[:3]), model.predict(codes)[:3])


def test_levels_that_were_floats_as_text_match_those_floats(family):
    floats = pd.DataFrame({"code": HIGH + 1.0})
    model = new_model(family).fit(floats.astype(str), HIGH)
    same(model.predict(floats), model.predict(floats.astype(str)))


def test_flags_are_known_whatever_their_type(family):
    flags = pd.DataFrame({"flag": two(False, True, "category")})
    model = new_model(family).fit(flags, HIGH * 1.0)
    for dtype in (bool, "boolean", object, int, float):
        same(model.predict(flags.astype(bool).astype(dtype)), model.predict(flags))


def test_ordered_categories_split_in_order(family):
    order = ["low", "mid", "high", "top"]
    X = pd.DataFrame({"grade": pd.Categorical(order * 30, order, ordered=True)})
    model = new_model(family).fit(X, [0, 5, 0, 5] * 30)
    assert all(list(left) == order[: len(left)] for left in model.nodes().query("left >= 0").levels)
    same(model.predict(X.astype(str)), model.predict(X))


@pytest.mark.parametrize("names", [["a b", 'say "x"', "[0]<1", "나무"], [3, 2, 1, 0], ["", " ", "1", 1]])
def test_names_are_kept_as_they_are(family, names, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((150, 4)), columns=names)
    model = new_model(family).fit(X, (X > 0.5).sum(axis=1))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.feature_names_in_.tolist() == names
    assert set(loaded.nodes().column.dropna()) == set(names)
    same(loaded.predict(X[names[::-1]]), model.predict(X))


def test_a_repeated_name_is_refused(family):
    with pytest.raises(InputError, match="'a'"):
        new_model(family).fit(pd.DataFrame(np.eye(3), columns=["a", "b", "a"]), [1, 2, 3])


def halves(dense):
    """Return a matrix that lists each entry twice, out of order."""
    coo = sparse.coo_array(dense)
    return sparse.coo_array((np.tile(coo.data / 2, 2), (np.tile(coo.row, 2), np.tile(coo.col, 2))), dense.shape)


def unaligned(dense):
    return np.frombuffer(b" " + dense.tobytes(), offset=1).reshape(dense.shape)


MATRICES = {
    **{kind.__name__: kind for kind in (sparse.csr_array, sparse.csc_matrix, sparse.dok_array, halves, unaligned)},
    "fortran": np.asfortranarray,
    "backwards": lambda dense: dense[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda dense: dense.astype(np.float32),
    "big-endian": lambda dense: dense.astype(">f8"),
    "masked": lambda dense: np.ma.array(np.nan_to_num(dense), mask=np.isnan(dense)),
}


@pytest.mark.parametrize("form", MATRICES)
def test_every_form_of_a_matrix_gives_the_same_model(family, form):
    rng = np.random.default_rng(0)
    dense = rng.integers(-4, 5, (120, 5)) * (rng.random((120, 5)) < 0.4) * 1.0
    y = dense[:, 0] + (dense[:, 1] == 0) + rng.normal(0, 0.1, 120)
    dense[::9, 0] = np.nan
    for categories in (None, [1]):
        model, other = (new_model(family, categorical_features=categories) for _ in range(2))
        expected = model.fit(dense, y).predict(dense)
        same(other.fit(MATRICES[form](dense), y).predict(dense), expected)
        same(model.predict(MATRICES[form](dense)), expected)


@pytest.mark.parametrize(("n_names", "allowed"), [(10**9, 1.0), (1500, 1.15), (300, 1.15)])
def test_a_column_of_names_does_not_wreck_the_error(family, n_names, allowed):
    X, y = mixed_table(1200, n_shops=4)
    named = X.assign(name=np.random.default_rng(1).integers(n_names, size=1200).astype(str))
    plain, with_names = (
        np.std(new_model(family).fit(table[:600], y[:600]).predict(table[600:]) - y[600:]) for table in (X, named)
    )
    assert with_names <= allowed * 1.05 * plain


def test_the_callers_arrays_are_left_alone(family):
    X, y, weight = np.random.default_rng(0).random((3, 120))
    copies = X.copy(), y.copy(), weight.copy()
    model = new_model(family).fit(X[:, None], y, weight)
    same((X, y, weight), copies)
    before = model.predict(X[:, None]), model.summary()
    X[:] = y[:] = weight[:] = 0
    same(model.predict(copies[0][:, None]), before[0])
    assert model.summary() == before[1]


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (pd.DataFrame({"tags": [[1], [2]]}), "'tags'"),
        (pd.DataFrame({"z": [1j, 2j]}), "Complex"),
        (pl.DataFrame({"wide": [1, 2]}).cast(pl.Int128), "Int128"),
        ([[1, 2], [3]], "length"),
        ({"a": [1, 2], "b": [3]}, "length"),
        (pd.Series([1, 2]), "rows and columns"),
        (np.zeros((2, 2, 2)), "rows and columns"),
        (None, "rows and columns"),
        ("table.csv", "read_table"),
    ],
)
def test_what_is_no_table_is_refused(family, X, words):
    with pytest.raises(InputError, match=words):
        new_model(family).fit(X, [1, 2])


def test_each_frame_is_read_by_its_own_categories_and_none_is_kept_in_a_pickle(family):
    X = pd.DataFrame({"shop": ["a", "b", "c"] * 20})
    model = new_model(family).fit(X, [1.0, 2.0, 3.0] * 20)
    for categories in (["a", "b", "c"], ["c", "secret", "b", "a"], ["b", "c", "a"], ["a", "secret", "c", "b"]):
        new = X.astype(pd.CategoricalDtype(categories))
        same(model.predict(new[:3]), model.predict(X)[:3])
        same(model.predict(new), model.predict(X))
    assert b"secret" not in pickle.dumps(model)
