"""Tables in files: reading them as people save them, and writing predictions.

A *source* (``delimited``, ``workbook``, ``records``, ``parquet``) splits a file into blocks of cells and
guesses no types. ``kinds`` alone decides what a column is, with the parsers in ``numbers``, ``dates`` and
``levels``. ``table`` reads a whole file that way; ``batches`` reads a long one for a fitted model.
"""

from sapwood.data.files.batches import read_batches
from sapwood.data.files.names import match_name
from sapwood.data.files.source import ReadOptions
from sapwood.data.files.table import read_table, read_with_notes
from sapwood.data.files.writing import check_output, write_batches

__all__ = [
    "ReadOptions",
    "check_output",
    "match_name",
    "read_batches",
    "read_table",
    "read_with_notes",
    "write_batches",
]
