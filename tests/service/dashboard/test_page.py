import numpy as np
import pytest

from benchmarks.serving.processes import eventually
from service.dashboard import charts
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.report import Interval, Point, Timeline
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import DAY, Site

MARKUP = "<script>document.title='run'</script>&x=1"


def test_the_page_follows_an_experiment_in_a_browser(browser, serve, home):
    def text(selector):
        return browser.execute_script(
            "return document.querySelector(arguments[0])?.innerText ?? ''", selector
        )

    with open_store(StoreSettings(home=home)) as store:
        site, rng = Site(store, home, days_ago=3, experiment=Experiment(MARKUP, 0)), np.random.default_rng(0)
        site.status()
        server = serve(home, api_key="key", ledger=False)
        browser.get(server.url.replace("//", "//any:key@") + "/dashboard")
        assert (text("#verdict h2"), text("h1 q")) == ("Too early to say", MARKUP)
        assert "Simulated" in text("#simulated")

        for _ in range(3):
            site.busy_day(rng, users=1500, lists=1000, ctr=0.1, lift=0.8)
            site.now += DAY
        status = site.status()
        assert status.verdict == "ship"
        eventually(lambda: text("#verdict h2") == "Ship Fair-CDA")
        assert browser.title == "Ship Fair-CDA · faircda"
        assert text("#verdict p") == status.summary
        assert f"{status.arms['fair_cda'].ctr:.2%}" in text("#arms")
        assert len(browser.find_elements("css selector", "#timeline circle")) == 2 * 2 * 3
        browser.set_window_size(400, 800)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        fetched = browser.execute_script(
            "return performance.getEntriesByType('resource').map(one => one.name)"
        )
        assert {name.rpartition("/")[2] for name in fetched} == {"dashboard"}
        assert browser.get_log("browser") == []

        change_plan(store, lambda plan: plan.start(Experiment("next", site.now)))
        site.status()
        browser.refresh()
        browser.get(browser.execute_script("return document.querySelector('#past tbody a').href"))
        assert (text("#verdict h2"), text("h1 q")) == ("Ship Fair-CDA", MARKUP)

    server.kill()
    eventually(browser.find_element("id", "offline").is_displayed)


@pytest.mark.parametrize(
    ("low", "high", "tone"), [(-0.04, 0.1, "good"), (-0.06, 0.1, "open"), (-0.3, -0.06, "bad")]
)
def test_an_interval_is_drawn_on_the_side_of_the_margin_where_it_lies(low, high, tone):
    drawn = charts.Range.of(Interval(estimate=(low + high) / 2, low=low, high=high), -0.05)
    assert drawn.tone == tone
    assert [x > drawn.line for x in drawn.bounds] == [low > -0.05, high > -0.05]


@pytest.mark.parametrize("span", [0, 40, 3000, 5 * DAY, 900 * DAY])
def test_a_chart_stays_on_its_canvas_over_any_span(span):
    points = [Point(time=time, impressions=1, clicks=0, ctr=0, minority_exposure=None) for time in {0, span}]
    timeline = Timeline(step_seconds=5, arms={"baseline": points, "fair_cda": []})
    chart = charts.chart(timeline, "ctr", charts.ctr_so_far)
    assert 1 <= len(chart.x_ticks) <= 7
    assert all(charts.LEFT <= x <= charts.RIGHT and y == charts.BOTTOM for x, y in chart.traces[0].line)
    assert charts.chart(timeline, "minority_exposure") is None
