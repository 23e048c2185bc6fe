"""What the ledger needs to know of its home's releases, and the job of keeping Redis's copy current."""

from functools import lru_cache
from itertools import combinations, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recsys.data.catalogue import MAJORITY
from recsys.errors import ReleaseError
from recsys.progress import log
from recsys.release import folder
from recsys.release.model import BASELINE, FAIR, Arm, Manifest, Release
from recsys.release.registry import Registry
from service.experiment.analysis import LiveArms
from service.experiment.control import start_default
from service.experiment.freezing import renew_automatic
from service.experiment.plan import Plan
from service.state.release_cache import cache_live
from service.store.contract import Store

UNDEREXPOSED_BELOW = 0.5
"""A supplier is underexposed if its share of the baseline's top-10 slots is under this part of its demand."""


class Aims(NamedTuple):
    """What a release's fair arms aim at. Shares are of the demand for items that have a supplier."""

    majority: str = MAJORITY
    """The name of the largest suppliers' group."""
    minority_demand: float | None = None
    minority_target: float | None = None
    """The exposure that training chose for the minority. Equal recall can take more than its demand."""
    underexposed: tuple[str, ...] = ()
    underexposed_demand: float | None = None


class ReleaseFacts:
    """A release that is damaged or was pruned must not stop the counting."""

    def __init__(self, home: Path) -> None:
        self._registry = Registry(home)
        self._facts = lru_cache(maxsize=32)(self._read)
        self._complaint = ""
        self._followed: tuple[Plan, str | None] | None = None

    def aims(self, release_id: str) -> Aims:
        facts = self._facts(release_id) or self._facts(self._registry.live_id())
        return facts[0] if facts else Aims()

    def live_arms(self) -> LiveArms | None:
        facts = self._facts(self._registry.live_id())
        return facts[1] if facts else None

    def oldest(self) -> Manifest | None:
        try:
            return next(iter(self._registry.manifests()), None)
        except ReleaseError:
            return None

    def follow_experiments(self, store: Store, plan: Plan) -> None:
        live = self._registry.live_id()
        if plan == Plan():
            # The service may have begun on a release with one arm, and since been given both.
            if arms := self.live_arms():
                start_default(store, arms.names)
        elif self._followed != (plan, live):
            try:
                renew_automatic(self._registry.home, store, plan)
            except ReleaseError as error:
                log.warning("%s", error)
            self._followed = plan, live

    def cache(self, store: Store) -> None:
        try:
            cache_live(store, self._registry)
        except ReleaseError as error:
            if self._complaint != str(error):
                log.warning("%s", error)
            self._complaint = str(error)

    def _read(self, release_id: str | None) -> tuple[Aims, LiveArms] | None:
        try:
            release = folder.read(self._registry.folder(release_id or ""))
        except ReleaseError:
            return None
        arms = release.arms
        identical = [{a, b} for a, b in combinations(arms, 2) if _score_alike(arms[a], arms[b])]
        return _aims(release), LiveArms(list(arms), identical)


def _score_alike(first: Arm, second: Arm) -> bool:
    return np.array_equal(first.bias, second.bias) and np.array_equal(first.items, second.items)


def _aims(release: Release) -> Aims:
    catalogue = release.catalogue
    majority = next(iter(catalogue.group_names), MAJORITY)
    if not (demand := release.demand_by_supplier()).any():
        return Aims(majority)
    short = release.slots_by_supplier(BASELINE) < UNDEREXPOSED_BELOW * demand
    # An items file may put one supplier's items in several groups.
    of_minority = catalogue.by_supplier(release.demand * (catalogue.group > 0))
    minority = float(demand @ (of_minority / np.maximum(catalogue.by_supplier(release.demand), 1)))
    target = _trained_exposure(release.manifest, majority) or minority
    underexposed = tuple(compress(catalogue.supplier_names, short))
    return Aims(majority, minority, target, underexposed, float(demand[short].sum()))


def _trained_exposure(manifest: Manifest, majority: str) -> float | None:
    """The minority's in the fair arm, on held-out events, unless the arm made recall parity worse."""
    baseline, fair = (manifest.metrics.get(arm, {}) for arm in (BASELINE, FAIR))
    exposure = fair.get("groups", {}).get(majority, {}).get("exposure")
    if exposure is None or (fair.get("parity") or 0) < (baseline.get("parity") or 0):
        return None
    return float(1 - exposure)
