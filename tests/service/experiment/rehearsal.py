"""How often the report errs over many seeded experiments. `python -m` this module for five-week runs."""

from collections import Counter

from service.experiment.analysis import analyse
from service.experiment.plan import Experiment
from tests.service.experiment.audience import ARMS, Audience

USERS_IN_AN_ARM = 500
LIFTS = ("ctr_lift", "enrolment_lift", "revenue_lift")
INTERVALS = (*LIFTS, "minority_exposure_change", "delta_eo_change")
SALES = {"enrols": (0.3, 0.3), "price": (50, 50)}


def error_rates(tests, looks, days=1, arms=2, lift=0.0, design=None, **audience):
    """The share of tests in which, at any look and for any arm, an interval missed the truth.

    Also the shares that ever had each verdict, and that fooled a z-test over impressions.
    """
    users, shares, found = arms * USERS_IN_AN_ARM, (1 / arms,) * arms, Counter()
    experiment = Experiment("e", 0, shares, arms=ARMS[:arms], planned_users=users, **design or {})
    for seed in range(tests):
        people, seen = Audience(seed, users, lift=lift, shares=shares, positions=2, **SALES | audience), set()
        for _ in range(looks):
            report = analyse(people.after(days), experiment)
            for comparison in report.comparisons.values():
                for name in INTERVALS:
                    interval, truth = getattr(comparison, name), lift * (name in LIFTS)
                    if interval.above(truth) or interval.below(truth):
                        seen.add(name)
                seen.add(comparison.verdict)
            control, other, *_ = report.arms.values()
            variance = sum(arm.ctr * (1 - arm.ctr) / arm.impressions for arm in (control, other))
            if abs(other.ctr - control.ctr) > 1.96 * variance**0.5:
                seen.add("naive")
        found.update(seen | ({"verdict"} if seen & {"ship", "harmful", "invalid"} else set()))
    return Counter({name: count / tests for name, count in found.items()})


FAIRER = {"minority": (0.2, 0.35)}
DAILY, WEEKLY = {"tests": 250, "looks": 35}, {"tests": 100, "looks": 5, "days": 7}
CASES = {
    "equal arms": DAILY,
    "equal arms, 10 bots": DAILY | {"bots": 10},
    "five equal arms": DAILY | {"arms": 5},
    "five equal arms, 25 bots": WEEKLY | {"arms": 5, "bots": 25},
    "fairer, 5.1% worse": WEEKLY | FAIRER | {"lift": -0.051},
    "fairer, 10% better, 10 bots": WEEKLY | FAIRER | {"lift": 0.1, "bots": 10},
}

if __name__ == "__main__":
    for case, settings in CASES.items():
        rates = sorted(error_rates(**settings).items())
        print(f"{case}:", *(f"{name} {rate:.1%}" for name, rate in rates), sep="  ", flush=True)
