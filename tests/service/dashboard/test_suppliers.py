import csv
import io
from dataclasses import replace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serving.processes import eventually
from recsys.release.budget import Budget
from recsys.release.findings import Findings
from recsys.release.registry import Registry
from service.api.errors import handle_errors
from service.dashboard.routes import dashboard_routes
from service.experiment.control import change_plan
from service.ledger.exporter import ledger_metrics
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import DAY, Site
from tests.service.planted import planted_release

BIG = [f"i{n}" for n in range(10)]
EVEN = [*BIG[:5], "i60", "i61", "i62", "i63", "i64"]


@pytest.fixture
def site(shop):
    with open_store(StoreSettings(home=shop)) as store:
        yield Site(store, shop, days_ago=0)


@pytest.fixture
def client(site):
    app = FastAPI()
    app.include_router(dashboard_routes(site.store, Registry(site.home).live))
    handle_errors(app)
    return TestClient(app)


def uneven_day(site):
    """Of the fair arm's 1,000 slots, where 50 is the floor: s0 100, s1 45, s2 10, s3 0 and i64's owner 60."""
    fair, lists = site.user("fair_cda"), []
    for number in range(100):
        small = [
            item for item, count in {"i60": 100, "i61": 45, "i62": 10, "i64": 60}.items() if number < count
        ]
        lists.append(site.make_list(fair, [*[*small, *BIG][:10], "i61", "i119"]))
    site.log(*lists, *(site.make_list(site.user("baseline"), BIG) for _ in range(50)))
    site.click(lists[0], "i60")
    site.post(site.make_event(fair, "i63", "enroll")._replace(value=19.5))
    site.maintain()


def test_each_supplier_has_its_counts_its_floor_and_its_reason(site, client):
    uneven_day(site)
    report = client.get("/suppliers").json()
    rows = {row["supplier"][:4]: row for row in report["suppliers"]}
    assert {name: row["arms"]["fair_cda"]["status"] for name, row in rows.items()} == {
        "s3": "release",
        "s2": "traffic",
        "s1": "chance",
        "big": "served",
        "s0": "served",
        "=<b>": "served",
        "tiny": "too_small",
        "gone": "off_sale",
    }
    assert list(rows)[:4] == ["s3", "s2", "s1", "big"]
    assert rows["s1"]["demand"] == pytest.approx(0.1)
    counts = {
        "slots": 45,
        "impressions": 145,
        "clicks": 0,
        "enrolments": 0,
        "revenue": 0,
        "under_floor": True,
    }
    assert rows["s1"]["arms"]["fair_cda"] == {"floor": 0.05, "exposure": 0.045, "status": "chance", **counts}
    assert rows["s0"]["arms"]["fair_cda"]["clicks"] == 1
    assert [rows["s3"]["arms"]["fair_cda"][key] for key in ("impressions", "enrolments", "revenue")] == [
        0,
        1,
        19.5,
    ]
    assert [rows["s0"]["arms"]["baseline"][key] for key in ("floor", "status")] == [None, "no_floor"]
    fair, baseline = report["arms"]["fair_cda"], report["arms"]["baseline"]
    assert (fair["impressions"], fair["slots"], fair["suppliers_due"]) == (1200, 1000, 6)
    assert (fair["suppliers_served"], fair["clearly_under_floor"]) == (0.5, 2)
    assert baseline["suppliers_served"] == pytest.approx(1 / 6)


def test_search_sort_pages_and_the_period(site, client):
    def names(**query):
        return [row["supplier"] for row in client.get("/suppliers", params=query).json()["suppliers"]]

    site.now -= 10 * DAY
    site.log(site.make_list("old", ["i65"], arm="incumbent"))
    site.now += 10 * DAY
    uneven_day(site)
    assert names(q=" S", sort="supplier", reverse=True)[:4] == ["s3", "s2", "s1", "s0"]
    assert len(names(q="üNÏ")) == 1
    assert names(under=True, sort="impressions") == ["s1", "s2", "s3"]
    assert names(under=True, arm="baseline", offset=1, limit=2) == ["s1", "s2"]
    assert names(days=11, arm="incumbent", sort="exposure", limit=1) == ["tiny"]
    assert "none of baseline, fair_cda" in client.get("/suppliers?arm=incumbent").json()["detail"]
    assert {client.get(f"/suppliers?{bad}").status_code for bad in ("days=29", "sort=x", "serch=a")} == {422}
    assert client.get("/dashboard/supplier?name=nobody").status_code == 404


def test_the_csv_and_the_command_agree_and_names_stay_text(site, client, faircda, tmp_path):
    uneven_day(site)
    printed = faircda("supplier", "--home", site.home, "--out", tmp_path / "all.csv")
    assert printed.startswith("In fair_cda, 3 of 6 suppliers get at least their floor")
    assert (tmp_path / "all.csv").read_bytes() == client.get("/suppliers.csv").content
    lines = list(csv.DictReader(io.StringIO(client.get("/suppliers.csv").content.decode("utf-8-sig"))))
    assert len(lines) == 8 * 2
    assert sum(int(line["impressions"]) for line in lines) == 1100 + 500
    assert sum(line["supplier"].startswith("'=<b>") for line in lines) == 2
    faircda("supplier", "s2", "--home", site.home, "--page", tmp_path / "s2.html")
    assert "got 1.0% of the slots in fair_cda, where your floor is 5.0%" in (tmp_path / "s2.html").read_text()
    assert "needs a supplier's name" in faircda("supplier", "--home", site.home, "--page", "x.html", code=2)


def test_every_supplier_is_known_before_any_traffic(shop, faircda, tmp_path):
    assert "too few to tell" in faircda("supplier", "--home", shop, "--out", tmp_path / "all.csv")
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 1 + 8 * 2


def slips(site):
    site.maintain()
    text = ledger_metrics(site.store, Registry(site.home).live()).decode()
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(one.name, one.labels["arm"]) for one in samples if one.name.endswith("_slipped") and one.value}


@pytest.mark.parametrize("fault", [None, "fair arm", "baseline-only release"])
def test_a_slip_after_the_rollout_is_seen_and_the_rollout_itself_is_none(site, client, fault):
    def day(arm, items, lists=500):
        site.log(*(site.make_list("someone", items, arm=arm) for _ in range(lists)))

    site.now -= 8 * DAY
    day("fair_cda", EVEN)
    day("baseline", BIG)
    site.now += 8 * DAY
    change_plan(site.store, lambda plan: plan.roll_out("fair_cda", 0, site.now))
    if fault == "baseline-only release":
        Registry(site.home).publish(planted_release(arms=["baseline"]))
    day("fair_cda", BIG if fault == "fair arm" else EVEN, 0 if fault == "baseline-only release" else 500)
    day("baseline", BIG)
    expected = {
        None: set(),
        "fair arm": {("faircda_exposure_slipped", "fair_cda"), ("faircda_floors_slipped", "fair_cda")},
        "baseline-only release": {("faircda_exposure_slipped", "baseline")},
    }
    assert slips(site) == expected[fault]
    page = client.get("/dashboard").text
    assert ("has slipped from 50.0% to 0.0%" in page) == bool(fault)
    serves = (
        "baseline, because the live release has no fair_cda"
        if fault == "baseline-only release"
        else "fair_cda."
    )
    assert f"Everyone gets {serves}" in page


def test_traffic_from_before_new_floors_is_no_slip_and_a_recall_cap_is_named(site, client):
    live = Registry(site.home).live()
    site.log(*(site.make_list("someone", BIG, arm="fair_cda") for _ in range(100)))
    assert slips(site) == {("faircda_floors_slipped", "fair_cda")}
    changed = {
        "budgets": {"fair_cda": Budget(min_supplier_share=0.6)},
        "fairness": {"fair_cda": Findings(floor_part=0.5, floors_since=site.now)},
    }
    manifest = planted_release().manifest.model_copy(update=changed)
    Registry(site.home).publish(replace(live, manifest=manifest))
    assert slips(site) == set()
    assert client.get("/suppliers?q=s3").json()["suppliers"][0]["arms"]["fair_cda"]["status"] == "recall_cap"


def test_the_pages_in_a_browser_on_a_redis_replica(browser, serve, shop, redis_server, tmp_path):
    with open_store(StoreSettings(home=shop, redis_url=redis_server.url)) as store:
        site = Site(store, shop, days_ago=0)
        uneven_day(site)
        replica = serve(tmp_path / "replica", redis_url=redis_server.url, ledger=False)
        site.status()
        browser.show(f"{replica.url}/dashboard", 390)
        assert browser.texts("#exposure tbody tr:last-child td") == [
            "1,200",
            "5",
            "6",
            "50.0%",
            "50% of demand",
        ]
        assert "50% of users get baseline and 50% of users get fair_cda" in browser.text("#serving")
        assert browser.hidden_cells() == []

        browser.follow("#exposure a")
        assert browser.text("#answer").startswith("In fair_cda, 3 of 6 suppliers")
        assert browser.texts("#suppliers tbody td:last-child")[0] == "under, few matching users, never shown"
        assert browser.hidden_cells() == []
        browser.follow("#suppliers thead th:nth-child(2) a")
        assert browser.texts("#suppliers tbody th")[0] == "big"
        browser.find_element("name", "q").send_keys("& co\n")
        eventually(lambda: len(browser.texts("#suppliers tbody th")) == 1)
        (name,) = browser.texts("#suppliers tbody th")
        assert name.startswith("=<b>Ünï & Co</b>")

        browser.follow("#suppliers tbody a")
        assert (browser.text("h1"), browser.hidden_cells()) == (name, [])
        assert "60 impressions" in browser.text("#answer")
        assert browser.get_log("browser") == []
        saved = replica.client.get(browser.find_element("id", "download").get_attribute("href"))
        assert "attachment" in saved.headers["content-disposition"]
        assert not any(
            word in saved.text.partition("</style>")[2] for word in ("<a ", "<script", "big", "s0")
        )

        browser.show(f"{replica.url}/dashboard")
    redis_server.kill()
    eventually(lambda: "its store is not answering" in browser.text("#offline"))
