"""Why an item is in a list: the user's items without which its score would be lower."""

from collections.abc import Callable, Sequence

import numpy as np

from recsys.arrays import Floats

POPULAR, NEW, PINNED = "popular", "new", "pinned"
REASONS = 3
TESTED = 100
"""Each item that is tested costs a fold-in. Of a longer history, the likeliest causes are."""
_ROUNDING = 1e-5


def causes(
    listed: Floats, own: Floats, newest: Sequence[int], vector_without: Callable[[int | None], Floats]
) -> list[list[int]]:
    """For each listed item, the places in `own` of the items that raised its score most, if any did.

    `listed` has the listed items' vectors, and `own` what each of the user's items adds to their vector.
    `newest` are the places of the user's last items, which may matter for their order alone.
    `vector_without` gives the user's vector with one item left out, or with None, whole.
    """
    tested = list(range(len(own)))
    if len(own) > TESTED:
        by_rank = np.argsort(-(own @ listed.T), axis=0)[:TESTED]
        tested = list(dict.fromkeys([*newest, *by_rank.ravel().tolist()]))[:TESTED]
    losses = listed @ (vector_without(None) - np.stack([vector_without(place) for place in tested])).T
    order = np.argsort(-losses, axis=1, kind="stable")[:, :REASONS].tolist()
    return [
        [tested[one] for one in strongest if loss[one] > _ROUNDING]
        for strongest, loss in zip(order, losses.tolist(), strict=True)
    ]
