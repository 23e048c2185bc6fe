"""What a report says, as plain data. Any task builds one; `recsys.report.html.render` draws it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

Tone = Literal["good", "warn", "bad", "plain"]
Style = Literal["line", "points", "both", "star"]


class StyledText(str):
    """A table's cell that a page shows as a link, or in a tone's colour. Anywhere else it is plain text."""

    href: str
    tone: Tone

    def __new__(cls, text: str, href: str = "", tone: Tone = "plain") -> Self:
        styled = super().__new__(cls, text)
        styled.href, styled.tone = href, tone
        return styled


@dataclass(frozen=True)
class Table:
    """Cells are finished text. The first column names the row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    style: Style = "line"
    labels: Sequence[str] = ()
    """A tooltip for each point."""
    tags: Sequence[str] = ()
    """A few characters to write beside each point."""


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_limit: tuple[str, float] | None = None
    """A named vertical line, such as a budget."""


@dataclass(frozen=True)
class Bars:
    """Shares from 0 to 1: for each category, one bar from each series."""

    title: str
    categories: Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes

    @property
    def url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Plot | Bars | Picture]
    """A string is a paragraph. Plots that follow each other stand side by side."""


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    verdict: str
    tone: Tone
    sections: Sequence[Section]
    banner: str = ""
    """A notice above everything else, such as "Simulated data"."""


def figure(value: float | None, digits: int = 3, error: float | None = None) -> str:
    """A number for a cell, with its 95% interval if a standard error is given."""
    if value is None:
        return "undefined"
    return f"{value:.{digits}f}" + ("" if error is None else f" ± {1.96 * error:.{digits}f}")
