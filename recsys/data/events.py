"""The log's rows as events, and the rule that makes one edge of all the events of a pair."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.interactions import CLICK_WEIGHT, ENROLL_WEIGHT, Interactions

SAME_ENROLMENT = 2 * 86_400
"""Seconds by which the log and the service may date one enrolment apart: a log may hold only the day."""


class Kind(IntEnum):
    ENROLL = 0
    CLICK = 1
    DISLIKE = 2
    """A low rating: the item leaves the user's lists, and is no positive."""
    UNENROLL = 3
    IGNORE = 4


@dataclass(frozen=True)
class Events:
    """`user` and `item` index the sorted lists of ids."""

    user_ids: list[str]
    item_ids: list[str]
    user: Ints
    item: Ints
    kind: Ints
    time: Floats | None

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: Bools) -> Self:
        if keep.all():
            return self
        time = None if self.time is None else self.time[keep]
        return replace(self, user=self.user[keep], item=self.item[keep], kind=self.kind[keep], time=time)

    def of_users(self, chosen: Callable[[str], bool]) -> Bools:
        return np.fromiter(map(chosen, self.user_ids), bool, len(self.user_ids))[self.user]

    def joined(self, newer: "Events") -> "Events":
        """Events without times come before all those with times, unless they tell how an enrolment ended."""
        user_ids, user = _join(self.user_ids, self.user, newer.user_ids, newer.user)
        item_ids, item = _join(self.item_ids, self.item, newer.item_ids, newer.item)
        ended = self._ended_enrolments()
        own_time = np.where(ended, 1e18, -1e18) if self.time is None else self.time + ended * SAME_ENROLMENT
        time = np.append(own_time, np.zeros(len(newer)) if newer.time is None else newer.time)
        return Events(user_ids, item_ids, user, item, np.append(self.kind, newer.kind), time)

    @property
    def keys(self) -> Ints:
        return self.user.astype(np.int64) * len(self.item_ids) + self.item

    def _ended_enrolments(self) -> Bools:
        """Low ratings and drops with no enrolment beside them, as in a log of one row for each enrolment.

        Such a row stands for the enrolment too, so the service's copy of that must not overrule it.
        """
        ended, keys = np.isin(self.kind, (Kind.DISLIKE, Kind.UNENROLL)), self.keys
        if ended.any():
            ended[ended] = ~np.isin(keys[ended], keys[self.kind == Kind.ENROLL])
        return ended


def union(ids: list[str], more: Sequence[str]) -> tuple[list[str], Ints, Ints]:
    """Two sorted lists of distinct ids as one, with the new index of each list's entries."""
    places = np.array([bisect_left(ids, one) for one in more], np.int32)
    new = np.array([ids[at : at + 1] != [one] for at, one in zip(places.tolist(), more, strict=True)], bool)
    moved = np.arange(len(ids)) + np.bincount(places[new], minlength=len(ids) + 1).cumsum()[:-1]
    merged = sorted([*ids, *(one for one, is_new in zip(more, new, strict=True) if is_new)])
    return merged, moved.astype(np.int32), (places + new.cumsum() - new).astype(np.int32)


def _join(ids: list[str], codes: Ints, more: list[str], more_codes: Ints) -> tuple[list[str], Ints]:
    merged, first, second = union(ids, more)
    return merged, np.concatenate([first[codes], second[more_codes]])


def to_edges(events: Events) -> tuple[Interactions, dict[str, int]]:
    """One edge for each pair, whatever the order of the rows, and counts of what was merged.

    An enrolment stands unless it is undone later. A low rating stands unless a later enrolment does. A
    pair with neither keeps its click, if it had one.
    """
    n_users, n_items = len(events.user_ids), len(events.item_ids)
    keys = events.keys
    order = _sort(keys)
    first = np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]
    kind, time = events.kind[order], None if events.time is None else events.time[order]
    del order
    # Most pairs have one event, which needs no weighing.
    repeated = ~first
    repeated[:-1] |= ~first[1:]
    stamps = np.zeros(repeated.sum()) if time is None else time[repeated]
    deciding = first & repeated
    kind[deciding], decided_at = _decide(first[repeated].cumsum() - 1, kind[repeated], stamps)
    if time is not None:
        time[deciding] = decided_at
    keep = first & (kind != Kind.UNENROLL)
    user, item = np.divmod(keys[keep], max(n_items, 1))
    kind = kind[keep]
    edges = Interactions(
        n_users,
        n_items,
        user.astype(np.int32),
        item.astype(np.int32),
        weight=np.array([ENROLL_WEIGHT, CLICK_WEIGHT, 0], np.float32)[kind],
        taken=kind != Kind.CLICK,
        time=None if time is None else time[keep],
    )
    pairs = int(first.sum())
    return edges, {
        "repeats of a pair, merged": len(first) - pairs,
        "pairs undone, dropped": pairs - len(edges),
    }


def _sort(keys: Ints) -> Ints:
    """Sort in place, and give the order: row numbers in the keys' spare bits beat an argsort."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = keys.argsort()
        keys[:] = keys[order]
        return order
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    return order


def _decide(pair: Ints, kind: Ints, time: Floats) -> tuple[Ints, Floats]:
    """Each pair's deciding kind, and its time. Events at one moment have no order, so they are counted."""
    n_pairs = int(pair.max(initial=-1)) + 1
    cell = kind.astype(np.int64) * n_pairs + pair
    latest = np.full(4 * n_pairs, -np.inf)
    np.maximum.at(latest, cell, time)
    tally = np.bincount(cell[time == latest[cell]], minlength=len(latest)).reshape(4, n_pairs)
    enroll, click, dislike, unenroll = by_kind = latest.reshape(4, n_pairs)
    enrolled = (enroll > unenroll) | ((enroll == unenroll) & (tally[Kind.ENROLL] > tally[Kind.UNENROLL]))
    decided = np.select(
        [enrolled & (enroll > dislike), dislike > -np.inf, click > -np.inf],
        [Kind.ENROLL, Kind.DISLIKE, Kind.CLICK],
        Kind.UNENROLL,
    )
    return decided, by_kind[decided, np.arange(n_pairs)]
