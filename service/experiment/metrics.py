"""One arm's figures, from an experiment's stats."""

from itertools import combinations, product

import numpy as np

from recsys.arrays import Floats
from recsys.data.catalogue import UNKNOWN
from recsys.metrics.gaps import Cells
from recsys.metrics.ranking import position_weights
from service.experiment.intervals import Estimate, Moments
from service.experiment.report import ArmMetrics, Cell, GroupMetrics, Point
from service.experiment.stats import (
    CLICKED,
    ENROLMENTS,
    FIXED,
    PER_GROUP,
    SERVED,
    SHOWN,
    WEIGHT_UNIT,
    ExperimentStats,
)


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class ArmCounts:
    def __init__(self, stats: ExperimentStats, arm: int) -> None:
        self._stats, self._arm = stats, arm
        # A fixed order, since the stored order depends on which list came first.
        self._groups = sorted(stats.groups, key=lambda name: (name == UNKNOWN, name != stats.majority, name))
        self._known = [name for name in self._groups if name != UNKNOWN]
        self._index = [stats.groups.index(name) for name in self._groups]
        columns = [FIXED + PER_GROUP * group + column for group in self._index for column in range(PER_GROUP)]
        order = [SERVED, ENROLMENTS, *columns]
        self._moments = Moments(stats.products[arm][np.ix_(order, order)])
        self._unit = np.eye(stats.width)
        self.figures = self._figures()

    def ctr(self) -> Estimate | None:
        return self._moments.ratio(self._sum(CLICKED, self._groups), self._sum(SHOWN, self._groups))

    def enrolments(self) -> Estimate | None:
        return self._moments.ratio(self._unit[ENROLMENTS], self._unit[SERVED])

    def minority_exposure(self) -> Estimate | None:
        return self._moments.ratio(self._sum(SHOWN, self._minority), self._sum(SHOWN, self._known))

    def delta_eo(self) -> Estimate | None:
        """Δ_EO is the largest of several signed sums. The variance is that of the noisiest of them."""
        if self.figures.delta_eo is None:
            return None
        cells = {}
        for name in self._known:
            shown, weight, clicked, clicked_weight = (self._sum(one, [name]) for one in range(PER_GROUP))
            cells[name] = [
                self._moments.gradient((weight - clicked_weight) / WEIGHT_UNIT, shown - clicked),
                self._moments.gradient(clicked_weight / WEIGHT_UNIT, clicked),
            ]
        sums = (
            cells[a][0] - cells[b][0] + sign * (cells[a][1] - cells[b][1])
            for (a, b), sign in product(combinations(self._known, 2), (1, -1))
        )
        return Estimate(self.figures.delta_eo, max(map(self._moments.variance, sums)))

    @property
    def signed_sums(self) -> int:
        """How many there are behind Δ_EO: four for each pair of groups."""
        return 2 * len(self._known) * (len(self._known) - 1)

    def timeline(self) -> list[Point]:
        rows = (
            (start, *counts[self._arm].tolist()) for start, counts in sorted(self._stats.timeline.items())
        )
        return [
            Point(
                time=start,
                impressions=shown,
                clicks=clicks,
                ctr=share(clicks, shown),
                minority_exposure=share(minority, known),
            )
            for start, shown, clicks, known, minority in rows
        ]

    @property
    def _minority(self) -> list[str]:
        return [name for name in self._known if name != self._stats.majority]

    def _sum(self, column: int, groups: list[str]) -> Floats:
        """The linear form that adds one column of a user's vector over these groups."""
        form = np.zeros(self._stats.width)
        form[[FIXED + PER_GROUP * self._groups.index(one) + column for one in groups]] = 1
        return form

    def _figures(self) -> ArmMetrics:
        cells = self._stats.cells[self._arm][self._index]
        by_position = position_weights(cells.shape[1])
        counts, weights = cells.sum(axis=1), by_position @ cells
        impressions, clicks = counts.sum(axis=0).tolist()
        groups = {
            name: GroupMetrics(
                impressions=shown,
                clicks=clicked,
                ctr=share(clicked, shown),
                exposure=share(shown, impressions),
                weighted_exposure=share(weight, weights[:, 0].sum()),
            )
            for name, (shown, clicked), weight in zip(
                self._groups, counts.tolist(), weights[:, 0], strict=True
            )
        }
        # From (shown, clicked) to (not clicked, clicked), for the groups that take part in a gap.
        labelled = cells[: len(self._known)] @ np.array([[1, 0], [-1, 1]])
        gaps = Cells(*(by_position**power @ labelled for power in range(3)))
        users, enrolments = self._stats.products[self._arm, SERVED, :FIXED]
        minority, known = (sum(groups[n].impressions for n in one) for one in (self._minority, self._known))
        return ArmMetrics(
            users=users,
            impressions=impressions,
            clicks=clicks,
            ctr=share(clicks, impressions),
            enrolments=enrolments,
            enrolments_per_user=share(enrolments, users),
            minority_exposure=share(minority, known),
            suppliers_reached=int(self._stats.suppliers[self._arm]),
            delta_eo=gaps.gap(),
            cells=[
                Cell(
                    group=self._known[group],
                    clicked=bool(label),
                    impressions=int(count),
                    mean_weight=share(gaps.total.item(group, label), float(count)),
                )
                for (group, label), count in np.ndenumerate(gaps.count)
            ],
            groups=groups,
        )
