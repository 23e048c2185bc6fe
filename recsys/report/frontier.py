"""The sections of a frontier's report, for any task."""

from collections.abc import Sequence
from dataclasses import dataclass

from recsys.fairness.frontier import ABLATION, Point
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.report.document import Plot, Report, Section, Series, Style, Table, figure


@dataclass(frozen=True)
class Axes:
    """Names of figures: the key in a point's figures, and the words for a reader."""

    names: dict[str, str]
    accuracy: str
    fairness: Sequence[str]
    """One plot for each."""


def frontier_answer(points: Sequence[Point], axes: Axes) -> str:
    """What the current settings give, against the baseline."""

    def metrics(point: Point) -> str:
        keys = (axes.accuracy, axes.fairness[0])
        return " and ".join(f"{axes.names[key]} {figure(point.figures[key])}" for key in keys)

    baseline = next(point for point in points if point.series == ABLATION)
    current = next((point for point in points if point.current), None)
    if current is None:
        return f"The baseline has {metrics(baseline)}. No traced point has your current settings."
    return f"Your settings ({current.options}) give {metrics(current)}. The baseline has {metrics(baseline)}."


def ranking_frontier_report(points: Sequence[Point], criterion: Criterion, seeds: int) -> Report:
    names = {
        "recall": "Recall@10",
        "auc": "AUC",
        "gap": GAP_NAMES[criterion],
        "parity": "recall parity",
        "suppliers_shown": "suppliers shown",
    }
    axes = Axes(names, "recall", ("parity", "gap", "suppliers_shown"))
    return Report(
        "Accuracy against fairness, in ranking",
        f"Means over {seeds} seed{'s' * (seeds > 1)}, on a tenth of the events that no choice has seen. "
        "A recall parity nearer 1 is fairer, and so is a lower gap.",
        frontier_answer(points, axes),
        "plain",
        frontier_sections(points, axes),
    )


def frontier_sections(points: Sequence[Point], axes: Axes) -> list[Section]:
    """`points` are means over seeds. The first step of the ablation is the baseline."""
    traced = [point for point in points if point.series != ABLATION]
    steps = [point for point in points if point.series == ABLATION]
    spread = ["Cells are means over the seeds, with the standard deviation in brackets."]
    spread *= any(point.spread for point in points)
    every = point_table(traced, axes.names, "method, setting")
    every = Table(
        ["#", *every.header, "options"],
        [
            [str(number), *row, point.options + " (current)" * point.current]
            for number, (row, point) in enumerate(zip(every.rows, traced, strict=True), 1)
        ],
    )
    plots = [_plot(traced, steps[:1], axes, key) for key in axes.fairness]
    key = "The numbers are those of the table below, which gives the options behind each point."
    return [
        Section("Accuracy against fairness", [*plots, key]),
        Section("Every point", [*spread, every]),
        Section("What each step of fair-cda adds", [point_table(steps, axes.names, "steps")]),
    ]


def _plot(traced: Sequence[Point], baseline: Sequence[Point], axes: Axes, key: str) -> Plot:
    tags = {(point.series, point.setting): str(number) for number, point in enumerate(traced, 1)}

    def series(name: str, points: Sequence[Point], style: Style) -> Series:
        marks = [
            (x, y, point.options or point.setting, tags.get((point.series, point.setting), ""))
            for point in points
            if (x := point.figures[key]) is not None and (y := point.figures[axes.accuracy]) is not None
        ]
        xs, ys, labels, numbers = zip(*sorted(marks), strict=True) if marks else ((), (), (), ())
        return Series(name, xs, ys, style, labels, numbers)

    drawn = [series("baseline", baseline, "star")]
    for name in dict.fromkeys(point.series for point in traced):
        drawn.append(series(name, [point for point in traced if point.series == name], "both"))
    if current := [point for point in traced if point.current]:
        drawn.append(series("your settings", current, "star"))
    accuracy, fairness = axes.names[axes.accuracy], axes.names[key]
    return Plot(f"{accuracy} against {fairness}", fairness, accuracy, drawn)


def point_table(points: Sequence[Point], names: dict[str, str], first: str) -> Table:
    """A row for each point, and a column for each metric in `names`. `first` heads the first column."""

    def cell(point: Point, key: str) -> str:
        value = point.figures[key]
        digits = 0 if value is not None and abs(value) > 2 else 3
        spread = point.spread[key] if point.spread else None
        return figure(value, digits) + ("" if spread is None else f" ({figure(spread, digits)})")

    def name(point: Point) -> str:
        return point.setting if point.series == ABLATION else f"{point.series}, {point.setting}"

    rows = [[name(point), *(cell(point, key) for key in names)] for point in points]
    return Table([first, *names.values()], rows)
