"""One user's history: the release's edges, carried on through newer events by the training's own rules."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

from recsys.data.events import UNTIMED, WEIGHTS, Kind, PairState, decide
from recsys.release.model import Release

Event = tuple[str, int, float]
"""An item's id, a `Kind`, and Unix seconds."""

_WEIGHTS: list[float] = WEIGHTS.tolist()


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


class UserHistory:
    """Keyed by the items' rows."""

    __slots__ = ("_release", "_states", "_user", "taken", "times", "weights")

    def __init__(self, release: Release, user: int | None) -> None:
        history = release.history
        edges = slice(0) if user is None else slice(*history.starts[user : user + 2].tolist())
        rows = history.item[edges].tolist()
        self.weights: dict[int, float] = dict(zip(rows, history.weight[edges].tolist(), strict=True))
        """0 is a low rating."""
        self.taken: set[int] = set(history.item[edges][history.taken[edges]].tolist())
        self.times: dict[int, float] = (
            {} if history.time is None else dict(zip(rows, history.time[edges].tolist(), strict=True))
        )
        self._release, self._user = release, user
        self._states: dict[int, PairState] = {}

    def positives(self) -> list[int]:
        return [row for row, weight in self.weights.items() if weight]

    def last_time(self) -> float:
        """Of the newest positive."""
        return max((time for row, time in self.times.items() if self.weights[row]), default=UNTIMED)

    def apply(self, events: Iterable[tuple[int, int, float]]) -> bool:
        """Apply (row, kind, time) in order. Says whether the user's list may differ as a result."""
        before: dict[int, PairState] = {}
        for row, kind, time in events:
            state = self._states.get(row) or self._trained_state(row)
            before.setdefault(row, state)
            self._states[row] = state.after(kind, time)
        changes = [self._settle(row, state, self._states[row]) for row, state in before.items()]
        return any(changes)

    def with_context(self, rows: Sequence[int], at: float) -> Self:
        """Make these items the newest enrolments, the last one newest, whatever came before."""
        start = max(at - _CONTEXT_STEP * len(rows), self.last_time())
        for step, row in enumerate(rows, 1):
            self.weights[row], self.times[row] = _WEIGHTS[Kind.ENROLL], start + step * _CONTEXT_STEP
        self.taken.update(rows)
        return self

    def _trained_state(self, row: int) -> PairState:
        history, n_items = self._release.history, len(self._release.catalogue)
        keys, states = history.mixed_keys, history.mixed_states
        if keys is not None and states is not None and self._user is not None and row < n_items:
            place = int(keys.searchsorted(key := self._user * n_items + row))
            if place < len(keys) and keys[place] == key:
                enrolled, *times = states[place].tolist()
                return PairState(bool(enrolled), *times)
        if row not in self.weights:
            return _NO_EVENTS
        kind = Kind.CLICK if row not in self.taken else Kind.ENROLL if self.weights[row] else Kind.DISLIKE
        return PairState.of_edge(kind, self.times.get(row, UNTIMED))

    def _settle(self, row: int, before: PairState, state: PairState) -> bool:
        """Bring an item's edge in line with its state, and say whether that changed it."""
        kind, weight = int(decide(state)), self.weights.get(row)
        self.taken.discard(row)
        if kind == Kind.UNENROLL:
            self.weights.pop(row, None)
            self.times.pop(row, None)
            return weight is not None
        if kind != Kind.CLICK:
            self.taken.add(row)
        time, earlier = (
            (state.clicked, before.clicked) if kind == Kind.CLICK else (state.changed, before.changed)
        )
        # An edge that the same event still decides keeps its trained weight, which may have decayed.
        if time == earlier and kind == decide(before):
            return False
        self.weights[row], self.times[row] = _WEIGHTS[kind], time
        return weight != _WEIGHTS[kind] or self._release.fold_in.ordered


_NO_EVENTS = PairState()
_CONTEXT_STEP = 1e-3
"""Seconds between a context's items, which gives them an order."""
