"""How a table fits its page. No column is ever hidden: on too narrow a page, each row becomes a card.

The pages run no script, so each table's width is estimated here and the style sheet does the rest.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from recsys.report.document import Table

WIDTHS = (260, 320, 400, 500, 620, 760, 880, 990, 9999)
"""In pixels: the style sheet has a rule for tables that need each of these."""
_CHARACTER, _HEADER_CHARACTER, _PADDING = 9.3, 8.6, 20
"""Pixels, for the widest of the usual system fonts."""
_UNBROKEN = 20
"""A cell of up to this many characters stays on one line, and a longer word may be broken anywhere."""
_BROKEN_WIDTH = 14
"""The characters that a column of broken words keeps."""
_NUMBER = re.compile(r"[-+−±–<>≥≤]?[\d.]|–$|undefined$|$")


def wrapping(text: str) -> str:
    """The CSS class of a cell."""
    if len(text) <= _UNBROKEN:
        return "line"
    return "anywhere" if _longest_word(text) > _UNBROKEN else "words"


@dataclass(frozen=True)
class TableLayout:
    width: int
    """One of WIDTHS. In a narrower container the rows are cards."""
    is_text: list[bool]
    """For each column. Text is aligned left, and numbers right."""

    @classmethod
    def of(cls, table: Table) -> Self:
        columns = [[row[at] for row in table.rows] for at in range(len(table.header))]
        needed = sum(map(_column_width, table.header, columns))
        is_text = [2 * sum(not _NUMBER.match(cell) for cell in cells) > len(cells) for cells in columns]
        return cls(next((width for width in WIDTHS if width >= needed), WIDTHS[-1]), is_text)


def _column_width(heading: str, cells: Sequence[str]) -> float:
    def characters(text: str) -> int:
        if (kind := wrapping(text)) == "line":
            return len(text)
        return _BROKEN_WIDTH if kind == "anywhere" else max(_longest_word(text), _BROKEN_WIDTH)

    of_heading = _BROKEN_WIDTH if wrapping(heading) == "anywhere" else _longest_word(heading)
    of_cells = max(map(characters, cells), default=0)
    return _PADDING + max(_HEADER_CHARACTER * of_heading, _CHARACTER * of_cells)


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
