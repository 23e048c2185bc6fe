"""The one table reader: any usual form of file, or a folder or glob of them, with every cell as text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools, Ints
from recsys.errors import InputError
from recsys.io.columns import Column, Selection, quoted
from recsys.io.distinct import distinct, in_order
from recsys.io.formats import check_rows, count_rows, read_part
from recsys.io.frames import Frame, arrow_column, read_frame
from recsys.io.parts import MAX_ROWS, Part, arrow_part, cell_text
from recsys.io.settings import TableSettings
from recsys.io.sources import sources
from recsys.progress import log


class Table:
    """Rows in file order, without the blank ones. A column that one of the files lacks is empty there."""

    def __init__(
        self, source: str, parts: Sequence[Part], settings: TableSettings, *, every_row: bool = False
    ) -> None:
        self.source = source
        self.settings = settings
        self.counts: Counter[str] = Counter()
        """The lines that are no rows, by a phrase for people."""
        self.parts = [part if every_row else self._rows_only(part) for part in parts]
        self.names = list(dict.fromkeys(key for part in parts for key in part.chosen))
        self._starts = _starts(self.parts)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def where(self, keep: Bools) -> "Table":
        """Some of the rows, each still knowing its place in its file."""
        some = copy(self)
        some.parts = list(map(Part.where, self.parts, np.split(keep, self._starts[1:-1])))
        some._starts = _starts(some.parts)
        return some

    def typed(self, name: str) -> pa.ChunkedArray | None:
        """The column as Parquet stores it, if every file gives it one type other than text."""
        types = {part.cells[name].type if name in part.chosen else pa.string() for part in self.parts}
        if len(types) > 1 or types == {pa.string()}:
            return None
        return pa.chunked_array([chunk for part in self.parts for chunk in part.cells[name].chunks], *types)

    def text(self, name: str) -> pa.ChunkedArray:
        """Without surrounding spaces. An absent value is the empty string."""
        pairs = ((chunk, pc.utf8_trim_whitespace(chunk)) for chunk in self._untrimmed(name).chunks)
        # Most chunks lose nothing, and their copies need not be kept.
        return pa.chunked_array([old if new.equals(old) else new for old, new in pairs], pa.string())

    def codes(self, name: str) -> tuple[Ints, list[str]]:
        """Each row's index into the column's distinct values, which are sorted."""
        codes, values = self._encode(name)
        return codes, values.to_pylist()

    def ids(self, name: str, max_length: int) -> tuple[Ints, list[str]]:
        """As `codes`, once it is clear that no id is too long, or was damaged on its way into the file."""
        codes, values = self._encode(name)
        faults = {
            f"is longer than an id's limit of {max_length}. Check the column.": (
                pc.greater(pc.utf8_length(values), max_length)
            ),
            "is an id that lost digits as a number. Export ids as text.": (
                pc.match_substring_regex(values, r"^\d([.,]\d+)?[eE]\+\d+$")
            ),
            "is an id that runs over several lines. Check its quotes.": pc.match_substring(values, "\n"),
        }
        for complaint, bad in faults.items():
            if pc.any(bad).as_py():
                self.refuse(flags(bad)[codes], name, complaint)
        if pc.any(pc.ends_with(values, ".0")).as_py():
            codes, values = self._without_points(name, codes, values)
        return codes, values.to_pylist()

    def heading(self, name: str) -> str:
        """What the file calls the column."""
        return next(part.header[part.chosen[name]] for part in self.parts if name in part.chosen)

    def unused(self) -> list[str]:
        """The files' named columns that were not read."""
        names = (
            name
            for part in self.parts
            for at, name in enumerate(part.header)
            if at not in part.chosen.values()
        )
        return list(dict.fromkeys(filter(None, names)))

    def place(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        part = self.parts[index]
        return f"{part.source}, {part.unit} {part.lines[row - self._starts[index]]:,}"

    def error(self, row: int, name: str, complaint: str) -> InputError:
        """The place, the value and the column, followed by the complaint and its remedy."""
        value = quoted([self.text(name)[int(row)].as_py()])
        return InputError(f'{self.place(row)}: {value} in column "{self.heading(name)}" {complaint}')

    def refuse(self, bad: Bools, name: str, complaint: str) -> None:
        """Raise the error of the first bad row, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), name, complaint)

    def _rows_only(self, part: Part) -> Part:
        """Without blank rows, nor the headers that joining files with `cat` leaves among the rows."""
        blank = np.ones(len(part.cells), bool)
        for column in part.cells.columns:
            if blank.any():
                blank &= flags(_blank(column))
        header = _rows_where(part, lambda column, name: pc.is_in(column, pa.array([name, f"\ufeff{name}"])))
        # A rule, or a row of units in which a dash stands for none. Further down, dashes are missing values.
        rule = np.zeros_like(blank)
        rule[:1] = _rows_where(replace(part, cells=part.cells[:1]), _dashes) & ~blank[:1]
        self.counts += {
            "lines above the header, skipped": part.skipped,
            "rows that are empty in every column read, skipped": int(blank.sum()),
            "repeats of the header, skipped": int(header.sum()),
            "rows of dashes under the header, skipped": int(rule.sum()),
        }
        return part.where(~(blank | header | rule))

    def _untrimmed(self, name: str) -> pa.ChunkedArray:
        columns = (
            part.cells[name] if name in part.chosen else pa.chunked_array([pa.repeat("", len(part.cells))])
            for part in self.parts
        )
        return pa.chunked_array([chunk for one in columns for chunk in _as_text(one).chunks], pa.string())

    def _without_points(self, name: str, codes: Ints, values: pa.Array) -> tuple[Ints, pa.Array]:
        """Mend each file whose every id is like 7.0, as pandas writes them once one of them is missing."""
        pointed = flags(pc.match_substring_regex(values, r"^(\d+\.0)?$"))
        for part, own in zip(self.parts, np.split(codes, self._starts[1:-1]), strict=True):
            if pointed[own].all() and len(np.unique(own)) > 3:
                log.warning(
                    '%s: every id in "%s" ends in .0, which is left off.', part.source, self.heading(name)
                )
                own += len(values)  # A view of `codes`.
        spellings = pa.concat_arrays([values, pc.utf8_slice_codeunits(values, 0, -2)])
        used = spellings.take(np.unique(codes)).unique().sort()
        return pc.index_in(spellings, used).fill_null(0).to_numpy()[codes], used

    def _encode(self, name: str) -> tuple[Ints, pa.Array]:
        # Only the distinct values are trimmed and sorted, and whole numbers become text only then.
        column = self.typed(name)
        if column is None or not pa.types.is_integer(column.type):
            column = self._untrimmed(name)
        codes, found = distinct(column)
        ranks, values = in_order(
            pc.utf8_trim_whitespace(_as_text(pa.chunked_array([found]))).combine_chunks()
        )
        return ranks[codes], values


def read_table(
    source: Path | Frame,
    wanted: Sequence[Column],
    settings: TableSettings | None = None,
    *,
    others: bool = False,
    but: Path | None = None,
    name: str = "the frame",
) -> Table:
    """The wanted columns under their keys and, with `others`, the rest under their own names.

    `but` is a file to leave out of a folder or a glob. `name` is what messages call a frame.
    """
    settings = settings or TableSettings()
    selection = Selection(wanted, others)
    if isinstance(source, Path):
        return Table(str(source), _read_files(source, selection, settings, but), settings)
    return Table(name, [read_frame(name, source, selection)], settings)


def table_of(source: str, columns: Mapping[str, Any]) -> Table:
    """Every row of some arrays, lists or pandas series of one length, blank rows included."""
    chosen = {name: place for place, name in enumerate(columns)}
    part = arrow_part(source, list(map(arrow_column, columns.values())), list(columns), chosen)
    return Table(source, [part], TableSettings(decimal="point"), every_row=True)


def _read_files(path: Path, selection: Selection, settings: TableSettings, but: Path | None) -> list[Part]:
    parts: list[Part] = []
    empty: list[str] = []
    rows, may_count = 0, not path.is_fifo()
    for source in sources(path, but):
        if may_count and rows > MAX_ROWS // 20:
            # A log this large is counted first, since one past the limit would fill memory long before it.
            for total in accumulate(map(count_rows, sources(path, but))):
                check_rows(str(path), total)
            may_count = False
        if not source.content or source.content.isspace():
            empty.append(source.name)
            continue
        parts.append(read_part(source, selection, settings))
        check_rows(str(path), rows := rows + len(parts[-1].cells))
    if not parts:
        raise InputError(f"{path}: the file is empty. Check the export that wrote it.")
    for name in empty:
        log.warning("%s: the file is empty.", name)
    return parts


def flags(mask: pa.Array | pa.ChunkedArray) -> Bools:
    found: Bools = mask.to_numpy(zero_copy_only=False)
    return found


def _starts(parts: Sequence[Part]) -> Ints:
    return np.cumsum([0, *(len(part.cells) for part in parts)])


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    # Arrow would write the id 10000000000.0 as 1e+10, and cannot write lists or raw bytes.
    if not pa.types.is_floating(column.type) and not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = column.cast(pa.string())
            return text.fill_null("") if text.null_count else text
    return pa.chunked_array([pa.array(map(cell_text, column.to_pylist()), pa.string())])


def _blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column.is_null(nan_is_null=True)
    return pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)).fill_null(True)


def _dashes(column: pa.ChunkedArray, _: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(column, r"^[-–—=\s]*$")


def _rows_where(part: Part, test: Callable[[pa.ChunkedArray, str], pa.ChunkedArray]) -> Bools:
    """The rows in which every cell passes a test of it and its column's heading. Only text can pass."""
    found = np.full(len(part.cells), all(kind == pa.string() for kind in part.cells.schema.types))
    for key, place in part.chosen.items():
        if found.any():
            found &= flags(test(_as_text(part.cells[key]), part.header[place]))
    return found
