import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_snapshot, read_status
from service.ledger.database import LedgerDb
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import DAY, HOUR, Site, about

W1, W2, W3, W4 = (1 / math.log2(1 + rank) for rank in (1, 2, 3, 4))


def clicks(status):
    return sum(arm.clicks for arm in status.arms.values())


def test_a_worked_example(site):
    ann, bob, cy = site.user("fair_cda"), site.user("fair_cda", 1), site.user("baseline")
    first, second = site.serve(ann, ["a1", "b1", "a2", "b2"]), site.serve(bob, ["b1", "a1", "x1"])
    site.serve(cy, ["a1", "a8"])
    site.click(first, "a1")
    site.click(first, "b2")
    site.click(second, "x1")
    site.post(site.make_event(ann, "a1", "enroll"), site.make_event(site.user("fair_cda", 2), "a1", "enroll"))
    fair, baseline = site.status().arms["fair_cda"], site.status().arms["baseline"]

    assert (fair.users, fair.impressions, fair.clicks, fair.ctr) == (2, 7, 3, 3 / 7)
    assert (fair.enrolments_per_user, fair.minority_exposure, fair.suppliers_reached) == (0.5, 0.5, 4)
    assert {name: one.ctr for name, one in fair.groups.items()} == {
        "majority": 1 / 3,
        "minority": 1 / 3,
        "unknown": 1,
    }
    assert fair.groups["minority"].weighted_exposure == pytest.approx(
        (W1 + W2 + W4) / (2 * (W1 + W2 + W3) + W4)
    )
    assert [cell.mean_weight for cell in fair.cells] == pytest.approx([(W2 + W3) / 2, W1, (W1 + W2) / 2, W4])
    assert fair.delta_eo == pytest.approx((W1 - W3) / 2 + W1 - W4)
    assert (baseline.users, baseline.ctr, baseline.suppliers_reached, baseline.delta_eo) == (1, 0, 1, None)


def test_with_three_groups_the_gap_is_between_the_furthest_pair(site):
    served = site.serve(site.user("fair_cda"), ["a1", "b1", "c1", "a2", "b2", "c2"])
    for item in ("a1", "b1", "c1"):
        site.click(served, item)
    fair = site.status().arms["fair_cda"]
    assert fair.delta_eo == pytest.approx(W1 - W3 + W4 - 1 / math.log2(7))
    assert fair.minority_exposure == pytest.approx(4 / 6)


def test_a_click_counts_once_and_only_for_its_own_list(site):
    served = site.serve("ann", ["a1", "b1"])
    site.click(served, "a1", user="bob")
    site.click(served, "a9")
    site.post(site.make_event("ann", "a1", request_id="made up"), site.make_event("ann", "a1"))
    site.click(served._replace(request_id=served.request_id[:-1] + "f"), "a1")
    assert clicks(site.status()) == 0
    for _ in range(2):
        site.click(served, "a1")
        site.click(served, "a1")
        status = site.status()
    assert clicks(status) == 1
    assert dict(status.posted_clicks) == {"matched": 1, "late": 0, "unmatched": 4, "without_request_id": 1}
    assert status.unmatched_share == 5 / 6
    assert "83% of the posted clicks matched no list" in status.warnings[0]


def test_a_click_waits_for_its_list_across_a_restart(site):
    served = site.make_list("ann", ["a1"])
    site.click(served, "a1")
    assert site.status().unmatched_share == 1
    site.restart()
    site.log(served)
    assert (clicks(site.status()), site.status().unmatched_share) == (1, 0)


def test_the_window_goes_by_logged_times_and_not_by_when_the_ledger_ran(make_site):
    site = make_site(days_ago=5, attribution_hours=2)
    served = site.serve("ann", ["a1", "a2", "a3"])
    site.status()
    site.status()
    site.now += 2 * HOUR - 1
    site.click(served, "a1")
    site.now += 2
    site.post(site.make_event("ann", "a2", request_id=served.request_id)._replace(timestamp=served.time))
    site.status()
    site.now += DAY
    site.serve("bob", ["a1"])
    site.status()
    site.click(served, "a3")
    assert dict(site.status().posted_clicks) == {
        "matched": 1,
        "late": 2,
        "unmatched": 0,
        "without_request_id": 0,
    }
    assert LedgerDb(site.home).value("SELECT count(*) FROM lists") == 1


def test_repeats_of_lists_enrolments_and_losses_are_dropped(site):
    served, enrolment = (
        site.make_list("ann", ["a1"]),
        site.make_event("ann", "a1", "enroll", event_id="order-1"),
    )
    site.serve("bob", [])
    for _ in range(2):
        site.log(served, served, dropped=3, batch_id="retried")
        site.post(enrolment, enrolment, enrolment._replace(user_id="bob"))
        status = site.status()
    assert sum(arm.impressions for arm in status.arms.values()) == 1
    assert sum(arm.enrolments for arm in status.arms.values()) == 2
    assert (status.users, status.dropped_lists, status.verdict) == (2, 3, "invalid")


def test_a_site_can_report_what_it_showed(make_site):
    site = make_site(impressions="reported")
    served = site.serve(site.user("baseline"), ["a1", "b1", "a2", "b2"])
    assert site.status().arms["baseline"].ctr is None
    for item, kind in [("a1", "impression"), ("a1", "impression"), ("a1", "click"), ("b1", "click")]:
        site.click(served, item, kind)
    site.status()
    site.click(served, "b1", "impression")
    site.click(served, "a2", "impression")
    arm = site.status().arms["baseline"]
    assert (arm.impressions, arm.clicks, arm.suppliers_reached) == (3, 2, 3)


def test_an_empty_list_counts_its_user_and_nothing_else(site):
    site.click(site.serve(site.user("baseline"), []), "a1")
    site.status()
    site.restart()
    assert (site.status().users, site.status().arms["baseline"].ctr) == (1, None)


def test_ids_stay_text(site):
    for user in ("007", "7", "NA", "null", "学生", "a b", 'q"\\'):
        site.click(site.serve(user, ["a1"]), "a1")
    assert site.status().users == clicks(site.status()) == 7


def test_users_outside_the_experiment_are_kept_apart(make_site):
    site = make_site(experiment=Experiment("part", 0, coverage=0.2))
    for number in range(100):
        site.click(site.serve(f"user-{number}", ["a1"]), "a1")
    inside = sum(site.experiment.assign(f"user-{number}")[1] is not None for number in range(100))
    assert site.status().users == clicks(site.status()) == inside
    assert read_snapshot(site.store).outside.arms["baseline"].clicks == 100 - inside


def test_a_new_experiment_starts_from_nothing_and_the_old_one_keeps_its_last_clicks(site):
    served = site.serve("ann", ["a1"])
    site.status()
    site.now += 10
    site.experiment = Experiment("next", site.now)
    change_plan(site.store, lambda plan: plan.start(site.experiment))
    unheard = read_status(site.store)
    assert (unheard.users, unheard.past[0].users, read_status(site.store, "test").users) == (0, 1, 1)
    site.click(served, "a1")
    status = site.status()
    assert (status.experiment, status.users, clicks(status)) == ("next", 0, 0)
    assert [(one.experiment, one.users) for one in status.past] == [("test", 1)]
    assert clicks(site.status("test")) == 1


def test_a_list_shown_under_a_new_supplier_counts_for_that_one(site, monkeypatch):
    site.serve(user := site.user("baseline"), ["a1"])
    monkeypatch.setattr("tests.service.ledger.site.about", lambda _: ("new", "minority"))
    site.serve(user, ["a1"])
    arm = site.status().arms["baseline"]
    assert (arm.minority_exposure, arm.suppliers_reached) == (0.5, 2)


@pytest.mark.parametrize("impressions", ["served", "reported"])
def test_any_order_and_batching_gives_the_figures_of_a_plain_join(make_site, tmp_path, impressions):
    site, rng = make_site(days_ago=1, impressions=impressions), np.random.default_rng(0)
    lists, events = [], []
    for _ in range(6):
        served, posted = site.busy_day(rng, users=300, lists=150, ctr=0.1)
        lists, events, site.now = lists + served, events + posted, site.now + 900
    expected = site.figures()

    shown = pd.DataFrame(lists).explode("items").rename(columns={"items": "item_id"})
    clicked = shown.merge(pd.DataFrame(events).query("type == 'click'"), on=["request_id", "item_id"])
    for arm, figures in expected["arms"].items():
        mine = (shown if impressions == "served" else clicked).query("arm == @arm")
        groups = mine.item_id.map(lambda item: about(item)[1]).value_counts().to_dict()
        assert {name: one["impressions"] for name, one in figures["groups"].items()} == groups
        assert figures["clicks"] == (clicked.arm == arm).sum()
        assert figures["users"] == shown.query("arm == @arm").user_id.nunique()
        assert sum(point["clicks"] for point in expected["timeline"]["arms"][arm]) == figures["clicks"]

    with open_store(StoreSettings(home=tmp_path / "other")) as store:
        other = Site(store, tmp_path / "other", experiment=replace(site.experiment), impressions=impressions)
        everything = lists + events + lists[::3] + events[::3]
        for part in np.array_split(rng.permutation(len(everything)), 9):
            other.log(*(everything[n] for n in part if hasattr(everything[n], "arm")))
            other.post(*(everything[n] for n in part if hasattr(everything[n], "type")))
            other.status()
            other.restart()
        assert other.figures() == expected
