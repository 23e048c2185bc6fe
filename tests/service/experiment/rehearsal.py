"""How often the report errs over many seeded experiments. `python -m` this module for five-week runs."""

from collections import Counter

from service.experiment.analysis import analyse
from service.experiment.plan import Experiment
from tests.service.experiment.audience import Audience

USERS = 1000
INTERVALS = ("ctr_lift", "minority_exposure_change", "delta_eo_change")
DESIGN = Experiment("rehearsal", 0, planned_users=USERS)


def error_rates(tests, days, lift=0.0, **audience):
    """The share of tests in which, on any day, an interval missed the truth or the verdict was `ship`."""
    found = Counter()
    for seed in range(tests):
        people, seen = Audience(seed, USERS, lift=lift, positions=2, **audience), set()
        for _ in range(days):
            report = analyse(people.after(), DESIGN)
            for name, truth in zip(INTERVALS, (lift, 0, 0), strict=True):
                if getattr(report, name).above(truth) or getattr(report, name).below(truth):
                    seen.add(name)
            baseline, fair = report.arms.values()
            variance = sum(arm.ctr * (1 - arm.ctr) / arm.impressions for arm in (baseline, fair))
            if abs(fair.ctr - baseline.ctr) > 1.96 * variance**0.5:
                seen.add("naive")
            seen.add(report.verdict)
        found.update(seen)
    return Counter({name: count / tests for name, count in found.items()})


if __name__ == "__main__":
    fairer = {"tests": 1000, "days": 35, "minority": (0.2, 0.35)}
    equal = error_rates(tests=1000, days=35)
    print("Equal arms, false alarms:", {name: equal[name] for name in (*INTERVALS, "naive")})
    print("5.1% worse, shipped:", error_rates(lift=-0.051, **fairer)["ship"])
    print("10% better, interval ever missed it:", error_rates(lift=0.1, **fairer)["ctr_lift"])
