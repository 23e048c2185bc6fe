"""The checks that a release must pass to go live. Each acts only on a difference beyond the noise."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np

from recsys.arrays import Bools, Ints
from recsys.data.catalogue import NO_GROUP
from recsys.data.ids import IdMap
from recsys.metrics.criteria import GAP_KEYS, GAP_NAMES
from recsys.release import shipped
from recsys.release.freeze import Freeze
from recsys.release.manifest import BASELINE, FAIR, Manifest, Refusal
from recsys.release.model import WANTED, Release

SIGMAS = 3.0
GAP_ALLOWANCE = 0.02
TRAINING_NOISE = 0.02
"""Two sound runs on one log can differ by this share of their recall, however many users judge them."""
MIN_KEPT = 0.7
"""The share of a recent release's positives, users and so on that a new one must keep."""
BACK_TO_NORMAL = 0.95
"""A release that keeps this much of the one before the live one has lost nothing: the live one was odd."""
ENOUGH_RECENT_DEMAND = 50
"""Held-out positives, which are the newest. With fewer, all positives say which items are wanted."""
ENOUGH_TO_MEASURE = 100
"""Held-out users. A shop that had so many does not fall to nearly none by chance."""
_SAMPLED_IDS = 50_000

_RETRAIN = "Run retrain again with --cold, or with --tune"


@dataclass(frozen=True)
class Comparison:
    """One of the new release's arms and a rival, on the same held-out events."""

    arm: str
    rival: str
    recall: float
    rival_recall: float
    error: float
    """The standard error of the difference."""


def check(
    release: Release,
    comparisons: Sequence[Comparison] = (),
    recent: Sequence[Release] = (),
    needed_arms: Collection[str] = (),
    freeze: Freeze | None = None,
) -> list[Refusal]:
    """Every reason to refuse the release. `recent` are the last good releases, newest first."""
    # A variant that nobody is given may rank badly, and must not hold back the other arms.
    judged = {BASELINE, FAIR, *needed_arms}
    return [
        *_losses(release, recent, frozen_groups=freeze is not None),
        *(Refusal(reason=fault, remedy=_RETRAIN) for fault in shipped.faults(release, SIGMAS)),
        *_lower_recall([one for one in comparisons if one.arm in judged]),
        *_less_fair(release.manifest, judged),
        *missing_arms(release, needed_arms),
        *_unfrozen(release, freeze),
    ]


# What an export can lose. Each measure compares the new release with one earlier release.


class _Kept(NamedTuple):
    share: float
    reason: str = ""
    """With `{}` for the earlier release."""


_Measure = Callable[[Release, Release], _Kept]
_NOTHING_LOST = _Kept(1.0)


def _losses(new: Release, recent: Sequence[Release], *, frozen_groups: bool) -> Iterator[Refusal]:
    def lost(measure: _Measure, remedy: str, *, turns_over: bool = False) -> list[Refusal]:
        reason = _loss(new, recent, measure, turns_over)
        return [Refusal(reason=reason, remedy=remedy)] if reason else []

    whole = "Check that it is whole: compare the export with the last one"
    same_ids = "Check that the export writes the ids as before: their case, zeros, prefixes and column"
    shrunken = lost(_positives, whole) or lost(_log_pairs, whole)
    # A cut log loses users and items too, and their ids are not to blame.
    yield from shrunken or lost(_users, same_ids, turns_over=True) + lost(_items, same_ids, turns_over=True)
    yield from lost(_demand_on_sale, "Check that the items file is whole, and its ids and hidden column")
    if new.manifest.budgets:
        renamed = "The running experiment knows suppliers by name. Write them as before, or stop it first"
        yield from lost(_suppliers, "Check the items file's supplier and group columns") or (
            lost(_supplier_names, renamed, turns_over=True) if frozen_groups else []
        )
    yield from lost(_measured, "Check the log's user ids, event types and timestamps")


def _loss(new: Release, recent: Sequence[Release], measure: _Measure, turns_over: bool) -> str:
    """A sudden loss shows against the live release, and a creeping one against the median recent release.

    Whatever `turns_over` in a healthy shop, such as its users, can only be lost suddenly.
    """
    if not recent:
        return ""
    # --force accepts a loss, so the releases before a forced one no longer count against the next.
    forced = next((at for at, one in enumerate(recent) if one.manifest.overruled), len(recent))
    live = measure(new, recent[0])
    if live.share < MIN_KEPT and not any(measure(new, one).share >= BACK_TO_NORMAL for one in recent[1:2]):
        return live.reason.format("the live release")
    if turns_over or forced == 0:
        return ""
    earlier = {one.id: measure(new, one) for one in recent[1 : forced + 1]}
    usual = median_high([live.share, *(kept.share for kept in earlier.values())])
    typical = [(one, kept) for one, kept in earlier.items() if kept.share == usual < MIN_KEPT]
    return typical[0][1].reason.format(f"release {typical[0][0]}") if typical else ""


def _positives(new: Release, old: Release) -> _Kept:
    now, before = new.manifest.data.positives, old.manifest.data.positives
    reason = f"the log has {now:,} distinct positives, and {{}} had {before:,}"
    return _Kept(_share(now, before - _expired(new, old)), reason)


def _log_pairs(new: Release, old: Release) -> _Kept:
    """The files alone, since the service's feedback could make up for a cut one."""
    now, before = new.manifest.data.log_pairs, old.manifest.data.log_pairs
    reason = f"the log's files have {now:,} distinct pairs of a user and an item, and {{}} had {before:,}"
    return _Kept(_share(now, before), reason)


def _users(new: Release, old: Release) -> _Kept:
    now, before = (np.diff(one.history.starts) for one in (new, old))
    share = _share_known(new.users, old.users, now, before, _expired(new, old))
    return _Kept(share, f"only {share:.0%} of the events of {{}} are still under the same user ids")


def _items(new: Release, old: Release) -> _Kept:
    share = _share_known(new.catalogue.ids, old.catalogue.ids, new.demand, old.demand, _expired(new, old))
    return _Kept(share, f"only {share:.0%} of the positives of {{}} are still under the same item ids")


def _demand_on_sale(new: Release, old: Release) -> _Kept:
    """Lost only if it falls both overall and for the items that were wanted lately.

    Clearing out dead items lowers the first alone, and a catalogue that turns over lowers the second alone.
    """
    now, before = (_share(one.demand[one.catalogue.on_sale].sum(), one.demand.sum()) for one in (new, old))
    wanted = old.extras.get(WANTED, old.demand)
    wanted = (wanted if wanted.sum() >= ENOUGH_RECENT_DEMAND else old.demand) * old.catalogue.on_sale
    rows, place = _matched(new.catalogue.ids, old.catalogue.ids, np.flatnonzero(wanted))
    still = _share(wanted[rows][(place >= 0) & new.catalogue.on_sale[place]].sum(), wanted[rows].sum())
    reason = (
        f"the {new.catalogue.on_sale.sum():,} items on sale have {now:.0%} of the demand, "
        f"and the {old.catalogue.on_sale.sum():,} of {{}} had {before:.0%}"
    )
    return _Kept(max(_share(now, before), still), reason)


def _suppliers(new: Release, old: Release) -> _Kept:
    rows, place = _on_sale_in_both(new, old)
    share = _by_items_or_demand(new.catalogue.group[place] != NO_GROUP, old.demand[rows])
    return _Kept(share, f"only {share:.0%} of the items or demand that had a supplier in {{}} still have one")


def _supplier_names(new: Release, old: Release) -> _Kept:
    rows, place = _on_sale_in_both(new, old)
    names = set(old.catalogue.supplier)
    known = np.array([new.catalogue.supplier[at] in names for at in place.tolist()], bool)
    share = _by_items_or_demand(known, old.demand[rows])
    return _Kept(share, f"{1 - share:.0%} of the items or demand of {{}} have moved to new supplier names")


def _measured(new: Release, old: Release) -> _Kept:
    """Without held-out events, the checks on recall and fairness would pass anything."""
    now, before = (one.manifest.metrics.get(BASELINE, {}).get("users", 0) for one in (new, old))
    if before < ENOUGH_TO_MEASURE:
        return _NOTHING_LOST
    if now < shipped.MIN_USERS:
        return _Kept(0, f"only {now:,} users have held-out events to measure it on, and {{}} had {before:,}")
    compared, was = (any(f.max_gap is not None for f in one.manifest.fairness.values()) for one in (new, old))
    if new.manifest.budgets and was and not compared:
        return _Kept(0, "fewer than two groups have held-out events, so unlike {} it measures no fairness")
    return _NOTHING_LOST


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else 1.0


def _expired(new: Release, old: Release) -> int:
    """Feedback that retention has removed is no fault of the export."""
    return max(old.manifest.data.service_events - new.manifest.data.service_events, 0)


def _matched(new: IdMap, old: IdMap, rows: Ints) -> tuple[Ints, Ints]:
    """An even sample of the old rows, and the new row of each, or -1."""
    rows = rows[:: len(rows) // _SAMPLED_IDS + 1]
    return rows, new.indexes(old[row] for row in rows.tolist())


def _share_known(new: IdMap, old: IdMap, now: Ints, before: Ints, expired: int) -> float:
    """Each old id keeps the smaller of its two counts. The cap stops one bot from deciding the share."""
    rows, place = _matched(new, old, np.flatnonzero(before))
    if not len(rows):
        return 1.0
    had = np.minimum(before[rows], np.quantile(before[rows], 0.99))
    kept = np.minimum(np.where(place >= 0, now[place], 0), had).sum() / had.sum()
    return _share(kept, 1 - expired / before.sum())


def _on_sale_in_both(new: Release, old: Release) -> tuple[Ints, Ints]:
    """Among the items that were in a group: old rows, and new rows."""
    grouped = np.flatnonzero(old.catalogue.on_sale & (old.catalogue.group != NO_GROUP))
    rows, place = _matched(new.catalogue.ids, old.catalogue.ids, grouped)
    both = (place >= 0) & new.catalogue.on_sale[place]
    return rows[both], place[both]


def _by_items_or_demand(kept: Bools, demand: Ints) -> float:
    return min(_share(kept.sum(), len(kept)), _share(demand[kept].sum(), demand.sum()))


# The model, and what the service needs of it.


def _lower_recall(comparisons: Sequence[Comparison]) -> Iterator[Refusal]:
    for one in comparisons:
        if one.rival_recall - one.recall > SIGMAS * one.error + TRAINING_NOISE * one.rival_recall:
            reason = f"{one.arm}'s Recall@10 is {one.recall:.4f}, below {one.rival}'s {one.rival_recall:.4f}"
            yield Refusal(reason=reason, remedy=_RETRAIN)


def _less_fair(manifest: Manifest, arms: Collection[str]) -> Iterator[Refusal]:
    for arm, budget in manifest.budgets.items():
        if arm not in arms or (max_gap := manifest.fairness[arm].max_gap) is None:
            continue
        fair, baseline = manifest.metrics[arm], manifest.metrics[BASELINE]
        # The two figures can pull against each other, so one may give way while it stays within the budget.
        # The gap's error takes pairs as independent, which makes it too small, so it gets an allowance.
        for key, name, sign, limit, allowance in (
            ("parity", "recall parity", -1, budget.min_parity, 0),
            (GAP_KEYS[budget.criterion], GAP_NAMES[budget.criterion], 1, max_gap, GAP_ALLOWANCE),
        ):
            if _beyond_noise(fair, baseline, key, sign, allowance) and sign * (fair[key] - limit) > 0:
                own, rival = fair[key], baseline[key]
                yield Refusal(
                    reason=f"{arm}'s {name} is {own:.3f}, worse than the baseline's {rival:.3f}",
                    remedy="Check the supplier groups with `faircda check`, and any --strength that you set",
                )


def _beyond_noise(
    fair: dict[str, Any], baseline: dict[str, Any], key: str, sign: int, allowance: float
) -> bool:
    if fair[key] is None or baseline[key] is None:
        return False
    error = math.hypot(fair[f"{key}_error"], baseline[f"{key}_error"])
    return bool(sign * (fair[key] - baseline[key]) > SIGMAS * error + allowance)


def missing_arms(release: Release, needed: Collection[str]) -> Iterator[Refusal]:
    for arm in needed:
        if arm not in release.arms:
            named = "fair arm" if arm == FAIR else f"arm {arm}"
            yield Refusal(
                reason=f"it has no {named}, and users are assigned to it",
                remedy="Run `faircda experiment stop --rollout baseline` first",
            )


def _unfrozen(release: Release, freeze: Freeze | None) -> Iterator[Refusal]:
    """Training follows the frozen settings, so this finds an experiment that started while it ran."""
    if freeze and not freeze.automatic and (differences := freeze.differences(release)):
        yield Refusal(
            reason=f"it departs from the experiment {freeze.experiment!r}: {'; '.join(differences)}",
            remedy="Run retrain again, which will follow the experiment's settings",
        )
