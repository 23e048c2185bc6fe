"""JSON Lines, or one JSON array of objects."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json
from pydantic_core import from_json

from recsys.errors import InputError
from recsys.io.columns import Selection, check_columns, quoted
from recsys.io.parts import Part, cell_text

_SAMPLE_BYTES = 1 << 18


def read_records(name: str, text: bytes, selection: Selection) -> Part:
    """`text` is UTF-8."""
    cells = _read_regular(name, text) or _read_any(name, text)
    header = cells.column_names
    chosen = selection.choose(header, name)
    cells = cells.select(list(chosen.values())).rename_columns(list(chosen))
    return Part(name, cells, header, chosen, range(1, len(cells) + 1), "record")


def _read_regular(name: str, text: bytes) -> pa.Table | None:
    """Arrow reads lines in which each key keeps one type, far faster. None for any other file."""
    if not text.startswith(b"{"):
        return None
    try:
        first, *more = map(from_json, filter(bytes.strip, io.BytesIO(text).readlines(_SAMPLE_BYTES)))
        # Arrow would make a whole column for each of any number of keys.
        check_columns(name, len(set(first).union(*more)))
        # Left to itself, Arrow would turn text that looks like a date into one, and drop its zone.
        schema = pa.schema([(key, pa.string()) for key, value in first.items() if isinstance(value, str)])
        cells = arrow_json.read_json(pa.BufferReader(text), None, arrow_json.ParseOptions(schema))
    except InputError:
        raise
    except (ValueError, TypeError, pa.ArrowException):
        return None
    for column in cells.columns:
        is_rounded = column.type == pa.float64() and pc.max(pc.abs(column)).as_py() >= 2**53
        if is_rounded or pa.types.is_temporal(column.type):
            return None
    return cells.select([*first, *(key for key in cells.column_names if key not in first)])


def _read_any(name: str, text: bytes) -> pa.Table:
    batches = [pa.table({})]
    seen: set[str] = set()
    for records in _batches(name, text):
        keys = dict.fromkeys(chain.from_iterable(records))
        check_columns(name, len(seen := seen.union(keys)))
        columns = {key: [cell_text(record.get(key)) for record in records] for key in keys}
        batches.append(pa.table(columns))
    return pa.concat_tables(batches, promote_options="default")


def _batches(name: str, text: bytes) -> Iterator[list[dict[str, Any]]]:
    is_array = re.match(rb"\s*\[", text)
    lines = enumerate([text] if is_array else io.BytesIO(text), 1)
    while batch := list(islice(lines, 20_000)):
        records = []
        for number, line in batch:
            try:
                # Unlike orjson, this parser takes the NaN that Python writes, and keeps long integers exact.
                if is_array:
                    records = from_json(line, cache_strings="keys")
                elif not line.isspace():
                    records.append(from_json(line, cache_strings="keys"))
            except ValueError as error:
                reason = str(error) if is_array else str(error).replace("line 1", f"line {number:,}")
                raise InputError(
                    f"{name}: not valid JSON ({reason}). Write one object on each line, or one array of them."
                ) from None
        if strays := [record for record in records if type(record) is not dict]:
            raise InputError(f"{name}: the record {quoted(strays[:1])} is not a JSON object. Remove it.")
        yield records
