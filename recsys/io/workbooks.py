"""Excel and OpenDocument workbooks."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import IO
from xml.parsers import expat

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, MergedCellsNotSupported

from recsys.errors import InputError
from recsys.io.columns import Selection, check_columns, quoted
from recsys.io.parts import HEADER_SEARCH, Part, cell_text, damaged, text_table
from recsys.io.settings import TableSettings
from recsys.io.sources import ZIP, Source, unpacking

MAX_CELLS = 50_000_000
_CHUNK_BYTES, _END_BYTES = 1 << 20, 1 << 15
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>]*><(?:v|is|f)\b')
_WIDE_CELL = re.compile(_FILLED_CELL.pattern.replace(b"{1,3}", b"{2,3}"))


def read_workbook(source: Source, selection: Selection, settings: TableSettings) -> Part:
    """The one sheet whose header names the wanted columns."""
    try:
        if source.content.startswith(ZIP):
            _check_spans(source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        sheets = {name: _sheet(workbook, name, source.name) for name in workbook.sheet_names}
    except InputError:
        raise
    except (CalamineError, expat.ExpatError, ValueError) as error:
        raise damaged(source.name, "workbook", error) from None
    tops = {name: _rows(sheet, HEADER_SEARCH) for name, sheet in sheets.items()}
    headers = {name: _header(rows, selection, settings.columns) for name, rows in tops.items() if rows}
    if not headers:
        raise InputError(f"{source.name}: the workbook is empty. Check the export that wrote it.")
    fitting = [name for name, (_, header) in headers.items() if selection.complete(header)]
    if settings.sheet and settings.sheet in (fitting or headers):
        fitting = [settings.sheet]
    if len(fitting) > 1:
        raise InputError(
            f"{source.name}: each of the sheets {quoted(fitting)} would fit. Choose with --sheet."
        )
    sheet = fitting[0] if fitting else max(headers, key=lambda name: selection.rank(headers[name][1]))
    name, (start, header) = f"{source.name}, sheet {quoted([sheet])}", headers[sheet]
    chosen = selection.choose(header, name)
    rows = _rows(sheets.pop(sheet))
    skipped = sum(any(row) for row in rows[: max(start - 1, 0)])
    lines = range(start + 1, len(rows) + 1)
    return Part(name, text_table(rows[start:], chosen), header, chosen, lines, "row").rows_only(skipped)


def _check_spans(source: Source) -> None:
    """Calamine fills a sheet's whole rectangle before it tells the size, so the XML is measured first."""
    with unpacking(source.name), zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        for name in archive.namelist():
            if name == "content.xml" or fnmatch.fnmatch(name, "xl/worksheets/*.xml"):
                with archive.open(name) as xml:
                    measure = _measure_ods if name == "content.xml" else _measure_xlsx
                    measure(xml, partial(_check_span, f"{source.name}: a sheet"))


def _measure_xlsx(xml: IO[bytes], check: Callable[[int, int], None]) -> None:
    """A sheet's own `dimension` will not do: it includes cells that have only a format."""
    columns = 0
    while chunk := xml.read(_CHUNK_BYTES):
        # Columns from AA on are sought everywhere. The others, and the last row, show at the chunk's end.
        cells = _WIDE_CELL.findall(chunk) + _FILLED_CELL.findall(chunk, max(len(chunk) - _END_BYTES, 0))
        for letters in {letters for letters, _ in cells}:
            columns = max(columns, reduce(lambda total, letter: total * 26 + letter - 64, letters, 0))
        check(int(cells[-1][1]) if cells else 0, columns)


def _measure_ods(xml: IO[bytes], check: Callable[[int, int], None]) -> None:
    """One element can stand for millions of equal rows or cells."""
    row = column = columns = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, columns
        if tag == "table:table":
            row = columns = 0
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag.endswith("table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes or "table:formula" in attributes:
                check(row, columns := max(columns, column))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(xml)


def _check_span(sheet: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(f"{sheet} spans more than {MAX_CELLS:,} cells. Save it as CSV.")
    check_columns(sheet, columns)


def _sheet(workbook: CalamineWorkbook, name: str, source: str) -> CalamineSheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end:
        _check_span(f"{source}: sheet {quoted([name])}", sheet.end[0] + 1, sheet.end[1] + 1)
    return sheet


def _rows(sheet: CalamineSheet, most: int | None = None) -> list[list[str]]:
    """As they would stand in a CSV file, and with a cell that is merged down several rows in each of them."""
    rows = [
        [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row]
        for row in sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    ]
    with suppress(MergedCellsNotSupported):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _header(rows: list[list[str]], selection: Selection, names: Sequence[str]) -> tuple[int, Sequence[str]]:
    """The index of the first row of data, and the column names."""
    candidates = [[cell.strip() for cell in row] for row in rows]
    header = max(candidates, key=selection.rank)
    if len(names) == len(header) and not selection.complete(header):
        return 0, names
    return candidates.index(header) + 1, header
