"""Reading one file, in whichever form its content shows: Parquet, a workbook, JSON or delimited text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json
from pydantic_core import from_json
from webencodings import Encoding, decode

from recsys.errors import InputError
from recsys.io.columns import Selection, check_columns, quoted
from recsys.io.delimited import read_delimited
from recsys.io.parts import MAX_ROWS, Part, arrow_part, cell_text, check_rows, damaged
from recsys.io.settings import TableSettings
from recsys.io.sources import ZIP, Source

_SAMPLE_BYTES, _BATCH_ROWS = 1 << 18, 1 << 15
_WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')


def read_part(source: Source, selection: Selection, settings: TableSettings) -> Part:
    if source.content.startswith(b"PAR1"):
        return _read_parquet(source, selection)
    if source.content.startswith(_WORKBOOK):
        from recsys.io.workbooks import read_workbook

        return read_workbook(source, selection, settings)
    if len(source.content) > 2 * MAX_ROWS:
        check_rows(source.name, count_rows(source))
    text = to_utf8(source, settings.encoding, settings.encoding_option)
    if b"\0" in text[:4]:
        raise InputError(
            f"{source.name}: not {settings.encoding} text. Try {settings.encoding_option} utf-16-le."
        )
    if _JSON.match(text) or source.name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return _read_json(source.name, text, selection)
    return read_delimited(source.name, text, selection, settings.columns)


def to_utf8(source: Source, encoding: str, option: str) -> bytes:
    """A byte-order mark wins over `encoding`."""
    try:
        text, used = decode(source.content, Encoding(encoding, codecs.lookup(encoding)), "strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source.name}, line {line:,}: not {encoding} text. Mend the line, save the file as UTF-8, "
            f"or name its encoding, as in {option} cp1252 for Excel's CSV in Western Europe and the Americas."
        ) from None
    return source.content.removeprefix(codecs.BOM_UTF8) if used.name == "utf-8" else str.encode(text)


def _read_parquet(source: Source, selection: Selection) -> Part:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(source.content))
        check_rows(source.name, file.metadata.num_rows)
        header = file.schema_arrow.names
        chosen = selection.choose(header, source.name)
        names = [header[place] for place in chosen.values()]
        part = arrow_part(source.name, file.schema_arrow.empty_table().select(names).columns, header, chosen)
        tables, rows = [part.cells], range(1, file.metadata.num_rows + 1)
        # A small file can repeat a long value millions of times, so each batch is checked as it is unpacked.
        for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            tables.append(arrow_part(source.name, map(batch.column, names), header, chosen).cells)
            replace(part, cells=tables[-1], lines=rows).check_lengths(selection)
            rows = rows[len(batch) :]
    except (pa.ArrowException, OSError) as error:
        raise damaged(source.name, "Parquet file", error) from None
    cells = pa.concat_tables(tables)
    return replace(part, cells=cells, lines=range(1, len(cells) + 1)).rows_only()


def count_rows(source: Source) -> int:
    """Without parsing: a text's lines count as rows, and a form that does not show its rows has none."""
    content = source.content
    if content.startswith(b"PAR1"):
        from pyarrow import parquet

        with suppress(pa.ArrowException, OSError):
            return int(parquet.read_metadata(pa.BufferReader(content)).num_rows)
    elif not content.startswith(_WORKBOOK) and not re.match(rb"\s*\[", content):
        return content.count(b"\n", 0, -1)
    return 0


def _read_json(name: str, text: bytes, selection: Selection) -> Part:
    cells = _json_by_arrow(name, text) or _json_by_python(name, text)
    header = cells.column_names
    chosen = selection.choose(header, name)
    return arrow_part(name, map(cells.column, chosen.values()), header, chosen, "record").rows_only()


def _json_by_arrow(name: str, text: bytes) -> pa.Table | None:
    """Arrow reads lines in which each key keeps one type, 6 times as fast. None for any other file."""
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


def _json_by_python(name: str, text: bytes) -> pa.Table:
    batches = [pa.table({})]
    seen: set[str] = set()
    for records in _records(name, text):
        keys = dict.fromkeys(chain.from_iterable(records))
        check_columns(name, len(seen := seen.union(keys)))
        columns = {key: [cell_text(record.get(key)) for record in records] for key in keys}
        batches.append(pa.table(columns))
    return pa.concat_tables(batches, promote_options="default")


def _records(name: str, text: bytes) -> Iterator[list[dict[str, Any]]]:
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
