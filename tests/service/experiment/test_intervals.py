import numpy as np
import pandas as pd
import pytest
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RatioStatistic, RegressionAdjustedStatistic, SampleMeanStatistic
from scipy.stats import dirichlet_multinomial, multinomial

from service.experiment import estimates
from service.experiment.analysis import analyse
from service.experiment.estimates import Estimates
from service.experiment.intervals import detectable, split_p_value, standard_errors, users_to_detect
from service.experiment.metrics import arm_metrics
from service.experiment.plan import Experiment
from service.experiment.stats import ARM, FIXED, ExperimentStats
from tests.service.experiment.audience import ARMS, Audience, K, stats_of


def mean(values):
    values = np.asarray(values, float)
    return SampleMeanStatistic(n=len(values), sum=values.sum(), sum_squares=values @ values)


def ratio(top, bottom):
    return RatioStatistic(
        n=len(top), m_statistic=mean(top), d_statistic=mean(bottom), m_d_sum_of_products=float(top @ bottom)
    )


def adjusted(after, before):
    return RegressionAdjustedStatistic(len(after), mean(after), mean(before), float(after @ before), 0)


def by_gbstats(statistic, arm, *columns, planned, kind="relative", other=1, alpha=0.05):
    sides = (statistic(*(column[arm == one] for column in columns)) for one in (0, other))
    config = SequentialConfig(difference_type=kind, sequential_tuning_parameter=planned, alpha=alpha)
    result = SequentialTwoSidedTTest(*sides, config).compute_result()
    estimate, (low, high) = result.expected, result.ci
    if kind == "relative":  # Our upper bound is the same half-width on the log scale.
        high = (1 + estimate) * np.exp((high - estimate) / (1 + estimate)) - 1
    return pytest.approx({"estimate": estimate, "low": low, "high": high}, rel=1e-9)


@pytest.fixture
def unbounded(monkeypatch):
    """gbstats gives every user their full weight."""
    monkeypatch.setattr(estimates, "INFLUENCE", 1e9)


def served(audience, days=5):
    audience.after(days)
    came = audience.shown.any(axis=(1, 2))
    return audience.arm[came], audience.shown[came], audience.clicked[came]


def test_the_half_width_at_the_planned_size():
    assert standard_errors(5000, 5000) == pytest.approx(3.0352, abs=5e-5)


@pytest.mark.parametrize("planned", [500, 20_000])
def test_intervals_agree_with_gbstats(planned, unbounded):
    audience = Audience(1, 4000, lift=0.1, minority=(0.2, 0.3), shares=(0.7, 0.3))
    arm, shown, clicked = served(audience)
    enrolments = audience.rng.binomial(clicked.sum(axis=(1, 2)), 0.3)
    revenue = enrolments * audience.rng.integers(1, 90, len(arm))
    stats = stats_of(arm, shown, clicked, enrolments, revenue)
    report = analyse(stats, Experiment("e", 0, planned_users=planned))
    impressions, clicks = shown.sum(axis=(1, 2)), clicked.sum(axis=(1, 2))
    assert dict(report.ctr_lift) == by_gbstats(ratio, arm, clicks, impressions, planned=planned)
    assert dict(report.enrolment_lift) == by_gbstats(mean, arm, enrolments, planned=planned)
    assert dict(report.revenue_lift) == by_gbstats(mean, arm, revenue, planned=planned)
    assert dict(report.minority_exposure_change) == by_gbstats(
        ratio, arm, shown[:, 1, 0], impressions, planned=planned, kind="absolute"
    )


def test_each_of_several_arms_gets_gbstats_interval_at_its_share_of_alpha(unbounded):
    arm, shown, clicked = served(Audience(1, 4000, lift=0.1, shares=(0.25,) * 4))
    experiment = Experiment("e", 0, (0.25,) * 4, arms=ARMS[:4], planned_users=8000)
    report, totals = analyse(stats_of(arm, shown, clicked), experiment), (clicked, shown)
    for other, name in enumerate(ARMS[1:4], 1):
        planned = 8000 * np.isin(arm, (0, other)).mean()
        columns = (one.sum(axis=(1, 2)) for one in totals)
        expected = by_gbstats(ratio, arm, *columns, planned=planned, other=other, alpha=0.05 / 3)
        assert dict(report.comparisons[name].ctr_lift) == expected


def test_cuped_agrees_with_gbstats_and_halves_the_variance_of_a_steady_habit(unbounded):
    rng = np.random.default_rng(0)
    arm, habit = rng.integers(2, size=6000), rng.gamma(2, 3, 6000)
    before, after, ones = rng.poisson(habit), rng.poisson(habit * (1 + 0.02 * arm)), np.ones((6000, 1, 1))
    experiment, history = Experiment("e", 0, planned_users=6000), np.outer(before, [0, 0, 1, 0])
    lift = analyse(stats_of(arm, ones, 0 * ones, after, history=history), experiment).enrolment_lift
    theirs = by_gbstats(adjusted, arm, after, before, planned=6000).expected
    assert lift.estimate == pytest.approx(theirs["estimate"], rel=1e-9)
    # gbstats 0.8 takes the delta method at the unadjusted lift, and we take it at the adjusted one.
    assert lift.high - lift.low == pytest.approx(theirs["high"] - theirs["low"], rel=0.02)
    plain = analyse(stats_of(arm, ones, 0 * ones, after), experiment).enrolment_lift
    variance_left = ((lift.high - lift.low) / (plain.high - plain.low)) ** 2
    assert variance_left == pytest.approx(1 - (18 / 24) ** 2, abs=0.03)


def test_the_variance_of_a_ctr_lift_with_history_is_that_of_repeated_experiments():
    def once(seed):
        audience = Audience(seed, 600, ctr=0.1, lift=0.2)
        audience.after(5)
        before = [one.sum(axis=(1, 2)) for one in (audience.shown, audience.clicked)]
        audience.shown[:] = audience.clicked[:] = 0
        # The lift was there in the first days too, and history must know nothing of the arm.
        before[1] = audience.rng.binomial(before[1], 1 / (1 + 0.2 * audience.arm))
        audience.fixed["history"] = np.column_stack([*before, *np.zeros((2, 600))])
        return Estimates(audience.after(5), [0, 1], [0, 1]).ctr.lift(1)

    values, variances = zip(*map(once, range(200)), strict=True)
    assert np.mean(values) == pytest.approx(0.2, abs=0.03)
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(values), rel=0.15)


def test_intervals_agree_with_gbstats_on_cookie_cats(real_data):
    """Rounds played stand for enrolments, with one player at 49,854, and a return on day 7 for a click."""
    players = pd.read_csv(real_data / "experiments" / "cookie_cats.csv.gz")
    arm = (players.version == "gate_40").to_numpy(int)
    rounds, stayed = players.sum_gamerounds.to_numpy(), players.retention_7.to_numpy(int)
    stats = stats_of(arm, np.ones((len(arm), 1, 1)), stayed[:, None, None], rounds)
    report = analyse(stats, Experiment("cats", 0, planned_users=90_000))
    assert dict(report.ctr_lift) == by_gbstats(mean, arm, stayed, planned=90_000)
    assert report.ctr_lift.estimate == pytest.approx(-0.0431, abs=1e-4)
    (limit,) = {one.limit for one in report.outliers}
    assert dict(report.enrolment_lift) == by_gbstats(mean, arm, np.minimum(rounds, limit), planned=90_000)
    assert sum(one.users for one in report.outliers) == (rounds > limit).sum() < 10
    assert "49,854" in report.warnings[0]
    assert not report.sample_ratio.mismatch


def test_a_user_who_grows_huge_leaves_the_sums_of_the_others_exact():
    stats, alone = ExperimentStats(), ExperimentStats()
    others = np.random.default_rng(0).integers(1, 9, (50, FIXED + 4)).astype(float)
    others[:, ARM] = 1
    for one in (stats, alone):
        one.replace_users(np.zeros_like(others), others)
    before = np.zeros((1, FIXED + 4))
    for size in 7.0 ** np.arange(20):
        after = np.where(np.arange(FIXED + 4) == ARM, 1, size)[None]
        stats.replace_users(before, after)
        before = after
    stats = ExperimentStats.decode(stats.encode())
    assert len(stats.traffic.sums) == len(alone.traffic.sums) + 1
    assert all((stats.traffic.sums[key] == one).all() for key, one in alone.traffic.sums.items())


def test_the_variance_of_delta_eo_is_that_of_repeated_experiments():
    def once(seed):
        audience = Audience(seed, 600, ctr=0.1, positions=K)
        audience.mix[:, 1] *= [0.2, 1, 1, 2]
        stats = audience.after(5)
        return Estimates(stats, [0, 1], [0, 1]).delta_eo(0, arm_metrics(stats, 0).delta_eo)

    values, variances = zip(*map(once, range(200)), strict=True)
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(values), rel=0.15)


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.4, 0.1, 0.1, 0.2, 0.2)])
def test_a_fair_split_is_rarely_called_a_mismatch_at_any_look(shares):
    runs = np.random.default_rng(0).multinomial(100, shares, (200, 50)).cumsum(axis=1)
    least = [min(split_p_value(users, shares) for users in run) for run in runs.tolist()]
    assert np.mean(np.array(least) < 0.05) <= 0.05


def test_the_p_value_of_a_split_is_a_likelihood_ratio():
    users, shares = [520, 250, 180], np.array([0.5, 0.25, 0.25])
    expected = multinomial.pmf(users, 950, shares) / dirichlet_multinomial.pmf(users, 100 * shares, 950)
    assert split_p_value(users, shares) == pytest.approx(expected)
    assert split_p_value([600, 400], [0.5, 0.5]) < 0.001


def test_the_effect_that_start_promises_is_found_four_times_in_five():
    effect = detectable(16, 10_000)
    found = np.random.default_rng(0).normal(effect, 4 / 100, 20_000)
    assert np.mean(found > 3.0352 * 4 / 100) == pytest.approx(0.8, abs=0.01)
    assert users_to_detect(effect, 16) == pytest.approx(10_000, abs=1)
