"""Scoring candidate recipes on validation."""

from functools import lru_cache

import numpy as np

from recsys.arrays import Floats
from recsys.data.edges import Edges
from recsys.metrics.ranking import TOP, recall_and_ndcg
from recsys.progress import log
from recsys.ranking import blend
from recsys.ranking.device import choose_device
from recsys.ranking.graph import degrees
from recsys.ranking.network import Lesson, train
from recsys.ranking.recency import aged, remembered, trend
from recsys.ranking.settings import Network, Recency, Recipe, TrainingSettings
from recsys.ranking.spectral import Spectrum
from recsys.ranking.tables import Tables
from recsys.ranking.topk import top_k
from recsys.ranking.training import cold_table


class Trials:
    """Scores recipes on a fixed sample of validation users, reusing whatever part two of them share."""

    def __init__(self, known: Edges, validation: Edges, settings: TrainingSettings, rank: int) -> None:
        self._positives, self._rank = known.positives(), rank
        self._settings, self._device = settings, choose_device(settings.device)
        size = int(np.clip(50_000_000 // known.n_items, 6000, 15_000))
        users = blend.sample_users(validation, size, settings.seed)
        self._known, self._wanted = known.of_users(users), validation.of_users(users)
        self._yardstick, self._sample = (
            self._positives.of_users(blend.sample_users(self._positives, size, settings.seed))
            for size in (blend.YARDSTICK_USERS, blend.NARROWING_USERS)
        )
        self.score = lru_cache(None)(self._score)
        self._spectrum = lru_cache(3)(self._decompose)
        self._network = lru_cache(4)(self._train)
        self._trend = lru_cache(2)(lambda recency: trend(self._positives, recency))

    def _score(self, recipe: Recipe) -> Floats:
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

    def _tables(self, recipe: Recipe) -> Tables:
        half_life, damping = recipe.recency.half_life, recipe.filter.damping
        graph_filter = self._spectrum(half_life, damping).filtered(recipe.filter)
        if not recipe.network_share:
            return graph_filter
        network = self._network(half_life, damping, recipe.network)
        tables = blend.joined(
            network, blend.standardised(graph_filter, self._yardstick), recipe.network_share
        )
        return blend.narrowed(tables, recipe.width, self._sample, degrees(self._positives)[1])

    def _graph(self, half_life: float | None) -> Edges:
        return aged(self._positives, Recency(half_life=half_life))

    def _decompose(self, half_life: float | None, damping: tuple[float, float]) -> Spectrum:
        return Spectrum.of(self._graph(half_life), self._rank, damping, self._settings.seed, self._device)

    def _train(self, half_life: float | None, damping: tuple[float, float], network: Network) -> Tables:
        start = cold_table(self._spectrum(half_life, damping), network)
        lesson = Lesson(self._graph(half_life), start, network, self._settings.seed, self._settings.device)
        return blend.standardised(train(lesson).tables, self._yardstick)
