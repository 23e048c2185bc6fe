"""Every version must open what earlier ones stored. A fixture is never made again: a new format adds one.

Each home-* is a home on simulated data, with a finished and a running experiment, feedback, the ledger's
database and archive, two edited items and a forgotten user. expected.json holds what its service answered.
home-1-retrained adds a rollout, a second release that learnt from feedback, and a budget of its own.
fixtures/make_home.py made it, and makes the next.

Each indexed-release-* is a planted release with an approximate index: HNSW in format 2, and IVF in format 3.
"""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.serving.processes import Server, eventually
from recsys.release import folder
from recsys.release.registry import Registry
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import ListRequest
from service.experiment.control import read_plan
from service.experiment.freezing import follow
from service.experiment.plan import PLAN, Experiment, Plan
from service.ledger.home import LedgerHome
from service.settings import StoreSettings
from service.store.opening import open_store

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=sorted(path.name.removesuffix(".tar.xz") for path in FIXTURES.glob("home-*.tar.xz")))
def stored(request, tmp_path):
    with tarfile.open(FIXTURES / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "home", json.loads((tmp_path / "expected.json").read_text())


def counts(server, name):
    arms = server.client.get("/experiment", params={"name": name}).json().get("arms", {})
    return {
        arm: [figures[key] for key in ("users", "impressions", "clicks")] for arm, figures in arms.items()
    }


@pytest.mark.parametrize("from_archive", [False, True])
def test_a_stored_home_serves_the_same_lists_and_counts(stored, faircda, from_archive):
    home, expected = stored
    if from_archive:
        for path in home.rglob("*.sqlite*"):
            path.unlink()
        faircda("ledger", "--home", home, "--once", "--retention-days", 36_500)
    with Server(home, retention_days=36_500) as server:
        for name, arms in expected["counts"].items():
            eventually(lambda name=name, arms=arms: counts(server, name) == arms)
        for user, (arm, experiment, source, items) in expected["lists"].items():
            body = server.client.get(f"/recommend/{user}?k=5&track=false").json()
            assert (body["arm"], body["experiment"]) == (arm, experiment)
            # Without the store, fresh feedback returns with the next retrain.
            if not (from_archive and source == "fold_in"):
                assert [item["item_id"] for item in body["items"]] == items


def test_a_night_continues_from_a_stored_home(stored, faircda, caplog):
    home, expected = stored
    items, log = sorted((home.parent / "simulated").glob("*.csv"))
    before = Registry(home).live()
    faircda("retrain", "--home", home, "--interactions", log, "--items", items)
    release = Registry(home).live()
    assert release.manifest.budgets == before.manifest.budgets
    assert "continues from the live release" in caplog.text
    assert release.manifest.data.service_events > 0
    assert release.users.index(expected["forgotten"]) is None
    assert not release.catalogue.on_sale[release.catalogue.ids.index(expected["hidden"])]
    assert release.catalogue.on_sale[release.catalogue.ids.index("added")]


@pytest.mark.parametrize("stored", ["home-1-retrained"], indirect=True)
def test_after_an_upgrade_the_automatic_experiment_gives_way_to_one_with_floors(stored, faircda):
    home, _ = stored
    items, log = sorted((home.parent / "simulated").glob("*.csv"))
    assert Registry(home).live().manifest.budgets["fair_cda"].min_supplier_share == 0
    # Back to the time when `default` was running, as format 1 stored it.
    copy = home / "ledger" / "experiments.json"
    plan = json.loads(copy.read_text())
    copy.write_text(json.dumps(plan | {"experiments": [plan["experiments"][0] | {"stopped": None}]}))
    with open_store(StoreSettings(home=home)) as store:
        store.put(PLAN, copy.read_bytes())
        faircda("retrain", "--home", home, "--interactions", log, "--items", items, "--min-parity", 0.8)
        assert [one.name for one in read_plan(store).experiments] == ["default", "default-2"]
    assert Registry(home).live().manifest.budgets["fair_cda"].min_supplier_share == 0.5


def test_a_stored_release_and_plan_open_whole(stored):
    home, _ = stored
    registry = Registry(home)
    release, path = registry.live(extras=True), registry.folder(registry.live_id())
    arrays, document = folder.arrays_of(release), json.loads((path / "manifest.json").read_text())
    for file in path.glob("*.npy"):
        np.testing.assert_array_equal(arrays[file.stem], np.load(file))
    assert release.manifest.metrics == document["metrics"]
    assert release.manifest.data.log_pairs == pytest.approx(1200, abs=20)
    if document["format"] == 1:
        budget, found = release.manifest.budgets["fair_cda"], release.manifest.fairness["fair_cda"]
        assert document["settings"]["budget"].items() <= budget.model_dump().items()
        assert (found.budget_met, found.max_gap) == tuple(
            map(document["fairness"].get, ("budget_met", "max_gap"))
        )
    plan = LedgerHome(home).kept_plan()
    assert [one.automatic for one in plan.experiments] == [True, False]
    assert Plan.decode(plan.encode()) == plan


@pytest.mark.parametrize("name", ["indexed-release-2", "indexed-release-3"])
def test_a_stored_index_gives_the_exact_lists(name, tmp_path):
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    release = folder.read(tmp_path / "release")
    plain = replace(release, arms={"baseline": replace(release.arms["baseline"], index=None)})
    indexed, exact = (ListBuilder(LiveCatalogue(one)) for one in (release, plain))
    assert indexed.catalogue.indexes["baseline"].depth == 64
    for user in range(20):
        asked = f"u{user}", "baseline", ListRequest(context=[f"i{user + 100}"])
        assert indexed.recommend(*asked).rows == exact.recommend(*asked).rows


def keys(value, path):
    """The paths to a document's keys. Those under USERS_NAMES are names or phrases, not schema."""
    if isinstance(value, list):
        return {key for one in value for key in keys(one, path)} or {path}
    if not isinstance(value, dict) or not value or path.endswith(USERS_NAMES):
        return {path}
    return {key for name, one in value.items() for key in keys(one, f"{path}.{name}")}


USERS_NAMES = (".counts", ".supplier_groups", ".item_groups")


def test_every_stored_key_is_pinned(trained_copy):
    """A key may be added to stored-keys.txt. To rename or remove one takes a new format, and a migration."""
    registry, plan = Registry(trained_copy), Plan().start(Experiment("spring", 0))
    release = registry.folder(registry.live_id())
    follow(trained_copy, plan)
    documents = {
        "manifest": (release / "manifest.json").read_bytes(),
        "catalogue": (release / "catalogue.json").read_bytes(),
        "live": (registry.root / "live.json").read_bytes(),
        "plan": plan.encode(),
        "frozen": next(trained_copy.glob("frozen/*.json")).read_bytes(),
    }
    found = {key for name, text in documents.items() for key in keys(json.loads(text), name)}
    # One arm, one group and one field of each file stand for the others.
    repeats = ("manifest.metrics.baseline.", ".minority.", ".crc32", "frozen.settings.", "frozen.budgets.")
    found = {key for key in found if not any(part in key for part in repeats)}
    assert sorted(found) == (FIXTURES / "stored-keys.txt").read_text().splitlines()
