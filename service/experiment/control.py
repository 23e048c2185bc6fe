"""Changing the stored experiment settings, safely among several writers."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from recsys.progress import log
from recsys.release.model import FAIR
from service.experiment.plan import DEFAULT, PLAN, Experiment, Plan
from service.store.contract import Store


def read_plan(store: Store) -> Plan:
    return Plan.decode(store.get(PLAN))


def change_plan(store: Store, change: Callable[[Plan], Plan]) -> Plan:
    while True:
        blob = store.get(PLAN)
        before = Plan.decode(blob)
        after = change(before)
        if after == before:
            return before
        after = replace(after, revision=max(before.revision, after.revision) + 1)
        if store.put_if(PLAN, after.encode(), blob):
            return after


def start_default(store: Store, arms: Collection[str]) -> None:
    """Begin the first experiment, unless somebody has made a choice already or there is only one arm."""
    first = Plan().start(Experiment(DEFAULT, time.time(), automatic=True))
    if FAIR in arms and store.put_if(PLAN, first.encode(), None):
        log.info("Started the experiment %r: half of the users get baseline, and half get fair_cda.", DEFAULT)


def restored(stored: Plan, kept: Plan) -> Plan:
    """`stored` if it follows from the copy in `kept`; if the store lost that, the copy plus what is new."""
    history = [(one.name, one.started) for one in kept.experiments]
    continues = history == [(one.name, one.started) for one in stored.experiments[: len(history)]]
    if continues and stored.revision >= kept.revision:
        return stored
    for one in stored.experiments:
        # A `serve` that found the store empty began `default`. Nobody asked for that.
        if not one.automatic and not kept.named(one.name):
            kept = kept.start(one)
    return kept
