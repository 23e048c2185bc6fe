"""Three uses of timestamps. Each changes nothing in a log without them."""

from dataclasses import replace

import numpy as np

from recsys.arrays import Floats
from recsys.data.demand import ages, count_newer
from recsys.data.interactions import Interactions
from recsys.models.settings import RecencyConfig
from recsys.release.fold_in import forgetting_factors

OLDEST_WEIGHT = 0.05
"""However old, an edge still says which items go together."""


def decay_by_age(edges: Interactions, half_life: float | None) -> Interactions:
    """For training: old edges weigh less."""
    if edges.time is None or half_life is None:
        return edges
    decay = np.maximum(0.5 ** (ages(edges.time) / half_life), OLDEST_WEIGHT)
    return replace(edges, weight=(edges.weight * decay).astype(np.float32))


def decay_by_position(edges: Interactions, forgetting: float) -> Interactions:
    """For user vectors: an edge weighs less for each newer positive of its user."""
    if edges.time is None or not forgetting:
        return edges
    keys = edges.user.astype(np.int64) * (len(edges) + 1) + count_newer(edges.time)
    positive = edges.weight > 0
    ordered = np.sort(keys[positive])
    newer = np.searchsorted(ordered, keys) - edges.where(positive).starts[edges.user]
    return replace(edges, weight=edges.weight * forgetting_factors(newer, forgetting))


def trend(edges: Interactions, recency: RecencyConfig) -> Floats:
    """[items]: a factor on scores. It is 1 for an item whose demand keeps pace with the whole log's."""
    if edges.time is None or not recency.trend or not len(edges):
        return np.ones(edges.n_items, np.float32)
    freshness = 0.5 ** (ages(edges.time) / recency.trend_half_life)
    recent = np.bincount(edges.item, edges.weight * freshness, edges.n_items)
    usual = np.bincount(edges.item, edges.weight, edges.n_items) * freshness.mean()
    # One event on each side keeps a rare item from trending on a single purchase.
    factors: Floats = (((recent + 1) / (usual + 1)) ** recency.trend).astype(np.float32)
    return factors
