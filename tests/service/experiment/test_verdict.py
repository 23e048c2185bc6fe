from dataclasses import replace

import numpy as np
import pytest

from service.experiment.analysis import analyse
from service.experiment.plan import Experiment
from service.experiment.stats import ExperimentStats
from tests.service.experiment.audience import Audience, stats_of
from tests.service.experiment.rehearsal import DESIGN, error_rates

FAIRER = (0.2, 0.35)


def test_false_alarms_in_a_thousand_aa_tests_looked_at_daily():
    rates = error_rates(tests=1000, days=7)
    assert rates["ctr_lift"] <= 0.05
    assert rates["minority_exposure_change"] <= 0.05
    assert rates["delta_eo_change"] <= 0.05
    # The same looks at a z-test over impressions, to show that these users can fool a method.
    assert rates["naive"] > 0.5


def test_an_arm_just_worse_than_the_margin_is_rarely_shipped():
    assert error_rates(tests=200, days=7, lift=-DESIGN.margin - 0.001, minority=FAIRER)["ship"] <= 0.05


def test_a_planted_lift_stays_in_its_interval():
    rates = error_rates(tests=200, days=7, lift=0.3, minority=FAIRER)
    assert rates["ctr_lift"] <= 0.05
    assert rates["ship"] > 0, "there must be intervals for this to mean anything"


@pytest.mark.parametrize(
    ("audience", "design", "verdict", "words"),
    [
        ({"lift": 0.3}, {}, "ship", "a proven gain"),
        ({}, {"margin": 0.3}, "ship", "within the 30% allowed"),
        ({"lift": -0.4}, {}, "harmful", "a loss beyond the 5% allowed"),
        ({"lift": -1}, {}, "harmful", "−100.0%"),
        ({"minority": FAIRER[::-1]}, {}, "harmful", "less fair"),
        ({}, {"planned_users": 50_000}, "too_early", "not ruled out"),
        ({}, {"planned_users": 5000}, "inconclusive", "not ruled out"),
        ({}, {"planned_users": 50_000, "stopped": 1}, "inconclusive", "not ruled out"),
        ({"lift": 0.3, "minority": (0.3, 0.3)}, {}, "too_early", "No change in fairness"),
        ({"lift": 0.3, "fair_share": 0.45}, {}, "invalid", "chance cannot explain"),
    ],
)
def test_verdicts(audience, design, verdict, words):
    stats = Audience(3, 20_000, **{"minority": FAIRER} | audience).after(5)
    report = analyse(stats, replace(Experiment("e", 0), **design))
    assert report.verdict == verdict
    assert words in report.summary


def test_a_few_users_get_no_interval_however_clear_they_seem():
    report = analyse(Audience(0, 120, ctr=0.3, lift=-0.9, minority=FAIRER).after(50), Experiment("e", 0))
    assert (report.verdict, report.ctr_lift.low) == ("too_early", None)
    assert report.ctr_lift.estimate < -0.5


def test_lost_lists_flag_the_verdict_and_many_void_it():
    stats = Audience(3, 20_000, lift=0.3, minority=FAIRER).after(5)
    few, many = (analyse(replace(stats, lists=1000, dropped=n), Experiment("e", 0)) for n in (5, 50))
    assert (few.verdict, many.verdict) == ("ship", "invalid")
    assert "5 lists were served and not logged" in few.warnings[0]


def test_the_forecast_size_is_where_the_verdict_turns():
    audience = Audience(3, 1500, minority=FAIRER)
    audience.after(5)
    design = Experiment("e", 0, margin=0.15)

    def copies(count):
        columns = (np.concatenate([one] * count) for one in (audience.arm, audience.shown, audience.clicked))
        return analyse(stats_of(*columns), design).ctr_lift.above(-design.margin)

    report = analyse(stats_of(audience.arm, audience.shown, audience.clicked), design)
    times = report.time_to_decision.users / report.users
    assert report.time_to_decision.days == pytest.approx(times - 1)
    assert not copies(int(0.95 * times))
    assert copies(int(1.05 * times) + 1)


def test_before_any_impression_figures_are_null():
    report = analyse(ExperimentStats(), Experiment("e", 0))
    arm = report.arms["fair_cda"]
    assert (arm.ctr, arm.delta_eo, arm.minority_exposure, report.unmatched_share) == (None,) * 4
    assert report.verdict == "too_early"
