"""The checks that a release must pass to go live. Each acts only on a difference beyond the noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.errors import GateError
from recsys.metrics.criteria import GAP_KEYS, GAP_NAMES
from recsys.release.folder import arrays_of
from recsys.release.model import BASELINE, FAIR, Manifest, Release

SIGMAS = 3.0
TRAINING_NOISE = 0.02
"""Two sound runs on one log can differ by this share of their recall, however many users judge them."""
MIN_LOG_SHARE = 0.7


@dataclass(frozen=True)
class Comparison:
    """One of tonight's arms and a rival, on the same held-out events."""

    arm: str
    rival: str
    recall: float
    rival_recall: float
    error: float
    """The standard error of the difference."""


def check(
    release: Release, comparisons: list[Comparison], *, live: Manifest | None, fair_arm_served: bool
) -> None:
    """Raise a GateError that lists every reason, each on its own line."""
    reasons = [
        *_non_finite(release),
        *_shrunken_log(release.manifest, live),
        *_lower_recall(comparisons),
        *_less_fair(release.manifest),
    ]
    if fair_arm_served and FAIR not in release.arms:
        reasons.append(
            "it has no fair arm, and users are assigned to one. Stop the experiment or rollout first"
        )
    if reasons:
        raise GateError("".join(f"\n  - {reason}." for reason in reasons))


def _non_finite(release: Release) -> Iterator[str]:
    arrays = arrays_of(release)
    for name, arm in release.arms.items():
        arrays[f"arm.{name}.top_scores"] = arm.top_scores[arm.top_items >= 0]
    broken = [
        name for name, array in arrays.items() if array.dtype.kind == "f" and not np.isfinite(array).all()
    ]
    if broken:
        yield f"it holds values that are not finite, in {', '.join(broken)}"


def _shrunken_log(new: Manifest, live: Manifest | None) -> Iterator[str]:
    """The file's own rows too, since the service's feedback could make up for a truncated one."""
    if live is None:
        return
    expired = max(live.data.service_events - new.data.service_events, 0)
    for unit, now, before, excused in (
        ("positives", new.data.positives, live.data.positives, expired),
        ("rows", new.data.rows, live.data.rows, 0),
    ):
        if now < MIN_LOG_SHARE * (before - excused):
            yield f"the log has {now:,} {unit}, and the live release had {before:,}. Check that it is whole"
            return


def _lower_recall(comparisons: list[Comparison]) -> Iterator[str]:
    for one in comparisons:
        if one.rival_recall - one.recall > SIGMAS * one.error + TRAINING_NOISE * one.rival_recall:
            yield f"{one.arm}'s Recall@10 is {one.recall:.4f}, below {one.rival}'s {one.rival_recall:.4f}"


def _less_fair(manifest: Manifest) -> Iterator[str]:
    if FAIR not in manifest.fairness or (max_gap := manifest.fairness[FAIR].max_gap) is None:
        return
    fair, baseline = manifest.metrics[FAIR], manifest.metrics[BASELINE]
    budget = manifest.budgets[FAIR]
    criterion = budget.criterion
    # The two figures can pull against each other, so one may give way while it stays within the budget.
    for key, name, sign, limit in (
        ("parity", "recall parity", -1, budget.min_parity),
        (GAP_KEYS[criterion], GAP_NAMES[criterion], 1, max_gap),
    ):
        if _beyond_noise(fair, baseline, key, sign) and sign * (fair[key] - limit) > 0:
            yield f"the fair arm's {name} is {fair[key]:.3f}, worse than the baseline's {baseline[key]:.3f}"


def _beyond_noise(fair: dict[str, Any], baseline: dict[str, Any], key: str, sign: int) -> bool:
    if fair[key] is None or baseline[key] is None:
        return False
    error = math.hypot(fair[f"{key}_error"], baseline[f"{key}_error"])
    return bool(sign * (fair[key] - baseline[key]) > SIGMAS * error)
