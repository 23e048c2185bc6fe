"""Scoring candidate recipes on validation."""

from functools import lru_cache

import numpy as np

from recsys.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.metrics.ranking import TOP, recall_and_ndcg
from recsys.models import ensemble
from recsys.models.backbone import cold_table
from recsys.models.factors import ItemFactors
from recsys.models.graph import degrees
from recsys.models.graph_filter import Spectrum
from recsys.models.lightgcn_trainer import TrainSpec, train
from recsys.models.recency import aged, remembered, trend
from recsys.models.settings import BackboneConfig, LightGCNConfig, RecencyConfig, TrainingSettings
from recsys.progress import log
from recsys.retrieval.topk import top_k


class Trials:
    """Scores recipes on a fixed sample of validation users, reusing whatever part two of them share."""

    def __init__(
        self, known: Interactions, validation: Interactions, settings: TrainingSettings, rank: int
    ) -> None:
        self._positives, self._rank = known.positives(), rank
        self._settings, self._device = settings, choose_device(settings.device)
        size = int(np.clip(50_000_000 // known.n_items, 6000, 15_000))
        users = ensemble.sample_users(validation, size, settings.seed)
        self._known, self._wanted = known.of_users(users), validation.of_users(users)
        self._yardstick, self._sample = (
            self._positives.of_users(ensemble.sample_users(self._positives, size, settings.seed))
            for size in (ensemble.YARDSTICK_USERS, ensemble.NARROWING_USERS)
        )
        self.score = lru_cache(None)(self._score)
        self._spectrum = lru_cache(3)(self._decompose)
        self._network = lru_cache(4)(self._train)
        self._trend = lru_cache(2)(lambda recency: trend(self._positives, recency))

    def _score(self, recipe: BackboneConfig) -> Floats:
        """Each user's mean of recall and NDCG, in the top 10 and the top 30: steadier than any one."""
        tables = self._tables(recipe)
        users = tables.users(remembered(self._known, recipe.recency.forgetting))
        items = tables.targets * self._trend(recipe.recency)[:, None]
        lists = top_k(users, items, 3 * TOP, exclude=self._known, device=self._settings.device)[0]
        everyone = np.arange(len(lists))
        figures = [recall_and_ndcg(lists[:, :k], everyone, self._wanted) for k in (TOP, 3 * TOP)]
        scores: Floats = np.mean(figures, axis=(0, 1))
        log.debug("%.4f for %s", scores.mean(), recipe.model_dump(exclude_defaults=True))
        return scores

    def _tables(self, recipe: BackboneConfig) -> ItemFactors:
        half_life, damping = recipe.recency.half_life, recipe.filter.damping
        graph_filter = self._spectrum(half_life, damping).filtered(recipe.filter)
        if not recipe.network_share:
            return graph_filter
        network = self._network(half_life, damping, recipe.network)
        tables = ensemble.joined(
            network, ensemble.standardised(graph_filter, self._yardstick), recipe.network_share
        )
        return ensemble.reduce_dim(tables, recipe.width, self._sample, degrees(self._positives)[1])

    def _graph(self, half_life: float | None) -> Interactions:
        return aged(self._positives, RecencyConfig(half_life=half_life))

    def _decompose(self, half_life: float | None, damping: tuple[float, float]) -> Spectrum:
        return Spectrum.of(self._graph(half_life), self._rank, damping, self._settings.seed, self._device)

    def _train(
        self, half_life: float | None, damping: tuple[float, float], network: LightGCNConfig
    ) -> ItemFactors:
        start = cold_table(self._spectrum(half_life, damping), network)
        lesson = TrainSpec(self._graph(half_life), start, network, self._settings.seed, self._settings.device)
        return ensemble.standardised(train(lesson).tables, self._yardstick)
