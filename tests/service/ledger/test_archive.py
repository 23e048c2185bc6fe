import shutil
import sqlite3
import subprocess
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.serving.processes import eventually
from jobs.cli import main
from recsys.errors import FaircdaError
from service import records, serving_state
from service.errors import FormatError
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_status
from service.ledger import ledger
from service.ledger.archive import Archive, archived
from service.ledger.database import database_path
from service.settings import StoreSettings
from service.state.changes import Changes
from service.store.opening import open_store
from tests.service.ledger.site import DAY, Site


def fill(site, passes=3, step=60):
    rng = np.random.default_rng(0)
    for _ in range(passes):
        site.busy_day(rng, users=50, lists=30, ctr=0.1)
        site.status()
        site.now += step


def files(site):
    return sorted(site.home.glob("archive/*/*.parquet"))


def on_disk(text, folder):
    """In another process, because closing a SQLite file in this one would drop its locks."""
    return subprocess.run(["grep", "-rqF", text, folder]).returncode != 1


def test_counted_lists_leave_the_store_for_the_archive(site):
    fill(site)
    assert site.store.span(records.SERVED).size == 0
    assert pq.read_table(site.home / "archive" / "lists").num_rows == 90


def test_compaction_and_a_rebuild_leave_the_snapshot_as_it_was(make_site):
    site = make_site(days_ago=4, attribution_hours=1)
    fill(site, passes=20, step=DAY / 8)
    site.log(dropped=2)
    site.click(early := site.make_list("ann", ["a1"]), "a1")
    before = site.figures()
    site.maintain()
    assert len(files(site)) <= 2 * 4 + 1
    site.restart(rebuild=True)
    assert site.figures() == before
    site.log(early)
    assert site.status().posted_clicks.matched == before["posted_clicks"]["matched"] + 1


def test_a_lost_database_is_made_again_from_the_files_even_if_one_is_there_twice(site):
    fill(site)
    before = site.figures()
    site.ledger.close()
    shutil.rmtree(site.home / "ledger")
    for path in files(site)[::2]:
        shutil.copy(path, path.with_name(f"copy-{path.name}"))
    site.restart()
    assert site.figures() == before
    assert pq.read_table(site.home / "archive" / "lists").num_rows == 90


def test_a_job_keeps_the_files_that_it_is_reading(make_site):
    site = make_site(days_ago=2)
    fill(site, step=0)
    with archived(site.home) as segments:
        site.ledger.maintain(1)
        assert sum(len(Archive(site.home).read(one)) for one in segments if one.kind == "lists") == 90
    site.maintain()
    assert len(files(site)) == 2


def test_old_events_expire_but_not_results_or_the_running_experiment(make_site):
    site = make_site(days_ago=100, retention_days=30)
    fill(site, passes=1, step=10 * DAY)
    site.experiment = Experiment("long", site.now)
    change_plan(site.store, lambda plan: plan.start(site.experiment))
    fill(site, passes=1)
    before = site.figures(), site.status("test").arms
    site.maintain()
    assert set(pq.read_table(site.home / "archive" / "lists")["experiment"].to_pylist()) == {"long"}
    site.restart(rebuild=True)
    assert (site.figures(), site.status("test").arms) == before


def test_a_damaged_segment_is_named_and_the_remedy_works(site):
    fill(site)
    broken = files(site)[-1]
    broken.write_bytes(broken.read_bytes()[:100])
    with pytest.raises(FaircdaError, match=f"{broken.name}.*--rebuild"):
        site.restart(rebuild=True)
    broken.unlink()
    site.restart(rebuild=True)
    assert sum(arm.impressions for arm in site.status().arms.values()) == 600


def test_files_of_a_later_version_are_refused(site):
    fill(site, passes=1)
    path = files(site)[0]
    pq.write_table(pq.read_table(path).replace_schema_metadata({"format": "99"}), path)
    with pytest.raises(FormatError):
        serving_state.feedback(site.settings)
    sqlite3.connect(database_path(site.home)).execute("PRAGMA user_version = 99")
    with pytest.raises(FormatError):
        site.restart()


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_forgotten_user_leaves_every_file_and_their_counts_stay(store, tmp_path, monkeypatch, interrupted):
    monkeypatch.setattr(ledger, "FORGET_AFTER", 0)
    site, name = Site(store, tmp_path / "home"), "jane.doe@example.org"
    for _ in range(2):
        site.click(served := site.serve(name, ["a1", "b1"]), "b1")
        site.post(
            site.make_event(name, "b1", "enroll", request_id=f"cart-{name}", event_id=f"{name}-{served[0]}")
        )
        fill(site, passes=1)
    before = site.figures()
    assert on_disk(name, tmp_path)
    site.store.append(records.CHANGES, Changes().tombstone(name))
    if interrupted:
        site.status()
        site.status()
        site.ledger.maintain(0)
        site.restart()
    site.maintain()
    eventually(lambda: not on_disk(name, tmp_path))
    # A worker that was cut off logs its last list only now.
    site.serve(name, ["a1"])

    assert site.figures() == before
    site.restart(rebuild=True)
    assert site.figures() == before
    assert not any(name in str(pq.read_table(path).to_pylist()) for path in files(site))
    users = serving_state.feedback(site.settings).events["user_id"].to_pylist()
    assert users
    assert all(one.startswith("user-") for one in users)


def test_a_backlog_is_counted_in_parts_and_shows_its_age(site, monkeypatch):
    monkeypatch.setattr(ledger, "READ_BYTES", 1)
    for _ in range(100):
        site.serve("ann", ["a1"])
    assert site.ledger.refresh()
    behind = read_status(site.store)
    assert (behind.as_of, behind.stale) == (site.now, True)
    assert "12 hours old" in behind.warnings[0]
    assert time.time() - site.status().as_of < 30


def test_a_backup_without_the_sqlite_files_restores_everything(site, tmp_path):
    fill(site)
    site.store.append(records.CHANGES, Changes().edit("a1", {"hidden": True}))
    before = site.figures()
    script = """
        flock -s home/archive/lock tar -czf backup.tgz --exclude='*.sqlite*' --exclude='.[!/]*' -C home .
        mkdir new && tar -xzf backup.tgz -C new
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    assert main(["ledger", "--home", str(tmp_path / "new"), "--once"]) == 0
    with open_store(StoreSettings(home=tmp_path / "new")) as store:
        assert read_status(store).model_dump(exclude={"as_of"}) == before
        assert Changes.read(store).edits == {"a1": {"hidden": True}}
