"""Where the dashboard's marks go. The template draws them as inline SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from recsys.report.plots import Axis
from service.experiment.report import Fairness, Interval, Timeline, TimelinePoint
from service.experiment.wording import moment

WIDTH, HEIGHT = 480, 210
LEFT, RIGHT, TOP, BOTTOM = 46, 448, 10, 184
_TICK_STEPS = (5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 259_200, 604_800)
_TONES: dict[Fairness, str] = {"fairer": "good", "less_fair": "bad", "unproven": "open"}

Mark = tuple[float, float]


@dataclass(frozen=True)
class Ruler:
    """An interval on a ruler, with the line that it must clear."""

    ticks: list[tuple[float, str]]
    estimate: float
    bounds: Mark | None
    line: float
    tone: str
    shaded: bool
    """Whether all that lies left of the line is refused."""

    @classmethod
    def of(
        cls,
        interval: Interval,
        line: float,
        others: Sequence[Interval] = (),
        fairness: Fairness | None = None,
    ) -> "Ruler | None":
        """The ruler also covers `others`, so that several arms share a scale.

        A change in exposure takes its tone from `fairness`, since more is not always fairer.
        """
        if interval.estimate is None:
            return None
        known, *rest = ([100 * value for _, value in one if value is not None] for one in (interval, *others))
        low, high = (pick(0, 100 * line, *known, *chain(*rest)) for pick in (min, max))
        pad = max(0.1 * (high - low), 1)
        axis = Axis.covering([max(low - pad, -100), high + pad], 20, WIDTH - 20)
        estimate, *bounds = map(axis.at, known)
        tone = "good" if interval.above(line) else "bad" if interval.below(line) else "open"
        return cls(
            ticks=[
                (x, f"+{label}" if x > axis.at(0) else label.replace("-", "−"))
                for x, label in axis.ticks()
                if x >= axis.at(-100)
            ],
            estimate=estimate,
            bounds=(bounds[0], bounds[1]) if bounds else None,
            line=axis.at(100 * line),
            tone=_TONES[fairness] if fairness else tone,
            shaded=fairness is None,
        )


@dataclass(frozen=True)
class Trace:
    line: list[Mark]
    dots: list[tuple[float, float, str]]


@dataclass(frozen=True)
class Chart:
    """One percentage over time, for each arm."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    traces: list[Trace]


def ctr_so_far(points: Sequence[TimelinePoint]) -> list[float | None]:
    clicks, shown = accumulate(one.clicks for one in points), accumulate(one.impressions for one in points)
    return [top / bottom if bottom else None for top, bottom in zip(clicks, shown, strict=True)]


def _settled(points: Sequence[TimelinePoint]) -> Sequence[TimelinePoint]:
    """Without a last step that has barely begun, whose noise would set the scale."""
    begun = len(points) > 2 and points[-1].impressions < points[-2].impressions / 4
    return points[:-1] if begun else points


def chart(
    timeline: Timeline,
    figure: str,
    smooth: Callable[[Sequence[TimelinePoint]], list[float | None]] | None = None,
) -> Chart | None:
    """A dot for the figure in each step, and a line through the dots or else through `smooth`."""

    def defined(points: Sequence[TimelinePoint], values: Sequence[float | None]) -> list[tuple[int, float]]:
        return [
            (one.time, 100 * value) for one, value in zip(points, values, strict=True) if value is not None
        ]

    arms = list(map(_settled, timeline.arms.values()))
    dots = [defined(points, [getattr(one, figure) for one in points]) for points in arms]
    lines = [defined(points, smooth(points)) for points in arms] if smooth else dots
    marks = [mark for series in dots + lines for mark in series]
    if not marks:
        return None
    first = min(time for time, _ in marks)
    span = max(max(time for time, _ in marks) - first, timeline.step_seconds)
    values = [value for _, value in marks]
    # Room on both sides, so that noise between two nearly equal lines does not fill the chart.
    y = Axis.covering([0.85 * min(values), min(1.1 * max(values) + 0.01, 100)], BOTTOM, TOP)

    def x(time: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (time - first) / span, 1)

    step = next((one for one in _TICK_STEPS if span / one <= 6), span // 6 // 604_800 * 604_800 + 604_800)
    form = (
        "%d %b" if step >= 86_400 else "%a %H:%M" if span > 86_400 else "%H:%M" if step >= 60 else "%H:%M:%S"
    )
    return Chart(
        x_ticks=[
            (x(time), moment(time, form)) for time in range(-(-first // step) * step, first + span + 1, step)
        ],
        y_ticks=y.ticks(),
        traces=[
            Trace(
                line=[(x(time), y.at(value)) for time, value in line],
                dots=[(x(time), y.at(value), f"{moment(time)}: {value:.2f}%") for time, value in series],
            )
            for line, series in zip(lines, dots, strict=True)
        ],
    )
