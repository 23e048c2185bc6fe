"""A ledger of format 1 keeps its results, and goes on counting.

fixtures/ledger-1.tar.xz has two experiments: `test`, whose events have expired, and `running`, with one list
that awaits a click and one click that awaits its list. expected.json has the reports that format 1 gave.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from service import records
from service.experiment.report import ExperimentReport
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import Site

LIFTS = ("ctr_lift", "enrolment_lift")


@pytest.fixture
def upgraded(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "fixtures" / "ledger-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    with open_store(StoreSettings(home=tmp_path / "home")) as store:
        site = Site(store, tmp_path / "home", resume=True, retention_days=36_500)
        site.now = expected["now"] + 1
        yield site, expected


def leaves(value, path=()):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, part in parts for key, leaf in leaves(part, (*path, name)).items()}


def assert_as_it_was(report, old):
    """But for the wording, the forecast, and lifts' bounds, which now stop at −100% and reach higher."""
    old = {name: value for name, value in old.items() if name not in ("summary", "time_to_decision")}
    new = leaves(report.model_dump())
    for name in LIFTS:
        assert new[name, "high"] >= old[name]["high"]
        old[name] = {"estimate": old[name]["estimate"], "low": max(old[name]["low"], -1)}
    assert {path: new[path] for path in leaves(old)} == {
        path: pytest.approx(one, rel=1e-9) if isinstance(one, float) else one
        for path, one in leaves(old).items()
    }


def test_results_are_whole_even_where_the_events_have_expired(upgraded):
    site, expected = upgraded
    site.maintain()
    for name, old in expected["reports"].items():
        assert_as_it_was(site.status(name), old)
    site.restart(rebuild=True)
    site.maintain()
    assert_as_it_was(site.status("test"), expected["reports"]["test"])


def test_a_running_experiment_goes_on_as_if_it_had_been_counted_again(upgraded):
    site, expected = upgraded
    site.click(records.ServedList(*expected["served"]), "b1")
    site.log(records.ServedList(*expected["early"]))
    before = expected["reports"]["running"]["posted_clicks"]["matched"]
    assert site.status().posted_clicks.matched == before + 2
    # A user's first event after the upgrade may be an enrolment.
    site.post(*(site.make_event(f"user-{n}", "a1", "enroll")._replace(value=5) for n in range(20)))
    site.status()
    site.busy_day(np.random.default_rng(1), users=600, lists=400, ctr=0.1)
    continued = site.status()
    assert sum(arm.revenue for arm in continued.arms.values()) == 100
    site.restart(rebuild=True)
    assert site.status().arms == continued.arms


def test_a_stored_report_has_its_one_comparison(upgraded):
    report = ExperimentReport.model_validate(upgraded[1]["reports"]["test"])
    assert report.comparisons["fair_cda"].ctr_lift == report.ctr_lift
    assert report.design.arms == ("baseline", "fair_cda")


def test_the_keys_and_the_order_of_event_records():
    served = records.ServedList("r", 1.0, "u", "e", "arm", "model", ["i"], False, "v", "home", 10, 1)
    assert records.encode(records.ServedBatch("b", "release", [served], {"i": ("s", "g")}, 2)) == (
        b'{"format":2,"id":"b","release":"release",'
        b'"lists":[["r",1.0,"u","e","arm","model",["i"],false,"v","home",10,1]],'
        b'"items":{"i":["s","g"]},"dropped":2}'
    )
    old = records.decode_feedback(b'{"format":1,"time":3.0,"events":[["u","i","enroll",null,"e",2.0]]}')
    assert records.Event(*old.events[0])._asdict() == {
        "user_id": "u",
        "item_id": "i",
        "type": "enroll",
        "request_id": None,
        "event_id": "e",
        "timestamp": 2.0,
        "value": None,
        "visitor": None,
    }
