"""A wall clock that jumps and is put right harms only the events of the jump."""

import asyncio
import time

import pyarrow.parquet as pq
import pytest

from service import serving_state
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.records import time_of
from service.settings import ServeSettings
from service.state.outbox import Outbox
from service.telemetry import Telemetry
from tests.service.ledger.site import DAY, HOUR


@pytest.fixture
def set_clock(monkeypatch):
    """`set_clock(error)` puts the wall clock that many seconds ahead. With `passed`, they really pass."""
    wall, uptime = time.time, time.monotonic

    def set_clock(error, *, passed=False):
        monkeypatch.setattr(time, "time", lambda: wall() + error)
        monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
        if passed:
            monkeypatch.setattr(time, "monotonic", lambda: uptime() + error)

    return set_clock


def archived_lists(site):
    return pq.read_table(site.home / "archive" / "lists")["request_id"].to_pylist()


@pytest.mark.parametrize("jump", [2 * HOUR, 2 * DAY, 500 * DAY, -2 * DAY])
@pytest.mark.parametrize("restart", [{}, {"rebuild": True}], ids=["restart", "rebuild"])
def test_lists_from_before_and_after_a_jump_keep_their_clicks(make_site, set_clock, jump, restart):
    site = make_site(days_ago=0, attribution_hours=0.5)
    before = site.serve("ann", ["a1"])
    site.maintain()

    set_clock(jump)
    site.now = time.time()
    site.post(site.make_event("bob", "a2", "enroll"))
    site.serve("bob", ["a1"])
    site.status()
    site.restart()
    site.maintain()

    set_clock(0)
    site.now = time.time()
    site.restart(**restart)
    after = site.serve("cat", ["a1"])
    site.status()
    site.click(before, "a1")
    site.click(after, "a1")
    site.maintain()
    assert site.status().posted_clicks.matched == 2
    assert {before.request_id, after.request_id} <= set(archived_lists(site))
    assert max(serving_state.feedback(site.settings).events["timestamp"].to_pylist()) <= time.time()


def test_time_that_really_passes_closes_windows_and_expires_events(make_site, set_clock):
    site = make_site(days_ago=0, retention_days=30)
    site.serve("ann", ["a1"])
    site.maintain()
    change_plan(site.store, lambda plan: plan.start(Experiment("next", time.time() + 39 * DAY)))
    set_clock(40 * DAY, passed=True)
    site.restart()
    site.now = time.time()
    new = site.serve("bob", ["a1"])
    site.maintain()
    assert archived_lists(site) == [new.request_id]


def test_a_workers_request_ids_follow_a_clock_that_is_put_right(tmp_path, set_clock):
    async def stamps():
        outbox, found = Outbox(None, ServeSettings(home=tmp_path), Telemetry()), []
        for error in (0, 2 * DAY, 0):
            set_clock(error)
            found.append(outbox.stamp()[0])
        return found

    first, _, last = asyncio.run(stamps())
    assert time_of(first) <= time_of(last) <= time.time()
    assert first[14:] != last[14:]
