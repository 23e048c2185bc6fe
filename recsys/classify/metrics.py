"""A classifier's accuracy, and its gaps three ways: on raw scores, on calibrated scores and on decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.classify.networks import sigmoid
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.metrics.gaps import Cells, auc, calibrate, group_pairs

KINDS = ("decision", "calibrated", "raw")
GAP_MEANINGS: dict[Criterion, str] = {
    "dp": "Δ_DP (demographic parity) is the difference between two groups in the share of rows accepted.",
    "opportunity": "The opportunity gap is the difference between two groups in the share of positives "
    "accepted.",
    "eo": "Δ_EO (equalized odds) is the difference between two groups in the share of positives accepted, "
    "plus the difference in the share of negatives accepted.",
}
METRIC_MEANINGS = (
    "AP (average precision) and AUC say how well the scores order the rows, up to 1. The decision gap is "
    "between the groups' yes/no decisions, and is the one that is limited. The calibrated and raw gaps are "
    "between their mean scores. A raw gap falls when scores are merely squashed, so do not judge by it."
)


def average_precision(score: Floats, label: Bools) -> float | None:
    """The mean, over positives, of the precision among the rows that score at least as much."""
    if not label.any():
        return None
    of_positives = np.sort(score[label])
    rows, positives = (
        len(one) - np.searchsorted(one, of_positives) for one in (np.sort(score), of_positives)
    )
    return float((positives / rows).mean())


def measure(
    logits: Floats, threshold: float, label: Bools, group: Ints, n_groups: int
) -> dict[str, float | None]:
    """A gap's key is its kind and its criterion, such as "decision eo"."""
    decision = logits > threshold
    metrics = {
        "accuracy": float((decision == label).mean()),
        "AP": average_precision(logits, label),
        "AUC": auc(logits, label),
    }
    values = (decision.astype(float), calibrate(logits, label), sigmoid(logits))
    for kind, value in zip(KINDS, values, strict=True):
        cells = Cells.of(value, label, group, n_groups)
        metrics |= {f"{kind} {criterion}": cells.gap(criterion) for criterion in GAP_NAMES}
    return metrics


def metric_headings(criterion: Criterion) -> dict[str, str]:
    """The metrics that a table shows, with their headings."""
    gaps = {f"{kind} {criterion}": f"{kind} {GAP_NAMES[criterion]}" for kind in KINDS}
    return {"accuracy": "accuracy", "AP": "AP", "AUC": "AUC"} | gaps


@dataclass(frozen=True)
class PairGap:
    """The gap in decisions between two groups."""

    groups: tuple[str, str]
    gap: float
    error: float
    """Its standard error."""
    limit: float | None

    @property
    def excess(self) -> float:
        return self.gap - (self.limit or 0)


def pair_gaps(
    cells: Cells,
    criterion: Criterion,
    names: Sequence[str],
    limits: Sequence[float] | None,
    min_rows: int = 1,
) -> list[PairGap]:
    """Every pair of groups with `min_rows` to compare. The one furthest above its own limit is first."""
    by_label = {"dp": cells.count.sum(axis=1, keepdims=True), "opportunity": cells.count[:, 1:]}
    measurable = (by_label.get(criterion, cells.count) >= min_rows).all(axis=1)
    pairs = []
    for number, rows in enumerate(np.transpose(group_pairs(len(names)))):
        pair = Cells(cells.count[rows], cells.total[rows], cells.squares[rows])
        if measurable[rows].all():
            gap, error = pair.gap(criterion) or 0, pair.gap_error(criterion) or 0
            limit = None if limits is None else limits[number]
            pairs.append(PairGap((names[rows[0]], names[rows[1]]), gap, error, limit))
    return sorted(pairs, key=lambda pair: -pair.excess)
