"""One shop's awkward files, followed through `retrain` into responses, pages and exports."""

import csv

import pytest

from benchmarks.serving.processes import Server, eventually
from jobs.cli import main
from recsys.release.registry import Registry
from service.experiment.bucketing import BUCKETS, bucketer
from tests.service.calls import item_ids, metric, post, recommend

SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"
COURSES = [f"c{n}" for n in range(20)]
ON_SALE = {*COURSES, "NA", "true", FORMULA}
"""The last is the only course of its group, and nobody has it."""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    log = [
        (f"u{user}", item, "enroll", "")
        for user in range(300)
        for item in ("withdrawn", *(COURSES[(user + n) % 20] for n in range(5)))
    ]
    log += [("007", "NA", "enroll", ""), ("7", "true", "enroll", ""), ("critic", "c0", "", 1)]
    log += [
        ("returner", "c1", "enroll", ""),
        ("returner", "c2", "enroll", ""),
        ("returner", "c2", "refund", ""),
    ]
    items = [(item, "Big", SCRIPT, "large") for item in sorted(ON_SALE - {FORMULA})]
    for name, rows in {
        "log.csv": [("user_id", "item_id", "event", "rating"), *log],
        "items.csv": [("item_id", "supplier", "title", "group"), *items, (FORMULA, FORMULA, SCRIPT, SCRIPT)],
    }.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return ["--interactions", str(folder / "log.csv"), "--items", str(folder / "items.csv")]


@pytest.fixture(scope="module")
def shop(files, tmp_path_factory):
    home = tmp_path_factory.mktemp("shop") / "home"
    assert main(["retrain", "--home", str(home), *files, "--event", "refund=unenroll"]) == 0
    with Server(home) as server:
        yield server


def offered(shop, user):
    return set(item_ids(recommend(shop, user, k=100)))


def test_ids_stay_text_from_the_file_to_the_response(shop):
    assert [ON_SALE - offered(shop, user) for user in ("007", "7")] == [{"NA"}, {"true"}]


def test_a_course_missing_from_the_items_file_is_never_served(shop):
    assert post(shop, "newcomer", "c3") == 202
    assert offered(shop, "stranger") == ON_SALE
    assert offered(shop, "newcomer") == ON_SALE - {"c3"}
    assert offered(shop, "returner") == ON_SALE - {"c1"}
    for user in ("stranger", "newcomer", "returner"):
        assert "withdrawn" not in item_ids(recommend(shop, user, k=5))
    assert set(item_ids(shop.client.get("/similar/c0?k=100").json())) == ON_SALE - {"c0"}


def test_the_job_asks_what_a_refund_means(faircda, files, tmp_path):
    printed = faircda("retrain", "--home", tmp_path, *files, code=2)
    assert ('"refund"' in printed, "--event" in printed) == (True, True)
    assert Registry(tmp_path).ids() == []


def test_one_star_is_no_positive_and_takes_the_item_out(shop):
    assert recommend(shop, "critic")["source"] == "popular"
    assert offered(shop, "critic") == ON_SALE - {"c0"}


def test_a_stranger_has_the_arm_of_their_hash(shop):
    for user in (f"stranger{n}" for n in range(20)):
        arm = "baseline" if bucketer("default")(user) < BUCKETS / 2 else "fair_cda"
        assert [recommend(shop, user)[key] for key in ("source", "arm")] == ["popular", arm]


def test_a_group_without_positives_does_not_meet_the_budget(shop):
    manifest = Registry(shop.home).live().manifest
    assert manifest.metrics["fair_cda"]["recall"] > 0
    assert (manifest.metrics["fair_cda"]["delta_eo"], manifest.fairness["fair_cda"].budget_met) == (
        None,
        False,
    )
    assert metric(shop, "faircda_offline_budget_met") == 0
    assert metric(shop, "faircda_delta_eo", source="offline") is None


def test_names_stay_text_in_pages_and_spreadsheets(shop, faircda, tmp_path):
    assert {item["title"] for item in recommend(shop, "reader", k=100)["items"]} == {SCRIPT}
    eventually(lambda: metric(shop, "faircda_impressions_total", group=SCRIPT))
    home, registry = ("--home", shop.home), Registry(shop.home)
    faircda("audit", *home, "--supplier", FORMULA, "--out", tmp_path / "audit.html")
    assert FORMULA in (tmp_path / "audit.html").read_text(encoding="utf-8")
    report = (registry.folder(registry.live_id()) / "report.html").read_text(encoding="utf-8")
    for page in (shop.client.get("/dashboard").text, report):
        assert ("&lt;script&gt;alert" in page, SCRIPT in page) == (True, False)
    for command in (("supplier", FORMULA), ("export", "--arm", "fair_cda", "--k", 30, "--spreadsheet")):
        faircda(*command, *home, "--out", tmp_path / "out.csv")
        rows = csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
        assert {cell for row in rows for cell in row if FORMULA in cell} == {f"'{FORMULA}"}
