"""Reading one file, in whichever form its content shows: Parquet, a workbook, JSON or delimited text."""

import codecs
import re
from contextlib import suppress

import pyarrow as pa
from webencodings import Encoding, decode

from recsys.errors import InputError
from recsys.io.columns import Selection
from recsys.io.delimited import read_delimited
from recsys.io.parts import MAX_ROWS, Part, arrow_part, damaged
from recsys.io.records import read_records
from recsys.io.settings import TableSettings
from recsys.io.sources import ZIP, Source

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
    text = to_utf8(source, settings.encoding)
    if b"\0" in text[:4]:
        raise InputError(f"{source.name}: not {settings.encoding} text. Try --encoding utf-16-le.")
    if _JSON.match(text) or source.name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return read_records(source.name, text, selection)
    return read_delimited(source.name, text, selection, settings.columns)


def to_utf8(source: Source, encoding: str) -> bytes:
    """A byte-order mark wins over `encoding`."""
    try:
        text: str = decode(source.content, Encoding(encoding, codecs.lookup(encoding)), "strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source.name}, line {line:,}: not {encoding} text. Mend the line, or save the file as UTF-8. "
            "If all the files share another encoding, name it: --encoding cp1252 is a Western Excel's."
        ) from None
    return text.encode()


def _read_parquet(source: Source, selection: Selection) -> Part:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(source.content))
        check_rows(source.name, file.metadata.num_rows)
        header = file.schema_arrow.names
        chosen = selection.choose(header, source.name)
        cells = file.read([header[place] for place in chosen.values()])
    except (pa.ArrowException, OSError) as error:
        raise damaged(source.name, "Parquet file", error) from None
    return arrow_part(source.name, cells.columns, header, chosen)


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


def check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name}: more than {MAX_ROWS:,} rows, which is the limit. Keep the newest ones.")
