"""Which limits of its budget an arm misses by more than the noise of the held-out events."""

import math

from recsys.release.manifest import BASELINE, Manifest

STANDARD_ERRORS = 2
"""An arm that sits exactly on a limit is then said to miss it on about one night in forty."""


def missed_limits(manifest: Manifest, arm: str) -> dict[str, bool]:
    """By the name of each option. A limit that could not be measured is left out."""
    budget, found = manifest.budgets.get(arm), manifest.fairness[arm]
    if budget is None:
        return {}
    measured, recall = manifest.metrics.get(arm, {}), manifest.metrics.get(BASELINE, {}).get("recall")
    gap = f"delta_{budget.criterion}"
    excess: dict[str, tuple[float, float | None]] = {}
    if (parity := measured.get("parity")) is not None:
        excess["min_parity"] = budget.min_parity - parity, measured.get("parity_error")
    if found.max_gap is not None and measured.get(gap) is not None:
        excess["max_gap_share"] = measured[gap] - found.max_gap, measured.get(f"{gap}_error")
    if recall and found.recall_change is not None:
        loss = -found.recall_change - budget.max_recall_loss * recall
        excess["max_recall_loss"] = loss, found.recall_change_error
    shares = [group["exposure"] for group in measured.get("groups", {}).values()]
    if (floor := budget.min_exposure) and shares and None not in shares:
        # Slots of one user move together, so users are the sample.
        excess["min_exposure"] = floor - min(shares), math.sqrt(floor * (1 - floor) / measured["users"])
    return {name: over > STANDARD_ERRORS * (error or 0) for name, (over, error) in excess.items()}
