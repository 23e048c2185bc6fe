import re
from dataclasses import replace

import numpy as np
import pytest

from service.experiment import wording
from service.experiment.analysis import analyse
from service.experiment.plan import Experiment
from service.experiment.stats import ExperimentStats
from service.experiment.text import describe_power
from tests.service.experiment.audience import ARMS, Audience, stats_of
from tests.service.experiment.rehearsal import INTERVALS, SALES, error_rates

FAIRER = (0.2, 0.35)
EXPERIMENT = Experiment("e", 0)


@pytest.mark.parametrize(("tests", "arms", "bots"), [(100, 2, 0), (60, 2, 10), (40, 5, 25)])
def test_false_alarms_in_aa_tests_looked_at_daily(tests, arms, bots):
    rates = error_rates(tests, looks=7, arms=arms, bots=bots)
    assert max(rates[name] for name in (*INTERVALS, "verdict")) <= 0.05
    # The same looks at a z-test over impressions, to show that these users can fool a method.
    assert rates["naive"] > 0.5


def test_an_arm_just_worse_than_the_margin_is_rarely_shipped():
    assert error_rates(40, looks=7, lift=-EXPERIMENT.margin - 0.001, minority=FAIRER)["ship"] <= 0.05


def test_a_planted_lift_stays_in_its_interval():
    rates = error_rates(60, looks=7, lift=0.3, minority=FAIRER)
    assert rates["ctr_lift"] <= 0.05
    assert rates["ship"] > 0, "there must be intervals for this to mean anything"


def test_a_loss_of_revenue_at_equal_ctr_never_ships():
    def rates(price):
        return error_rates(20, looks=5, days=7, design={"margin": 0.35}, minority=FAIRER, price=price)

    assert rates((50, 15))["ship"] == 0
    assert rates((50, 50))["ship"] > 0.25


@pytest.mark.parametrize(
    ("audience", "design", "verdict", "words"),
    [
        ({"lift": 0.3}, {}, "ship", "a proven gain"),
        ({}, {"margin": 0.3}, "ship", "within the 30% allowed"),
        ({"lift": -0.4}, {}, "harmful", "a loss beyond the 5% allowed"),
        ({"lift": -1}, {}, "harmful", "−100.0% (−100.0% to −100.0%)"),
        ({"minority": FAIRER[::-1]}, {}, "harmful", "less fair"),
        ({}, {"planned_users": 50_000}, "too_early", "not ruled out"),
        ({}, {"planned_users": 5000}, "inconclusive", "not ruled out"),
        ({}, {"planned_users": 50_000, "stopped": 1}, "inconclusive", "not ruled out"),
        (
            {"lift": 0.3, "minority": (0.3, 0.3)},
            {},
            "too_early",
            "cannot yet tell whether Fair-CDA is fairer",
        ),
        ({"lift": 0.3, "shares": (0.55, 0.45)}, {}, "invalid", "chance cannot explain"),
        # Guardrails, and the deciding metric.
        ({"enrols": (0.3, 0.15)}, {"margin": 0.2}, "harmful", "enrolments per user is −"),
        (SALES | {"price": (50, 25)}, {"margin": 0.2}, "harmful", "revenue per user is −"),
        (SALES | {"price": (50, 35)}, {"margin": 0.2}, "too_early", "must come within the 20% allowed"),
        (
            {"lift": 0.3, "enrols": (0.001, 0)},
            {},
            "too_early",
            "−100.0% (no interval yet), and must come within",
        ),
        ({"lift": 0.3, "enrols": (0.0001, 0)}, {}, "ship", "a proven gain"),
        (SALES | {"price": (50, 80)}, {"decide_on": "revenue"}, "ship", "revenue per user is +"),
        ({"enrols": (0.2, 0.3)}, {"decide_on": "enrolments"}, "ship", "enrolments per user is +"),
        (SALES | {"lift": -0.4, "price": (20, 80)}, {"decide_on": "revenue"}, "harmful", "CTR is −"),
        ({"lift": 0.3}, {"decide_on": "revenue"}, "too_early", "too few users or enrolments with a value"),
        # The minority's demand, and the exposure that training aims at.
        ({"lift": 0.3, "demand": (0.33, 0.33, 0)}, {}, "ship", "have 33.0% of the demand."),
        ({"lift": 0.3, "minority": (0.2, 0.6), "demand": (0.3, 0.3, 0)}, {}, "harmful", "less fair"),
        ({"lift": 0.3, "minority": (0.5, 0.3), "demand": (0.3, 0.3, 0)}, {}, "ship", "is fairer"),
        ({"lift": 0.3, "minority": (0.2, 0.4), "demand": (0.3, 0.3, 0)}, {}, "too_early", "cannot yet tell"),
        ({"lift": 0.3, "minority": (0.33, 0.5), "demand": (0.37, 0.51, 0)}, {}, "ship", "aims at 51%"),
        ({"lift": 0.3, "minority": (0.4, 0.66), "demand": (0.42, 0.47, 0)}, {}, "harmful", "less fair"),
    ],
)
def test_verdicts(audience, design, verdict, words):
    stats = Audience(3, 20_000, **{"minority": FAIRER} | audience).after(5)
    report = analyse(stats, replace(EXPERIMENT, **design))
    assert report.verdict == verdict
    assert words in report.summary


@pytest.mark.parametrize(("minority", "fairness"), [(0.3, "fairer"), (0.32, "fairer"), (0.5, "less_fair")])
def test_floors_are_fairer_where_the_groups_were_already_level(minority, fairness):
    audience = Audience(3, 20_000, minority=(0.3, minority), demand=(0.3, 0.3, 0.2))
    audience.after(5)
    audience.fixed["underexposed"] = audience.rng.binomial(audience.shown[:, 1, 0], 0.1 + 0.3 * audience.arm)
    assert analyse(audience.stats(), EXPERIMENT).fairness == fairness


@pytest.mark.parametrize("arm", [0, 1])
@pytest.mark.parametrize(
    "outlier",
    [
        {"shown": [86_400, 0]},
        {"shown": [0, 86_400]},
        {"shown": [5000, 5000], "clicked": [5000, 5000]},
        {"shown": [30, 30], "clicked": [30, 30]},
        {"enrolments": 20_000},
        {"enrolments": 1, "price": 1e9},
    ],
)
def test_no_single_id_moves_an_estimate_by_more_than_a_sliver_of_its_interval(arm, outlier):
    audience = Audience(5, 3000, positions=2, **SALES)
    before = analyse(audience.after(3), EXPERIMENT)
    user = np.flatnonzero((audience.arm == arm) & audience.shown.any(axis=(1, 2)))[0]
    for name, value in outlier.items():
        getattr(audience, name)[user] = np.c_[value, [0, 0]] if name in ("shown", "clicked") else value
    after = analyse(audience.stats(), EXPERIMENT)
    for name in INTERVALS:
        old, new = getattr(before, name), getattr(after, name)
        assert abs(new.estimate - old.estimate) < 0.06 * (old.high - old.low)
        assert new.high - new.low < 1.1 * (old.high - old.low)
    assert after.verdict == before.verdict
    assert after.arms[ARMS[arm]].impressions == audience.shown[audience.arm == arm].sum()
    assert after.arms[ARMS[arm]].enrolments == audience.enrolments[audience.arm == arm].sum()
    if outlier.get("shown") != [30, 30]:
        assert after.warnings != before.warnings
        assert f"in {ARMS[arm]}" in after.warnings[0]


def test_with_several_arms_the_best_leads_and_each_has_its_verdict():
    audience = Audience(3, 30_000, minority=FAIRER, shares=(0.25,) * 4)
    audience.chance *= np.take([1, 0.5, 1.3, 1.7], audience.arm)
    report = analyse(audience.after(5), Experiment("e", 0, (0.25,) * 4, arms=ARMS[:4]))
    assert [one.verdict for one in report.comparisons.values()] == ["harmful", "ship", "ship"]
    assert (wording.headline(report), report.ctr_lift) == ("Ship paper", report.comparisons["paper"].ctr_lift)
    assert "Fair-CDA: do not ship. strict: ship." in report.summary


def test_against_the_incumbent_a_proven_gain_ships_without_a_change_in_fairness():
    arms = ("incumbent", "baseline")
    report = analyse(Audience(3, 20_000, lift=0.3, names=arms).after(5), Experiment("e", 0, arms=arms))
    assert (report.verdict, report.fairness) == ("ship", "unproven")


@pytest.mark.parametrize("lift", [0, -0.96])
def test_the_next_test_is_planned_on_the_controls_noise(lift):
    """Each user sees ten items, so their clicks are binomial."""
    rng, shown = np.random.default_rng(0), np.full((20_000, 1, 1), 10)
    arm = rng.integers(2, size=len(shown))
    report = analyse(
        stats_of(arm, shown, rng.binomial(shown, 0.04 * (1 + lift * arm)[:, None, None])), EXPERIMENT
    )
    text = " ".join(describe_power(Experiment("next", 0), [report]).split())
    planned = int(re.search(r"about ([\d,]+) users", text)[1].replace(",", ""))
    assert planned == pytest.approx(4 * 0.96 / 0.4 * ((3.0352 + 0.8416) / 0.05) ** 2, rel=0.06)


def test_a_few_users_get_no_interval_however_clear_they_seem():
    report = analyse(Audience(0, 120, ctr=0.3, lift=-0.9, minority=FAIRER).after(50), EXPERIMENT)
    assert (report.verdict, report.ctr_lift.low) == ("too_early", None)
    assert report.ctr_lift.estimate < -0.5


def test_lost_lists_flag_the_verdict_and_many_void_it():
    stats = Audience(3, 20_000, lift=0.3, minority=FAIRER).after(5)
    few, many = (analyse(replace(stats, lists=1000, dropped=n), EXPERIMENT) for n in (5, 50))
    assert (few.verdict, many.verdict) == ("ship", "invalid")
    assert "5 lists were served and not logged" in few.warnings[0]


def test_the_forecast_size_is_where_the_verdict_turns():
    audience = Audience(3, 1500, minority=FAIRER)
    # Alike in their visits, so that the bound on heavy users is the same at every size.
    audience.visits[:], audience.chance[:] = 0.5, 0.05
    audience.after(5)
    design = Experiment("e", 0, margin=0.1)

    def copies(count):
        columns = (np.concatenate([one] * count) for one in (audience.arm, audience.shown, audience.clicked))
        return analyse(stats_of(*columns), design).ctr_lift.above(-design.margin)

    report = analyse(audience.stats(), design)
    times = report.time_to_decision.users / report.users
    assert report.time_to_decision.days == pytest.approx(times - 1)
    assert not copies(int(0.95 * times))
    assert copies(int(1.05 * times) + 1)


def test_before_any_impression_figures_are_null():
    report = analyse(ExperimentStats(), EXPERIMENT)
    arm = report.arms["fair_cda"]
    assert (arm.ctr, arm.delta_eo, arm.minority_exposure, report.unmatched_share) == (None,) * 4
    assert report.verdict == "too_early"
