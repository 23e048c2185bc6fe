"""How a table fits its page. No column is ever hidden: on a narrow page the type gets smaller, and on too
narrow a page each row becomes a card.

The pages run no script, so each table's width is estimated here and the style sheet does the rest.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from recsys.report.document import Table

WIDTHS = (260, 335, 440, 560, 700, 850, 990, 9999)
"""In pixels: the style sheet has a rule for tables that need each of these."""
_USUAL, _COMPACT = (9.3, 8.6, 20), (8.1, 7.6, 10)
"""The pixels of a character, of one in a heading, and of a cell's padding, in the widest usual font."""
_UNBROKEN = 20
"""A cell of up to this many characters stays on one line, and a longer word may be broken anywhere."""
_BROKEN_WIDTH = 14
"""The characters that a column of broken words keeps."""
_NUMBER = re.compile(r"[-+−±–<>≥≤]?[\d.]|–$|undefined$|$")


def wrapping(text: str) -> str:
    """A cell's CSS class. "0.83 (0.02)" may break before its brackets."""
    if len(text) <= _UNBROKEN:
        return "brackets" if " (" in text else "line"
    return "anywhere" if _longest_word(text) > _UNBROKEN else "words"


@dataclass(frozen=True)
class TableLayout:
    width: int
    """One of WIDTHS. In a narrower container the table is compact."""
    compact_width: int
    """In a container narrower than this, the rows are cards."""
    is_text: list[bool]
    """For each column. Text is aligned left, and numbers right."""

    @classmethod
    def of(cls, table: Table) -> Self:
        columns = [[row[at] for row in table.rows] for at in range(len(table.header))]
        sizes = list(map(_characters, table.header, columns))

        def width(character: float, in_heading: float, padding: float) -> int:
            needed = sum(padding + max(in_heading * heading, character * cells) for heading, cells in sizes)
            return next((one for one in WIDTHS if one >= needed), WIDTHS[-1])

        is_text = [2 * sum(not _NUMBER.match(cell) for cell in cells) > len(cells) for cells in columns]
        return cls(width(*_USUAL), width(*_COMPACT), is_text)


def _characters(heading: str, cells: Sequence[str]) -> tuple[int, int]:
    """The fewest that a column's heading needs on a line, and its cells."""

    def characters(text: str) -> int:
        if (kind := wrapping(text)) == "line":
            return len(text)
        if kind == "brackets":
            return max(map(len, text.split(" ("))) + 1
        return _BROKEN_WIDTH if kind == "anywhere" else max(_longest_word(text), _BROKEN_WIDTH)

    of_heading = _BROKEN_WIDTH if wrapping(heading) == "anywhere" else _longest_word(heading)
    return of_heading, max(map(characters, cells), default=0)


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
