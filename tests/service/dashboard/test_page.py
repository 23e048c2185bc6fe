import numpy as np
import pytest

from benchmarks.serving.processes import eventually
from recsys.release.registry import Registry
from service.dashboard import charts
from service.dashboard.page import render, serving
from service.experiment.control import change_plan
from service.experiment.plan import Experiment, Plan
from service.experiment.report import Interval, Timeline, TimelinePoint
from service.experiment.snapshot import SNAPSHOT, put_model, read_snapshot
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import DAY, Site

BOTH = ["baseline", "fair_cda"]
MARKUP = "<script>document.title='run'</script>&x=1"


def test_the_page_follows_an_experiment_in_a_browser(browser, serve, home, monkeypatch):
    text = browser.text
    with open_store(StoreSettings(home=home)) as store:
        site, rng = Site(store, home, days_ago=3, experiment=Experiment(MARKUP, 0)), np.random.default_rng(0)
        site.status()
        server = serve(home, api_key="key", ledger=False)
        browser.show(server.url.replace("//", "//any:key@") + "/dashboard", 390)
        assert (text("#verdict h2"), text("h1 q")) == ("No traffic yet", MARKUP)
        assert f"curl {server.url}/recommend/USER_ID" in text("#verdict")
        assert "Simulated" in text("#simulated")

        browser.execute_script("getSelection().selectAllChildren(document.querySelector('h1'))")
        for _ in range(3):
            site.busy_day(rng, users=1500, lists=1000, ctr=0.1, lift=0.8)
            site.now += DAY
        status = site.status()
        assert status.verdict == "ship"
        eventually(lambda: text("#verdict h2") == "Ship Fair-CDA")
        assert MARKUP in browser.execute_script("return getSelection().toString()")
        assert browser.title == "Ship Fair-CDA · faircda"
        assert text("#verdict p") == status.summary
        assert f"{status.arms['fair_cda'].ctr:.2%}" in text("#arms")
        assert all(
            f"{status.arms['fair_cda'].minority_exposure:.1%}" in text(one) for one in ("#arms", "#groups")
        )
        assert len(browser.find_elements("css selector", "#timeline circle")) == 2 * 2 * 3
        assert browser.hidden_cells() == []
        fetched = browser.execute_script(
            "return performance.getEntriesByType('resource').map(one => one.name)"
        )
        assert {name.rpartition("/")[2] for name in fetched} == {"dashboard"}
        assert browser.get_log("browser") == []

        change_plan(store, lambda plan: plan.start(Experiment("next", site.now)))
        site.status()
        browser.refresh()
        browser.follow("#past tbody a")
        assert (text("#verdict h2"), text("h1 q")) == ("Ship Fair-CDA", MARKUP)

        put_model(store, SNAPSHOT, read_snapshot(store).model_copy(update={"as_of": site.now - 5 * DAY}))
        browser.execute_script("getSelection().selectAllChildren(document.body); scrollTo(0, 9999)")
        eventually(lambda: "5 days old" in text("#stale"))
        assert (
            browser.execute_script("return document.querySelector('#stale').getBoundingClientRect().top") == 0
        )

    server.kill()
    eventually(lambda: "not answering" in text("#offline"))
    monkeypatch.setattr("benchmarks.serving.processes.free_port", lambda: server.port)
    serve(home, api_key="another", ledger=False)
    eventually(lambda: "no longer accepts this page's key" in text("#offline"))


def test_five_arms_with_long_names_fit_a_phone(browser, home, tmp_path):
    arms = ("incumbent", "baseline", "fair_cda", "a" * 40, "b" * 40)
    with open_store(StoreSettings(home=home)) as store:
        site = Site(store, home, experiment=Experiment("five", 0, (0.2,) * 5, arms=arms))
        site.busy_day(np.random.default_rng(0), users=1500, lists=1500, ctr=0.1)
        page = render(store, status := site.status(), Registry(home).live(), "", "", named=False)
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    browser.show((tmp_path / "page.html").as_uri(), 390)
    assert browser.texts("#cost h3") == list(arms[1:])
    assert browser.texts("#arms tbody tr:first-child td")[:5] == [
        f"{one.users:,}" for one in status.arms.values()
    ]
    assert browser.hidden_cells() == []


@pytest.mark.parametrize(
    ("plan", "arms", "words"),
    [
        (Plan(), None, "No release is live"),
        (Plan(rollout="fair_cda"), BOTH, "Everyone gets fair_cda."),
        (
            Plan(rollout="fair_cda"),
            BOTH[:1],
            "Everyone gets baseline, because the live release has no fair_cda",
        ),
        (Plan().start(Experiment("a", 0)), BOTH[:1], "Everyone gets baseline, because"),
        (
            Plan().roll_out("fair_cda", 0.05, 0),
            BOTH,
            "5% of users get baseline and 95% of users get fair_cda.",
        ),
        (
            Plan(rollout="fair_cda").start(Experiment("a", 0, coverage=0.1)),
            BOTH,
            "5% of users get fair_cda and the other 90%, outside the experiment, get fair_cda.",
        ),
    ],
)
def test_the_page_says_who_gets_which_arm(plan, arms, words):
    assert words in serving(plan, arms)


def test_a_ruler_has_no_tick_below_a_total_loss():
    drawn = charts.Ruler.of(Interval(estimate=-0.96, low=-1, high=2), -0.05)
    assert drawn.ticks[0][1] == "−100"


@pytest.mark.parametrize(
    ("low", "high", "tone"), [(-0.04, 0.1, "good"), (-0.06, 0.1, "open"), (-0.3, -0.06, "bad")]
)
def test_an_interval_is_drawn_on_the_side_of_the_margin_where_it_lies(low, high, tone):
    drawn = charts.Ruler.of(Interval(estimate=(low + high) / 2, low=low, high=high), -0.05)
    assert drawn.tone == tone
    assert [x > drawn.line for x in drawn.bounds] == [low > -0.05, high > -0.05]


@pytest.mark.parametrize("span", [0, 40, 3000, 5 * DAY, 900 * DAY])
def test_a_chart_stays_on_its_canvas_over_any_span(span):
    points = [
        TimelinePoint(time=time, impressions=1, clicks=0, ctr=0, minority_exposure=None) for time in {0, span}
    ]
    timeline = Timeline(step_seconds=5, arms={"baseline": points, "fair_cda": []})
    chart = charts.chart(timeline, "ctr", charts.ctr_so_far)
    assert 1 <= len(chart.x_ticks) <= 7
    assert all(charts.LEFT <= x <= charts.RIGHT and y == charts.BOTTOM for x, y in chart.traces[0].line)
    assert charts.chart(timeline, "minority_exposure") is None
