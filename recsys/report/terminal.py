"""A report's tables as text."""

import shutil
import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from recsys.progress import CONTROL, unfiltered
from recsys.report.document import Report, Table


def _plain(text: str) -> Text:
    """Users' text stays text: no markup, and no escape sequence reaches the terminal."""
    return Text(CONTROL.sub(" ", text).replace("\n", " ").replace("\t", " "))


def show(table: Table) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, name in enumerate(table.header):
        grid.add_column(_plain(name), justify="right" if column else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_plain, row))
    # A log file has no right-hand edge, so rows are not wrapped there.
    console = Console(
        file=unfiltered(sys.stdout), width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 400
    )
    console.print()
    if table.title:
        console.print(_plain(table.title), style="bold")
    console.print(grid)


def show_report(report: Report) -> None:
    """Its words and tables. Plots and pictures are for the HTML form."""
    print(_plain(f"{report.banner} {report.title}. {report.subtitle}".strip()))
    for section in report.sections:
        parts = [part for part in section.parts if isinstance(part, str | Table)]
        if parts:
            print(f"\n{_plain(section.title)}")
        for part in parts:
            if isinstance(part, Table):
                show(part)
            else:
                print(f"\n{_plain(part)}")
    print(f"\n{_plain(report.verdict)}")
