import numpy as np
import pandas as pd
import pytest
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RatioStatistic, SampleMeanStatistic
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from service.experiment.analysis import analyse
from service.experiment.intervals import detectable, split_p_value, standard_errors, users_to_detect
from service.experiment.metrics import ArmCounts
from service.experiment.plan import Experiment
from service.experiment.stats import ExperimentStats
from tests.service.experiment.audience import Audience, K, stats_of


def mean(values):
    values = np.asarray(values, float)
    return SampleMeanStatistic(n=len(values), sum=values.sum(), sum_squares=values @ values)


def ratio(top, bottom):
    return RatioStatistic(
        n=len(top), m_statistic=mean(top), d_statistic=mean(bottom), m_d_sum_of_products=float(top @ bottom)
    )


def by_gbstats(statistic, arm, *columns, planned, kind="relative"):
    sides = (statistic(*(column[arm == one] for column in columns)) for one in (0, 1))
    config = SequentialConfig(difference_type=kind, sequential_tuning_parameter=planned)
    result = SequentialTwoSidedTTest(*sides, config).compute_result()
    return pytest.approx({"estimate": result.expected, "low": result.ci[0], "high": result.ci[1]}, rel=1e-9)


def test_the_half_width_at_the_planned_size():
    assert standard_errors(5000, 5000) == pytest.approx(3.0352, abs=5e-5)


@pytest.mark.parametrize("planned", [500, 20_000])
def test_intervals_agree_with_gbstats(planned):
    audience = Audience(1, 4000, lift=0.1, minority=(0.2, 0.3), fair_share=0.3)
    audience.after(5)
    served = audience.shown.any(axis=(1, 2))
    arm, shown, clicked = audience.arm[served], audience.shown[served], audience.clicked[served]
    enrolments = audience.rng.binomial(clicked.sum(axis=(1, 2)), 0.3)
    report = analyse(stats_of(arm, shown, clicked, enrolments), Experiment("e", 0, planned_users=planned))
    impressions, clicks = shown.sum(axis=(1, 2)), clicked.sum(axis=(1, 2))
    assert dict(report.ctr_lift) == by_gbstats(ratio, arm, clicks, impressions, planned=planned)
    assert dict(report.enrolment_lift) == by_gbstats(mean, arm, enrolments, planned=planned)
    assert dict(report.minority_exposure_change) == by_gbstats(
        ratio, arm, shown[:, 1, 0], impressions, planned=planned, kind="absolute"
    )


def test_intervals_agree_with_gbstats_on_cookie_cats(real_data):
    """Rounds played stand for impressions, with one player at 49,854, and a return on day 7 for a click."""
    players = pd.read_csv(real_data / "experiments" / "cookie_cats.csv.gz")
    arm = (players.version == "gate_40").to_numpy(int)
    rounds, stayed = players.sum_gamerounds.to_numpy() + 1, players.retention_7.to_numpy(int)
    stats = stats_of(arm, rounds[:, None, None], stayed[:, None, None], stayed, groups=["majority"])
    report = analyse(stats, Experiment("cats", 0, planned_users=90_000))
    assert dict(report.ctr_lift) == by_gbstats(ratio, arm, stayed, rounds, planned=90_000)
    assert dict(report.enrolment_lift) == by_gbstats(mean, arm, stayed, planned=90_000)
    assert report.enrolment_lift.estimate == pytest.approx(-0.0431, abs=1e-4)
    assert not report.sample_ratio.mismatch


@given(arrays(np.int64, (6, 2), elements=st.integers(0, 2**62)))
def test_moments_are_exact_at_any_size(rows):
    rows[:, 0] = 1
    stats = ExperimentStats()
    stats.replace_users(np.zeros(6, int), np.zeros_like(rows), rows)
    exact = rows.astype(object)
    assert ExperimentStats.decode(stats.encode()).products[0].tolist() == (exact.T @ exact).tolist()


def test_the_variance_of_delta_eo_is_that_of_repeated_experiments():
    def once(seed):
        audience = Audience(seed, 600, ctr=0.1, positions=K)
        audience.mix[:, 1] *= [0.2, 1, 1, 2]
        return ArmCounts(audience.after(5), 0).delta_eo()

    values, variances = zip(*map(once, range(200)), strict=True)
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(values), rel=0.15)


def test_a_fair_split_is_rarely_called_a_mismatch_at_any_look():
    fair = np.random.default_rng(0).binomial(100, 0.2, (400, 50)).cumsum(axis=1)
    least = [min(split_p_value(100 * n - b, b, 0.2) for n, b in enumerate(run, 1)) for run in fair.tolist()]
    assert np.mean(np.array(least) < 0.05) <= 0.05
    assert split_p_value(600, 400, 0.5) < 0.001


def test_the_effect_that_start_promises_is_found_four_times_in_five():
    effect = detectable(16, 10_000)
    estimates = np.random.default_rng(0).normal(effect, 4 / 100, 20_000)
    assert np.mean(estimates > 3.0352 * 4 / 100) == pytest.approx(0.8, abs=0.01)
    assert users_to_detect(effect, 16) == pytest.approx(10_000, abs=1)
