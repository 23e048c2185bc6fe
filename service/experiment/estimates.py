"""Each arm's change against the control, with every user's weight bounded and their history allowed for.

A metric is a ratio of two sums over users, such as clicks over impressions or revenue over users.

The bound. With n users in the smallest arm and s the spread of a user's numerator about what their
denominator predicts, one user may add INFLUENCE·s·√n to an arm, about 3% of the interval's width, or as
much as a user at the 95th percentile if that is more. The limit is the same in every arm, and grows with n.

The history (CUPED). The part of a user's result that their earlier behaviour predicts is taken out, by one
regression over all arms. Arms cannot differ in history except by chance, so that removes only noise.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from recsys.arrays import Floats
from service.experiment.intervals import MIN_USERS, Estimate, Moments
from service.experiment.stats import (
    ARM,
    CLICKED,
    ENROLMENTS,
    FIXED,
    HISTORY,
    PER_GROUP,
    REVENUE,
    SHOWN,
    UNDEREXPOSED,
    WEIGHT_UNIT,
    ExperimentStats,
)
from service.experiment.strata import UNSIZED, Stack, ceiling, size_class

INFLUENCE = 0.25
BOUNDED_SHARE, BOUNDED_USERS = 0.05, 3
"""Of the users who have any of a total, at most this share is over its limit, or else this many."""

# The columns that a metric keeps of a user's vector: 1, the history, the numerator and the denominator.
_TOP, _BOTTOM = HISTORY.stop, HISTORY.stop + 1
_UNIT = np.eye(_BOTTOM + 1)


class HeavyUsers(NamedTuple):
    """The users of one arm who are over a limit."""

    users: int
    total: float
    largest: float
    """The mean total in the heaviest size class."""


class Metric:
    """A ratio in each arm, the control first."""

    def __init__(
        self,
        stack: Stack,
        arms: int,
        forms: tuple[Floats, Floats],
        totals: Floats,
        influence: Callable[[float], Sequence[float | None]],
    ) -> None:
        """`forms` give the numerator and the denominator from a user's vector, and `totals` their two sizes.

        `influence` gives, for the ratio, how much a unit of each size can move the numerator from what the
        denominator predicts. None leaves that size without a limit.
        """
        self._stack = stack
        projection = np.vstack([np.eye(len(forms[0]))[:_TOP], *forms])
        self._products = projection @ stack.products @ projection.T
        self._per_user = bool(forms[1][ARM])
        self._members = (stack.arm == np.arange(arms)[:, None]).astype(float)
        self._users, self._totals = stack.products[:, 0, 0], stack.products[:, 0] @ totals.T
        self._ceilings = ceiling(stack.sizes)
        self.limits = self._limits(influence)
        self._by_arm = self._bounded(self.limits)
        self.moments = [Moments(one) for one in self._by_arm]
        self._theta = self._regression()

    def value(self, arm: int) -> Estimate | None:
        return self.moments[arm].ratio(_UNIT[_TOP], _UNIT[_BOTTOM])

    def lift(self, arm: int) -> Estimate | None:
        """(B − A − θ·(the arms' difference in history)) / A, with its variance by the delta method."""
        control, other = self.moments[0], self.moments[arm]
        a, b = self.value(0), self.value(arm)
        if not (a and b and a.value):
            return None
        lift = (b.value - a.value - float(self._theta @ (other.mean - control.mean))) / a.value
        gradients = [one.gradient(_UNIT[_TOP], _UNIT[_BOTTOM]) for one in (control, other)]
        variance = control.variance((1 + lift) * gradients[0] - self._theta)
        return Estimate(lift, (variance + other.variance(gradients[1] - self._theta)) / a.value**2)

    def active_users(self, arm: int) -> int:
        """Those whose numerator is not zero, or a few more."""
        theirs = self._stack.arm == arm
        return int(np.minimum(self._users, self._products[:, 0, _TOP])[theirs].sum())

    def heavy_users(self, arm: int, size: int) -> HeavyUsers:
        over = (self._stack.arm == arm) & (self._ceilings[:, size] > self.limits[size])
        users, totals = self._users[over], self._totals[over, size]
        return HeavyUsers(int(users.sum()), float(totals.sum()), float((totals / users).max(initial=0)))

    def weights(self, limits: Floats) -> Floats:
        """For each stratum, the factor that brings its users within the limits."""
        factors: Floats = (limits / np.maximum(self._ceilings, 1)).min(axis=1, initial=1)
        return factors

    def _bounded(self, limits: Floats) -> Floats:
        """[arm]: the sum of x·xᵀ. A total per user stops at its limit; a rate's two parts shrink together."""
        weights = self.weights(limits)
        over, products = weights < 1, self._products.copy()
        maps = np.repeat(_UNIT[None], over.sum(), axis=0)
        if self._per_user:
            maps[:, _TOP] = np.where(_UNIT[ARM], limits.min(), 0)
        else:
            maps[:, _TOP:] *= weights[over, None, None]
        products[over] = maps @ products[over] @ maps.transpose(0, 2, 1)
        by_arm: Floats = self._members @ products.reshape(-1, _UNIT.size)
        return by_arm.reshape(-1, *_UNIT.shape)

    def _limits(self, influence: Callable[[float], Sequence[float | None]]) -> Floats:
        limits = np.full(2, np.inf)
        smallest = (self._members @ self._users).min()
        if smallest < MIN_USERS:
            return limits
        limited = [size for size, unit in enumerate(influence(1)) if unit is not None]
        limits[limited] = [self._usual(size) for size in limited]
        # The spread is measured with the heavy users cut down, or one of them would raise their own limit.
        pooled = Moments(self._bounded(limits).sum(axis=0))
        if ratio := pooled.ratio(_UNIT[_TOP], _UNIT[_BOTTOM]):
            spread = math.sqrt(ratio.variance * pooled.users) * pooled.mean[_BOTTOM]
            allowed = INFLUENCE * spread * math.sqrt(smallest)
            for size, unit in enumerate(influence(ratio.value)):
                if unit and allowed:
                    limits[size] = max(limits[size], 2.0 ** math.floor(math.log2(allowed / unit)))
        return limits

    def _usual(self, size: int) -> float:
        """The least limit that only a few users are over."""
        unsized = self._stack.sizes[:, size] == UNSIZED
        means = ceiling(size_class(np.ceil(self._totals[:, size] / self._users)))
        ceilings = np.where(unsized, means, self._ceilings[:, size])
        order = np.argsort(-ceilings)[: np.count_nonzero(ceilings)]
        if not len(order):
            return math.inf
        above = self._users[order].cumsum()
        place = np.searchsorted(above, max(BOUNDED_SHARE * above[-1], BOUNDED_USERS), side="right")
        return float(ceilings[order[min(place, len(order) - 1)]])

    def _regression(self) -> Floats:
        """θ, as a linear form of the history columns."""
        theta, pooled = np.zeros(len(_UNIT)), Moments(self._by_arm.sum(axis=0))
        covariance = pooled.covariance[HISTORY]
        scale = np.sqrt(np.maximum(covariance[:, HISTORY].diagonal(), 0))
        if pooled.mean[_BOTTOM] and scale.any():
            scale[scale == 0] = 1
            explained = covariance @ pooled.gradient(_UNIT[_TOP], _UNIT[_BOTTOM]) / scale
            correlation = covariance[:, HISTORY] / np.outer(scale, scale)
            theta[HISTORY] = np.linalg.lstsq(correlation, explained, rcond=1e-9)[0] / scale
        return theta


class Estimates:
    """The metrics of an experiment. `arms` and `known` are indexes into its stats, the control first."""

    def __init__(self, stats: ExperimentStats, arms: list[int], known: list[int]) -> None:
        self._width, self._known = stats.width, known
        self._traffic = traffic = stats.traffic.stack(arms, stats.width)
        everything = range(len(stats.groups))
        shown, clicked = self._sum(SHOWN, everything), self._sum(CLICKED, everything)
        self._sizes, self._arms = np.stack([shown, clicked]), len(arms)
        self.ctr = Metric(traffic, len(arms), (clicked, shown), self._sizes, lambda ctr: (ctr, 1))
        minority = [group for group in known if stats.groups[group] != stats.majority]
        self.minority = self._exposure(self._sum(SHOWN, minority))

        sales, unit = stats.sales.stack(arms, REVENUE + 1), np.eye(REVENUE + 1)
        sizes = unit[[ENROLMENTS, REVENUE]]
        self.enrolments = Metric(sales, len(arms), (sizes[0], unit[ARM]), sizes, lambda _: (1, None))
        self.revenue = Metric(sales, len(arms), (sizes[1], unit[ARM]), sizes, lambda _: (None, 1))

    @cached_property
    def underexposed(self) -> Metric:
        return self._exposure(np.eye(self._width)[UNDEREXPOSED])

    def _exposure(self, part: Floats) -> Metric:
        forms = (part, self._sum(SHOWN, self._known))
        return Metric(self._traffic, self._arms, forms, self._sizes, lambda one: (max(one, 1 - one), None))

    def delta_eo(self, arm: int, exact: float | None) -> Estimate | None:
        """Δ_EO is the largest of several signed sums. The variance is that of the noisiest of them.

        `exact` is from unrounded position weights. It is the value if the arm has no heavy user.
        """
        if exact is None:
            return None
        theirs = self._traffic.arm == arm
        weights = self.ctr.weights(self.ctr.limits)[theirs]
        scale = np.where(np.arange(self._width) >= FIXED, weights[:, None], 1)
        moments = Moments((scale[:, :, None] * self._traffic.products[theirs] * scale[:, None]).sum(axis=0))
        cells = {}
        for group in self._known:
            shown, weight, clicked, clicked_weight = (self._sum(one, [group]) for one in range(PER_GROUP))
            ratios = [(weight - clicked_weight, shown - clicked), (clicked_weight, clicked)]
            if not all(bottom @ moments.mean for _, bottom in ratios):
                return None
            cells[group] = [
                np.append(moments.gradient(top, bottom), top @ moments.mean / (bottom @ moments.mean))
                for top, bottom in ratios
            ]
        sums = [
            (cells[a][0] - cells[b][0] + sign * (cells[a][1] - cells[b][1])) / WEIGHT_UNIT
            for (a, b), sign in product(combinations(self._known, 2), (1, -1))
        ]
        value = exact if (weights == 1).all() else max(abs(float(one[-1])) for one in sums)
        return Estimate(value, max(moments.variance(one[:-1]) for one in sums))

    @property
    def signed_sums(self) -> int:
        """How many there are behind Δ_EO: four for each pair of groups."""
        return 2 * len(self._known) * (len(self._known) - 1)

    def _sum(self, column: int, groups: Sequence[int]) -> Floats:
        """The linear form that adds one column of a user's vector over these groups."""
        form = np.zeros(self._width)
        form[[FIXED + PER_GROUP * group + column for group in groups]] = 1
        return form
