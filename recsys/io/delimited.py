"""CSV and its relatives."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import csv as arrow_csv

from recsys.errors import InputError
from recsys.io.columns import MAX_COLUMNS, Selection, quoted
from recsys.io.parts import HEADER_SEARCH, Part, text_table

SEPARATORS = ",;\t| "
ROW_NAME = "row_name"
_LINE = re.compile(rb"([^\r\n]*)(?:\r*\n|\r|\Z)")
_FOOTER = re.compile(rb"(?<=\n)\(\d+ rows?( affected)?\)\s*\Z")
_RULE = re.compile(r"\s*|[-+=| ]*--[-+=| ]*")
"""A database's shell prints a count under its table, and rules such as ----+----."""
_MAX_HEADER_BYTES = 500 * MAX_COLUMNS


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Sequence[str]
    start: int
    """The offset of the first byte after the header."""
    first_line: int
    skipped: int


def read_delimited(name: str, text: bytes, selection: Selection, names: Sequence[str]) -> Part:
    """`text` is UTF-8. `names` are the columns of a file that has no header."""
    if footer := _FOOTER.search(text, max(len(text) - 100, 0)):
        text = text[: footer.start()]
    layout = _find_layout(name, text, selection, names)
    chosen = selection.choose(layout.header, name)
    cells = _read_regular(text, layout, chosen)
    lines: Sequence[int]
    if cells is None:
        lines = array("q")
        cells = text_table(_rows(name, text, layout, lines), chosen)
    else:
        lines = range(layout.first_line, layout.first_line + len(cells))
    return Part(name, cells, layout.header, chosen, lines).rows_only(layout.skipped)


def _find_layout(name: str, text: bytes, selection: Selection, names: Sequence[str]) -> _Layout:
    """The header is the line that, split at one of the usual separators, names the most wanted columns."""
    headed: list[_Layout] = []
    headless: list[_Layout] = []
    skipped = 0
    for number, match in zip(range(1, HEADER_SEARCH + 1), _LINE.finditer(text), strict=False):
        line = match[1]
        if not line.strip(SEPARATORS.encode()):
            continue
        for separator in [one for one in SEPARATORS if one.encode() in line] or ",":
            cells = _cells(line, separator)
            headed.append(_Layout(separator, cells, match.end(), number + 1, skipped))
            if len(cells) == len(names):
                headless.append(_Layout(separator, names, match.start(), number, skipped))
        skipped += 1
    if not headed:
        raise InputError(f"{name}: the file is empty. Check the export that wrote it.")
    best = max(headed, key=lambda layout: _rank(layout, selection))
    if not names or selection.complete(best.header):
        return _with_row_names(best, text)
    if not headless:
        raise InputError(
            f"{name}: --columns gives {len(names)} names, and no row has that many. List them all."
        )
    return min(headless, key=lambda layout: layout.separator == " ")


def _rank(layout: _Layout, selection: Selection) -> tuple[int, ...]:
    complete, fit, width = selection.rank(layout.header)
    # Split at spaces, a title such as "Enrolments by user and course" names columns too, so it ranks lower.
    separated = layout.separator != " " and len(layout.header) > 1
    return separated and fit > 0, complete, fit, separated * width


def _with_row_names(layout: _Layout, text: bytes) -> _Layout:
    """R's tables and CelebA's attributes leave the first column out of a header that has spaces between."""
    row = next(_LINE.finditer(text, layout.start))[1]
    if layout.separator == " " and len(_cells(row, " ")) == len(layout.header) + 1:
        return replace(layout, header=[ROW_NAME, *layout.header])
    return layout


def _cells(line: bytes, separator: str) -> list[str]:
    text = line[:_MAX_HEADER_BYTES].decode(errors="ignore").strip(" ")
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A cell this long is no name.
        return [""]
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _read_regular(text: bytes, layout: _Layout, chosen: dict[str, int]) -> pa.Table | None:
    """Arrow reads a file in which each line is one whole row, 7 times as fast. None for any other file."""
    quotes = text.find(b'"', layout.start) >= 0
    if layout.separator == " " or (quotes and f'{layout.separator} "'.encode() in text):
        return None
    places = [str(place) for place in chosen.values()]
    try:
        cells = arrow_csv.read_csv(
            pa.py_buffer(text)[layout.start :],
            # Threads save a tenth of a second for each 100 MB at best, and take a fifth more memory.
            arrow_csv.ReadOptions(column_names=list(map(str, range(len(layout.header)))), use_threads=False),
            arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()), include_columns=places, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an unclosed quote swallow the lines after it.
    if quotes and len(cells) != text.count(b"\n", layout.start) + (not text.endswith(b"\n")):
        return None
    return cells.rename_columns(list(chosen))


def _rows(name: str, text: bytes, layout: _Layout, lines: "array[int]") -> Iterator[list[str]]:
    """Every row. Its line number goes into `lines`."""
    stream = io.BytesIO(text)
    stream.seek(layout.start)
    decoded = io.TextIOWrapper(stream, "utf-8", newline="")
    reader = csv.reader(decoded, delimiter=layout.separator, skipinitialspace=True, strict=True)
    width = len(layout.header)
    named = max((place + 1 for place, column in enumerate(layout.header) if column), default=1)
    line = layout.first_line
    try:
        for row in reader:
            if len(row) != width:
                if _RULE.fullmatch("".join(row)):
                    row = [""] * width
                elif len(row) < named or "".join(row[width:]).strip():
                    cause = f" A value that holds {layout.separator!r} needs quotes." * (len(row) > width)
                    raise InputError(
                        f"{name}, line {line:,}: {len(row)} fields, and the header has {named}. Mend or "
                        f"remove the line, which starts with {quoted(row[:1])}.{cause}"
                    )
            lines.append(line)
            yield row
            line = layout.first_line + reader.line_num
    except csv.Error as error:
        too_long = f", or a value has more than {csv.field_size_limit():,} characters" * (
            "limit" in str(error)
        )
        raise InputError(
            f'{name}, line {line:,}: a quote does not close{too_long}. Inside a value, write " as "".'
        ) from None
