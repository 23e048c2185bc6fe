"""Why an item is in a list: the user's items without which its score would be lower."""

import numpy as np

from recsys.arrays import Floats
from recsys.release.fold_in import FoldIn
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.history import Positives
from recsys.retrieval.scoring import ArmScores

POPULAR, NEW, PINNED = "popular", "new", "pinned"
REASONS = 3
TESTED = 100
"""Each item that is tested costs a fold-in. Of a longer history, the likeliest causes are."""
_NEWEST = 10
"""So many of the user's last items are always tested, since they may matter for their order alone."""
_ROUNDING = 1e-5


def explain(
    catalogue: LiveCatalogue,
    arm: ArmScores,
    rows: list[int],
    pinned: int,
    own: list[int],
    positives: Positives,
    at: float,
) -> list[list[str] | str]:
    """For each listed row, ids of the user's items or one word. `own` names the rows of `positives`."""
    release = catalogue.release
    causes = (
        _causes(release.fold_in, arm.vectors(rows), positives, at) if own and rows else [[] for _ in rows]
    )
    because: list[list[str] | str] = []
    for place, (row, places) in enumerate(zip(rows, causes, strict=True)):
        if place < pinned:
            because.append(PINNED)
        elif row >= catalogue.trained or not release.demand[row]:
            because.append(NEW)
        else:
            because.append([catalogue.ids[own[one]] for one in places] or POPULAR)
    return because


def _causes(fold_in: FoldIn, listed: Floats, positives: Positives, at: float) -> list[list[int]]:
    """For each listed item's vector, the places of the positives that raised its score most, if any did."""
    items, weights, times = positives

    def vector_without(place: int) -> Floats:
        if not (kept := np.arange(len(items)) != place).any():
            return np.zeros(listed.shape[1], np.float32)
        return fold_in.vector(items[kept], weights[kept], None if times is None else times[kept], at)

    tested = list(range(len(items)))
    if len(items) > TESTED:
        added = fold_in.items[items] * weights[:, None]
        by_rank = np.argsort(-(added @ listed[:, : added.shape[1]].T), axis=0)[:TESTED]
        newest = [] if times is None else np.argsort(-times)[:_NEWEST].tolist()
        tested = list(dict.fromkeys([*newest, *by_rank.ravel().tolist()]))[:TESTED]
    losses = listed @ (fold_in.vector(*positives, at) - np.stack([vector_without(one) for one in tested])).T
    order = np.argsort(-losses, axis=1, kind="stable")[:, :REASONS].tolist()
    return [
        [tested[one] for one in strongest if loss[one] > _ROUNDING]
        for strongest, loss in zip(order, losses.tolist(), strict=True)
    ]
