"""One file's share of a table, and the step from Python values to Arrow columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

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


def cell_text(value: object) -> str:
    """A workbook's or a JSON value as it would stand in a CSV file: the number 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        # Past 2^53 digits are lost, and the exponent shows it.
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16e}"
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value).decode()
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
