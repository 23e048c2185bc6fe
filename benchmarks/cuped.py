"""How many fewer users a verdict needs with a week of history: `python -m benchmarks.cuped`.

Simulated learners visit for a week, and then for the two weeks of an A/A test. Each visit shows ten of the
learner's thirty best courses. The real ledger counts it all, and the intervals are read before and after it
has read the history. Users needed are in proportion to the variance.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.tables import table
from jobs.simulation.learners import ENROLS, LIST_LENGTH, LOOKS
from recsys.data.marketplace import Marketplace
from service import records
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_status
from service.ledger.ledger import Ledger
from service.ledger.maintenance import DAY
from service.ledger.running import tune_process
from service.ledger.settings import LedgerSettings
from service.store.opening import open_store

VISITS_A_WEEK = (1, 5, 20)
"""Of the average learner. The paper's site had about one."""
HISTORY_DAYS, TEST_DAYS, BEST = 7, 14, 30


def traffic(market: Marketplace, experiment: Experiment, visits_a_week: float) -> Iterator[tuple[str, bytes]]:
    """Each day's lists and feedback, as topics and their records."""
    random, users, ids = np.random.default_rng(0), len(market.user_ids), market.item_ids
    liking = np.array([market.liking(user, np.arange(len(ids))) for user in range(users)])
    best, price = np.argsort(-liking)[:, :BEST], np.rint(random.lognormal(3.5, 0.6, len(ids))).tolist()
    about = dict.fromkeys(ids, ("school", "majority"))
    for day in range(-HISTORY_DAYS, TEST_DAYS):
        now = experiment.started + (day + 0.5) * DAY
        who = random.choice(users, round(users * visits_a_week / 7), p=market.activity)
        shown = random.permuted(best[who], axis=1)[:, :LIST_LENGTH]
        draws = random.random(shown.shape) / (LOOKS * liking[who[:, None], shown])
        lists = []
        for number, (user, items) in enumerate(zip(who.tolist(), shown.tolist(), strict=True)):
            arm, name = experiment.assign(user_id := market.user_ids[user])
            head = (f"{int(now * 1e6):014x}{number:08x}", now, user_id, name if day >= 0 else None, arm)
            lists.append(records.ServedList(*head, "model", [ids[item] for item in items], False))
        events = [
            (one.user_id, one.items[at], kind, one.request_id, f"{one.request_id}-{at}", now, value)
            for kind, share in ((records.CLICK, 1), (records.ENROLL, ENROLS))
            for row, at in np.argwhere(draws < share).tolist()
            for one, value in [(lists[row], price[shown[row, at]] if kind == records.ENROLL else None)]
        ]
        yield records.SERVED, records.encode(records.ServedBatch(str(day), "release", lists, about))
        yield records.FEEDBACK, records.encode(records.FeedbackBatch(now, events))


def users_saved(market: Marketplace, visits_a_week: float) -> list[str]:
    experiment = Experiment("cuped", time.time() - TEST_DAYS * DAY, planned_users=len(market.user_ids))
    with tempfile.TemporaryDirectory() as folder:
        settings = LedgerSettings(home=Path(folder))
        with open_store(settings) as store, closing(Ledger(settings, store)) as ledger:
            change_plan(store, lambda plan: plan.start(experiment))
            for topic, record in traffic(market, experiment, visits_a_week):
                store.append(topic, record)
                ledger.refresh()
            plain = read_status(store)
            while ledger.maintain(60):
                pass
            ledger.refresh()
            adjusted = read_status(store)
    if plain is None or adjusted is None:
        raise SystemExit("The ledger published no result.")
    before, after = (
        np.array([(lift.estimate or 0) - (lift.low or 0) for lift in one.lifts().values()])
        for one in (plain, adjusted)
    )
    return [f"{saved:.0%}" for saved in 1 - (after / before) ** 2]


def main() -> None:
    tune_process()
    market = Marketplace.generate()
    rows = [[str(visits), *users_saved(market, visits)] for visits in VISITS_A_WEEK]
    print(table(["visits a week for each user", "CTR", "enrolments", "revenue"], rows))


if __name__ == "__main__":
    main()
