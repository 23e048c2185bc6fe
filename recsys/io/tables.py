"""The one table reader: a frame, any usual form of file, or a folder or glob of files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools, Ints
from recsys.errors import InputError
from recsys.io.columns import CHECKED, Column, Selection, plain, quoted
from recsys.io.formats import count_rows, read_part
from recsys.io.frames import Frame, arrow_column, read_frame
from recsys.io.parts import MAX_ROWS, Part, arrow_part, as_text, check_rows, is_fractional, matches
from recsys.io.settings import TableSettings
from recsys.io.sources import Source, partitions, sources
from recsys.progress import log

NULLS = ("\\N", "NULL", "#N/A", "<NA>", "(null)")
"""What databases, spreadsheets and pandas write where there is no value."""
_NULL_WORDS = ("null", "None", "none", "nil", "nan", "NaN", "undefined", "N/A", "n/a")
"""How programs print a missing value. Each could also be a name."""
_LOST_DIGITS = r"^\d([.,]\d+)?[eE]\+\d+$"
_OBJECT = r"""^(\{\s*(["'}]|\w+\s*[=:]).*|\[\s*(["'{\d].*)?\]|\[object Object\])$"""
_MANY_ROWS, _SAMPLE, _MOSTLY_NEW = 500_000, 20_000, 14_000


class Table:
    """Rows in file order. A column that one of the files lacks is empty there."""

    def __init__(self, source: str, parts: Sequence[Part], settings: TableSettings) -> None:
        self.source, self.parts, self.settings = source, parts, settings
        self.counts = sum((part.skipped for part in parts), Counter())
        """How many lines were not rows, by the reason."""
        self.names = list(dict.fromkeys(key for part in parts for key in part.chosen))
        self.checked = [name for name in self.names if name.startswith(CHECKED)]
        """The names of the columns that were read because `read_table`'s `check` accepted them."""
        self._starts = np.cumsum([0, *(len(part.cells) for part in parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def where(self, keep: Bools) -> "Table":
        """Some of the rows, each still knowing its place in its file."""
        parts = map(Part.where, self.parts, np.split(keep, self._starts[1:-1]))
        return Table(self.source, list(parts), self.settings)

    def typed(self, name: str) -> pa.ChunkedArray | None:
        """The column as it is stored, if every file gives it one type other than text."""
        types = {part.cells[name].type if name in part.chosen else pa.string() for part in self.parts}
        if len(types) > 1 or types == {pa.string()}:
            return None
        return pa.chunked_array([chunk for part in self.parts for chunk in part.cells[name].chunks], *types)

    def text(self, name: str) -> pa.ChunkedArray:
        """Without surrounding spaces. An absent value is the empty string."""
        pairs = ((chunk, pc.utf8_trim_whitespace(chunk)) for chunk in self.untrimmed(name).chunks)
        # Most chunks lose nothing, and their copies need not be kept.
        return pa.chunked_array([old if new.equals(old) else new for old, new in pairs], pa.string())

    def untrimmed(self, name: str) -> pa.ChunkedArray:
        columns = (
            part.cells[name] if name in part.chosen else pa.chunked_array([pa.repeat("", len(part.cells))])
            for part in self.parts
        )
        return pa.chunked_array([chunk for one in columns for chunk in as_text(one).chunks], pa.string())

    def codes(self, name: str) -> tuple[Ints, list[str]]:
        """Each row's index into the column's distinct values, which are sorted."""
        codes, values = self._encode(name)
        return codes, values.to_pylist()

    def ids(self, name: str) -> tuple[Ints, list[str]]:
        """As `codes`, for ids. A null becomes the empty string, and what is not an id is refused."""
        codes, values = self._encode(name)
        faults = {
            _LOST_DIGITS: "is an id that lost digits as a number. Export ids as text.",
            _OBJECT: f"is an object or a list, not an id. Name a column of ids.{self.settings.query_hint}",
            "\n": "is an id that runs over several lines. Check its quotes.",
        }
        kind = pa.string() if (typed := self.typed(name)) is None else typed.type
        if is_fractional(kind) or pa.types.is_boolean(kind) or pa.types.is_temporal(kind):
            # A float32 holds seven digits, and no float tells the course 6.100 from 6.1.
            inexact = r"[^-\d]|\d{8}" if kind == pa.float32() else r"[^-\d]" if is_fractional(kind) else "."
            faults[inexact] = f"is stored as {kind}, which does not keep an id exactly. Export ids as text."
        if matches(values, "|".join(faults)).any():
            for pattern, complaint in faults.items():
                self.refuse(matches(values, pattern)[codes], name, complaint)
        if pc.any(pc.is_in(values, pa.array(NULLS + _NULL_WORDS))).as_py():
            codes, values = self._without_nulls(name, codes, values)
        if pc.any(pc.match_substring(values, ".0")).as_py():
            codes, values = self._without_points(name, codes, values)
        return codes, values.to_pylist()

    def heading(self, name: str) -> str:
        """What the file calls the column."""
        return next(part.header[part.chosen[name]] for part in self.parts if name in part.chosen)

    def unused(self) -> list[str]:
        """The files' named columns that were not read."""
        places = ((part, at) for part in self.parts for at in range(len(part.header)))
        names = (part.header[at] for part, at in places if at not in part.chosen.values())
        return list(dict.fromkeys(filter(None, names)))

    def place(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.parts[index].place(row - self._starts[index])

    def cell(self, row: int, name: str) -> str:
        """For a message: the place, the value and the column."""
        value = quoted([self.text(name)[int(row)].as_py()])
        return f"{self.place(row)}: {value} in column {quoted([self.heading(name)])}"

    def error(self, row: int, name: str, complaint: str) -> InputError:
        """`complaint` continues the sentence that `cell` starts, and gives the remedy."""
        return InputError(f"{self.cell(row, name)} {complaint}")

    def refuse(self, bad: Bools, name: str, complaint: str) -> None:
        """Raise the error of the first bad row, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), name, complaint)

    def _without_nulls(self, name: str, codes: Ints, values: pa.Array) -> tuple[Ints, pa.Array]:
        """A word such as `None` is a missing value among ids like `u17`, and an id among names like `ann`."""
        null, word = (np.asarray(pc.is_in(values, pa.array(one))) for one in (("", *NULLS), _NULL_WORDS))
        if word.any() and matches(values, r"\d").sum() > 0.9 * (~null & ~word).sum():
            null = null | word
        elif word.any():
            place = self.cell(int(word[codes].argmax()), name)
            log.warning("%s is read as an id. If it means no value, leave the cell empty.", place)
        ranks, values = in_order(pc.if_else(null, "", values))
        return ranks[codes], values

    def _without_points(self, name: str, codes: Ints, values: pa.Array) -> tuple[Ints, pa.Array]:
        """Mend each file whose every id is like 7.0, as pandas writes them once one of them is missing."""
        pointed = matches(values, r"^(\d+\.0+)?$")
        for part, own in zip(self.parts, np.split(codes, self._starts[1:-1]), strict=True):
            if pointed[own].all() and len(np.unique(own)) > 3:
                heading = quoted([self.heading(name)])
                log.warning("%s: every id in %s ends in .0, which is left off.", part.source, heading)
                own += len(values)  # A view of `codes`.
        spellings = pa.concat_arrays([values, pc.replace_substring_regex(values, r"\.0+$", "")])
        used = spellings.take(np.unique(codes)).unique().sort()
        return pc.index_in(spellings, used).fill_null(0).to_numpy()[codes], used

    def _encode(self, name: str) -> tuple[Ints, pa.Array]:
        # Only the distinct values are trimmed and sorted, and numbers become text only then.
        column = self.typed(name)
        if column is None or not (pa.types.is_integer(column.type) or is_fractional(column.type)):
            column = self.untrimmed(name)
        codes, found = distinct(column)
        ranks, values = in_order(pc.utf8_trim_whitespace(as_text(pa.chunked_array([found]))).combine_chunks())
        return ranks[codes], values


def distinct(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Each row's index into the column's distinct values, which are in no order."""
    if (
        column.type == pa.string()
        and len(column) > _MANY_ROWS
        and len(column[:_SAMPLE].unique()) > _MOSTLY_NEW
    ):
        # Among 100,000 ids or more, Arrow's grouping takes a fifth less time than its dictionary encoding.
        codes = np.arange(len(column), dtype=np.int32)
        rows = pa.table({"value": column, "row": codes.copy()}).group_by("value", use_threads=False)
        values, members = (one.combine_chunks() for one in rows.aggregate([("row", "list")]).columns)
        codes[members.values.to_numpy()] = members.value_parent_indices().to_numpy()
        return codes, values
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def in_order(values: pa.Array) -> tuple[Ints, pa.Array]:
    """Each value's index into the same values, sorted and without repeats."""
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    example = np.empty(ranks.max(initial=-1) + 1, np.int32)
    example[ranks] = np.arange(len(ranks))
    return ranks, values.take(example)


def read_table(
    source: Path | Frame,
    wanted: Sequence[Column],
    settings: TableSettings | None = None,
    *,
    others: bool = False,
    check: Callable[[str], object] | None = None,
    but: Path | None = None,
    name: str = "the frame",
) -> Table:
    """The wanted columns under their keys and, with `others`, the rest under their own names.

    `check` picks more columns by their headings, for `Table.checked`. `but` is a file to leave out of a
    folder or a glob. `name` is what messages call a frame.
    """
    settings = settings or TableSettings()
    selection = Selection(wanted, others, check, settings.query_hint)
    if isinstance(source, Path):
        name, parts = str(source), _read_files(source, selection, settings, but)
    else:
        parts = [read_frame(name, source, selection)]
    for part in parts:
        part.check_lengths(selection)
    return Table(name, parts, settings)


def table_of(source: str, columns: Mapping[str, Any]) -> Table:
    """Every row of some arrays, lists or pandas series of one length, blank rows included."""
    chosen = {name: place for place, name in enumerate(columns)}
    part = arrow_part(source, map(arrow_column, columns.values()), list(columns), chosen)
    return Table(source, [part], TableSettings(decimal="point"))


def _read_files(path: Path, selection: Selection, settings: TableSettings, but: Path | None) -> list[Part]:
    parts: list[Part] = []
    empty: list[str] = []
    rows, may_count = 0, not path.is_fifo()
    for source in sources(path, but):
        if may_count and rows > MAX_ROWS // 20:
            # A table this large is counted first, since one past the limit would fill memory long before it.
            for total in accumulate(map(count_rows, sources(path, but))):
                check_rows(str(path), total)
            may_count = False
        if not source.content or source.content.isspace():
            empty.append(source.name)
            continue
        parts.append(_read_file(source, partitions(source.name, path), selection, settings))
        check_rows(str(path), rows := rows + len(parts[-1].cells))
    if not parts:
        raise InputError(f"{path}: the file is empty. Check the export that wrote it.")
    for name in empty:
        log.warning("%s: the file is empty.", name)
    return parts


def _read_file(
    source: Source, folders: dict[str, str], selection: Selection, settings: TableSettings
) -> Part:
    """Partition folders, such as `event=click`, give the columns that the file lacks."""
    part = read_part(source, replace(selection, elsewhere=set(map(plain, folders))), settings)
    names = [name for name in folders if plain(name) not in map(plain, part.header)]
    if not names:
        return part
    lacking = [one for one in selection.wanted if one.key not in part.chosen]
    cells, chosen = part.cells, dict(part.chosen)
    for key, place in replace(selection, wanted=lacking).choose(names, source.name).items():
        cells = cells.append_column(key, pa.repeat(folders[names[place]], len(cells)))
        chosen[key] = len(part.header) + place
    return replace(part, cells=cells, header=[*part.header, *names], chosen=chosen)
