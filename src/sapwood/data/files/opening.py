"""From a path to a source. The first bytes tell the format, so pipes and misnamed files work too."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from sapwood.data.files.delimited import Delimited
from sapwood.data.files.parquet import Parquet
from sapwood.data.files.records import Records
from sapwood.data.files.source import MAX_COLUMNS, FilePath, ReadOptions, Source
from sapwood.data.files.workbook import Workbook
from sapwood.errors import InputError

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_BAD_ARCHIVE = (EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def open_source(path: FilePath, options: ReadOptions) -> Iterator[Source]:
    """Open a table. Whatever goes wrong while the block reads it becomes an error that names the file."""
    name = "standard input" if path == "-" else str(path)
    try:
        with _rereadable(path) as file:
            source = _source(file, options)
            if len(source.names) > MAX_COLUMNS:
                raise InputError(f"It has {len(source.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
            source.markers, source.gap_words = options.missing or (), {}
            yield source
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from error.__cause__
    except UnicodeError as error:
        raise InputError(f"Cannot read {name}. {_encoding_advice(error, options)}") from error
    except (OSError, pa.ArrowException, *_BAD_ARCHIVE) as error:
        cause = getattr(error, "strerror", None) or f"It is damaged or cut short: {error}"
        raise InputError(f"Cannot read {name}. {cause.rstrip('.')}.") from error


def _encoding_advice(error: UnicodeError, options: ReadOptions) -> str:
    return (
        f"{getattr(error, '__notes__', ['The file'])[0]} is not {options.encoding or 'UTF-8'} text. "
        "Give its encoding with --encoding (encoding= in Python), such as cp1252 or utf-16."
    )


@contextmanager
def _rereadable(path: FilePath) -> Iterator[Path]:
    """Yield the file itself, or a temporary copy of what a pipe delivers."""
    file = Path(path).expanduser() if str(path).startswith("~/") else Path(path)
    if not str(path):
        raise InputError("The path is empty.")
    if path != "-" and (file.is_file() or file.is_dir()):
        yield file
        return
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if path == "-" else stack.enter_context(file.open("rb"))
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sapwood-"))) / "table"
        with copy.open("wb") as written:
            shutil.copyfileobj(pipe, written)
        yield copy


def _source(file: Path, options: ReadOptions) -> Source:
    start = b"" if file.is_dir() else _first_bytes(file)
    if start.startswith(_OLD_OFFICE) or file.suffix.lower() in (".ods", ".xlsb"):
        raise InputError("Save this workbook as .xlsx without a password, or as CSV.")
    if start.startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return Workbook(file, options.sheet)
    if options.sheet is not None:
        raise InputError("A sheet was given, but this is not a workbook.")
    if file.is_dir() or start.startswith(b"PAR1") or file.suffix.lower() == ".parquet":
        return Parquet(file)
    opener = partial(_utf8_stream, file, options.encoding or "utf-8")
    with opener() as stream:
        is_json = _JSON_START.match(stream.read(1024))
    if is_json or file.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return Records(opener)
    return Delimited(opener)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(10)


@contextmanager
def _utf8_stream(file: Path, encoding: str) -> Iterator[IO[bytes]]:
    """Yield the file's text, unpacked, as UTF-8 without a byte-order mark."""
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}.") from None
    with _unpacked(file) as raw:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"  # then Arrow would only copy it
        text = raw if is_utf8 else pa.transcoding_input_stream(pa.PythonFile(raw, "r"), encoding, "utf-8")
        stream = io.BufferedReader(text)
        if stream.peek(3).startswith(codecs.BOM_UTF8):
            stream.read(3)
        yield stream


def _unpacked(file: Path) -> Any:
    start = _first_bytes(file)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(file.open("rb"), "zstd")
    if start.startswith(_ZIP):
        return _only_member(file)
    return file.open("rb", buffering=0)


def _only_member(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise InputError(f"The archive holds {len(members)} files. Unpack it and name one of them.")
        try:
            return archive.open(members[0])
        except RuntimeError as error:
            raise InputError("The archive is encrypted or packed in an unusual way. Unpack it.") from error
