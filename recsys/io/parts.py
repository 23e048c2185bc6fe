"""One file's share of a table, and the step from Python values to Arrow columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from recsys.arrays import Bools
from recsys.errors import InputError

MAX_ROWS = 200_000_000
HEADER_SEARCH = 50
"""The header is among a file's first so many rows."""


@dataclass(frozen=True)
class Part:
    source: str
    cells: pa.Table
    """The chosen columns, under their keys."""
    header: Sequence[str]
    chosen: dict[str, int]
    """Each key's place in the header."""
    lines: Sequence[int]
    """Where each row is in the file, from 1."""
    unit: str = "line"
    skipped: int = 0
    """Titles and notes above the header."""

    def where(self, keep: Bools) -> "Part":
        if keep.all():
            return self
        lines = np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else self.lines
        return replace(self, cells=self.cells.filter(keep), lines=np.asarray(lines)[keep].data)


def arrow_part(
    source: str, columns: Sequence[Any], header: Sequence[str], chosen: dict[str, int], unit: str = "row"
) -> Part:
    """From the chosen Arrow columns. Every kind of text, and categories of text, become `string`."""
    cells = pa.table(list(map(_plain_type, columns)), list(chosen))
    return Part(source, cells, header, chosen, range(1, len(cells) + 1), unit)


def _plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_coded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if is_coded else column.type
    if kind in (pa.large_string(), pa.string_view(), pa.null()):
        kind = pa.string()
    # Arrow cannot decode a dictionary of string views, which is how Polars gives its categories.
    return (column.cast(pa.dictionary(column.type.index_type, kind)) if is_coded else column).cast(kind)


def cell_text(value: object) -> str:
    """A workbook's or a JSON value as it would stand in a CSV file: the number 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "M":
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        # Past 2^53 digits are lost, and the exponent shows it.
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16e}"
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, bool | list | tuple | dict):
        return orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode()
    return "" if value is None or value != value else str(value)


def text_table(rows: Iterable[Sequence[str]], chosen: dict[str, int]) -> pa.Table:
    """In batches, so that few Python strings exist at a time."""
    schema = pa.schema([(key, pa.string()) for key in chosen])
    rows, batches = iter(rows), []
    while batch := list(islice(rows, 20_000)):
        batches.append(pa.record_batch([[row[place] for row in batch] for place in chosen.values()], schema))
    return pa.Table.from_batches(batches, schema)


def damaged(name: str, form: str, error: Exception) -> InputError:
    return InputError(f"{name}: not a readable {form} ({str(error).strip().rstrip('.')}). Export it again.")
