"""What the ledger puts in the store. Every route reads this and counts nothing, so all replicas agree."""

import time

from pydantic import Field

from service.experiment.analysis import analyse
from service.experiment.control import read_plan
from service.experiment.plan import Plan
from service.experiment.report import ExperimentReport, Past, ReportModel, Status
from service.experiment.stats import ExperimentStats
from service.experiment.wording import duration
from service.records import pack, unpack
from service.store.contract import Store

SNAPSHOT, RESULT = "ledger:snapshot", "ledger:result:"
STALE_AFTER = 30
"""Seconds."""
CHECK_THE_LEDGER = "Check that the ledger is running."


class Retrains(ReportModel):
    """When the nightly job last succeeded and last failed, in Unix seconds."""

    succeeded: float | None = None
    failed: float | None = None


class Snapshot(ReportModel):
    as_of: float
    latest: ExperimentReport
    outside: ExperimentReport
    """Users who are in no experiment."""
    past: list[Past]
    retrains: Retrains = Field(default_factory=Retrains)
    archive_bytes: int = 0


def put_model(store: Store, key: str, model: ReportModel) -> None:
    store.put(key, pack(model.model_dump()))


def read_snapshot(store: Store) -> Snapshot | None:
    blob = store.get(SNAPSHOT)
    return None if blob is None else Snapshot.model_validate(unpack(blob))


def latest_report(plan: Plan, snapshot: Snapshot | None) -> ExperimentReport:
    """An experiment that the ledger has yet to hear of has no counts."""
    if snapshot and (plan.latest is None or plan.latest.name == snapshot.latest.experiment):
        return snapshot.latest
    return analyse(ExperimentStats(), plan.latest)


def stale_warning(as_of: float | None) -> str | None:
    if as_of is not None and time.time() - as_of <= STALE_AFTER:
        return None
    if as_of is None:
        return f"Nothing has been counted yet. {CHECK_THE_LEDGER}"
    return f"These figures are {duration(time.time() - as_of)} old. {CHECK_THE_LEDGER}"


def read_status(store: Store, name: str | None = None) -> Status | None:
    """The latest experiment, or the one of this name. None if the ledger has no such result."""
    plan, snapshot = read_plan(store), read_snapshot(store)
    report = latest_report(plan, snapshot)
    past = snapshot.past if snapshot else []
    if snapshot and snapshot.latest.experiment not in (None, report.experiment):
        past = [Past.model_validate(snapshot.latest, from_attributes=True), *past]
    if snapshot and name and name == snapshot.latest.experiment:
        report = snapshot.latest
    elif name is not None and name != report.experiment:
        if not plan.named(name) or (blob := store.get(RESULT + name)) is None:
            return None
        report = ExperimentReport.model_validate(unpack(blob))
    stale = stale_warning(snapshot.as_of if snapshot else None)
    status = Status(
        **dict(report),
        as_of=snapshot.as_of if snapshot else None,
        stale=stale is not None,
        rollout=None if plan.running else plan.rollout,
        past=past,
    )
    if stale:
        status.warnings.append(stale)
    return status
