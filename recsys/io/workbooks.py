"""Excel and OpenDocument workbooks."""

import fnmatch
import io
import re
import zipfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, MergedCellsNotSupported

from recsys.errors import InputError
from recsys.io.columns import Selection, quoted
from recsys.io.parts import HEADER_SEARCH, Part, cell_text, damaged, text_table
from recsys.io.settings import TableSettings
from recsys.io.sources import ZIP, Source, unpacking

MAX_CELLS = 50_000_000
_END_BYTES = 1 << 17
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>]*><(?:v|is)>')


def read_workbook(source: Source, selection: Selection, settings: TableSettings) -> Part:
    """The one sheet whose header names the wanted columns."""
    if source.content.startswith(ZIP):
        _check_corners(source)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        sheets = {name: _sheet(workbook, name, source.name) for name in workbook.sheet_names}
    except CalamineError as error:
        raise damaged(source.name, "workbook", error) from None
    tops = {name: _rows(sheet, HEADER_SEARCH) for name, sheet in sheets.items()}
    headers = {name: _header(rows, selection, settings.columns) for name, rows in tops.items() if rows}
    if not headers:
        raise InputError(f"{source.name}: the workbook is empty. Check the export that wrote it.")
    fitting = [name for name, (_, header) in headers.items() if selection.complete(header)]
    if settings.sheet in fitting:
        fitting = [settings.sheet]
    if len(fitting) > 1:
        raise InputError(
            f"{source.name}: each of the sheets {quoted(fitting)} would fit. Choose with --sheet."
        )
    sheet = fitting[0] if fitting else max(headers, key=lambda name: selection.merit(headers[name][1]))
    name, (start, header) = f"{source.name}, sheet {quoted([sheet])}", headers[sheet]
    chosen = selection.choose(header, name)
    rows = _rows(sheets.pop(sheet))
    skipped = sum(any(row) for row in rows[: max(start - 1, 0)])
    lines = range(start + 1, len(rows) + 1)
    return Part(name, text_table(rows[start:], chosen), header, chosen, lines, "row", skipped)


def _check_corners(source: Source) -> None:
    """Calamine fills a sheet's whole rectangle before it tells the size. The first and last cells show it.

    A sheet's own `dimension` will not do: it includes cells that have only a format.
    """
    with unpacking(source.name), zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as xml:
                ends = xml.read(_END_BYTES) + b"".join(deque(iter(partial(xml.read, _END_BYTES), b""), 2))
            if cells := _FILLED_CELL.findall(ends):
                columns = (reduce(lambda total, letter: total * 26 + letter - 64, one, 0) for one, _ in cells)
                _check_cells(f"{source.name}: a sheet", max(columns) * int(cells[-1][1]))


def _check_cells(sheet: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{sheet} spans more than {MAX_CELLS:,} cells. Save it as CSV.")


def _sheet(workbook: CalamineWorkbook, name: str, source: str) -> CalamineSheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end:
        _check_cells(f"{source}: sheet {quoted([name])}", (sheet.end[0] + 1) * (sheet.end[1] + 1))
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
    header = max(candidates, key=selection.merit)
    if len(names) == len(header) and not selection.complete(header):
        return 0, names
    return candidates.index(header) + 1, header
