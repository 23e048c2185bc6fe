"""Intervals whose unit is the user, and which stay valid however often they are looked at."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recsys.arrays import Floats

ALPHA = 0.05
POWER = 0.8
MIN_USERS, MIN_ACTIVE = 100, 25
"""In each arm: users, and users who clicked or bought. The intervals are asymptotic, and need this many."""
_SPLIT_PRIOR = 100
_MOST_USERS = 10**10


class Estimate(NamedTuple):
    value: float
    variance: float

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.variance + other.variance)


class Moments:
    """The means and covariances of a vector x that each user has, from the sum of x·xᵀ. x[0] is 1."""

    def __init__(self, products: Floats) -> None:
        self.users, self._sums = int(products[0, 0]), products[0]
        self.mean: Floats = self._sums / max(self.users, 1)
        self.covariance: Floats = (products - np.outer(self._sums, self.mean)) / max(self.users - 1, 1)

    def gradient(self, numerator: Floats, denominator: Floats) -> Floats:
        """Of the ratio of two linear forms of the mean, which is all that the delta method needs."""
        top, bottom = numerator @ self.mean, denominator @ self.mean
        gradient: Floats = (numerator - top / bottom * denominator) / bottom
        return gradient

    def variance(self, gradient: Floats) -> float:
        """Of this linear form of the mean."""
        return max(float(gradient @ self.covariance @ gradient), 0.0) / max(self.users, 1)

    def ratio(self, numerator: Floats, denominator: Floats) -> Estimate | None:
        """R = mean C / mean M, with Var R = (var C − 2R·cov(C, M) + R²·var M) / (n·(mean M)²)."""
        if not (bottom := float(denominator @ self._sums)):
            return None
        variance = self.variance(self.gradient(numerator, denominator))
        return Estimate(float(numerator @ self._sums) / bottom, variance)


def standard_errors(users: float, planned: int, alpha: float = ALPHA) -> float:
    """The half-width, in standard errors, of the confidence sequence of Waudby-Smith et al.

    With ρ² = (−2 ln α + ln(1 − 2 ln α)) / planned and t = users·ρ² + 1, it is
    sqrt(2t·ln(√t / α) / (users·ρ²)), which is smallest near the planned size.
    """
    scaled = users * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / planned
    return math.sqrt(2 * (scaled + 1) * math.log(math.sqrt(scaled + 1) / alpha) / scaled)


def users_to_resolve(distance: float, variance_of_one: float, planned: int, alpha: float) -> int | None:
    """The size at which the half-width is down to `distance`.

    An estimate from N users has the variance `variance_of_one` / N. None if no real audience is enough.
    """

    def is_enough(users: int) -> bool:
        return standard_errors(users, planned, alpha) * math.sqrt(variance_of_one / users) <= distance

    users = bisect_left(range(_MOST_USERS), True, lo=2, key=is_enough)
    return users if users < _MOST_USERS else None


def detectable(variance_of_one: float, planned: int, alpha: float = ALPHA) -> float:
    """The true effect that an interval at the planned size tells from zero with probability POWER."""
    errors = standard_errors(planned, planned, alpha) + NormalDist().inv_cdf(POWER)
    return errors * math.sqrt(variance_of_one / planned)


def users_to_detect(effect: float, variance_of_one: float, alpha: float = ALPHA) -> int:
    """The planned size at which `effect` is detectable."""
    return math.ceil((detectable(variance_of_one, 1, alpha) / effect) ** 2)


def split_p_value(users: Sequence[int], shares: Sequence[float]) -> float:
    """A p-value, valid at any look, that the arms have these shares of the users.

    It is one over the likelihood ratio of a Dirichlet mixture of other shares (Ville's inequality).
    """

    def log_beta(counts: list[float]) -> float:
        return sum(map(math.lgamma, counts)) - math.lgamma(sum(counts))

    prior = [_SPLIT_PRIOR * share for share in shares]
    mixture = log_beta([a + count for a, count in zip(prior, users, strict=True)]) - log_beta(prior)
    designed = sum(count * math.log(share) for count, share in zip(users, shares, strict=True))
    return math.exp(min(designed - mixture, 0))
