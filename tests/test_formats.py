"""Every version must open what earlier ones stored. A fixture is never made again: a new format adds one.

home-1 is a home of format 1 on simulated data: a release, the store, two experiments, the ledger's books
and archive, two edited items and a forgotten user. expected.json holds what its service answered.
"""

import json
import tarfile
from pathlib import Path

import pytest

from benchmarks.serving.processes import Server, eventually
from recsys.release.registry import Registry


@pytest.fixture(params=["home-1"])
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).parent / "fixtures" / f"{request.param}.tar.xz") as archive:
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
    faircda("retrain", "--home", home, "--interactions", log, "--items", items)
    release = Registry(home).live()
    assert "continues from the live release" in caplog.text
    assert release.manifest.data.service_events > 0
    assert release.users.index(expected["forgotten"]) is None
    assert not release.catalogue.on_sale[release.catalogue.ids.index(expected["hidden"])]
    assert release.catalogue.on_sale[release.catalogue.ids.index("added")]
