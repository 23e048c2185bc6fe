"""What a training run takes over from the live release."""

from dataclasses import replace

import numpy as np

from recsys.arrays import Bools
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.models.backbone import WarmStart
from recsys.models.cold_start import ColdStartConfig
from recsys.progress import log
from recsys.release.budget import Budget
from recsys.release.model import PROMPTED, TRAINED, Release
from recsys.reranking.trim import Anchor
from recsys.retrieval.batch import edges_of

MAX_LEAKED_SHARE = 0.05
"""If the live model trained on more of this run's validation events, as after a change of seed, it would
score too well on them. It is then neither the warm start nor a rival in the gate."""


class PreviousRun:
    """Empty on a first run. The live release's ids are matched to the dataset's once."""

    def __init__(self, live: Release | None, dataset: Dataset) -> None:
        self._live, self._groups = live, dataset.catalogue.group_names
        if live:
            self._user = live.users.indexes(dataset.users.tolist())
            self._item = live.catalogue.ids.indexes(dataset.catalogue.ids.tolist())

    def with_prompted(self, dataset: Dataset) -> Dataset:
        """The release remembers which pairs came from served lists after the archive has expired them."""
        if not (self._live and PROMPTED in self._live.extras):
            return dataset
        earlier = self._flagged(dataset.edges, PROMPTED)
        return replace(dataset, prompted=earlier if dataset.prompted is None else earlier | dataset.prompted)

    def trained_on(self, pairs: Interactions) -> Bools:
        """For each pair, whether the live release's warm start has trained on it."""
        return self._flagged(pairs, TRAINED)

    def warm_start(self, dataset: Dataset, leaked: Bools) -> WarmStart | None:
        if leaked.sum() > MAX_LEAKED_SHARE * len(leaked):
            log.info("Training from scratch: the live release has seen this run's validation events.")
            return None
        return WarmStart.of(self._live, dataset) if self._live else None

    def cold_start_config(self) -> ColdStartConfig | None:
        stored = self._live.manifest.settings.cold_start if self._live else None
        return ColdStartConfig(**stored) if stored else None

    def calibration(self, arm: str, budget: Budget) -> Anchor | None:
        """The arm's last calibration, unless its budget or the groups have changed since."""
        live = self._live
        if not live or live.manifest.budgets.get(arm) != budget or live.catalogue.group_names != self._groups:
            return None
        found = live.manifest.fairness[arm]
        return (
            Anchor(np.array(params), found.floor_part)
            if (params := found.calibration_params) and found.steps
            else None
        )

    def floors_since(self, arm: str, budget: Budget) -> float | None:
        """Since when the arm has had these floors. None if they are new."""
        before = self._live.manifest.budgets.get(arm) if self._live else None
        if self._live and before and before.min_supplier_share == budget.min_supplier_share:
            return self._live.manifest.fairness[arm].floors_since
        return None

    def _flagged(self, pairs: Interactions, extra: str) -> Bools:
        if self._live is None:
            return np.zeros(len(pairs), bool)
        user, item = self._user[pairs.user], self._item[pairs.item]
        flagged = edges_of(self._live).where(self._live.extras[extra])
        return flagged.contains(user, item) & (user >= 0) & (item >= 0)
