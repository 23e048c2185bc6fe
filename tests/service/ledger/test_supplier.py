import csv
from contextlib import closing

import numpy as np
import pytest

from jobs.cli import main
from service.experiment.wording import moment
from service.ledger.database import LedgerDb
from service.ledger.supplier import counts_by_item
from service.ledger.supplier_counts import MAX_PARTS, read_days
from service.serving_state import top_impressions
from service.settings import StoreSettings
from service.suppliers.counts import joined, summed
from tests.service.ledger.site import DAY


@pytest.mark.parametrize("impressions", ["served", "reported"])
def test_all_suppliers_together_give_the_ledgers_totals(make_site, impressions):
    site, rng = make_site(days_ago=3, impressions=impressions, attribution_hours=1), np.random.default_rng(0)
    lists, _ = site.busy_day(rng, users=30, lists=100, ctr=0.1)
    site.click(lists[0], lists[0].items[9], user="someone else")
    site.click(lists[1], lists[1].items[9], "impression")
    site.now += DAY
    site.click(lists[2], lists[2].items[9])
    arms = site.status().arms
    rows = [row for n in range(7) for row in counts_by_item(site.home, f"B{n}", [], 0).to_pylist()]
    for name, arm in arms.items():
        sums = [sum(row[one] for row in rows if row["arm"] == name) for one in ("impressions", "clicks")]
        assert sums == [arm.groups["minority"].impressions, arm.groups["minority"].clicks]


@pytest.mark.parametrize("impressions", ["served", "reported"])
def test_the_daily_counts_equal_the_archives_through_merges_a_rebuild_and_an_upgrade(make_site, impressions):
    def everything():
        rows = joined(read_days(site.home, 0)).to_pylist()
        return sorted(tuple(row.values()) for row in rows if row["impressions"] or row["enrolments"])

    def daily():
        rows = summed(joined(read_days(site.home, 0)), ("supplier", "day", "arm")).to_pylist()
        return {
            (row["supplier"], moment(row["day"] * DAY, "%Y-%m-%d"), row["arm"]): (
                row["impressions"],
                row["clicks"],
            )
            for row in rows
            if row["supplier"].startswith("B")
        }

    site, rng = make_site(days_ago=3, impressions=impressions), np.random.default_rng(0)
    for passes in (MAX_PARTS + 2, 1):
        for _ in range(passes):
            site.busy_day(rng, users=30, lists=5, ctr=0.2)
            site.status()
        site.now += DAY
    expected = {}
    for name in (f"B{n}" for n in range(7)):
        for row in counts_by_item(site.home, name, [], 0).to_pylist():
            shown, clicked = expected.get(key := (name, row["day"], row["arm"]), (0, 0))
            if row["impressions"]:
                expected[key] = shown + row["impressions"], clicked + row["clicks"]
    assert daily() == expected
    counted = everything()
    site.restart(rebuild=True)
    assert everything() == counted
    with closing(LedgerDb(site.home)) as db:
        db.execute("DROP TABLE supplier_days")
    site.restart()
    assert everything() == counted


def test_top_impressions_are_the_first_ten_places_of_one_arm_since_a_day(make_site, tmp_path):
    settings = StoreSettings(home=tmp_path / "home")
    assert top_impressions(settings, "fair_cda", 0) == {}
    site = make_site(days_ago=3)
    fair = site.user("fair_cda")
    site.serve(fair, ["b1"])
    site.now += 2 * DAY
    site.serve(fair, [*(f"a{7 * n}" for n in range(8)), "x1", "b1", "b2"])
    site.serve(site.user("baseline"), ["b3"])
    site.log(site.make_list(fair, ["b4", "b5"])._replace(offset=9))
    site.status()
    assert top_impressions(settings, "fair_cda", site.now) == {"A0": 8, "": 1, "B1": 1, "B4": 1}
    assert top_impressions(settings, "fair_cda", 0)["B1"] == 2


def test_the_command_answers_by_arm_day_and_item(home, make_site, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(
        "tests.service.ledger.site.about", lambda item: ("s0" if item != "i1" else "big", "minority")
    )
    site = make_site(days_ago=3)
    fair, days = site.user("fair_cda"), [moment(site.now + n * DAY, "%Y-%m-%d") for n in (0, 3)]
    site.click(site.serve(fair, ["i60", "i1", "=1+1"]), "i60")
    site.now += 3 * DAY - 1
    site.serve(site.user("baseline"), ["i60"])
    site.post(site.make_event(fair, "i65", "enroll"), site.make_event(fair, "i1", "enroll"))
    site.status()

    assert main(["supplier", "s0", "--home", str(home), "--out", str(out := tmp_path / "s0.csv")]) == 0
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert "12 items (minority), 11 never shown." in " ".join(printed[0])
    assert ["fair_cda", "2", "1", "1"] in printed
    assert ["i60", "Course", "60", "fair_cda", "1", "1", "0"] in printed
    assert list(csv.reader(out.read_text(encoding="utf-8-sig").splitlines()))[1:] == [
        [days[0], "fair_cda", "'=1+1", "1", "0", "0"],
        [days[0], "fair_cda", "i60", "1", "1", "0"],
        [days[1], "baseline", "i60", "1", "0", "0"],
        [days[1], "fair_cda", "i65", "0", "0", "1"],
    ]
    assert main(["supplier", "s0", "--home", str(home), "--last-days", "2"]) == 0
    assert days[0] not in capsys.readouterr().out


def test_a_misspelt_supplier_and_a_home_that_never_served(home, capsys):
    assert main(["supplier", "bigg", "--home", str(home)]) == 2
    assert "Did you mean 'big'?" in capsys.readouterr().err
    assert main(["supplier", "big", "--home", str(home)]) == 0
    assert "60 never shown" in capsys.readouterr().out
