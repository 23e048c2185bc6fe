"""The one CSV writer."""

import gzip
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recsys.errors import InputError
from recsys.files import replacing
from recsys.progress import CONTROL

Columns = Mapping[str, Any]
"""Arrays of NumPy or Arrow, or lists, all of one length."""


def write_csv(path: Path, parts: Columns | Iterable[Columns], *, spreadsheet: bool = False) -> None:
    """Write the whole file or none of it, gzipped if its name ends in .gz. The first part gives the header.

    Text is written exactly, for scripts. With `spreadsheet`, it is written for people: with a byte-order
    mark, which Excel needs for UTF-8, and with an apostrophe before text that would run as a formula.
    On a terminal, control characters become spaces.
    """
    with _opened(path) as file:
        _write(file, parts, spreadsheet)


def csv_bytes(columns: Columns) -> bytes:
    """A download for a spreadsheet."""
    _write(file := BytesIO(), columns, spreadsheet=True)
    return file.getvalue()


def _write(file: BufferedIOBase, parts: Columns | Iterable[Columns], spreadsheet: bool) -> None:
    def write(rows: pa.Table | pa.RecordBatch) -> None:
        lines = _lines(rows, spreadsheet)
        file.write(CONTROL.sub(" ", str(lines, "utf-8")).encode() if file.isatty() else lines)

    if spreadsheet:
        file.write("\ufeff".encode())
    for index, part in enumerate([parts] if isinstance(parts, Mapping) else parts):
        table = pa.table(dict(part))
        if index == 0:
            write(pa.table([[name] for name in part], table.column_names))
        for batch in table.to_batches(100_000):
            write(batch)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give the name of a file.")
    # A pipe or a device such as /dev/stdout must not be replaced.
    is_stream = path == Path("/dev/stdout") or (path.exists() and not path.is_file())
    with (
        nullcontext(path) if is_stream else replacing(path.resolve()) as target,
        target.open("ab") as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) if path.suffix == ".gz" else nullcontext(file) as out,
    ):
        yield out


def _lines(rows: pa.Table | pa.RecordBatch, spreadsheet: bool) -> pa.Buffer:
    if spreadsheet:
        rows = pa.table([_defused(column) for column in rows.columns], rows.column_names)
    try:
        return _encode(rows, "none")
    except pa.ArrowInvalid:  # Some value needs quotes, and then Arrow quotes all text.
        return _encode(rows, "needed")


def _encode(rows: pa.Table | pa.RecordBatch, quoting: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    csv.write_csv(rows, sink, csv.WriteOptions(include_header=False, batch_size=8192, quoting_style=quoting))
    return sink.getvalue()


def _defused(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    return pc.replace_substring_regex(column, r"^(\s*[-=+@＝＋－＠]|[\t\r])", r"'\1", max_replacements=1)
