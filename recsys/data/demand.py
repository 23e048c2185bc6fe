"""Demand that follows recent events: what the popular list ranks by, and what supplier floors are shares of.

Age is the share of the log that is newer. Unlike days, it ignores quiet spells and stray dates.
"""

import math

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.interactions import Interactions

HALF_LIVES = (0.5, 0.25, 0.1, 0.05, 0.025, 0.01)
"""At 0.1, an event counts half once a tenth of the log is newer."""
OLDEST_WEIGHT = 1e-3
"""However old, an event still ranks its item above one that nobody took."""
HELD_OUT = 0.1
MIN_EVENTS = 200
"""Fewer held-out events than this cannot tell one half-life from another."""
LIST_LENGTH = 30


def recent_demand(edges: Interactions, half_life: float | None) -> Floats:
    """[items]: the summed weights of each item's edges, halved for each `half_life` of their age.

    It is scaled to the log's total weight. Without times or a half-life, it is all-time demand.
    """
    if edges.time is None or half_life is None:
        return np.bincount(edges.item, edges.weight, edges.n_items).astype(float)
    return _decayed(edges, ages(edges.time), half_life)


def choose_half_life(edges: Interactions) -> float | None:
    """The half-life whose popular list best predicts the log's newest tenth. None for all-time demand.

    Only newcomers get that list, so their first events judge it if there are enough.
    """
    edges = edges.positives()
    if edges.time is None or not len(edges):
        return None
    newer = edges.time > np.quantile(edges.time, 1 - HELD_OUT, method="lower")
    arrival = np.full(edges.n_users, np.inf)
    np.minimum.at(arrival, edges.user, edges.time)
    first = newer & (edges.time == arrival[edges.user])
    wanted, past = edges.item[first if first.sum() >= MIN_EVENTS else newer], edges.where(~newer)
    if len(wanted) < MIN_EVENTS:
        return None
    age = ages(edges.time[~newer])
    best, best_gains = None, _gains(recent_demand(past, None))[wanted]
    for half_life in HALF_LIVES:
        gains = _gains(_decayed(past, age, half_life))[wanted]
        # A shorter memory is noisier, so it must win by two standard errors.
        if (rise := gains - best_gains).mean() > 2 * rise.std() / math.sqrt(len(rise)):
            best, best_gains = half_life, gains
    return best


def ages(time: Floats) -> Floats:
    """For each event, the share of all events that are newer."""
    return count_newer(time) / max(len(time), 1)


def count_newer(time: Floats) -> Ints:
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    newer: Ints = (len(time) - counts.cumsum())[moment]
    return newer


def _decayed(edges: Interactions, age: Floats, half_life: float) -> Floats:
    weight = edges.weight * np.maximum(0.5 ** (age / half_life), OLDEST_WEIGHT)
    scale = float(edges.weight.sum() / (weight.sum() or 1))
    return np.bincount(edges.item, weight * scale, edges.n_items).astype(float)


def _gains(demand: Floats) -> Floats:
    """[items]: 1 / log2(1 + rank) for the items in the popular list, and 0 for the others."""
    listed = np.argsort(-demand, kind="stable")[:LIST_LENGTH]
    gains = np.zeros(len(demand))
    gains[listed] = 1 / np.log2(np.arange(len(listed)) + 2)
    return gains
