"""A fuzzer of the model file. ``python tests/model_file/mutations.py 100000`` runs it at length.

Each input is a saved model with a few changes to its JSON, its arrays or its bytes, zipped again with right checksums.
"""

import faulthandler
import io
import json
import random
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import sapwood

SAVED = Path(__file__).parent / "format_1"
NUMBERS = [0, 1, -1, 2, 3, 31, 32, 53, 64, 255, 256, 2**31 - 1, 2**32 - 1, 2**53, 2**63 - 1, -(2**63)]
FLOATS = [*map(float, NUMBERS), 0.5, -0.5, 1e-320, 1e308, -1e308, np.nan, np.inf, -np.inf]
WORDS = ["", "x", "auto", "category", "ordered", "datetime", "duration", "ignored", "log", "shares", "logit", "UTC"]
VALUES = [*NUMBERS, *FLOATS, *WORDS, 10**40, None, True, [], [[]], [1, "a"], {}, {"$objects": [1]}, {"$float": "nan"}]
TYPES = ["f8", "f4", ">f8", "i8", "u4", "u1", "?", "c16", "U3", "M8[s]", "O"]


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(entries, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return path


def change_document(text, rng):
    document = json.loads(text)
    holder, key = document, rng.choice([*document, "schema", "schema", "fitted", "fitted", "model"])
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
        holder = holder[key]
        key = rng.choice(list(holder)) if isinstance(holder, dict) else rng.randrange(len(holder))
    other = rng.choice(list(holder)) if isinstance(holder, dict) else rng.randrange(len(holder))
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key], holder[other] = holder[other], holder[key]
        case _:
            holder[key] = rng.choice(VALUES)
    return json.dumps(document).encode()


def change_array(content, rng):
    array = np.load(io.BytesIO(content))
    cells = (array[rng.choice(array.dtype.names)] if array.dtype.names else array).reshape(-1)
    at, other = (rng.choice([0, -1, *rng.choices(range(cells.size), k=6)]) for _ in range(2))
    match rng.randrange(12):
        case 0:
            array = rng.choice([array[:0], array[:-1], array[::-1], array[None], array[0], array.T, array.repeat(2)])
        case 1:
            array = array.astype(rng.choice(TYPES))
        case 2:
            cells[at], cells[other] = cells[other], cells[at]
        case 3 | 4:
            cells[at] = cells[at] + np.array(rng.choice([1, -1, 32, -32])).astype(cells.dtype)
        case 5 | 6:
            cells[at] = int(cells[at]) ^ 1 << rng.randrange(8)
        case way:
            cells[slice(None) if way == 7 else at] = np.array(rng.choice(FLOATS)).astype(cells.dtype)
    np.save(changed := io.BytesIO(), array)
    return changed.getvalue()


def change_bytes(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + (rng.randbytes(1) + content[at + 1 :] if rng.random() < 0.8 else b"")


def write_mutant(entries, rng, path):
    entries, changes = dict(entries), rng.choice([1, 1, 1, 2, 4])
    while changes:
        name = rng.choice([*entries, *["model.json", "model.trees.nodes.npy"] * 8])
        change = change_bytes if rng.random() < 0.05 else change_document if name == "model.json" else change_array
        with suppress(Exception):  # this change does not suit this entry, so try another
            entries[name] = change(entries[name], rng)
            changes -= 1
    pack(entries, path)
    if rng.random() < 0.03:
        path.write_bytes(change_bytes(path.read_bytes(), rng))


def use(model, X):
    """Call what a user would. A column that the file has renamed or retyped is rightly refused."""
    model.summary(), model.nodes(), model.feature_importances_
    with suppress(sapwood.InputError):
        model.predict(X[:3]), model.predict(X)
        model.recognise(X, np.repeat(getattr(model, "classes_", [0])[0], len(X)))
        if hasattr(model, "predict_quantiles"):
            model.predict_quantiles(X[:40], [0.1, 1])
        if hasattr(model, "predict_interval"):
            model.predict_interval(X[:40], 0.8)


def fuzz(seeds, path):
    """Yield each seed with its outcome. Any error but ``InputError`` is a fault."""
    originals = [unpack(file) for file in sorted(SAVED.parent.glob("format_*/*.sapwood"))]
    rows = pq.read_table(SAVED / "rows.parquet")
    X = rows.take(np.arange(600) % len(rows))  # enough rows for every way of predicting
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            write_mutant(originals[seed % len(originals)], random.Random(seed), path)
            outcome = try_file(path, X)
        yield seed, outcome


def try_file(path, X):
    try:
        model = sapwood.load(path)
    except sapwood.InputError:
        return "refused"
    try:
        use(model, X)
    except Exception:
        return "FAULT " + traceback.format_exc(limit=-2)
    return "used"


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed, outcome in fuzz(range(*map(int, sys.argv[1:])), Path(folder, "model")):
            faulthandler.dump_traceback_later(60, exit=True)  # long enough to compile a kernel
            outcomes[outcome.split()[0]] += 1
            if outcome.startswith("FAULT"):
                print(seed, outcome, flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["FAULT"] > 0)
