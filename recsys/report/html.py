"""A report as one HTML file, with no script and nothing to fetch."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from recsys.files import replacing
from recsys.report import plots, tables
from recsys.report.document import Report


def _runs(parts: Sequence[object]) -> Iterator[tuple[str, list[object]]]:
    """Neighbouring parts of one kind, under the name of their class."""
    return ((kind.__name__, list(run)) for kind, run in itertools.groupby(parts, type))


@cache
def templates(*packages: str) -> Environment:
    """These packages' templates, and the reports' own: every page shares one style sheet and one table."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "recsys.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, tables=tables, runs=_runs)
    return environment


def render(report: Report) -> str:
    return templates().get_template("report.html").render(report=report)


def write(report: Report, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(render(report), encoding="utf-8")
