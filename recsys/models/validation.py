"""Scoring on held-out events: candidate settings for the search, and the next event for the report."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.dataset import Dataset
from recsys.data.demand import recent_demand
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.metrics.next_event import REPORT_REQUESTS, NextEvents
from recsys.metrics.ranking import TOP, recall_and_ndcg
from recsys.models.base import ItemFactors, sample_users
from recsys.models.encoder import Encoder, train_encoder
from recsys.models.ensemble import Ensemble, JointModel
from recsys.models.graph_filter import Spectrum, decompose, graph_filter
from recsys.models.lightgcn import TrainSpec, initial_table, train_lightgcn
from recsys.models.recency import decay_by_age
from recsys.models.settings import (
    BackboneConfig,
    EncoderConfig,
    LightGCNConfig,
    TrainingSettings,
)
from recsys.progress import log
from recsys.release.manifest import NextEventRecall
from recsys.retrieval.scorer import Scorer
from recsys.retrieval.topk import top_k

SEARCHED_ITEMS, MIN_COVERAGE, DEMAND_HALF_LIFE = 16_384, 2 / 3, 0.25
"""See `best_sellers`."""


class ValidationScores:
    """Scores configs on a fixed sample of validation users. Configs that share a model train it once."""

    def __init__(
        self, train: Interactions, validation: Interactions, settings: TrainingSettings, rank: int
    ) -> None:
        """`rank` is the most eigenvectors that any config will need."""
        self._positives, self._rank, self._settings = train.positives(), rank, settings
        size = int(np.clip(50_000_000 // train.n_items, 6000, 15_000))
        users = sample_users(validation, size, settings.seed)
        self._known, self._wanted = train.of_users(users), validation.of_users(users)
        self._ensemble = Ensemble(self._positives, settings.seed)
        self.score = lru_cache(None)(self._score)
        self._spectrum = lru_cache(3)(self._decompose)
        self._lightgcn = lru_cache(4)(self._train)

    def linear(self, config: BackboneConfig) -> ItemFactors:
        graph = config.recency.half_life, config.filter.damping
        lightgcn = self._lightgcn(*graph, config.lightgcn) if config.lightgcn_share else None
        return self._ensemble.combine(lightgcn, graph_filter(self._spectrum(*graph), config.filter), config)

    def _score(self, config: BackboneConfig) -> Floats:
        """Each user's mean of recall and NDCG, in the top 10 and the top 30: steadier than any one."""
        model = JointModel(self.linear(config), None, config)
        users = model.users(self._known)
        lists = top_k(users, model.items, 3 * TOP, exclude=self._known, device=self._settings.device)[0]
        everyone = np.arange(len(lists))
        metrics = [recall_and_ndcg(lists[:, :k], everyone, self._wanted) for k in (TOP, 3 * TOP)]
        scores: Floats = np.mean(metrics, axis=(0, 1))
        log.debug("%.4f for %s", scores.mean(), config.model_dump(exclude_defaults=True))
        return scores

    def _decompose(self, half_life: float | None, damping: tuple[float, float]) -> Spectrum:
        graph, device = decay_by_age(self._positives, half_life), choose_device(self._settings.device)
        return decompose(graph, self._rank, damping, self._settings.seed, device)

    def _train(
        self, half_life: float | None, damping: tuple[float, float], config: LightGCNConfig
    ) -> ItemFactors:
        graph, settings = decay_by_age(self._positives, half_life), self._settings
        table = initial_table(self._spectrum(half_life, damping), config)
        return train_lightgcn(TrainSpec(graph, table, config, settings.seed, settings.device)).factors


class NextEventScores:
    """Scores configs that differ only in their encoder, on held-out events that follow another."""

    def __init__(
        self, train: Interactions, requests: NextEvents, linear: ItemFactors, settings: TrainingSettings
    ) -> None:
        self._positives, self._settings = train.positives(), settings
        self._ensemble = Ensemble(self._positives, settings.seed)
        self._linear = self._ensemble.standardise(linear)
        self._cases = [
            requests.where(requests.history.has_positives & (requests.in_visit == case))
            for case in (False, True)
        ]
        self.events = [len(case.wanted) for case in self._cases]
        """How many there are at the start of a visit, and within one."""
        self._encoder, self._gains = lru_cache(2)(self._train), lru_cache(None)(self._rank)

    def score(self, config: BackboneConfig, in_visit: bool | None = None) -> Floats:
        """Each event's gain, weighted by the events that it stands for. `in_visit` picks one case."""
        without = config.updated({"encoder.share_at_start": 0, "encoder.share_in_visit": 0})
        cases = (False, True) if in_visit is None else (in_visit,)
        return np.concatenate([self._gains(without, case, config.encoder.shares[case]) for case in cases])

    def _rank(self, config: BackboneConfig, in_visit: bool, share: float) -> Floats:
        """The mean of hit rate and NDCG, in the top 10 and the top 30."""
        requests = self._cases[in_visit]
        if not len(requests):
            return np.zeros(0)
        shared = config.updated({"encoder.share_at_start": share, "encoder.share_in_visit": share})
        model = JointModel(self._linear, self._encoder(config.encoder) if share else None, shared)
        users = model.users(requests.history, requests.in_visit)
        lists = top_k(users, model.items, 3 * TOP, exclude=requests.history, device=self._settings.device)[0]
        ranks = requests.ranks(lists)
        gains: Floats = np.mean([ranks <= TOP, ranks <= 3 * TOP], axis=0) * (1 + 1 / np.log2(1 + ranks)) / 2
        log.debug("%.4f with in_visit=%s for %s", gains.mean(), in_visit, shared.encoder)
        return gains * requests.weight[requests.wanted.user]

    def _train(self, config: EncoderConfig) -> Encoder:
        encoder = train_encoder(self._positives, self._linear.items, config, self._settings)[0]
        return self._ensemble.standardise_encoder(encoder)


def next_event_recalls(
    dataset: Dataset,
    train: Interactions,
    model: JointModel,
    arms: Mapping[str, tuple[Scorer, Floats]],
    seed: int,
) -> list[NextEventRecall]:
    """For each arm, given with its popular scores, and each kind of event. Empty for a log without times."""
    if not (requests := NextEvents.of(dataset, train, REPORT_REQUESTS, seed)):
        return []
    users, everyone = model.users(requests.history, requests.in_visit), np.arange(len(requests))
    found = []
    for name, (scorer, popular) in arms.items():
        lists, _ = replace(scorer, users=users).lists(
            requests.history, TOP, dataset.catalogue.on_sale, popular, everyone
        )
        for kind, (recall, events) in requests.recalls(lists, train.demand == 0).items():
            found.append(NextEventRecall(arm=name, kind=kind, recall=recall, events=events))
    return found


def best_sellers(train: Interactions, validation: Interactions) -> Bools | None:
    """The items to search on, if a quarter of a large catalogue, or less, has most of the validation events.

    A trial's cost grows with the catalogue, and the lists hardly ever reach the other items.
    """
    if train.n_items < 2 * SEARCHED_ITEMS:
        return None
    place = np.argsort(np.argsort(-recent_demand(train, DEMAND_HALF_LIFE), kind="stable"))
    findable = np.sort(place[validation.item[train.demand[validation.item] > 0]])
    needed = int(findable[: math.ceil(MIN_COVERAGE * len(findable))].max(initial=0)) + 1
    size = max(needed, SEARCHED_ITEMS)
    return place < size if size <= max(SEARCHED_ITEMS, train.n_items // 4) else None


def only_items(edges: Interactions, kept: Bools) -> Interactions:
    """The edges of some items, which are numbered anew in the same order."""
    edges = edges.where(kept[edges.item])
    return replace(edges, n_items=int(kept.sum()), item=(np.cumsum(kept) - 1)[edges.item])
