"""What a user has and likes: the release's history, changed by fresh feedback."""

from collections.abc import Iterable
from typing import NamedTuple

from recsys.data.interactions import CLICK_WEIGHT, ENROLL_WEIGHT
from recsys.release.model import History


class UserHistory(NamedTuple):
    weights: dict[int, float]
    """For the row of each item with an edge. 0 is a low rating."""
    taken: set[int]


def trained_taste(history: History, user_index: int | None) -> UserHistory:
    if user_index is None:
        return UserHistory({}, set())
    edges = slice(*history.starts[user_index : user_index + 2].tolist())
    items = history.item[edges]
    weights = dict(zip(items.tolist(), history.weight[edges].tolist(), strict=True))
    return UserHistory(weights, set(items[history.taken[edges]].tolist()))


def learn(taste: UserHistory, outcomes: Iterable[tuple[int, bool | None]]) -> bool:
    """Apply (row, enrolled), where None is a click. Says whether anything changed."""
    weights, taken = taste
    changed = False
    for row, enrolled in outcomes:
        before = weights.get(row)
        if enrolled:
            weights[row] = ENROLL_WEIGHT
            taken.add(row)
        elif enrolled is None:
            weights.setdefault(row, CLICK_WEIGHT)
        elif row in taken:
            del weights[row]
            taken.remove(row)
        changed = changed or weights.get(row) != before
    return changed
