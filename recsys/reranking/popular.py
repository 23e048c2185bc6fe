"""Scores for a user about whom nothing is known."""

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import Catalogue


def popular_scores(demand: Ints | Floats) -> Floats:
    """Each item's demand over the most wanted item's."""
    return (demand / max(demand.max(), 1)).astype(np.float32)


def fair_popular_scores(demand: Ints | Floats, catalogue: Catalogue) -> Floats:
    """The same scores, dealt out again so that in every prefix a group's share is its share of demand.

    Seats go to groups as in Sainte-Laguë's method, and within a group by popularity.
    Unknown items keep theirs.
    """
    scores = popular_scores(demand)
    order = np.argsort(-scores, kind="stable")
    order = order[(catalogue.on_sale & (catalogue.group >= 0) & (demand > 0))[order]]
    group, turn = catalogue.group[order], np.empty(len(order))
    for one in np.unique(group):
        members = group == one
        turn[members] = (np.arange(members.sum()) + 0.5) / demand[order[members]].sum()
    scores[order[np.argsort(turn, kind="stable")]] = scores[order]
    return scores
