"""What the studies share: methods compared on the paper's plot, on ours, and at each one's fairest point."""

from collections.abc import Sequence

from recsys.classify.examples import Examples
from recsys.classify.frontier import frontier_points
from recsys.classify.metrics import metric_headings
from recsys.classify.settings import TrainSettings
from recsys.fairness.frontier import ABLATION, Point
from recsys.fairness.methods.names import MethodName
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.report.document import Section
from recsys.report.frontier import Axes, frontier_sections, point_table

COMPARED: tuple[MethodName, ...] = ("fair-cda", "fair-cda-paper", "gap-reg", "adv-debias", "fair-mixup")
CRITERIA: tuple[Criterion, ...] = ("dp", "eo")
_MAX_ACCURACY_LOSS = 0.05


def frontier_study(
    title: str, examples: Examples, methods: Sequence[MethodName], seeds: int, quality: str = "AP"
) -> list[Section]:
    """`quality` is the figure that the paper plots against the raw gap."""
    sections = []
    for criterion in CRITERIA:
        # The papers report accuracy with no floor on how many rows are accepted.
        points = frontier_points(
            examples, TrainSettings(criterion=criterion, threshold="accuracy"), ("erm", *methods), seeds
        )
        names, heading = metric_headings(criterion), f"{title}, {GAP_NAMES[criterion]}"
        papers, *_ = frontier_sections(points, Axes(names, quality, [f"raw {criterion}"]))
        ours, every, steps = frontier_sections(points, Axes(names, "accuracy", [f"decision {criterion}"]))
        note = f"Each method's fairest decisions that cost at most {_MAX_ACCURACY_LOSS} of accuracy:"
        table = point_table(fairest(points, f"decision {criterion}"), names, "method, setting")
        sections += [
            Section(heading, [*papers.parts[:-1], *ours.parts, note, table]),
            Section(f"{heading}: every point", [*steps.parts, *every.parts]),
        ]
    return sections


def fairest(points: Sequence[Point], gap: str) -> list[Point]:
    """Each method's point with the smallest gap, of those nearly as accurate as the first (the baseline)."""
    floor = (points[0].figures["accuracy"] or 0) - _MAX_ACCURACY_LOSS
    best: dict[str, tuple[float, Point]] = {}
    for point in points:
        value, is_accurate = point.figures[gap], (point.figures["accuracy"] or 0) >= floor
        if point.series != ABLATION and is_accurate and value is not None:
            best[point.series] = min(
                best.get(point.series, (value, point)), (value, point), key=lambda one: one[0]
            )
    return [point for _, point in best.values()]
