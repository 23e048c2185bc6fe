"""The stored experiment settings: every experiment so far, and the arm for users who are in none."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any, Literal, Self

from recsys.errors import InputError
from recsys.release.manifest import BASELINE, FAIR, INCUMBENT
from service.experiment.bucketing import BUCKETS, bucketer, choose, ranges
from service.records import pack, unpack

PLAN = "experiments"
DEFAULT = "default"
ARMS = (BASELINE, FAIR)
"""Of an experiment that names none."""
MAX_ARMS = 5
MARGIN, PLANNED_USERS = 0.05, 20_000
MIN_SHARE = 10 / BUCKETS
"""Of all users, for each arm."""

Assigner = Callable[[str], tuple[str, str | None]]
"""From a user id to their arm, and the experiment that counts them, if any."""
DecidingFigure = Literal["ctr", "enrolments", "revenue"]

_EXPERIMENT_KEYS = {
    "name": "name",
    "started": "started",
    "stopped": "stopped",
    "arms": "arms",
    "weights": "weights",
    "coverage": "coverage",
    "outside": "outside",
    "margin": "margin",
    "planned_users": "planned_users",
    "decide_on": "decide_on",
    "automatic": "automatic",
}
"""The schema: each stored key, and the attribute that holds it. A missing key gets its default."""


@dataclass(frozen=True)
class Experiment:
    name: str
    """Also the seed of the hash."""
    started: float
    """Unix seconds."""
    weights: tuple[float, ...] = (0.5, 0.5)
    """In the order of `arms`. They sum to 1."""
    coverage: float = 1.0
    margin: float = MARGIN
    """The share of a control's figure, such as its CTR, that another arm may lose."""
    planned_users: int = PLANNED_USERS
    stopped: float | None = None
    arms: tuple[str, ...] = ARMS
    """The first is the control."""
    outside: str = BASELINE
    """The arm of users beyond the coverage: the one that was rolled out when the experiment started."""
    decide_on: DecidingFigure = "ctr"
    automatic: bool = False
    """Whether the service started it unasked. It then gives way to new settings and to retention."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        values = {attribute: stored[key] for key, attribute in _EXPERIMENT_KEYS.items() if key in stored}
        one = cls(**values)
        one = replace(one, arms=tuple(one.arms), weights=tuple(one.weights))
        # Format 1 did not say who had started an experiment, but the service's own had no other settings.
        if "automatic" not in stored and one == cls(DEFAULT, one.started, stopped=one.stopped):
            return replace(one, automatic=True)
        return one

    def stored(self) -> dict[str, Any]:
        return {key: getattr(self, attribute) for key, attribute in _EXPERIMENT_KEYS.items()}

    @property
    def control(self) -> str:
        return self.arms[0]

    @cached_property
    def _buckets(self) -> list[tuple[str, str | None]]:
        owned = ranges(self.weights, self.coverage)
        outcomes = [(arm, self.name) for arm in self.arms]
        chosen = (choose(bucket / BUCKETS, owned) for bucket in range(BUCKETS))
        return [(self.outside, None) if arm is None else outcomes[arm] for arm in chosen]

    @cached_property
    def assign(self) -> Assigner:
        outcomes, bucket_of = self._buckets, bucketer(self.name)
        return lambda user_id: outcomes[bucket_of(user_id)]

    @cached_property
    def shares(self) -> tuple[float, ...]:
        """For each arm, the share of counted users that the hash should give it."""
        buckets = Counter(arm for arm, experiment in self._buckets if experiment)
        return tuple(buckets[arm] / buckets.total() for arm in self.arms)


@dataclass(frozen=True)
class Plan:
    experiments: tuple[Experiment, ...] = ()
    """Oldest first. Only the last can be running."""
    rollout: str = BASELINE
    """The arm of every user who is in no experiment."""
    revision: int = 0
    """Rises with each change, so that an older copy shows."""

    @classmethod
    def decode(cls, blob: bytes | None) -> Self:
        if blob is None:
            return cls()
        stored = unpack(blob)
        experiments = tuple(map(Experiment.from_stored, stored["experiments"]))
        return cls(experiments, stored["rollout"], stored["revision"])

    def encode(self) -> bytes:
        experiments = [one.stored() for one in self.experiments]
        return pack({"experiments": experiments, "rollout": self.rollout, "revision": self.revision})

    @property
    def latest(self) -> Experiment | None:
        return self.experiments[-1] if self.experiments else None

    @property
    def running(self) -> Experiment | None:
        return self.latest if self.latest and self.latest.stopped is None else None

    def named(self, name: str) -> Experiment | None:
        return next((one for one in self.experiments if one.name == name), None)

    def running_at(self, time: float) -> Experiment | None:
        begun = next((one for one in reversed(self.experiments) if one.started <= time), None)
        return begun if begun and (begun.stopped is None or time < begun.stopped) else None

    @property
    def needed_arms(self) -> list[str]:
        """The arms that users are assigned to, and that a release must therefore hold."""
        running = self.running
        if running is None:
            return sorted({self.rollout} - {INCUMBENT})
        outside = [running.outside] if running.coverage < 1 else []
        return sorted({*running.arms, *outside} - {INCUMBENT})

    def keeps_events_since(self, now: float) -> float:
        """Retention spares the events of a running experiment that the user started."""
        return self.running.started if self.running and not self.running.automatic else now

    def assigner(self, arms: Collection[str]) -> Assigner:
        """For a release that holds these arms. The result may also name INCUMBENT.

        If the release lacks an arm of the experiment, nobody is counted: the comparison would be skewed.
        """
        offered, running = {*arms, INCUMBENT}, self.running
        if running and offered.issuperset(running.arms):
            return (running if running.outside in offered else replace(running, outside=BASELINE)).assign
        outcome = (self.rollout if self.rollout in offered else BASELINE, None)
        return lambda _: outcome

    def unused_name(self, stem: str) -> str:
        """`stem`, or else `stem-2`, `stem-3` and so on."""
        return next(one for one in chain([stem], (f"{stem}-{n}" for n in count(2))) if not self.named(one))

    def start(self, experiment: Experiment) -> Self:
        """Begin an experiment, which ends the one that is running."""
        if self.named(experiment.name):
            raise InputError(
                f"The experiment {experiment.name!r} has already run, and its results are kept. "
                "Choose a new name."
            )
        arms, weights = experiment.arms, experiment.weights
        if not 2 <= len(set(arms)) == len(arms) <= MAX_ARMS:
            raise InputError(f"--arms is {','.join(arms)}: name 2 to {MAX_ARMS} different arms.")
        if len(weights) != len(arms):
            raise InputError(
                f"--weights has {len(weights)} numbers for {', '.join(arms)}. Give one for each arm."
            )
        if (smallest := experiment.coverage * min(experiment.weights)) < MIN_SHARE * (1 - 1e-9):
            raise InputError(
                f"The experiment {experiment.name!r} would give an arm {smallest:.3%} of the users, and the "
                f"least is {MIN_SHARE:.1%}. Raise its weight, the coverage or the holdback."
            )
        ended = self._stop(self.rollout, experiment.started) if self.running else self
        return replace(ended, experiments=(*ended.experiments, replace(experiment, outside=self.rollout)))

    def amend(self, changed: Experiment) -> Self:
        """Change the running experiment in ways that keep its counts valid. It is then the user's own."""
        running = self.experiments[-1]
        faults = {
            "Other arms would move users between arms": changed.arms != running.arms,
            "Another deciding figure would void the verdict": changed.decide_on != running.decide_on,
            "Other weights would move users between arms": changed.weights != running.weights,
            f"A coverage below {running.coverage:g} would move users out": changed.coverage
            < running.coverage,
            "Another planned size would void the intervals": changed.planned_users != running.planned_users,
        }
        for fault, found in faults.items():
            if found:
                raise InputError(
                    f"The experiment {running.name!r} is running. {fault}: "
                    "start one under a new name, with fresh counts."
                )
        return replace(self, experiments=(*self.experiments[:-1], replace(changed, automatic=False)))

    def roll_out(self, arm: str, holdback: float, now: float) -> Self:
        """Give everyone an arm. A holdback moves users, so it is a new experiment with fresh counts.

        Users who are held back get the last experiment's control or, if that is rolled out, its second arm.
        """
        ended = self._stop(arm, now)
        if not holdback:
            return ended
        earlier = self.latest or Experiment(DEFAULT, now)
        name = self.unused_name(f"{earlier.name.partition('-holdback')[0]}-holdback")
        if arm == earlier.control:
            arms, weights = earlier.arms[:2], (1 - holdback, holdback)
        else:
            arms, weights = (earlier.control, arm), (holdback, 1 - holdback)
        held_back = replace(earlier, name=name, started=now, arms=arms, weights=weights)
        return ended.start(replace(held_back, stopped=None, coverage=1.0, automatic=False))

    def _stop(self, rollout: str, now: float) -> Self:
        ended = (replace(one, stopped=now) if one.stopped is None else one for one in self.experiments)
        return replace(self, experiments=tuple(ended), rollout=rollout, revision=self.revision + 1)
