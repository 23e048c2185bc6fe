"""One user's history: the release's edges, carried on through newer events by the training's own rules."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.events import UNTIMED, WEIGHTS, Kind, PairState, decide
from recsys.release.model import Release

Event = tuple[str, int, float]
"""An item's id, a `Kind`, and Unix seconds."""

_WEIGHTS: list[float | None] = [*WEIGHTS.tolist(), None]
"""By kind. An undone pair has no edge."""


class Recent(Protocol):
    """Feedback that the release may not have been trained on."""

    @property
    def users(self) -> Mapping[str, object]:
        """For each user who has some, a hashable value that changes whenever their events do."""

    def untrained(self, user_id: str) -> Sequence[Event]:
        """A user's events that the release has not been trained on, in the order of posting."""


class RecentLists(NamedTuple):
    """Recent feedback that is already parsed."""

    users: Mapping[str, tuple[Event, ...]]

    def untrained(self, user_id: str) -> Sequence[Event]:
        return self.users.get(user_id, ())


NOTHING_RECENT = RecentLists({})


class Positives(NamedTuple):
    """As fold-in takes them."""

    rows: Ints
    weights: Floats
    times: Floats | None


class UserHistory:
    """Items are named by their rows. Only the edges that change are held apart from the release's arrays."""

    __slots__ = ("_changed", "_edges", "_items", "_release", "_user")

    def __init__(self, release: Release, user: int | None) -> None:
        self._release, self._user = release, user
        self._edges = (
            slice(0, 0) if user is None else slice(*release.history.starts[user : user + 2].tolist())
        )
        self._items = release.history.item[self._edges]
        self._changed: dict[int, tuple[int, float]] = {}
        """For each row, its edge's kind and time."""

    def apply(self, events: Iterable[tuple[int, int, float]]) -> bool:
        """Apply all newer (row, kind, time), in order. Says whether the user's list may now differ."""
        trained: dict[int, tuple[PairState, float | None]] = {}
        states: dict[int, PairState] = {}
        for row, kind, time in events:
            if row not in trained:
                trained[row] = self._trained(row)
            states[row] = (states.get(row) or trained[row][0]).after(kind, time)
        differs = False
        for row, state in states.items():
            before, weight = trained[row]
            # An edge that the same event still decides keeps its trained weight, which format 1 has decayed.
            if (edge := _edge(state)) != (_NO_EDGE if weight is None else _edge(before)):
                self._changed[row] = edge
                differs = differs or weight != _WEIGHTS[edge[0]] or self._release.fold_in.ordered
        return differs

    def add_context(self, rows: Sequence[int], at: float) -> None:
        """Make these items the newest enrolments, the last one newest, whatever came before."""
        start = max(at - _CONTEXT_STEP * len(rows), last_time(self.edges()[0]))
        for step, row in enumerate(rows, 1):
            self._changed[row] = Kind.ENROLL, start + step * _CONTEXT_STEP

    def edges(self) -> tuple[Positives, Ints]:
        """The positives, and the rows that stay out of the user's lists."""
        history, own, rows = self._release.history, self._edges, self._items
        weights, times = history.weight[own], None if history.time is None else history.time[own]
        is_taken, changed = history.taken[own], self._changed
        if replaced := [place for row in changed if (place := self._place(row)) is not None]:
            weights, is_taken = weights.copy(), is_taken.copy()
            weights[replaced], is_taken[replaced] = 0, False
        taken = rows[is_taken]
        if not weights.all():
            kept = weights.nonzero()[0]
            rows, weights, times = rows[kept], weights[kept], None if times is None else times[kept]
        if liked := [(row, _WEIGHTS[kind], time) for row, (kind, time) in changed.items() if _WEIGHTS[kind]]:
            new_rows, new_weights, new_times = zip(*liked, strict=True)
            rows = np.concatenate([rows, new_rows])
            weights = np.concatenate([weights, new_weights], dtype=np.float32)
            times = None if times is None else np.concatenate([times, new_times])
        if out := [row for row, (kind, _) in changed.items() if kind in (Kind.ENROLL, Kind.DISLIKE)]:
            taken = np.concatenate([taken, out], dtype=np.int32)
        return Positives(rows, weights, times), taken

    def _place(self, row: int) -> int | None:
        """Among the user's trained edges, which are in the order of their rows."""
        items = self._items.data
        place = bisect_left(items, row)
        return place if place < len(items) and items[place] == row else None

    def _trained(self, row: int) -> tuple[PairState, float | None]:
        """A pair's state when the release was trained, and its edge's weight if it had one."""
        history, n_items = self._release.history, len(self._release.catalogue)
        state, weight = _NO_EVENTS, None
        if (place := self._place(row)) is not None:
            edge = self._edges.start + place
            weight, time = (
                float(history.weight[edge]),
                UNTIMED if history.time is None else history.time[edge],
            )
            kind = Kind.CLICK if not history.taken[edge] else Kind.ENROLL if weight else Kind.DISLIKE
            state = PairState.of_edge(kind, float(time))
        keys, states = history.mixed_keys, history.mixed_states
        if keys is not None and states is not None and self._user is not None and row < n_items:
            place = bisect_left(keys.data, key := self._user * n_items + row)
            if place < len(keys) and keys[place] == key:
                enrolled, *times = states[place].tolist()
                state = PairState(bool(enrolled), *times)
        return state, weight


def last_time(positives: Positives) -> float:
    return UNTIMED if positives.times is None else float(positives.times.max(initial=UNTIMED))


def _edge(state: PairState) -> tuple[int, float]:
    """Its kind and, for a positive, its time."""
    kind = int(decide(state))
    return kind, state.changed if kind == Kind.ENROLL else state.clicked if kind == Kind.CLICK else UNTIMED


_NO_EVENTS = PairState()
_NO_EDGE = _edge(_NO_EVENTS)
_CONTEXT_STEP = 1e-3
"""Seconds between a context's items, which gives them an order."""
