"""The rows of one file or frame, and how any cell becomes text."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools
from recsys.errors import InputError
from recsys.io.columns import Selection, quoted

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
    skipped: Counter[str] = field(default_factory=Counter)
    """How many lines were not rows, by the reason."""

    def where(self, keep: Bools) -> "Part":
        if keep.all():
            return self
        lines = np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else self.lines
        return replace(self, cells=self.cells.filter(keep), lines=np.asarray(lines)[keep].data)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]:,}"

    def check_lengths(self, selection: Selection) -> None:
        for column in selection.wanted:
            limit, cells = column.max_length, self.cells[column.key] if column.key in self.chosen else None
            if limit and cells and cells.type == pa.string() and _longest(cells) > limit:
                row = pc.index(
                    pc.greater(pc.utf8_length(pc.utf8_trim_whitespace(cells)), limit), True
                ).as_py()
                if row >= 0:
                    raise InputError(
                        f"{self.place(row)}: {quoted([cells[row]])} in column "
                        f'"{self.header[self.chosen[column.key]]}" is longer than the limit of {limit} '
                        "characters. Check the column."
                    )

    def rows_only(self, titles: int = 0) -> "Part":
        """Without blank rows, or the headers that joining files with `cat` leaves among the rows."""
        blank = self._all_cells(_is_blank)
        header = self._all_cells(_is_heading)
        # A rule, or a row of units in which a dash stands for none. Further down, dashes are missing values.
        rule = np.zeros_like(blank)
        rule[:1] = replace(self, cells=self.cells[:1])._all_cells(_is_dashes) & ~blank[:1]
        skipped = {
            "lines above the header, skipped": titles,
            "rows that are empty in every column read, skipped": int(blank.sum()),
            "repeats of the header, skipped": int(header.sum()),
            "rows of dashes under the header, skipped": int(rule.sum()),
        }
        return replace(self.where(~(blank | header | rule)), skipped=Counter(skipped))

    def _all_cells(self, test: Callable[[pa.ChunkedArray, str], Bools | bool]) -> Bools:
        """The rows in which every cell passes a test, which also gets the column's heading."""
        found = np.ones(len(self.cells), bool)
        for key in sorted(
            self.chosen, key=lambda key: self.cells[key].type == pa.string()
        ):  # Cheapest first.
            if found.any():
                found &= test(self.cells[key], self.header[self.chosen[key]])
        return found


def _longest(text: pa.ChunkedArray) -> int:
    return pc.max(pc.binary_length(text)).as_py() or 0


def _is_blank(column: pa.ChunkedArray, _: str) -> Bools:
    if column.type != pa.string():
        return flags(column.is_null(nan_is_null=True))
    return flags(pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)).fill_null(True))


def _is_heading(column: pa.ChunkedArray, name: str) -> Bools | bool:
    return column.type == pa.string() and flags(pc.is_in(column, pa.array([name, f"\ufeff{name}"])))


def _is_dashes(column: pa.ChunkedArray, _: str) -> Bools | bool:
    return column.type == pa.string() and matches(column.fill_null(""), r"^[-–—=\s]*$")


def arrow_part(
    source: str, columns: Iterable[Any], header: Sequence[str], chosen: dict[str, int], unit: str = "row"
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


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A null is the empty string."""
    # Arrow would write the id 10000000000.0 as 1e+10 and the decimal 11 as 11.00, and cannot write lists.
    if not is_fractional(column.type) and not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = column.cast(pa.string())
            return text.fill_null("") if text.null_count else text
    return pa.chunked_array([pa.array(map(cell_text, column.to_pylist()), pa.string())])


def cell_text(value: object) -> str:
    """A Python value as it would stand in a CSV file: the number 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "M":
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        # Past 2^53 digits are lost, and the exponent shows it.
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16e}"
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))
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


def is_fractional(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def flags(mask: pa.Array | pa.ChunkedArray) -> Bools:
    return np.asarray(mask, bool)


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name}: more than {MAX_ROWS:,} rows, which is the limit. Keep the newest ones.")


def damaged(name: str, form: str, error: Exception) -> InputError:
    return InputError(f"{name}: not a readable {form} ({str(error).strip().rstrip('.')}). Export it again.")
