"""Turning the stats into the snapshot. A report is worked out again only if its inputs changed."""

from dataclasses import dataclass, field

from service.experiment.analysis import LiveArms, analyse
from service.experiment.plan import Experiment, Plan
from service.experiment.report import ExperimentReport, Past
from service.experiment.snapshot import RESULT, SNAPSHOT, Retrains, Snapshot, put_model
from service.experiment.stats import OUTSIDE, ExperimentStats
from service.ledger.counting import EventCounter
from service.store.contract import Store

HEARTBEAT = 2
"""Seconds between snapshots in which only the time has changed."""


@dataclass
class Publisher:
    store: Store
    counter: EventCounter
    _reports: dict[str, tuple[Experiment | None, ExperimentReport]] = field(default_factory=dict)
    _stored: dict[str, ExperimentReport] = field(default_factory=dict)
    _last: Snapshot | None = None
    _live: LiveArms | None = None

    def publish(
        self, plan: Plan, as_of: float, retrains: Retrains, archive_bytes: int, live: LiveArms | None
    ) -> None:
        if live != self._live and plan.running:
            self.counter.changed.add(plan.running.name)
        self._live = live
        for name in self.counter.changed:
            self._reports.pop(name, None)
        self.counter.changed.clear()
        past = []
        for experiment in reversed(plan.experiments[:-1]):
            report = self._report(experiment)
            if self._stored.get(experiment.name) is not report:
                put_model(self.store, RESULT + experiment.name, report)
                self._stored[experiment.name] = report
            past.append(Past.model_validate(report, from_attributes=True))
        snapshot = Snapshot(
            as_of=as_of,
            latest=self._report(plan.latest),
            outside=self._report(None),
            past=past,
            retrains=retrains,
            archive_bytes=archive_bytes,
        )
        last = self._last
        if (
            not last
            or abs(as_of - last.as_of) >= HEARTBEAT
            or snapshot != last.model_copy(update={"as_of": as_of})
        ):
            put_model(self.store, SNAPSHOT, snapshot)
            self._last = snapshot

    def _report(self, experiment: Experiment | None) -> ExperimentReport:
        name = experiment.name if experiment else OUTSIDE
        if name not in self._reports or self._reports[name][0] != experiment:
            self._reports[name] = (
                experiment,
                analyse(self.counter.stats.get(name) or ExperimentStats(), experiment, self._live),
            )
        return self._reports[name][1]
