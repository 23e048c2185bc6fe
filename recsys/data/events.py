"""Events, and the rules that make one edge of all the events of a (user, item) pair.

Training and serving share the rules. A pair's events fold into a `PairState`, and `decide` reads the edge
from it:

- An enrolment stands unless it is undone later. A low rating stands unless a later enrolment does. A pair
  with neither keeps its click, if it had one.
- The log's events at one moment have no order: the low rating wins, and enrolments must outnumber undoings.
- The service's events come after the log's at the same moment, or in a log without times, and in the order
  in which they were posted.
- In a log of one row for each enrolment, a low rating or an undoing stands for the enrolment too. The
  service's copy of that enrolment must not overrule it, so such a row counts as later than it is dated.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.ids import IdMap
from recsys.data.interactions import CLICK_WEIGHT, ENROLL_WEIGHT, Interactions

SAME_ENROLMENT = 2 * 86_400
"""Seconds by which the log and the service may date one enrolment apart: a log may hold only the day."""
NEVER, UNTIMED = -1e30, -1e18
"""The time of an event that did not happen, and of one from a log without times."""


class Kind(IntEnum):
    ENROLL = 0
    CLICK = 1
    DISLIKE = 2
    """A low rating: the item leaves the user's lists, and is no positive."""
    UNENROLL = 3
    IGNORE = 4


WEIGHTS = np.array([ENROLL_WEIGHT, CLICK_WEIGHT, 0], np.float32)
"""An edge's weight, by its kind."""


class PairState(NamedTuple):
    """All that later events can depend on. The fields are numbers for one pair, or arrays for many."""

    enrolled: Any = False
    """Whether the latest of the enrolments and undoings is an enrolment."""
    changed: Any = NEVER
    """The time of that event."""
    disliked: Any = NEVER
    clicked: Any = NEVER

    @classmethod
    def of_edge(cls, kind: Any, time: Any) -> Self:
        """The state after one row of the log."""
        enrolled, disliked, clicked = kind == Kind.ENROLL, kind == Kind.DISLIKE, kind == Kind.CLICK
        times = ((enrolled, time), (disliked, _rated_until(time)), (clicked, time))
        return cls(enrolled, *(happened * moment + (1 - happened) * NEVER for happened, moment in times))

    def after(self, kind: int, time: float) -> Self:
        """One pair's state after one more event from the service."""
        if kind == Kind.CLICK:
            return type(self)(self.enrolled, self.changed, self.disliked, max(self.clicked, time))
        if time < self.changed:
            return self
        return type(self)(kind == Kind.ENROLL, time, self.disliked, self.clicked)


_DECISIONS = np.array([Kind.UNENROLL, Kind.CLICK, *[Kind.DISLIKE] * 2, *[Kind.ENROLL] * 4], np.int8)


def decide(state: PairState) -> Any:
    """The edge's kind. UNENROLL means that there is no edge."""
    stands = state.enrolled * (state.changed > state.disliked)
    return _DECISIONS[4 * stands + 2 * (state.disliked > NEVER) + (state.clicked > NEVER)]


def _rated_until(time: Any) -> Any:
    """A low rating with no enrolment beside it outranks the service's enrolments up to this time."""
    return time + SAME_ENROLMENT - 2 * UNTIMED * (time == UNTIMED)


@dataclass(frozen=True)
class MixedPairs:
    """The pairs whose state is more than their edge says, such as an enrolment that hides a click.

    A release keeps them, so that serving carries on from where training stopped.
    """

    keys: Ints
    """user index * the number of items + item index, in rising order."""
    states: Floats
    """[pairs, 4]: the fields of `PairState`."""

    def renumbered(self, events: "Events", users: IdMap, items: IdMap) -> Self:
        """From the indexes of `events` to those of a dataset, without the ids that it lacks."""
        user, item = np.divmod(self.keys, max(len(events.item_ids), 1))
        user, item = _indexes(users, events.user_ids, user), _indexes(items, events.item_ids, item)
        known = (user >= 0) & (item >= 0)
        return replace(self, keys=(user * len(items) + item)[known], states=self.states[known])


def _indexes(target: IdMap, ids: list[str], codes: Ints) -> Ints:
    used, inverse = np.unique(codes, return_inverse=True)
    return target.indexes(ids[code] for code in used.tolist())[inverse]


@dataclass(frozen=True)
class Events:
    """`user` and `item` index the sorted lists of ids."""

    user_ids: list[str]
    item_ids: list[str]
    user: Ints
    item: Ints
    kind: Ints
    time: Floats | None
    from_service: int = 0
    """So many of the last events came through the service, in this order."""

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: Bools) -> Self:
        if keep.all():
            return self
        return replace(
            self,
            user=self.user[keep],
            item=self.item[keep],
            kind=self.kind[keep],
            time=None if self.time is None else self.time[keep],
            from_service=int(keep[len(self) - self.from_service :].sum()),
        )

    def of_users(self, chosen: Callable[[str], bool]) -> Bools:
        return np.fromiter(map(chosen, self.user_ids), bool, len(self.user_ids))[self.user]

    def joined(self, feedback: "Events") -> "Events":
        """The log's events, followed by the service's."""
        user_ids, user = _join(self.user_ids, self.user, feedback.user_ids, feedback.user)
        item_ids, item = _join(self.item_ids, self.item, feedback.item_ids, feedback.item)
        times = [np.full(len(part), UNTIMED) if part.time is None else part.time for part in (self, feedback)]
        kind = np.append(self.kind, feedback.kind)
        return Events(user_ids, item_ids, user, item, kind, np.concatenate(times), len(feedback))

    @property
    def keys(self) -> Ints:
        return self.user.astype(np.int64) * len(self.item_ids) + self.item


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


def to_edges(events: Events) -> tuple[Interactions, MixedPairs, dict[str, int]]:
    """One edge for each pair, whatever the order of the log's rows, and counts of what was merged.

    The edges have times only if the log has.
    """
    keys, logged = events.keys, len(events) - events.from_service
    log_end = UNTIMED if events.time is None else float(events.time[:logged].max(initial=UNTIMED))
    timed = events.time is not None and (log_end > UNTIMED or not len(events))
    order = _sort(keys)
    first = np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]
    kind, time, posted = (
        events.kind[order],
        None if events.time is None else events.time[order],
        order >= logged,
    )
    del order

    # Most pairs have one row of the log, which is their edge.
    folded = ~first | posted | (kind == Kind.UNENROLL)
    folded[:-1] |= ~first[1:]
    stamps = np.full(folded.sum(), UNTIMED) if time is None else time[folded]
    state, rated = _fold(first[folded].cumsum() - 1, kind[folded], stamps, posted[folded], log_end)
    deciding = first & folded
    kind[deciding] = decided = decide(state)
    decided_at = np.choose(decided, [state.changed, state.clicked, rated, state.changed])
    if time is not None:
        time[deciding] = decided_at
    states = np.column_stack(state)
    mixed = (states != np.column_stack(PairState.of_edge(decided, decided_at if timed else UNTIMED))).any(1)

    keep = first & (kind != Kind.UNENROLL)
    user, item = np.divmod(keys[keep], max(len(events.item_ids), 1))
    kind = kind[keep]
    edges = Interactions(
        len(events.user_ids),
        len(events.item_ids),
        user.astype(np.int32),
        item.astype(np.int32),
        weight=WEIGHTS[kind],
        taken=kind != Kind.CLICK,
        time=time[keep] if time is not None and timed else None,
    )
    pairs = int(first.sum())
    counts = {"repeats of a pair, merged": len(first) - pairs, "pairs undone, dropped": pairs - len(edges)}
    return edges, MixedPairs(keys[deciding][mixed], states[mixed]), counts


def _fold(pair: Ints, kind: Ints, time: Floats, posted: Bools, log_end: float) -> tuple[PairState, Floats]:
    """Each pair's state, and the time of its low rating. `posted` marks the service's events."""
    n_pairs = int(pair.max(initial=-1)) + 1
    # The service's clicks need no order, so they count with the log's events.
    ordered = posted & (kind != Kind.CLICK)
    cell, stamps = (kind.astype(np.int64) * n_pairs + pair)[~ordered], time[~ordered]
    latest = np.full(4 * n_pairs, NEVER)
    np.maximum.at(latest, cell, stamps)
    tally = np.bincount(cell[stamps == latest[cell]], minlength=len(latest)).reshape(4, n_pairs)
    enroll, click, dislike, unenroll = latest.reshape(4, n_pairs)
    enrolled = (enroll > unenroll) | ((enroll == unenroll) & (tally[Kind.ENROLL] > tally[Kind.UNENROLL]))

    alone = enroll == NEVER
    # An enrolment that is newer than the whole log cannot be the one that a row of the log ended.
    changed = np.where(alone, np.minimum(unenroll + SAME_ENROLMENT, log_end), np.maximum(enroll, unenroll))
    disliked = np.where(alone, _rated_until(dislike), dislike)

    pair, kind, time = pair[ordered], kind[ordered], time[ordered]
    np.maximum.at(changed, pair, time)
    last = np.full(n_pairs, -1)
    np.maximum.at(last, pair, np.where(time == changed[pair], np.arange(len(pair)), -1))
    enrolled[last >= 0] = kind[last[last >= 0]] == Kind.ENROLL
    return PairState(enrolled, changed, disliked, click), dislike


def _sort(keys: Ints) -> Ints:
    """Sort in place, and give the stable order: row numbers in spare bits beat an argsort."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = keys.argsort(kind="stable")
        keys[:] = keys[order]
        return order
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    return order
