"""Tables that are already in memory: pandas frames, and anything that offers the Arrow interface."""

from contextlib import suppress
from typing import Any, Protocol

import pyarrow as pa

from recsys.errors import InputError
from recsys.io.columns import Selection
from recsys.io.parts import Part, arrow_part, cell_text, check_rows


class Frame(Protocol):
    """A DataFrame of pandas or Polars, an Arrow table or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def columns_of(name: str, frame: Frame) -> list[tuple[str, Any]]:
    """Each heading and its values. The named levels of a pandas index count as columns."""
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        columns: list[tuple[object, Any]] = list(frame.items())
        levels = (frame.index.get_level_values(level) for level in range(frame.index.nlevels))
        columns += [(one.name, one) for one in levels if one.name not in (None, *frame.columns)]
    else:
        try:
            table = pa.RecordBatchReader.from_stream(frame).read_all()
        except (TypeError, pa.ArrowInvalid):
            raise InputError(
                f"{name}: the type {type(frame).__name__} is not a table. Give a DataFrame or a path."
            ) from None
        columns = list(zip(table.column_names, table.columns, strict=True))
    return [(str(heading).strip(), values) for heading, values in columns]


def read_frame(name: str, frame: Frame, selection: Selection) -> Part:
    columns = columns_of(name, frame)
    header = [heading for heading, _ in columns]
    chosen = selection.choose(header, name)
    check_rows(name, len(columns[0][1]) if columns else 0)
    return arrow_part(
        name, (arrow_column(columns[at][1]) for at in chosen.values()), header, chosen
    ).rows_only()


def arrow_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """A column that has no one type becomes text, as it would in a CSV file."""
    import pandas as pd

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    with suppress(pa.ArrowException, TypeError, OverflowError):
        # Arrow would guess the type of Python objects from the first ones, and convert the others to it.
        kind = pa.string() if getattr(values, "dtype", None) == "object" else None
        column = pa.array(values, kind, from_pandas=True)
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
    series = pd.Series(values, dtype=object)
    return pa.array(map(cell_text, series.where(series.notna(), None)), pa.string())
