"""Backups, and what a restored home knows."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest

from benchmarks.serving.processes import eventually
from recsys.release.registry import Registry
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_status
from service.ledger import ledger
from service.ledger.feedback_copy import ENTRIES
from service.records import CHANGES
from service.settings import StoreSettings
from service.state.changes import Changes
from service.state.recent_events import RecentEvents
from service.store.opening import open_store
from tests.service.calls import item_ids, post, recommend
from tests.service.ledger.site import DAY, Site
from tests.service.planted import planted_release

TAR = "flock -s home/archive/lock tar -czf backup.tgz --exclude='*.sqlite*' --exclude='.[!/]*' -C home ."


@pytest.fixture
def restored(faircda, tmp_path):
    """Backs the home up with the command or with `tar`, and unpacks it."""

    def restore(how="backup"):
        if how == "tar":
            assert subprocess.run(TAR, shell=True, cwd=tmp_path).returncode in (0, 1)
        else:
            faircda("backup", "--home", tmp_path / "home", "--out", tmp_path / "backup.tgz")
        subprocess.run("mkdir new && tar -xzf backup.tgz -C new", shell=True, cwd=tmp_path, check=True)
        return tmp_path / "new"

    return restore


def test_a_home_can_be_backed_up_before_its_first_event(home, restored, tmp_path):
    assert Registry(restored()).live().id == Registry(home).live_id()
    assert (tmp_path / "backup.tgz").stat().st_mode & 0o077 == 0


def test_a_mistyped_home_or_a_file_inside_it_is_refused(home, faircda, tmp_path):
    assert "Check --home" in faircda("backup", "--home", tmp_path / "x", "--out", tmp_path / "b.tgz", code=2)
    assert "inside the home" in faircda("backup", "--home", home, "--out", home / "b.tgz", code=2)


@pytest.mark.parametrize("how", ["backup", "tar"])
def test_a_restored_home_never_lists_the_item_just_bought(serve, home, restored, how, faircda, tmp_path):
    # The command also holds what no ledger has archived.
    server = serve(home, ledger=how == "tar")
    bought = item_ids(recommend(server, "u0"))[0]
    assert post(server, "u0", bought) == 202
    if how == "tar":
        eventually(lambda: (home / "ledger" / ENTRIES).exists() and (home / "ledger" / ENTRIES).read_bytes())
    copy = shutil.copytree(new := restored(how), tmp_path / "copy")
    assert bought not in item_ids(recommend(serve(new, ledger=False), "u0", k=200))
    faircda("export", "--home", copy, "--arm", "assigned", "--out", tmp_path / "lists.csv")
    listed = [
        line.split(",")[2] for line in (tmp_path / "lists.csv").read_text().split() if line[:3] == "u0,"
    ]
    assert (len(listed), bought in listed) == (20, False)


@pytest.mark.parametrize("how", ["backup", "tar"])
def test_a_restored_home_has_the_results_whose_events_have_expired(home, restored, faircda, how):
    with open_store(StoreSettings(home=home)) as store:
        site, rng = Site(store, home, days_ago=100, retention_days=30), np.random.default_rng(0)
        site.busy_day(rng, users=50, lists=30, ctr=0.1)
        site.status()
        site.now += 99 * DAY
        site.experiment = Experiment("next", site.now)
        change_plan(store, lambda plan: plan.start(site.experiment))
        site.busy_day(rng, users=50, lists=30, ctr=0.1)
        site.maintain()
        before = [site.status(name).arms for name in ("test", "next")]
        new = restored(how)
    assert len(list(new.glob("archive/lists/*.parquet"))) == 1
    faircda("ledger", "--home", new, "--once")
    with open_store(StoreSettings(home=new)) as store, closing(sqlite3.connect(store.path)) as db:
        assert [read_status(store, name).arms for name in ("test", "next")] == before
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_redis_that_is_emptied_twice_gets_all_archived_feedback_back(home, redis_server):
    with open_store(StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        for user in ("ann", "bob"):
            site.post(site.make_event(user, "a1", "enroll"))
            site.status()
            redis_server.client.flushall()
            site.status()
        assert set(RecentEvents.load(store, 1 << 20).users) == {"ann", "bob"}


def test_a_forgotten_id_leaves_the_files_of_redis_with_the_last_release_that_names_it(
    home, redis_server, monkeypatch
):
    def in_redis():
        return any(b"u1234" in path.read_bytes() for path in redis_server.folder.rglob("appendonly.aof*"))

    monkeypatch.setattr(ledger, "FORGET_AFTER", 0)
    monkeypatch.setattr(ledger, "SCRUB_EVERY", 0)
    redis_server.client.config_set("rdbcompression", "no")
    Registry(home).publish(planted_release(1300))
    with open_store(StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        store.append(CHANGES, Changes().tombstone("u1234"))
        site.maintain()
        assert in_redis()
        Registry(home).publish(planted_release(50))
        site.maintain()
        eventually(lambda: not in_redis(), seconds=5)
