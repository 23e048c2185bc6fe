"""What each user did before an experiment, read from the archive once. It narrows the intervals (CUPED)."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints
from service.experiment.plan import Experiment, Plan
from service.experiment.stats import MONEY_UNIT
from service.ledger.archive import FEEDBACK, LISTS
from service.ledger.counting import EventCounter
from service.ledger.database import LedgerDb
from service.ledger.ingest import distinct, user_keys
from service.ledger.maintenance import DAY, SegmentIndex, Steps, runs
from service.records import CLICK, ENROLL

HISTORY_DAYS = 14
SETTLE_SECONDS = 2
"""After an experiment's start, by when the events from before it have reached the ledger."""
USERS_IN_A_STEP = 20_000
CAPPED_SHARE, CAPPED_USERS = 0.01, 3
"""Of the users who have any of a total, this share or this many are cut down to the next one's."""

_COLUMNS = {LISTS: ["items"], FEEDBACK: ["type", "value"]}


def lacks_history(db: LedgerDb, plan: Plan, as_of: float) -> Experiment | None:
    """The newest experiment whose history is complete in the archive and has not been read."""
    begun = (one for one in reversed(plan.experiments) if one.started + SETTLE_SECONDS <= as_of)
    return next((one for one in begun if one.name not in db.state.history_read), None)


def read_history(index: SegmentIndex, counter: EventCounter, experiment: Experiment) -> Steps:
    """It sets values and adds none, so after a crash it can simply start again."""
    parts: list[tuple[Ints, Floats]] = [(np.zeros(0, np.int64), np.zeros((0, 4)))]
    for users, totals in _earlier_events(index, experiment.started):
        parts.append((users, totals))
        if sum(len(one) for one, _ in parts) > 2 * len(parts[0][0]):
            parts = [_by_user(parts)]
        yield
    users, history = _by_user(parts)
    history = np.minimum(history, [_cap(column) for column in history.T])
    for start in range(0, len(users), USERS_IN_A_STEP):
        step = slice(start, start + USERS_IN_A_STEP)
        with index.db.transaction():
            counter.set_history(experiment.name, users[step], history[step])
        yield
    with index.db.transaction():
        index.db.state.history_read.append(experiment.name)


def _earlier_events(index: SegmentIndex, before: float) -> Iterator[tuple[Ints, Floats]]:
    """For each run of segments: users, and their impressions, clicks, enrolments and revenue."""
    since = before - HISTORY_DAYS * DAY
    for kind, columns in _COLUMNS.items():
        for run in runs(index.db.segments("kind = ? AND last >= ? AND first < ?", kind, since, before)):
            table = pa.concat_tables(
                index.archive.read(one, ["time", "user_id", "visitor", *columns]) for one in run
            ).filter((pc.field("time") >= since) & (pc.field("time") < before))
            totals = np.zeros((4, len(table)))
            if kind == LISTS:
                totals[0] = pc.list_value_length(table["items"])
            else:
                totals[1], totals[2] = (pc.equal(table["type"], one) for one in (CLICK, ENROLL))
                totals[3] = totals[2] * np.rint(np.asarray(table["value"].fill_null(0)) * MONEY_UNIT)
            place, ids = distinct(pc.coalesce(table["visitor"], table["user_id"]))
            yield user_keys(ids), np.column_stack([np.bincount(place, one, len(ids)) for one in totals])


def _by_user(parts: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    user, totals = map(np.concatenate, zip(*parts, strict=True))
    users, place = np.unique(user, return_inverse=True)
    return users, np.column_stack([np.bincount(place, one, len(users)) for one in totals.T])


def _cap(totals: Floats) -> float:
    """So that a bot from before the experiment cannot steer the regression."""
    positive = np.sort(totals[totals > 0])
    capped = max(int(CAPPED_SHARE * len(positive)), CAPPED_USERS)
    return float(positive[max(len(positive) - capped - 1, 0)]) if len(positive) else 0
