"""Saving keeps everything, and loading trusts nothing."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, TASKS, mixed_table, new_model, same
from model_file.mutations import SAVED, fuzz, pack, unpack
from sklearn.base import clone
from sklearn.model_selection import KFold

from sapwood import BoostRegressor, InputError, compare, load, report
from sapwood.estimators.notes import kept_comparison


def edited(path, change):
    entries = unpack(SAVED / "tree-number.sapwood")
    document = json.loads(entries["model.json"])
    change(document)
    return pack(entries | {"model.json": json.dumps(document)}, path)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", TASKS)
def test_a_loaded_model_saves_the_same_file_and_refits_the_same(family, task, tmp_path):
    X, y = mixed_table(150, task)
    model = new_model(family, task, categorical_features=["count"], max_depth=np.int64(5))
    model.fit(X, y, np.arange(150) % 5, np.arange(150) // 2).notes_["odd"] = {"$array": np.inf, 3: [None]}
    model.save(tmp_path / "first")
    loaded = load(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (loaded.get_params(), loaded.notes_) == (model.get_params(), model.notes_)
    same(loaded.predict_raw(X), model.predict_raw(X))
    same(loaded.fit(X, y).predict_raw(X), clone(model).fit(X, y).predict_raw(X))


def test_constraints_by_name_stay_by_name(tmp_path):
    BoostRegressor(2, monotonic_cst=pd.Series({"count": 1})).fit(*mixed_table(50)).save(tmp_path / "model")
    assert load(tmp_path / "model").monotonic_cst == {"count": 1}


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="max_depth"):
        load(SAVED / "tree-two.sapwood").set_params(max_depth=0).save(tmp_path / "model")


@pytest.mark.parametrize(
    "note",
    [{(1, 2): 3}, pd.NaT, pd.Series([(1, 2), (3, 4)]).to_numpy(), np.array([(1, "a")], "i8, O")],
    ids=["tuple as key", "missing time", "tuples as labels", "records of objects"],
)
def test_a_value_that_would_not_come_back_is_not_saved(note, tmp_path):
    model = load(SAVED / "tree-two.sapwood")
    model.notes_["odd"] = note
    with pytest.raises(InputError, match="cannot hold"):
        model.save(tmp_path / "model")


def test_code_among_the_parameters_is_left_out(tmp_path):
    X, y = mixed_table(80)
    model = BoostRegressor(cv=KFold(2), loss=lambda y, raw: (raw - y, 1), random_state=np.random.RandomState(0))
    model.fit(X, y).save(tmp_path / "model")
    assert load(tmp_path / "model").get_params() == BoostRegressor().get_params()
    same(load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("family", ["tree", "plain", "auto"])
def test_a_file_holds_no_training_values(family, tmp_path):
    X, y = mixed_table()
    new_model(family).fit(X.assign(name=[f"person {i}" for i in range(300)]), y).save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"person" not in content
    assert not any(value.tobytes() in content for value in (*y, *X["size"].to_numpy()))


def test_mutated_files_are_used_or_refused(tmp_path):
    once_faulty = 2547, 6815, 86772
    assert {outcome for _, outcome in fuzz([*range(240), *once_faulty], tmp_path / "model")} == {"used", "refused"}


def test_a_changed_bit_in_any_array_is_refused(tmp_path):
    content = (SAVED / "forest-number.sapwood").read_bytes()
    for entry in unpack(SAVED / "forest-number.sapwood").values():
        changed = bytearray(content)
        changed[content.index(entry) + len(entry) - 1] ^= 1
        (tmp_path / "model").write_bytes(changed)
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "model")


def test_arrays_of_any_layout_come_back(tmp_path):
    grid = np.arange(100_000.0).reshape(-1, 4)
    arrays = [grid, grid.T, grid[::2, 1], grid[:0], np.array(3), np.array(["a", "bc"]), np.arange(2).astype("M8[s]")]
    model = load(SAVED / "tree-number.sapwood")
    model.notes_["arrays"] = arrays
    model.save(tmp_path / "model")
    np.save(by_column := io.BytesIO(), grid.T)
    pack(unpack(tmp_path / "model") | {"fitted.notes.arrays.npy": by_column.getvalue()}, tmp_path / "other")
    found = load(tmp_path / "model").notes_["arrays"] + load(tmp_path / "other").notes_["arrays"][:1]
    for array, expected in zip(found, [*arrays, grid.T], strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)
        assert array.flags.c_contiguous and array.flags.writeable and array.flags.aligned


def test_a_truncated_file_is_refused(tmp_path):
    content = (SAVED / "forest-two.sapwood").read_bytes()
    for size in np.linspace(0, len(content) - 1, 20).astype(int):
        (tmp_path / "model").write_bytes(content[:size])
        with pytest.raises(InputError, match="damaged or is not a sapwood model"):
            load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda document: document.update(format=3), "newer sapwood"),
        (lambda document: document["parameters"].update(novelty=1), "'novelty'; a newer one"),
        (lambda document: document.update(estimator="load"), "no known estimator"),
        (lambda document: document["schema"]["columns"].pop(0), "damaged"),
        (lambda document: document.pop("fitted"), "lacks 'fitted'"),
    ],
)
def test_an_edited_file_is_refused(change, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load(edited(tmp_path / "model", change))


@pytest.mark.parametrize("task", ["number", "two"])
def test_a_stored_comparison_is_checked_and_other_notes_are_the_users(task, tmp_path):
    model = compare(*mixed_table(100, task), models={"tree": new_model("tree", task)}).best_
    model.notes_["mine"] = [1, {"a b": None}]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").notes_ == model.notes_
    good = model.notes_["comparison"]
    assert kept_comparison(model.notes_) is good
    changes = (
        {"winner": 5},
        {"task": "other"},
        {"models": [{}]},
        {"notes": [1]},
        {"constant": good["constant"] | {"se": "x"}},
    )
    for change in changes:
        with pytest.raises(InputError, match=r"damaged.*notes_"):
            notes = {"comparison": good | change}
            load(edited(tmp_path / "edited", lambda document, notes=notes: document["fitted"].update(notes=notes)))
        model.notes_ = notes
        with pytest.raises(InputError, match="notes_"):
            model.save(tmp_path / "model")
    model.notes_ = {"comparison": "better than last year's"}
    report(model, *mixed_table(100, task), tmp_path / "report.html")
    assert kept_comparison(model.notes_) == kept_comparison({"comparison": {"mine": 1}}) == {}
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").notes_ == model.notes_


def test_a_file_may_hold_more_than_this_release_reads(tmp_path):
    assert load(edited(tmp_path / "model", lambda document: document["fitted"].update(novelty=1))).n_leaves_ > 1


def test_a_pickle_inside_is_never_read(tmp_path):
    np.save(pickled := io.BytesIO(), np.array([print], object))
    entries = unpack(SAVED / "tree-number.sapwood") | {"model.intercept.npy": pickled.getvalue()}
    with pytest.raises(InputError, match="damaged"):
        load(pack(entries, tmp_path / "model"))


def test_a_file_that_unpacks_to_far_more_is_refused(tmp_path):
    entries = unpack(SAVED / "tree-number.sapwood") | {"padding": bytes(5_000_000)}
    with pytest.raises(InputError, match="100 times its size"):
        load(pack(entries, tmp_path / "model", zipfile.ZIP_DEFLATED))


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="Cannot open"):
            load(path)
    with pytest.raises(InputError, match="Cannot write"):
        load(SAVED / "tree-number.sapwood").save(tmp_path / "absent" / "model")
