"""``export``: a saved model in a form that runs without Python."""

import sys
from pathlib import Path

import sapwood
from sapwood.cli import screen
from sapwood.cli.outputs import check_outputs
from sapwood.data.output import replacing
from sapwood.errors import InputError

_SUFFIXES = {".onnx": "onnx", ".sql": "sql", ".dot": "dot", ".gv": "dot"}


def export(
    path: str, out: str | None, form: str | None, table: str | None, dialect: str | None, keep: list[str] | None
) -> None:
    check_outputs({"--out": out}, [path])
    for_sql = bool(table or dialect or keep)
    form = form or _SUFFIXES.get(Path(out or "").suffix.lower(), "sql" if for_sql else None)
    if form is None:
        raise InputError("Choose a format: --to onnx, sql or dot, or an --out with that suffix.")
    if for_sql and form != "sql":
        raise InputError("--table, --dialect and --keep are for SQL only.")
    if form == "onnx" and out is None:
        raise InputError("An ONNX model needs a file: add --out.")
    model = sapwood.load(path)
    if getattr(model, "has_offset_", False):
        screen.note(
            "This model was fitted with an offset. The export predicts for an offset of 0, or an exposure of 1."
        )
    if form == "onnx":
        content = sapwood.to_onnx(model).SerializeToString()
    elif form == "sql":
        content = f"{sapwood.to_sql(model, table or 'data', dialect or 'duckdb', keep or ())}\n".encode()
    else:
        content = sapwood.to_graphviz(model).encode()
    if out is None:  # as it is: spelling out a level's tab or line break would change the query
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with replacing(out) as draft:
        draft.write_bytes(content)
    screen.note(f"Wrote {out}.")
