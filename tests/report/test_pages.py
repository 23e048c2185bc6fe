"""Reports in a real browser."""

from dataclasses import replace

import numpy as np
import pytest

from recsys.data.catalogue import NO_GROUP
from recsys.data.ids import IdMap
from recsys.release.budget import Budget
from recsys.release.findings import Findings
from recsys.release.freeze import Freeze
from recsys.release.gate import Comparison, check
from recsys.release.manifest import DataSummary
from recsys.report import html
from recsys.report.document import Plot, Report, Section, Series, StyledText, Table
from recsys.report.refusal import forced_report, refused_report
from tests.service.planted import planted_release

WORD, WORDS = "W" * 60, "The Institute for Very Long Names of Sixty Characters or More"


@pytest.mark.parametrize("width", [390, 700, 1200])
def test_no_table_hides_a_cell(browser, tmp_path, width):
    cells = ["12,345,678", "0.835 (0.018)", "0.162 ± 0.114", "−12.5% (−20.1% to +3.0%)", WORD, WORDS]
    tables = [
        Table(
            ["name", *[heading] * columns], [[name, *[cell] * columns] for name in ("a", WORD, WORDS)], WORD
        )
        for columns in (1, 3, 6, 11)
        for heading in ("AUC", f"exposure of {WORD}")
        for cell in cells
    ]
    plot = Plot(WORD, "x", "y", [Series(WORD, [0, 1], [0, 1], "both", tags=["1", "2"])])
    report = Report(WORD, WORD, WORD, "plain", [Section(WORD, [plot, *tables])])
    html.write(report, tmp_path / "page.html")
    browser.show((tmp_path / "page.html").as_uri(), width)
    assert browser.hidden_cells() == []


def test_a_table_that_fits_stays_a_table_and_a_card_labels_its_cells(browser, tmp_path):
    row = [StyledText("<b>x</b>", '"><i>'), *["1,234,567"] * 5]
    table = Table(["name", *'abcd"'], [row])
    html.write(Report("", "", "", "plain", [Section("", [table])]), tmp_path / "page.html")
    label = "return getComputedStyle(document.querySelector('td:last-child'), '::before').content"
    browser.show((tmp_path / "page.html").as_uri(), 1200)
    assert (browser.text("tbody a"), browser.execute_script(label)) == ("<b>x</b>", "none")
    browser.show((tmp_path / "page.html").as_uri(), 390)
    assert browser.execute_script(label) == '"\\""'


def every_refusal():
    def with_manifest(release, **fields):
        return replace(release, manifest=release.manifest.model_copy(update=fields))

    def with_catalogue(**fields):
        return replace(live, catalogue=replace(live.catalogue, **fields))

    def with_fair_arm(**fair):
        sound = {"users": 500, "parity": 0.7, "parity_error": 0.01, "delta_eo": 0.1, "delta_eo_error": 0.01}
        return {"baseline": sound, "fair_cda": sound | fair}

    live = with_manifest(
        planted_release(),
        data=DataSummary(positives=1000, log_pairs=1000),
        budgets={"fair_cda": Budget()},
        metrics=with_fair_arm(),
        fairness={"fair_cda": Findings(max_gap=0.02)},
    )
    frozen = Freeze.of([live], ["fair_cda"], name="<spring>", automatic=False)
    nights = [
        with_manifest(live, data=DataSummary(positives=100, log_pairs=1000)),
        with_manifest(live, data=DataSummary(positives=1000, log_pairs=100)),
        replace(live, users=IdMap.of(f"x{one}" for one in live.users.tolist())),
        with_catalogue(ids=IdMap.of(f"x{one}" for one in live.catalogue.ids.tolist())),
        with_catalogue(on_sale=np.arange(120) < 20),
        with_catalogue(group=np.full(120, NO_GROUP)),
        with_catalogue(supplier=[one.upper() for one in live.catalogue.supplier]),
        with_manifest(live, metrics={"baseline": {"users": 0}}, fairness={"fair_cda": Findings()}),
        with_manifest(live, fairness={"fair_cda": Findings()}),
        replace(live, user_vectors=live.user_vectors * np.nan),
        replace(live, user_vectors=-live.user_vectors),
        with_manifest(live, metrics=with_fair_arm(parity=0.4)),
        with_manifest(live, metrics=with_fair_arm(delta_eo=0.4)),
        with_manifest(live, budgets={"fair_cda": Budget(min_parity=0.6)}),
    ]
    yield from (check(night, recent=[live], freeze=frozen) for night in nights)
    yield check(live, [Comparison("baseline", "popularity", 0.1, 0.2, 0.01)])
    yield check(planted_release(arms=["baseline"]), needed_arms=["fair_cda"])


def test_a_refused_releases_page_opens_with_each_reason_and_its_remedy(browser, tmp_path):
    passed, first_reasons = Report("Release B", "", "It meets the budget.", "good", []), set()
    colour = "return getComputedStyle(document.querySelector('.verdict')).borderLeftColor"
    for number, refusals in enumerate(every_refusal()):
        first_reasons.add(refusals[0].reason)
        html.write(refused_report(passed, refusals, "A"), page := tmp_path / f"{number}.html")
        browser.show(page.as_uri(), 390)
        opening = browser.text(".verdict")
        assert opening.startswith(f"Refused, because {refusals[0].reason}. {refusals[0].remedy}.")
        assert "Release A stays live" in opening
        assert all(one.reason in browser.text("main") for one in refusals)
        assert browser.execute_script(colour) == "rgb(213, 47, 0)"
        assert browser.hidden_cells() == []
    assert len(first_reasons) == 16
    html.write(forced_report(passed, refusals, "A"), tmp_path / "forced.html")
    browser.show((tmp_path / "forced.html").as_uri(), 390)
    assert browser.text(".verdict").startswith("Published with --force")
