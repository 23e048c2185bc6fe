"""Replaying a log's last days as on a live site: a retrain each night, a list before each event."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

import numpy as np

from recsys.arrays import Ints
from recsys.data.dataset import Dataset
from recsys.data.events import Kind
from recsys.data.interactions import Interactions
from recsys.errors import InputError
from recsys.metrics.ranking import TOP
from recsys.metrics.replay import POPULARITY, ReplayCounts, ReplayedDay
from recsys.progress import log, stage
from recsys.release.model import BASELINE, Release
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.history import Event, RecentLists
from recsys.retrieval.request import ListRequest

DAY = 86_400
MAX_EVENTS = 20_000
"""A day with more is judged on a sample of its users."""
MAX_MOMENTS = 50
"""Of one user in one day, so that a crawler does not decide the result."""

Train = Callable[[Dataset, Release | None], Release]
"""One night's training, given the night before's release."""


def backtest(dataset: Dataset, days: int, train: Train, seed: int) -> Iterator[ReplayedDay]:
    """The last days, in UTC, on which somebody took an item that is on sale."""
    edges, release = dataset.edges, None
    chosen = last_days(dataset, days)
    assert edges.time is not None
    for number, midnight in enumerate((chosen * DAY).tolist(), 1):
        day = datetime.fromtimestamp(midnight, UTC).date()
        log.info("Day %d of %d: %s.", number, len(chosen), day)
        release = train(replace(dataset, edges=edges.where(edges.time < midnight), mixed=None), release)
        with stage(f"Replayed {day}"):
            today = edges.where((edges.time >= midnight) & (edges.time < midnight + DAY))
            counts = replay(release, _sampled(today, dataset, seed))
        yield ReplayedDay(day, counts)


def last_days(dataset: Dataset, days: int) -> Ints:
    """Days since 1970. At least one earlier day is left to train on."""
    edges = dataset.edges
    if edges.time is None:
        raise InputError(
            "The log has no timestamps, and a backtest needs them. Name them with --timestamp-column."
        )
    judged = (edges.weight > 0) & dataset.catalogue.on_sale[edges.item]
    found: Ints = np.unique(edges.time[judged] // DAY).astype(np.int64)
    if len(found) <= days:
        remedy = f"Pass --days {len(found) - 1} or fewer." if len(found) > 1 else "Use a longer log."
        raise InputError(
            f"--days {days}: the log has events on {len(found)} day(s), and the first night needs "
            f"an earlier day to train on. {remedy}"
        )
    return found[-days:]


def replay(release: Release, events: Interactions) -> dict[str, ReplayCounts]:
    """Ask each arm for a list just before each of a user's moments, then tell it that moment's events."""
    assert events.time is not None
    builder, n_items = ListBuilder(LiveCatalogue(release)), len(release.catalogue)
    ids, on_sale = builder.catalogue.ids, release.catalogue.on_sale
    popular = np.argsort(-release.arms[BASELINE].popular, kind="stable")
    popular = popular[on_sale[popular]]
    wanted = np.zeros(n_items, np.int64)
    found, slots = ({name: wanted.copy() for name in (*release.arms, POPULARITY)} for _ in range(2))
    kinds = np.select([~events.taken, events.weight > 0], [Kind.CLICK, Kind.ENROLL], Kind.DISLIKE)
    order = np.lexsort((events.time, events.user))
    rows = zip(*(one[order].tolist() for one in (events.user, events.time, events.item, kinds)), strict=True)
    for user, own in groupby(rows, lambda row: row[0]):
        user_id, taken = release.users[user], builder.stored_user(user, BASELINE).taken.tolist()
        earlier: tuple[Event, ...] = ()
        for _, (time, moment) in zip(range(MAX_MOMENTS), groupby(own, lambda row: row[1]), strict=False):
            now = [(item, kind) for _, _, item, kind in moment]
            if positives := [item for item, kind in now if kind != Kind.DISLIKE and on_sale[item]]:
                request = ListRequest(k=TOP, at=datetime.fromtimestamp(time, UTC))
                recent = RecentLists({user_id: earlier} if earlier else {})
                lists = {arm: builder.recommend(user_id, arm, request, recent).rows for arm in release.arms}
                first = popular[: TOP + len(taken)]
                lists[POPULARITY] = first[~np.isin(first, taken)][:TOP].tolist()
                wanted[positives] += 1
                for name, listed in lists.items():
                    slots[name][listed] += 1
                    found[name][[item for item in positives if item in listed]] += 1
            earlier += tuple((ids[item], kind, time) for item, kind in now)
            taken += (item for item, kind in now if kind != Kind.CLICK)
    demand = release.demand_by_supplier()
    return {name: ReplayCounts(wanted, found[name], slots[name], demand) for name in found}


def _sampled(today: Interactions, dataset: Dataset, seed: int) -> Interactions:
    """The events of whole users, who have about MAX_EVENTS between them."""
    judged = (today.weight > 0) & dataset.catalogue.on_sale[today.item]
    users, sizes = np.unique(today.user[judged], return_counts=True)
    order = np.random.default_rng(seed).permutation(len(users))
    return today.where(
        np.isin(today.user, users[order[np.minimum(sizes, MAX_MOMENTS)[order].cumsum() <= MAX_EVENTS]])
    )
