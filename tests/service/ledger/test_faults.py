import random
import sys
import threading
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.serving.processes import Process, eventually
from jobs.cli import main
from recsys.errors import InputError
from recsys.release.registry import Registry
from service import records
from service.errors import StoreError
from service.experiment.control import read_plan
from service.experiment.snapshot import read_snapshot, read_status
from service.ledger import archive, database, ledger, maintenance, publishing
from service.ledger.exporter import ledger_metrics
from service.ledger.home import LedgerHome
from service.settings import StoreSettings
from service.state.changes import Changes
from service.state.recent_events import RecentEvents
from service.state.release_cache import cached_id
from service.store.opening import open_store
from tests.service.ledger.site import Site


def totals(status):
    return [sum(getattr(arm, name) for arm in status.arms.values()) for name in ("impressions", "clicks")]


def expected(lists, events):
    return [10 * len(lists), sum(one.type == "click" for one in events)]


def archived_rows(home, kind):
    return pq.read_table(home / "archive" / kind).num_rows


class Crash(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (archive.Archive, "write"),
        (database.LedgerDb, "list_segment"),
        (ledger.Ledger, "_commit"),
        (publishing.Publisher, "publish"),
        (ledger.Ledger, "_trim"),
        (maintenance.SegmentIndex, "replace"),
        (maintenance.SegmentIndex, "sweep"),
    ],
)
def test_a_crash_after_any_step_changes_no_figure(make_site, monkeypatch, owner, name):
    site, rng, real = make_site(days_ago=2), np.random.default_rng(0), getattr(owner, name)
    lists, events = site.busy_day(rng, users=20, lists=30, ctr=0.1)
    site.status()
    more = site.busy_day(rng, users=20, lists=30, ctr=0.1)

    def crashing(*arguments, **options):
        real(*arguments, **options)
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(owner, name, crashing)
        site.maintain()
    site.restart()
    site.maintain()
    assert totals(site.status()) == expected(lists + more[0], events + more[1])
    assert (archived_rows(site.home, "lists"), archived_rows(site.home, "feedback")) == (
        60,
        len(events + more[1]),
    )


def test_kill_9_under_load_loses_nothing_and_counts_nothing_twice(store, tmp_path, redis_url):
    site, rng = Site(store, home := tmp_path / "home"), np.random.default_rng(0)
    site.ledger.close()
    lists, events, stop = [], [], threading.Event()

    def load():
        while not stop.wait(0.02):
            served, posted = site.busy_day(rng, users=500, lists=60, ctr=0.1)
            lists.extend(served)
            events.extend(posted)

    # With no pause between passes, a kill at a random moment lands inside one.
    script = "import sys, jobs.cli, service.ledger.running as r; r.INTERVAL = 0; sys.exit(jobs.cli.main())"
    process = Process(
        [sys.executable, "-c", script, "ledger", "--home", str(home)],
        tmp_path / "ledger.log",
        {"FAIRCDA_REDIS_URL": redis_url or ""},
    )
    traffic, moments = threading.Thread(target=load), random.Random(0)
    traffic.start()
    try:
        for _ in range(3):
            before = totals(read_status(store))
            with process:
                eventually(lambda before=before: totals(read_status(store)) > before)
                time.sleep(moments.uniform(0, 0.2))
    finally:
        stop.set()
        traffic.join()
    site.restart()
    site.maintain()
    assert totals(site.status()) == expected(lists, events)
    assert (archived_rows(home, "lists"), archived_rows(home, "feedback")) == (len(lists), len(events))


def test_an_emptied_redis_is_given_back_its_settings_release_and_figures(redis_server, home):
    with open_store(StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        site.click(served := site.serve("ann", ["a1", "b1"]), "a1")
        store.append(records.CHANGES, Changes().edit("a1", {"hidden": True}))
        before, plan = site.figures(), read_plan(store)
        site.ledger._trim(force=True)

        redis_server.kill()
        with pytest.raises(StoreError):
            site.ledger.refresh()
        assert b"faircda_delta_eo" in ledger_metrics(store, Registry(home).live())
        redis_server.start().client.flushall()
        site.log(served)
        site.click(served, "a1")

        assert site.figures() == before
        assert read_plan(store).experiments == plan.experiments
        assert cached_id(store) == Registry(home).live_id()
        assert Changes.read(store).edits == {"a1": {"hidden": True}}
        assert "ann" in RecentEvents.from_checkpoint(store, 1 << 20).users


def test_a_full_redis_is_emptied_by_the_ledger(redis_server, home):
    with open_store(StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        site.status()
        for _ in range(30):
            site.serve("ann" * 50_000, ["a1"])
        redis_server.client.config_set("maxmemory", redis_server.client.info()["used_memory"] - (1 << 20))
        with pytest.raises(StoreError):
            site.ledger.refresh()
        eventually(lambda: store.span(records.SERVED).size == 0)
        assert totals(site.status()) == [30, 0]


def test_another_home_needs_a_takeover_and_then_the_first_one_stops(
    redis_server, home, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("FAIRCDA_REDIS_URL", redis_server.url)
    other = ["ledger", "--once", "--home", str(tmp_path / "other")]
    with open_store(StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        site.status()
        site.serve("ann", ["a1"])
        assert main(other) == 2
        assert str(home) in capsys.readouterr().err
        assert store.span(records.SERVED).size > 0
        assert main([*other, "--takeover"]) == 0
        assert read_snapshot(store).latest.users == 1
        with pytest.raises(InputError, match="--takeover"):
            site.status()


def test_a_home_has_one_ledger_and_its_health_check_needs_fresh_figures(home, capsys):
    command = ["ledger", "--home", str(home)]
    with LedgerHome(home).held():
        assert main([*command, "--once"]) == 2
    assert "already running" in capsys.readouterr().err
    assert [main([*command, flag]) for flag in ("--healthy", "--once", "--healthy")] == [1, 0, 0]
