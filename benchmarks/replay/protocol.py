"""The replay that every model is judged by. The peers' environment imports it too, so it needs only pandas.

In time order, each user gets a list of ten just before each of their moments, and then takes that moment's
items. Recall@10 is the share of those events that were in their list.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

K = 10
EVENTS, MOMENTS_PER_USER = 20_000, 50
VISIT_GAP = 1800
"""Seconds without an event after which a new visit starts."""


class Moment(NamedTuple):
    user: str
    time: int
    items: list[str]
    history: list[str]
    """All that the user took before, oldest first."""
    starts_visit: bool


def read_log(path: Path) -> pd.DataFrame:
    log = pd.read_csv(path, dtype=str, keep_default_na=False).astype({"timestamp": int})
    return log.sort_values("timestamp", kind="stable")


def moments(past: pd.DataFrame, future: pd.DataFrame) -> list[Moment]:
    """The first moments of a fixed sample of whole users, about EVENTS events in all."""
    future = future[future.groupby("user_id").timestamp.rank(method="dense") <= MOMENTS_PER_USER]
    sizes = future.groupby("user_id").size().sample(frac=1, random_state=0)
    future = future[future.user_id.isin(sizes.index[sizes.cumsum() <= EVENTS])]
    known = past[past.user_id.isin(future.user_id)].groupby("user_id")
    history, last = known.item_id.agg(list).to_dict(), known.timestamp.max().to_dict()
    taken: dict[tuple[int, str], list[str]] = defaultdict(list)
    for user, item, time in zip(future.user_id, future.item_id, future.timestamp, strict=True):
        taken[time, user].append(item)
    found = []
    for (time, user), items in taken.items():
        before = history.get(user, [])
        found.append(Moment(user, time, items, before, time - last.get(user, -np.inf) >= VISIT_GAP))
        history[user], last[user] = before + items, time
    return found


def recalls(played: Sequence[Moment], lists: Sequence[Collection[str]]) -> dict[str, float]:
    """Of all events, and of those that start a visit."""
    events = [(one, item in listed) for one, listed in zip(played, lists, strict=True) for item in one.items]
    return {
        "recall": float(np.mean([hit for _, hit in events])),
        "start_of_visit": float(np.mean([hit for one, hit in events if one.starts_visit])),
    }
