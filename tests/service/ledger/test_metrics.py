"""Revenue, visitors, shelves, pins, history and the live release, from the log to the report."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from recsys.release.registry import Registry
from service import records
from service.experiment import stats
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_snapshot
from service.experiment.text import print_status
from service.ledger import ledger
from service.ledger.exporter import ledger_metrics
from service.ledger.releases import ReleaseFacts
from service.state.changes import Changes
from tests.service.ledger.site import DAY
from tests.service.planted import planted_release


def enrol(site, user, value, served=None, item="a1", visitor=None):
    event = site.make_event(user, item, "enroll", served and served.request_id)
    return event._replace(value=value, visitor=visitor)


def test_revenue_is_exact_and_a_repeat_adds_none(site):
    ann, bob = site.user("fair_cda"), site.user("fair_cda", 1)
    site.log(site.make_list(ann, ["a1"]), site.make_list(bob, ["a1"]))
    sale = enrol(site, ann, 0.1)
    site.post(sale, sale, enrol(site, ann, 0.2), enrol(site, bob, None), enrol(site, "never served", 99))
    fair = site.status().arms["fair_cda"]
    assert (fair.enrolments, fair.revenue, fair.revenue_per_user) == (3, 0.3, 0.15)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_visitor_who_logs_in_is_one_user_and_keeps_their_sales(make_site, order):
    site = make_site(experiment=Experiment("half", 0, coverage=0.5))
    visitor = site.user("fair_cda")
    account = next(one for n in itertools.count() if site.experiment.assign(one := f"me-{n}")[1] is None)
    anonymous = site.make_list(visitor, ["a1"])
    logged_in = site.make_list(visitor, ["b1"])._replace(user_id=account, visitor=visitor)
    steps = [
        lambda: site.log(anonymous, logged_in),
        lambda: site.click(logged_in, "b1"),
        lambda: site.post(enrol(site, account, 30), enrol(site, account, 5, visitor=visitor)),
    ]
    for step in order:
        steps[step]()
        site.status()
    site.post(enrol(site, account, 7))
    fair = site.status().arms["fair_cda"]
    assert (site.status().users, fair.impressions, fair.clicks) == (1, 2, 1)
    assert (fair.enrolments, fair.revenue) == (3, 42)
    site.restart(rebuild=True)
    assert site.status().arms["fair_cda"] == fair


def test_a_forgotten_users_visitor_id_goes_too(site, monkeypatch):
    monkeypatch.setattr(ledger, "FORGET_AFTER", 0)
    site.serve("cookie-77", ["a1"])
    site.status()
    site.log(
        served := site.make_list("cookie-77", ["a1"])._replace(
            user_id="jane", visitor="cookie-77", shelf="top"
        )
    )
    site.post(enrol(site, "jane", 10, served), enrol(site, "jane", 5, visitor="cookie-77"))
    before = site.figures()
    site.store.append(records.CHANGES, Changes().tombstone("jane"))
    site.maintain()
    rows = str([pq.read_table(path).to_pylist() for path in site.home.glob("archive/*/*.parquet")])
    assert "jane" not in rows
    assert "cookie-77" not in rows
    site.restart(rebuild=True)
    assert site.figures() == before


def test_pins_count_in_ctr_and_in_no_fairness_metric_and_positions_count_from_the_top(site):
    served = site.make_list(site.user("baseline"), ["b2", "a1", "b1"])._replace(offset=10, pinned=1)
    site.log(served)
    site.click(served, "b2")
    site.click(served, "b1")
    arm = site.status().arms["baseline"]
    assert (arm.impressions, arm.clicks, arm.minority_exposure, arm.suppliers_reached) == (3, 2, 0.5, 2)
    assert [one.exposure for one in arm.groups.values()] == [0.5, 0.5, None]
    weights = {(cell.group, cell.clicked): cell.mean_weight for cell in arm.cells if cell.impressions}
    assert weights == pytest.approx(
        {("majority", False): 1 / math.log2(13), ("minority", True): 1 / math.log2(14)}
    )


def test_metrics_are_split_by_shelf_and_the_number_of_shelves_is_limited(site, monkeypatch, capsys):
    monkeypatch.setattr(stats, "MAX_SHELVES", 2)
    user = site.user("fair_cda")
    lists = [
        site.make_list(user, ["a1", "b1"])._replace(shelf=one)
        for one in ("home", "home", "cart", "x", "y", None)
    ]
    site.post(enrol(site, user, 20, lists[0]), enrol(site, user, 3), enrol(site, user, 4, lists[0], "a9"))
    site.click(lists[1], "b1")
    site.status()
    site.log(*lists)
    fair = site.status().arms["fair_cda"]
    assert {name: tuple(dict(one).values()) for name, one in fair.shelves.items()} == {
        "home": (2, 4, 1, 0.25, 0.5, 1, 20),
        "cart": (1, 2, 0, 0, 0.5, 0, 0),
        "(other)": (2, 4, 0, 0, 0.5, 0, 0),
    }
    assert (fair.impressions, fair.revenue) == (12, 27)
    print_status(site.status())
    assert "home fair_cda 2 4 1 25.00% 50.0% 1 20.00" in " ".join(capsys.readouterr().out.split())


def test_any_arm_may_be_served_outside_an_experiment(site):
    site.log(site.make_list("ann", ["a1"], arm="strict")._replace(experiment=None))
    site.status()
    assert read_snapshot(site.store).outside.arms["strict"].impressions == 1


def test_a_probe_is_counted_in_full_and_reported_and_decides_nothing(site):
    site.busy_day(np.random.default_rng(0), users=1000, lists=1500, ctr=0.05)
    before, probe = site.status(), site.user("fair_cda", 2000)
    for _ in range(3):
        site.log(*(site.make_list(probe, [f"a{n}" for n in range(100)]) for _ in range(288)))
        after = site.status()
    assert after.arms["fair_cda"].impressions == before.arms["fair_cda"].impressions + 86_400
    assert after.ctr_lift.estimate == pytest.approx(before.ctr_lift.estimate, abs=0.03)
    assert (after.verdict, after.fairness, before.warnings) == (before.verdict, "fairer", [])
    assert "86,400" in after.warnings[0]


def test_history_narrows_the_interval_and_survives_a_rebuild(make_site):
    site, rng = make_site(days_ago=5), np.random.default_rng(0)
    habit = rng.gamma(1, 5, 400)

    def spell():
        site.log(*(site.make_list(f"user-{n}", ["a1"]) for n in range(400)))
        site.post(*(enrol(site, f"user-{n}", 1) for n in np.repeat(np.arange(400), rng.poisson(habit))))
        site.now += DAY

    spell()
    site.post(*(enrol(site, "user-0", 1e6) for _ in range(500)))
    site.experiment = Experiment("next", site.now + 1, planned_users=400)
    change_plan(site.store, lambda plan: plan.start(site.experiment))
    site.now += 2
    spell()
    plain = site.status()
    site.maintain()
    adjusted = site.status()
    assert adjusted.arms == plain.arms
    widths = [one.enrolment_lift.estimate - one.enrolment_lift.low for one in (adjusted, plain)]
    assert widths[0] < 0.7 * widths[1]
    site.restart(rebuild=True)
    site.maintain()
    assert site.status().enrolment_lift == adjusted.enrolment_lift


def test_lists_from_a_clock_far_ahead_do_not_stretch_the_timeline(site):
    for seconds in (0, 500 * DAY, 600 - 500 * DAY):
        site.now += seconds
        site.serve(site.user("baseline"), ["a1"])
        status = site.status()
    assert (status.arms["baseline"].impressions, status.timeline.step_seconds) == (3, 15)
    assert len(status.timeline.arms["baseline"]) == 2


def test_a_live_release_with_identical_or_missing_arms_is_warned_of(site):
    def flags(release):
        Registry(site.home).publish(release)
        warnings, text = site.status().warnings, ledger_metrics(site.store, None).decode()
        series = 'faircda_arm_{}{{arm="fair_cda",experiment="test"}} 1.0'
        return " ".join(warnings), [one for one in ("identical", "missing") if series.format(one) in text]

    site.serve("ann", ["a1"])
    assert flags(planted_release()) == ("", [])
    release = planted_release()
    warning, raised = flags(replace(release, arms=dict.fromkeys(release.arms, release.arms["baseline"])))
    assert ("fair_cda is identical to baseline" in warning, raised) == (True, ["identical"])
    warning, raised = flags(planted_release(arms=["baseline"]))
    assert ("has no arm fair_cda" in warning, raised) == (True, ["missing"])


@pytest.mark.parametrize(("parity", "target"), [(0.9, 0.6), (0.5, None)])
def test_a_release_gives_the_demand_and_the_exposure_that_training_chose(tmp_path, parity, target):
    release = planted_release()
    fair = {"parity": parity, "groups": {"majority": {"exposure": 0.4}}}
    metrics = {"baseline": {"parity": 0.7}, "fair_cda": fair}
    Registry(tmp_path).publish(
        replace(release, manifest=release.manifest.model_copy(update={"metrics": metrics}))
    )
    aims, demand = (
        ReleaseFacts(tmp_path).aims("pruned"),
        release.demand[60:119].sum() / release.demand[:119].sum(),
    )
    assert (aims.minority_demand, aims.minority_target) == pytest.approx((demand, target or demand))
    # The planted baseline shows little but the largest supplier.
    assert aims.underexposed == ("s0", "s1", "s2", "s3", "s4")
    assert aims.underexposed_demand == pytest.approx(demand)
