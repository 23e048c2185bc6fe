"""Rows that are already in memory as a table, so that they are read by the same rules as a file's."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from recsys.data.settings import TableSettings
from recsys.io.parts import Part, cell_text
from recsys.io.tables import Table

_ROW = "\0row"


def table_of(source: str, columns: Mapping[str, Any]) -> Table:
    """`columns` are arrays, lists or pandas series of one length."""
    cells = {name: _column(values) for name, values in columns.items()}
    rows = range(1, len(next(iter(cells.values()))) + 1)
    # A column of numbers keeps a row whose other cells are all empty from being skipped as a blank line.
    cells[_ROW] = pa.nulls(len(rows), pa.int8())
    chosen = {name: place for place, name in enumerate(columns)}
    part = Part(source, pa.table(cells), list(columns), chosen, rows, "row")
    return Table(source, [part], TableSettings(decimal="point"))


def _column(values: Any) -> pa.Array:
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Numbers and text in one column.
        import pandas as pd

        return pa.array(["" if pd.isna(value) else cell_text(value) for value in values], pa.string())
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
