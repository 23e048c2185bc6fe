"""A site's traffic written straight into a store, as the workers would log it, with a ledger to count it."""

import itertools
import time

from service import records
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_status
from service.ledger.ledger import Ledger
from service.ledger.settings import LedgerSettings

HOUR, DAY = 3600, 86_400


def about(item):
    """`a3` is from a large supplier, `b3` from a small one, `c3` from a third group, and `x3` from none."""
    group = {"a": "majority", "b": "minority", "c": "tiny", "x": "unknown"}[item[0]]
    return ("" if group == "unknown" else f"{item[0].upper()}{int(item[1:]) % 7}", group)


class Site:
    def __init__(self, store, home, *, days_ago=0.5, experiment=None, resume=False, **settings):
        """With `resume`, the store's running experiment goes on."""
        self.store, self.home = store, home
        self.settings = LedgerSettings(home=home, **settings)
        self.now = time.time() - days_ago * DAY
        experiment = experiment or Experiment("test", self.now - 1)
        plan = change_plan(store, lambda plan: plan if resume else plan.start(experiment))
        self.experiment = plan.running
        self.ledger = Ledger(self.settings, store)
        self._serial = itertools.count(1_000_000 * resume)

    def user(self, arm, number=0):
        """The n-th user whom the hash puts in this arm."""
        users = (f"user-{n}" for n in itertools.count())
        theirs = (one for one in users if self.experiment.assign(one) == (arm, self.experiment.name))
        return next(itertools.islice(theirs, number, None))

    def make_list(self, user, items, arm=None):
        assigned, experiment = self.experiment.assign(user)
        request_id = f"{int(self.now * 1e6):014x}{next(self._serial):08x}"
        return records.ServedList(
            request_id, self.now, user, experiment, arm or assigned, "model", items, False
        )

    def log(self, *lists, dropped=0, batch_id=None):
        items = {item: about(item) for one in lists for item in one.items}
        batch = records.ServedBatch(
            batch_id or f"batch-{next(self._serial)}", "release", lists, items, dropped
        )
        self.store.append(records.SERVED, records.encode(batch))

    def serve(self, user, items):
        self.log(served := self.make_list(user, items))
        return served

    def make_event(self, user, item, kind="click", request_id=None, event_id=None):
        return records.Event(
            user, item, kind, request_id, event_id or f"event-{next(self._serial)}", self.now
        )

    def post(self, *events):
        self.store.append(records.FEEDBACK, records.encode(records.FeedbackBatch(self.now, events)))

    def click(self, served, item, kind="click", user=None):
        self.post(self.make_event(user or served.user_id, item, kind, served.request_id))

    def status(self, name=None):
        while self.ledger.refresh():
            pass
        return read_status(self.store, name)

    def figures(self):
        return self.status().model_dump(exclude={"as_of"})

    def maintain(self):
        while self.ledger.refresh() | self.ledger.maintain(1):
            time.sleep(0.02)

    def restart(self, **options):
        self.ledger.close()
        self.ledger = Ledger(self.settings, self.store, **options)

    def busy_day(self, rng, users, lists, ctr=0.03, lift=0.0, minority=(0.25, 0.4)):
        """Users differ in how often they come and click. Returns the lists and the events."""
        served, events = [], []
        for number in (users * rng.random(lists) ** 2).astype(int).tolist():
            fair = self.experiment.assign(user := f"user-{number}")[0] == "fair_cda"
            draws = rng.random((3, 10)).tolist()
            kinds = ["x" if draw > 0.98 else "b" if draw < minority[fair] else "a" for draw in draws[0]]
            items = [
                f"{kind}{10 * int(20 * draw) + i}"
                for i, (kind, draw) in enumerate(zip(kinds, draws[1], strict=True))
            ]
            served.append(one := self.make_list(user, items))
            keenness = ctr * (1 + lift * fair) * (0.2 + number % 9 / 5)
            for position, (item, draw) in enumerate(zip(items, draws[2], strict=True)):
                if draw < (chance := keenness * 2 / (1 + position) ** 0.5):
                    events.append(self.make_event(user, item, "click", one.request_id))
                if draw < chance / 4:
                    events.append(self.make_event(user, item, "enroll"))
        self.log(*served)
        self.post(*events)
        return served, events
