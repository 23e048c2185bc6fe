"""The page of `faircda backtest`."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

from recsys.data.catalogue import Catalogue
from recsys.metrics.replay import POPULARITY, ReplayCounts, ReplayedDay
from recsys.release.model import BASELINE
from recsys.report.document import Plot, Report, Section, Series, Table, figure

Metric = Callable[[ReplayCounts], float | None]

FEW_EVENTS = 1000
METHOD = (
    "Each night the models were retrained on all earlier events. During the day, each user got a list of ten "
    "just before each of their events. Recall@10 is the share of events that were in that list. "
    "Recent popularity gives everybody the baseline's list for strangers, less their own items."
)
FAIRNESS = (
    "Recall parity is the lowest recall of a group of suppliers over the highest; 1 is equal. "
    "Suppliers served is the share of suppliers that got at least half of their share of demand, among those "
    "due four slots or more. Both are noisy on a day with few events."
)


def backtest_report(days: Sequence[ReplayedDay], catalogue: Catalogue) -> Report:
    metrics: dict[str, Metric] = {"Recall@10": lambda counts: counts.recall}
    if catalogue.supplier_names:
        metrics["Recall parity"] = lambda counts: counts.parity(catalogue)
        metrics["Suppliers served"] = lambda counts: counts.suppliers_served(catalogue)
    totals = {name: reduce(add, (one.counts[name] for one in days)) for name in days[0].counts}
    events, recall = int(totals[BASELINE].wanted.sum()), totals[BASELINE].recall

    def cells(counts: ReplayCounts) -> list[str]:
        return [figure(metric(counts)) for metric in metrics.values()]

    overall = Table(["Ranking", *metrics], [[name, *cells(counts)] for name, counts in totals.items()])
    daily = [
        Table(
            ["Day", "Events", *totals],
            [
                [
                    str(one.day),
                    f"{one.counts[BASELINE].wanted.sum():,}",
                    *(figure(metric(counts)) for counts in one.counts.values()),
                ]
                for one in days
            ],
            title,
        )
        for title, metric in metrics.items()
    ]
    plots = [_plot(days, title, metric) for title, metric in metrics.items()]
    return Report(
        title="Backtest",
        subtitle=f"{days[0].day} to {days[-1].day} (UTC), {events:,} events",
        verdict=_verdict(totals, catalogue, events),
        tone="good" if recall > totals[POPULARITY].recall and events >= FEW_EVENTS else "warn",
        sections=[
            Section("All days together", [overall, METHOD, *([FAIRNESS] if len(metrics) > 1 else [])]),
            Section("Day by day", [*plots, *daily]),
        ],
    )


def _verdict(totals: dict[str, ReplayCounts], catalogue: Catalogue, events: int) -> str:
    baseline = totals[BASELINE]
    sentences = [
        f"The baseline found {baseline.recall:.1%} of the events, and recent popularity "
        f"{totals[POPULARITY].recall:.1%}."
    ]
    for name, counts in totals.items():
        if name not in (BASELINE, POPULARITY):
            before, after = (figure(one.parity(catalogue), 2) for one in (baseline, counts))
            sentences.append(
                f"The arm {name} found {counts.recall:.1%}, at a recall parity of {after} "
                f"(baseline: {before})."
            )
    if events < FEW_EVENTS:
        sentences.append(f"With only {events:,} events, close rankings cannot be told apart: raise --days.")
    return " ".join(sentences)


def _plot(days: Sequence[ReplayedDay], title: str, metric: Metric) -> Plot:
    series = []
    for name in days[0].counts:
        values = [(number, one.day, metric(one.counts[name])) for number, one in enumerate(days, 1)]
        points = [(x, y, f"{name}, {day}: {figure(y)}") for x, day, y in values if y is not None]
        x, y, labels = zip(*points, strict=True) if points else ((), (), ())
        series.append(Series(name, x, y, "both", labels))
    return Plot(title, f"Day (1 is {days[0].day})", title, series)
