"""The backbone: a trained LightGCN and a closed-form graph filter, as one dot product."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from recsys.arrays import Floats, lengths
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.fairness.loop import Curve
from recsys.models import ensemble
from recsys.models.factors import ItemFactors
from recsys.models.graph import degrees
from recsys.models.graph_filter import Spectrum
from recsys.models.lightgcn_trainer import TrainSpec, train
from recsys.models.recency import aged, remembered, trend
from recsys.models.settings import BackboneConfig, LightGCNConfig, TrainingSettings
from recsys.progress import log
from recsys.release.fold_in import FoldIn
from recsys.release.model import Release

CONTINUED_STEPS, CONTINUED_RATE = 0.2, 0.4
"""A trained table continues for these shares of a cold start's steps and learning rate."""
_STATE = "backbone."


@dataclass(frozen=True)
class Embeddings:
    """score(user, item) = users[user] · items[item]. A user's vector has length 1, or 0 without positives."""

    users: Floats
    items: Floats
    fold_in: FoldIn
    weights: Floats
    """For each edge, its weight in its user's vector: `fold_in` gives that vector from these."""

    @classmethod
    def of(cls, tables: ItemFactors, edges: Interactions, recipe: BackboneConfig) -> Self:
        edges = remembered(edges, recipe.recency.forgetting)
        return cls(tables.users(edges), tables.targets, FoldIn(tables.sources), edges.weight)


@dataclass(frozen=True)
class WarmStart:
    """A release's backbone before it saw its held-out edges, in tonight's item order. New items are zero."""

    recipe: BackboneConfig
    table: Floats
    tables: ItemFactors
    runs: int
    """How many runs in a row have trained this table."""

    @classmethod
    def of(cls, release: Release, dataset: Dataset) -> Self | None:
        if _STATE + "table" not in release.extras:
            return None
        old = release.catalogue.ids.indexes(dataset.catalogue.ids.tolist())
        table, sources, targets = (
            release.extras[_STATE + name][old] * (old >= 0)[:, None]
            for name in ("table", "sources", "targets")
        )
        recipe = BackboneConfig(**release.manifest.settings.backbone)
        return cls(recipe, table, ItemFactors(sources, targets), int(release.extras[_STATE + "runs"][0]))

    def embeddings(self, edges: Interactions) -> Embeddings:
        return Embeddings.of(self.tables, edges, self.recipe)


class Backbone:
    """Trained as it is made: from `warm`, unless it is time for a cold start."""

    def __init__(
        self,
        edges: Interactions,
        recipe: BackboneConfig,
        settings: TrainingSettings,
        warm: WarmStart | None = None,
    ) -> None:
        if warm and (reason := _reason_to_start_cold(warm, recipe, settings)):
            log.info("Training starts from scratch: %s.", reason)
            warm = None
        elif warm:
            log.info("Training continues from the live release.")
        self.recipe, self._seed, self._device = recipe, settings.seed, settings.device
        self.curve: Curve = {}
        self._runs = warm.runs + 1 if warm else 1
        self._table = warm.table if warm else None
        self._spectrum: Spectrum | None = None
        # The same users before and after `extend`, so that the scores keep their scale.
        self._yardstick = ensemble.sample_users(edges.positives(), ensemble.YARDSTICK_USERS, self._seed)
        self.extend(edges)

    def extend(self, edges: Interactions) -> None:
        """Continue briefly on these edges. Scores keep their scale, but the columns turn."""
        recipe, network = self.recipe, self.recipe.network
        graph = aged(edges.positives(), recipe.recency)
        rank = max(recipe.filter.rank, network.width)
        device = choose_device(self._device)
        spectrum = Spectrum.of(graph, rank, recipe.filter.damping, self._seed, device, self._spectrum)
        if self._table is None:
            start = cold_table(spectrum, network)
        else:
            start = _with_new_items(self._table, graph)
            steps, rate = math.ceil(CONTINUED_STEPS * network.steps), CONTINUED_RATE * network.rate
            network = network.model_copy(update={"steps": steps, "rate": rate})
        trained = train(TrainSpec(graph, start, network, self._seed + self._runs, self._device))
        for term, values in trained.curve.items():
            self.curve.setdefault(term, []).extend(values)
        self._edges, self._spectrum, self._table = edges, spectrum, trained.table
        self._tables = self._blended(trained.tables, spectrum.filtered(recipe.filter))

    def embeddings(self) -> Embeddings:
        return Embeddings.of(self._tables, self._edges, self.recipe)

    def state(self) -> dict[str, Any]:
        """What `WarmStart.of` needs among a release's extras."""
        arrays = vars(self._tables) | {"table": self._table, "runs": np.array([self._runs])}
        return {_STATE + name: array for name, array in arrays.items()}

    def _blended(self, network: ItemFactors, graph_filter: ItemFactors) -> ItemFactors:
        recipe, positives = self.recipe, self._edges.positives()
        yardstick = positives.of_users(self._yardstick)
        network, graph_filter = (ensemble.standardised(part, yardstick) for part in (network, graph_filter))
        tables = ensemble.joined(network, graph_filter, recipe.network_share)
        sample = positives.of_users(ensemble.sample_users(positives, ensemble.NARROWING_USERS, self._seed))
        tables = ensemble.reduce_dim(tables, recipe.width, sample, degrees(positives)[1])
        tables = replace(tables, targets=tables.targets * trend(positives, recipe.recency)[:, None])
        return ensemble.standardised(tables, yardstick)


def cold_table(spectrum: Spectrum, network: LightGCNConfig) -> Floats:
    return spectrum.directions(network.width) * np.float32(network.start_scale * math.sqrt(network.width))


def _reason_to_start_cold(warm: WarmStart, recipe: BackboneConfig, settings: TrainingSettings) -> str | None:
    if settings.cold:
        return "--cold was given"
    if warm.recipe != recipe:
        return "the model's settings have changed"
    if warm.runs >= settings.cold_every:
        return f"it does so once in {settings.cold_every} runs"
    if not warm.table.any():
        return "the live release knows none of these items"
    return None


def _with_new_items(table: Floats, edges: Interactions) -> Floats:
    """An untrained item starts in the direction of its users' other items, at a usual length."""
    length = lengths(table)
    new = length == 0
    arrivals = edges.where(new[edges.item])
    if new.all() or not len(arrivals):
        return table
    users, row = np.unique(arrivals.user, return_inverse=True)
    tastes = ItemFactors(table, table).users(edges.of_users(users))
    shape = len(users), edges.n_items
    guesses = scipy.sparse.csr_array((arrivals.weight, (row, arrivals.item)), shape).T @ tastes
    scale = np.median(length[~new]) / np.maximum(lengths(guesses), 1e-12)
    filled: Floats = table + (guesses * scale[:, None]).astype(np.float32)
    return filled
