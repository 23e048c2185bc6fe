"""Vectors for new and barely known items: a ridge regression from an item's features to its learnt vector.

    table = argmin Σ_item weight · |features[item] @ table − vector[item]|² + ridge · |table|²

An item with n < `events` events gets (1 − n / events) of its estimate, and the rest of its learnt vector.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from pydantic import Field

from recsys.arrays import Bools, Floats, Ints, lengths
from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import TOP, recall_and_ndcg
from recsys.models.base import sample_users
from recsys.progress import log
from recsys.release.cold_start import ContentModel, features, with_new_items
from recsys.retrieval.topk import top_k
from recsys.settings import Settings

MAX_EXAMPLES, MAX_FEATURES = 20_000, 16_384
"""The regression reads the best-known items, and their commonest features."""
SOLVER_STEPS = 8
RELIABLE_EVENTS = 5
"""An item with so many events has half the weight of a best-seller in the regression."""
MIN_USERS = 100
"""With fewer validation users, a setting keeps its default."""

T = TypeVar("T")


class ColdStartConfig(Settings):
    """Chosen on validation. A release stores it under these field names, and later nights reuse it."""

    method: Literal["content", "means"] = "content"
    ridge: float = Field(default=2, gt=0)
    power: float = Field(default=0.5, ge=0, le=1)
    """See `ContentModel`."""
    length: float = Field(default=1, gt=0)
    """The median length of an estimate, over that of a learnt vector."""
    events: float = Field(default=4, gt=0)
    """From so many enrolments on, an item has only its learnt vector."""
    max_share: float = Field(default=0.02, gt=0)
    """Items without events take at most this share of the top-10 slots."""


class FilledItems(NamedTuple):
    items: Floats
    """A vector for every item."""
    model: ContentModel | None
    """For items that are added later. None if they take their peers' means."""


class ColdStartTrainer:
    """For one catalogue, whose text it reads once."""

    def __init__(self, catalogue: Catalogue, seed: int) -> None:
        self._catalogue, self._seed = catalogue, seed

    def tune(
        self, users: Floats, items: Floats, train: Interactions, validation: Interactions
    ) -> ColdStartConfig | None:
        """`users` and `items` were trained on `train`. None if no item has a title or a category."""
        if not self._has_text:
            return None
        config = self._tune_estimates(users, items, train, validation)
        if config.method == "means":
            log.info("New items take the mean vector of similar items, which did best on validation.")
            return config
        log.info("New items get their vectors from their title, category and supplier.")
        unseen = float(np.mean(train.demand[validation.item] == 0)) if len(validation) else 0
        config = config.model_copy(update={"max_share": max(config.max_share, unseen)})
        sample = _Sample(users, train, validation, self._catalogue.on_sale, self._seed)
        model = self._fit(items, train.weighted_demand, config.ridge)

        def scores(one: ColdStartConfig) -> Floats:
            return sample.scores(self._blend(items, train, self._scaled(model, items, train, one), one))

        for name, grid in (("length", (0.25, 0.5, 1.5, 2, 3, 4.5)), ("events", (0.1, 16, 64))):
            config = _best(config, [config.model_copy(update={name: value}) for value in grid], scores)
        return config

    def fill(
        self, users: Floats, items: Floats, edges: Interactions, config: ColdStartConfig | None
    ) -> FilledItems:
        """`users` and `items` were trained on `edges`."""
        if config is None or config.method == "means" or not self._has_text or not edges.demand.any():
            return FilledItems(with_new_items(items, self._catalogue, edges.demand), None)
        model = self._scaled(self._fit(items, edges.weighted_demand, config.ridge), items, edges, config)
        on_sale, new = self._catalogue.on_sale, edges.demand == 0
        sample = _Sample(users, edges, edges.positives(), on_sale, self._seed, 500)
        filled = self._blend(items, edges, model, config)
        # A few rounds only: in a catalogue of a dozen items, new ones fill the lists at any length.
        for _ in range(8):
            if not (new & on_sale).any() or sample.share_of_slots(filled, new) <= config.max_share:
                break
            model = replace(model, scale=0.8 * model.scale)
            filled[new] *= 0.8
        return FilledItems(filled, model)

    def _tune_estimates(
        self, users: Floats, items: Floats, train: Interactions, validation: Interactions
    ) -> ColdStartConfig:
        """Hide some items from the estimates, and rank those alone for the users who took them later."""
        rng = np.random.default_rng(self._seed)
        hidden = (rng.random(len(items)) < min(0.25, 4000 / len(items))) & self._catalogue.on_sale
        events = np.where(hidden, 0, train.weighted_demand)
        sample = _Sample(users, train, validation.where(hidden[validation.item]), hidden, self._seed)
        if len(sample) < MIN_USERS or not events.any():
            return ColdStartConfig()
        fit = cache(lambda ridge: self._fit(items, events, ridge))

        def scores(config: ColdStartConfig) -> Floats:
            if config.method == "means":
                return sample.scores(with_new_items(items, self._catalogue, train.demand * ~hidden))
            estimates = np.zeros_like(items)
            estimates[hidden] = self._estimates(replace(fit(config.ridge), power=config.power), hidden)
            return sample.scores(estimates)

        grid = [
            ColdStartConfig(ridge=ridge, power=power) for ridge in (0.7, 2, 6) for power in (0, 0.5, 0.75, 1)
        ]
        return _best(_best(ColdStartConfig(), grid, scores), [ColdStartConfig(method="means")], scores)

    def _fit(self, items: Floats, events: Floats, ridge: float) -> ContentModel:
        names, matrix = list(self._features[0]), self._features[1]
        rows = np.argsort(-events, kind="stable")[: min(MAX_EXAMPLES, np.count_nonzero(events))]
        counts = np.bincount(matrix[rows].indices, minlength=len(names))
        columns = np.argsort(-counts, kind="stable")[: min(MAX_FEATURES, np.count_nonzero(counts))]
        weights = events[rows] / (events[rows] + RELIABLE_EVENTS)
        root = np.sqrt(weights / weights.mean()).astype(np.float32)
        # A best-seller's vector is long, and would otherwise decide what each of its words means.
        targets = items[rows] * (root / np.maximum(lengths(items[rows]), 1e-12) ** 0.25)[:, None]
        table = _solve_ridge(scipy.sparse.diags_array(root) @ matrix[rows][:, columns], targets, ridge)
        table /= max(np.abs(table).max(), 1e-30)
        return ContentModel(IdMap.of(names[one] for one in columns), table.astype(np.float16), 0, 1)

    def _scaled(
        self, model: ContentModel, items: Floats, edges: Interactions, config: ColdStartConfig
    ) -> ContentModel:
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(edges.demand))[:2000]
        model = replace(model, power=config.power)
        estimated = max(float(np.median(lengths(self._estimates(model, rows)))), 1e-12)
        return replace(model, scale=config.length * float(np.median(lengths(items[rows]))) / estimated)

    def _blend(
        self, items: Floats, edges: Interactions, model: ContentModel, config: ColdStartConfig
    ) -> Floats:
        rows = np.flatnonzero(edges.weighted_demand < config.events)
        learnt = (edges.weighted_demand[rows] / config.events).astype(np.float32)[:, None]
        blended = items.copy()
        blended[rows] = learnt * items[rows] + (1 - learnt) * self._estimates(model, rows)
        return blended

    def _estimates(self, model: ContentModel, rows: Ints | Bools) -> Floats:
        """As `model.vector` gives them, for many items at once."""
        column, matrix = self._features
        columns = [column[name] for name in model.names.tolist()]
        return model.rescaled(matrix[rows][:, columns] @ model.table.astype(np.float32))

    @cached_property
    def _has_text(self) -> bool:
        return any(self._catalogue.title) or any(self._catalogue.category)

    @cached_property
    def _features(self) -> tuple[dict[str, int], scipy.sparse.csr_array]:
        """Each feature's column, and the weights as [items, features]."""
        catalogue = self._catalogue
        column: dict[str, int] = {}
        columns: list[int] = []
        weights: list[float] = []
        starts = [0]
        for found in map(features, catalogue.title, catalogue.category, catalogue.supplier):
            columns += [column.setdefault(name, len(column)) for name in found]
            weights += found.values()
            starts.append(len(columns))
        return column, scipy.sparse.csr_array((weights, columns, starts), dtype=np.float32)


class _Sample:
    """Some of the users who have `wanted` edges, and their lists among the allowed items."""

    def __init__(
        self,
        users: Floats,
        known: Interactions,
        wanted: Interactions,
        allowed: Bools,
        seed: int,
        size: int = 0,
    ) -> None:
        size = size or int(np.clip(30_000_000 // max(allowed.sum(), 1), 1000, 5000))
        chosen = sample_users(wanted.where(known.has_positives[wanted.user]), size, seed)
        self._users, self._allowed = users[chosen], allowed
        self._known, self._wanted = known.of_users(chosen), wanted.of_users(chosen)

    def __len__(self) -> int:
        return len(self._users)

    def scores(self, items: Floats) -> Floats:
        """Each user's mean of recall and NDCG."""
        scores: Floats = np.mean(
            recall_and_ndcg(self._lists(items), np.arange(len(self)), self._wanted), axis=0
        )
        return scores

    def share_of_slots(self, items: Floats, some: Bools) -> float:
        lists = self._lists(items)
        return float(some[lists[lists >= 0]].sum() / max(lists.size, 1))

    def _lists(self, items: Floats) -> Ints:
        return top_k(self._users, items, TOP, exclude=self._known, allowed=self._allowed, device="cpu")[0]


def _best(default: T, others: Sequence[T], scores: Callable[[T], Floats]) -> T:
    """The default, unless another gains more than a standard error."""
    if len(before := scores(default)) < MIN_USERS:
        return default
    best, gains = max(((one, scores(one) - before) for one in others), key=lambda pair: pair[1].mean())
    return best if gains.mean() > gains.std() / math.sqrt(len(gains)) else default


def _solve_ridge(inputs: scipy.sparse.csr_array, targets: Floats, ridge: float) -> Floats:
    """By preconditioned conjugate gradients, on all the columns as one long vector."""
    transposed, shape = inputs.T.tocsr(), (inputs.shape[1], targets.shape[1])
    diagonal = ((inputs * inputs).sum(axis=0) + ridge).astype(np.float32)[:, None]

    def operator(apply: Callable[[Floats], Floats]) -> scipy.sparse.linalg.LinearOperator:
        return scipy.sparse.linalg.LinearOperator(
            (math.prod(shape),) * 2, lambda flat: apply(flat.reshape(shape)).ravel(), dtype=np.float32
        )

    solution, _ = scipy.sparse.linalg.cg(
        operator(lambda table: transposed @ (inputs @ table) + ridge * table),
        (transposed @ targets).ravel(),
        maxiter=SOLVER_STEPS,
        M=operator(lambda table: table / diagonal),
    )
    table: Floats = solution.reshape(shape)
    return table
