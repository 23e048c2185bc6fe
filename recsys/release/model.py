"""A release in memory: all that serving needs, as plain arrays."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Dataset
from recsys.data.ids import IdMap
from recsys.metrics.ranking import TOP
from recsys.release.cold_start import ContentModel, Treatment
from recsys.release.fold_in import FoldIn
from recsys.release.manifest import BASELINE as BASELINE
from recsys.release.manifest import FAIR as FAIR
from recsys.release.manifest import Manifest as Manifest

CANDIDATES = 64
_SAMPLED_USERS = 200_000

TRAINED = "trained"
"""The extra that marks the history's edges that were not held out."""
HELD_OUT = "held_out"
"""The extra that marks those on which the metrics were measured."""
PROMPTED = "prompted"
"""The extra that marks those that a served list led to, once there is feedback. It outlives the archive."""
WANTED, HITS = "wanted", "hits."
"""Extras for each item: its held-out positives and, after an arm's name, those that the arm found."""


@dataclass(frozen=True)
class Arm:
    """score(user, item) = user_vectors[user] · items[item] + bias[item]. The lower item index wins a tie."""

    items: Floats
    """[items, width], float32."""
    bias: Floats
    """[items], float32."""
    popular: Floats
    """[items]: the scores for a user with no positives, adjusted for fairness in the fair arm."""
    top_items: Ints
    """[users, CANDIDATES]: each user's best items that are on sale and not taken, padded with -1."""
    top_scores: Floats
    """[users, CANDIDATES]: their scores. A user with no positives has the `popular` scores here."""
    supplier_slots: Floats | None = None
    """The top-10 slots that each of the catalogue's `supplier_names` can expect. Format 1 has none."""
    treatment: Treatment | None = None
    """For an item that is added later. In a fair arm without it, that item takes its peers' means."""
    index: Ints | None = None
    """The bytes of an approximate index of the items on sale, for a large catalogue."""
    index_overlap: Floats | None = None
    """[1]: the share of exact top-10 items that it found."""


@dataclass(frozen=True)
class History:
    """User u's edges are those from `starts[u]` up to `starts[u + 1]`; the columns are as in `Interactions`.

    In format 1, which has no times, `weight` is already lower for a user's older edges.
    """

    starts: Ints
    item: Ints
    weight: Floats
    taken: Bools
    time: Floats | None = None
    """None for a log without times, and in format 1."""
    mixed_keys: Ints | None = None
    mixed_states: Floats | None = None
    """The columns of `MixedPairs`."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        edges, mixed = dataset.edges, dataset.mixed
        keys, states = (mixed.keys, mixed.states) if mixed else (None, None)
        return cls(edges.starts, edges.item, edges.weight, edges.taken, edges.time, keys, states)


@dataclass(frozen=True)
class Release:
    manifest: Manifest
    users: IdMap
    catalogue: Catalogue
    demand: Ints
    """[items]: users with a positive. An item with none is new: its vector comes from similar items."""
    user_vectors: Floats
    """[users, width], float32, shared by the arms."""
    fold_in: FoldIn
    history: History
    arms: dict[str, Arm]
    supplier_demand: Floats | None = None
    """Each of `supplier_names`' share of the demand that floors are parts of. Format 1 has none."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Arrays that only jobs read: the warm start and the audit's counts. Serving needs none of them."""
    content: ContentModel | None = None
    """The baseline's vector for an item that is added later. Without it, that item takes its peers' means."""
    new_since: Floats | None = None
    """[items]: the Unix seconds at which a new item went on sale, or 0. It decides the order of trials."""

    @property
    def id(self) -> str:
        return self.manifest.id

    def demand_by_supplier(self) -> Floats:
        """`supplier_demand`, or for format 1 the shares of all positives on items that are on sale."""
        if self.supplier_demand is not None:
            return self.supplier_demand
        demand = self.catalogue.by_supplier(self.demand * self.catalogue.on_sale)
        return demand / (demand.sum() or 1)

    def slots_by_supplier(self, arm: str) -> Floats:
        """Shares of the arm's `supplier_slots`, or for format 1 of the top 10 of a sample of its users."""
        if (slots := self.arms[arm].supplier_slots) is None:
            lists = self.arms[arm].top_items
            top = lists[:: len(lists) // _SAMPLED_USERS + 1, :TOP]
            slots = self.catalogue.by_supplier(np.bincount(top[top >= 0], minlength=len(self.catalogue)))
        return slots / (slots.sum() or 1)
