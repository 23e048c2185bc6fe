"""A classifier's accuracy, and its gaps three ways: on raw scores, on calibrated scores and on decisions."""

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.classify.rule import sigmoid
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.metrics.gaps import Cells, auc, calibrate

KINDS = ("decision", "calibrated", "raw")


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
    figures = {
        "accuracy": float((decision == label).mean()),
        "AP": average_precision(logits, label),
        "AUC": auc(logits, label),
    }
    values = (decision.astype(float), calibrate(logits, label), sigmoid(logits))
    for kind, value in zip(KINDS, values, strict=True):
        cells = Cells.of(value, label, group, n_groups)
        figures |= {f"{kind} {criterion}": cells.gap(criterion) for criterion in GAP_NAMES}
    return figures


def figure_names(criterion: Criterion) -> dict[str, str]:
    """The figures that a table shows, with their headings."""
    gaps = {f"{kind} {criterion}": f"{kind} {GAP_NAMES[criterion]}" for kind in KINDS}
    return {"accuracy": "accuracy", "AP": "AP", "AUC": "AUC"} | gaps
