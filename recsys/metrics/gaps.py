"""Gaps between groups' mean scores. The table by group comes first, and each gap derives from it.

Δ_DP = |E[f | a] − E[f | a']|        Δ_EO = Σ over y of |E[f | a, y] − E[f | a', y]|

With more than two groups, a gap is that of the furthest pair. An empty cell leaves it undefined.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.metrics.criteria import Criterion


def _tied_runs(score: Floats, label: Bools | Floats) -> tuple[Ints, Ints, Floats]:
    """The order of the scores, then the size and the positives of each run of equal scores."""
    order = np.argsort(score)
    ordered = score[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return order, np.diff(starts, append=len(score)), np.add.reduceat(label[order].astype(float), starts)


def calibrate(score: Floats, label: Bools | Floats) -> Floats:
    """A group-blind isotonic fit. It reads only the order of scores, so squashing them gains nothing."""
    from scipy.optimize import isotonic_regression  # A third of a second that serving need not spend.

    order, sizes, positives = _tied_runs(score, label)
    calibrated = np.empty(len(score))
    calibrated[order] = np.repeat(isotonic_regression(positives / sizes, weights=sizes).x, sizes)
    return calibrated


def auc(score: Floats, label: Bools) -> float | None:
    """The chance that a positive outscores a negative, with ties counted as half."""
    if label.all() or not label.any():
        return None
    _, sizes, positives = _tied_runs(score, label)
    negatives = sizes - positives
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / (positives.sum() * negatives.sum()))


def group_pairs(n_groups: int) -> tuple[Ints, Ints]:
    """Every pair of groups, once."""
    first, second = np.triu_indices(n_groups, 1)
    return first, second


@dataclass(frozen=True)
class Cells:
    """Sums by [group, label], over the rows that have a group."""

    count: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, value: Floats, label: Bools, group: Ints, n_groups: int) -> Self:
        cell = (group.astype(np.int64) + 1) * 2 + label
        count, total, squares = (
            np.bincount(cell, weights, 2 * n_groups + 2)[2:].reshape(n_groups, 2).astype(float)
            for weights in (None, value, np.square(value))
        )
        return cls(count, total, squares)

    def _chosen(self, criterion: Criterion) -> list[Floats]:
        """The three sums, as [group, term]."""
        sums = (self.count, self.total, self.squares)
        if criterion == "dp":
            return [one.sum(axis=1, keepdims=True) for one in sums]
        return [one[:, 1:] if criterion == "opportunity" else one for one in sums]

    def means(self, criterion: Criterion = "eo") -> Floats:
        """[group, term], NaN in an empty cell. Equalized odds has two terms: negatives, then positives."""
        count, total, _ = self._chosen(criterion)
        means: Floats = np.divide(total, count, out=np.full(count.shape, np.nan), where=count > 0)
        return means

    def terms(self, criterion: Criterion = "eo") -> Floats:
        """[pair, term]: the signed differences, the earlier group minus the later."""
        first, second = group_pairs(len(self.count))
        means = self.means(criterion)
        return means[first] - means[second]

    def signed_sums(self, criterion: Criterion = "eo") -> Floats:
        """Each pair's terms under every choice of signs. The gap is the largest; each one is smooth."""
        terms = self.terms(criterion)
        sums: Floats = terms @ np.array(list(itertools.product((1, -1), repeat=terms.shape[1]))).T
        return sums.ravel()

    def gap(self, criterion: Criterion = "eo") -> float | None:
        sums = self.signed_sums(criterion)
        return float(sums.max()) if len(sums) and np.isfinite(sums).all() else None

    def gap_error(self, criterion: Criterion = "eo") -> float | None:
        """The standard error of the furthest pair's gap, taking rows as independent."""
        if self.gap(criterion) is None:
            return None
        count, total, squares = self._chosen(criterion)
        variance = (np.maximum(squares / count - (total / count) ** 2, 0) / count).sum(axis=1)
        first, second = group_pairs(len(count))
        furthest = np.abs(self.terms(criterion)).sum(axis=1).argmax()
        return float(np.sqrt(variance[first[furthest]] + variance[second[furthest]]))
