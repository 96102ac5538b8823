import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from sapwood.data.fingerprint import is_fingerprint, take_fingerprint
from sapwood.data.frames import Frame
from sapwood.data.schema import Schema
from sapwood.data.table import SparseTable, Table
from sapwood.data.target import as_labels
from sapwood.data.training import make_training

TABLES = {
    "by row": lambda X: Table(X.astype("f4").T, len(X)),
    "backwards": lambda X: Table(X[::-1].astype("f8")[::-1].T, len(X)),
    "mixed": lambda X: Table([x.astype(("f4", "f8", "i8")[j % 3]) for j, x in enumerate(X.T)], len(X)),
    "sparse": lambda X: SparseTable(sparse.csr_array(X.astype(float))),
}


@pytest.mark.parametrize("kind", TABLES)
def test_any_rows_of_any_columns_are_copied(kind):
    rng = np.random.default_rng(0)
    X, rows = rng.integers(-9, 9, (300, 40)), rng.integers(0, 300, 200)
    copy = TABLES[kind](X).columns_at(rows)
    for columns in (np.arange(40), np.array([3, 0]), np.arange(0)):
        assert np.array_equal(copy(columns), X[rows][:, columns].T)


def test_a_copied_table_reads_its_own_cells():
    X, every = np.ones((5, 5)), np.arange(5)
    table = Table(X.T, 5)
    table.columns_at(every)(every)
    twin = pickle.loads(pickle.dumps(table))
    X[:] = 2
    assert (twin.columns_at(every)(every) == 1).all()


def test_a_fingerprint_hashes_the_rows_as_saved_files_do():
    X = np.random.default_rng(0).normal(size=(30, 60))
    X[:5, 0] = -0.0, -np.nan, np.inf, 1e300, 1e-300
    with np.errstate(over="ignore"):
        cells = np.c_[X[:, 1], X[:, np.arange(48) * 60 // 48]].astype(np.float32) + np.float32(0)
    expected = []
    for row in np.where(np.isnan(cells), np.float32(np.nan), cells).view(np.uint32).tolist():
        mixed = 0
        for bits in row:
            mixed = (mixed ^ mixed >> 29 ^ bits) * 0x9E3779B97F4A7C15 % 2**64
        expected.append(mixed >> 32)
    assert take_fingerprint(make_training(X, X[:, 1], False)).tolist() == [30, *range(30), *expected]


def test_a_fingerprint_whose_rows_are_out_of_order_is_refused():
    assert is_fingerprint(np.array([9, 0, 4, 8, 1, 1, 1]))
    assert not is_fingerprint(np.array([9, 0, 40, 8, 1, 1, 1]))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels", [["b", "é", "a", "z"], [3, 1, 2, 9], [2.0, 0.5, 1.0, 7.5], list(map(str, range(300)))]
)
def test_a_categorical_is_read_as_its_arrow_twin(levels, ordered):
    codes = np.r_[np.arange(-1, len(levels) - 1), 0]
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels, ordered)})
    twin = pa.Table.from_pandas(frame)
    schema = Schema.infer(Frame(frame))
    assert schema == Schema.infer(Frame(twin))
    assert np.array_equal(schema.encode(frame).as_rows(), schema.encode(twin).as_rows(), equal_nan=True)


@pytest.mark.parametrize("names", [["a", "b"], ["a", np.nan], [("a", 1), ("a", 2)], [0, "b"]])
def test_any_kind_of_index_names_the_columns(names):
    frame = pd.DataFrame(np.eye(2), columns=pd.Index(names))
    assert list(map(str, Frame(frame).names)) == list(map(str, names))


@pytest.mark.parametrize("labels", [[7, 3, 42], [0, 127], [-1, 1], [True, False], [5, 10**6]])
def test_whole_labels_keep_their_type_and_order(labels):
    y = np.array(labels * 3, np.result_type(*map(np.min_scalar_type, labels)))
    (found, positions), (expected, places) = as_labels(y, "y"), np.unique(y, return_inverse=True)
    assert (found.dtype, found.tolist(), positions.tolist()) == (y.dtype, expected.tolist(), places.tolist())


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8", "Float64"])
@pytest.mark.parametrize("names", [["a", "b", "c"], ["c", "a", "b"], ["c", "b", "a"]])
def test_a_frame_of_one_array_is_read_by_name(dtype, names):
    cells = np.arange(120).reshape(40, 3)
    frame = pd.DataFrame(cells.astype(dtype.lower()), columns=["a", "b", "c"]).astype(dtype)
    schema = Schema.infer(Frame(frame))
    assert schema.names == ["a", "b", "c"]
    assert np.array_equal(schema.encode(frame[names]).as_rows(), cells)
    assert np.array_equal(schema.encode(frame[names][::-2]).as_rows(), cells[::-2])
