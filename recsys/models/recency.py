"""Three uses of timestamps. Each changes nothing in a log without them."""

from dataclasses import replace

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.interactions import Interactions
from recsys.models.settings import RecencyConfig

OLDEST_WEIGHT = 0.05
"""However old, an edge still says which items go together."""
SESSION = 5
"""A user's last few items count almost alike."""


def aged(edges: Interactions, recency: RecencyConfig) -> Interactions:
    """For training: old edges weigh less."""
    if edges.time is None or recency.half_life is None:
        return edges
    decay = np.maximum(0.5 ** (_ages(edges.time) / recency.half_life), OLDEST_WEIGHT)
    return replace(edges, weight=(edges.weight * decay).astype(np.float32))


def remembered(edges: Interactions, forgetting: float) -> Interactions:
    """For user vectors: an edge weighs (1 + its user's newer positives / SESSION) ** -forgetting."""
    if edges.time is None or not forgetting:
        return edges
    keys = edges.user.astype(np.int64) * (len(edges) + 1) + _newer(edges.time)
    positive = edges.weight > 0
    ordered = np.sort(keys[positive])
    newer = np.searchsorted(ordered, keys) - edges.where(positive).starts[edges.user]
    return replace(edges, weight=(edges.weight * (1 + newer / SESSION) ** -forgetting).astype(np.float32))


def trend(edges: Interactions, recency: RecencyConfig) -> Floats:
    """[items]: a factor on scores. It is 1 for an item whose demand keeps pace with the whole log's."""
    if edges.time is None or not recency.trend or not len(edges):
        return np.ones(edges.n_items, np.float32)
    freshness = 0.5 ** (_ages(edges.time) / recency.trend_half_life)
    recent = np.bincount(edges.item, edges.weight * freshness, edges.n_items)
    usual = np.bincount(edges.item, edges.weight, edges.n_items) * freshness.mean()
    # One event on each side keeps a rare item from trending on a single purchase.
    factors: Floats = (((recent + 1) / (usual + 1)) ** recency.trend).astype(np.float32)
    return factors


def _ages(time: Floats) -> Floats:
    """The share of the log that is newer. Unlike days, it ignores quiet spells and stray dates."""
    return _newer(time) / max(len(time), 1)


def _newer(time: Floats) -> Ints:
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    newer: Ints = (len(time) - counts.cumsum())[moment]
    return newer
