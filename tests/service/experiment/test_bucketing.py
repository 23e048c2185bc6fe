import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import InputError
from service.errors import FormatError
from service.experiment.bucketing import BUCKETS, bucketer, choose, ranges
from service.experiment.control import restored
from service.experiment.plan import ARMS, Experiment, Plan

USERS = [f"user-{n}" for n in range(20_000)]


@pytest.mark.parametrize(
    ("user", "point"), [("007", 0.6609), ("7", 0.193), ("学生", 0.0213), ("u😀", 0.5488)]
)
def test_ids_hash_as_text_in_utf16(user, point):
    assert bucketer("fair-cda")(user) / BUCKETS == point


def test_growthbook_vectors(real_data):
    cases = json.loads((real_data / "experiments" / "growthbook_cases.json").read_text())
    hashes = [(seed, user, point) for seed, user, version, point in cases["hash"] if version == 2]
    assert len(hashes) >= 5
    for seed, user, point in hashes:
        assert bucketer(seed)(user) / BUCKETS == point
    # GrowthBook repairs weights and coverages that are out of range. Our command refuses those.
    valid = [
        (weights or [1 / arms] * arms, coverage, expected)
        for _, (arms, coverage, weights), expected in cases["getBucketRange"]
        if 0 <= coverage <= 1 and (not weights or (len(weights) == arms and abs(sum(weights) - 1) < 0.01))
    ]
    assert len(valid) >= 7
    for weights, coverage, expected in valid:
        assert ranges(weights, coverage) == [pytest.approx(tuple(one)) for one in expected]
    for _, point, owned, arm in cases["chooseVariation"]:
        assert choose(point, owned) == (None if arm < 0 else arm)


@given(st.text(), st.text())
def test_the_hash_equals_its_definition(seed, user):
    def fnv(text):
        state, raw = 2166136261, text.encode("utf-16-be")
        for high, low in zip(raw[::2], raw[1::2], strict=True):
            state = (state ^ (high * 256 + low)) * 16777619 % 2**32
        return state

    assert bucketer(seed)(user) == fnv(str(fnv(seed + user))) % 10_000


def test_weights_and_coverage_give_their_shares():
    counts = Counter(map(Experiment("spring", 0, (0.8, 0.2), coverage=0.5).assign, USERS))
    shares = {outcome: count / len(USERS) for outcome, count in counts.items()}
    expected = {("baseline", "spring"): 0.4, ("fair_cda", "spring"): 0.1, ("baseline", None): 0.5}
    assert shares == pytest.approx(expected, abs=0.012)


def test_a_ramp_up_and_a_restart_move_nobody():
    small = Plan().start(Experiment("spring", 0, (0.7, 0.3), coverage=0.1))
    large = Plan.decode(small.amend(replace(small.running, coverage=0.6)).encode())
    before, after = (list(map(plan.assigner(ARMS), USERS)) for plan in (small, large))
    assert all(old == new for old, new in zip(before, after, strict=True) if old[1])
    assert sum(new[1] is not None for new in after) == pytest.approx(0.6 * len(USERS), rel=0.03)


@pytest.mark.parametrize("change", [{"weights": (0.6, 0.4)}, {"coverage": 0.4}, {"planned_users": 5}])
def test_a_change_that_would_spoil_the_counts_needs_a_new_name(change):
    plan = Plan().start(Experiment("spring", 0, coverage=0.5))
    with pytest.raises(InputError, match="under a new name"):
        plan.amend(replace(plan.running, **change))


def test_a_release_without_a_fair_arm_counts_nobody():
    running = Plan().start(Experiment("spring", 0))
    for plan in (running, running.roll_out("fair_cda", 0, 1)):
        assert set(map(plan.assigner(["baseline"]), USERS[:100])) == {("baseline", None)}


def test_a_holdback_is_a_new_experiment_and_a_plain_rollout_is_none():
    held = Plan().start(Experiment("spring", 0, coverage=0.2)).roll_out("fair_cda", 0.1, 5)
    counts = Counter(map(held.assigner(ARMS), USERS))
    assert set(counts) == {(arm, "spring-holdback") for arm in ARMS}
    assert counts["baseline", "spring-holdback"] == pytest.approx(2000, rel=0.07)
    assert [held.running_at(time).name for time in (4.9, 5)] == ["spring", "spring-holdback"]
    assert held.roll_out("fair_cda", 0.05, 6).running.name == "spring-holdback-2"
    assert set(map(held.roll_out("fair_cda", 0, 6).assigner(ARMS), USERS)) == {("fair_cda", None)}


def test_users_beyond_the_coverage_keep_the_arm_that_was_rolled_out():
    plan = Plan().roll_out("fair_cda", 0, 1).start(Experiment("spring", 2, coverage=0.1))
    counts = Counter(map(Plan.decode(plan.encode()).assigner(ARMS), USERS))
    assert counts["fair_cda", None] == pytest.approx(18_000, rel=0.01)
    assert ("baseline", None) not in counts


def test_five_arms_get_their_weights_and_the_incumbent_needs_no_release():
    arms, weights = ("incumbent", "baseline", "fair_cda", "strict", "paper"), (0.4, 0.3, 0.1, 0.1, 0.1)
    plan = Plan.decode(Plan().start(Experiment("spring", 0, weights, arms=arms)).encode())
    counts = Counter(arm for arm, _ in map(plan.assigner(arms[1:]), USERS))
    assert [counts[arm] / len(USERS) for arm in arms] == pytest.approx(weights, abs=0.012)
    assert plan.running.shares == pytest.approx(weights, abs=2e-4)
    assert plan.needed_arms == sorted(arms[1:])
    assert set(map(plan.assigner(ARMS), USERS[:100])) == {("baseline", None)}
    held = plan.roll_out("strict", 0.1, 1).running
    assert (held.arms, held.weights) == (("incumbent", "strict"), (0.1, 0.9))


def test_an_emptied_store_gets_its_history_back_and_keeps_what_was_started_since():
    kept = Plan().start(Experiment("default", 0)).roll_out("fair_cda", 0, 1)
    by_a_restarted_worker = Plan().start(Experiment("default", 9, automatic=True))
    assert restored(Plan(), kept) == restored(by_a_restarted_worker, kept) == kept
    assert restored(Plan().start(Experiment("default", 0)), kept) == kept
    merged = restored(by_a_restarted_worker.start(Experiment("new", 10)), kept)
    assert [(one.name, one.started) for one in merged.experiments] == [("default", 0), ("new", 10)]


def test_settings_of_a_later_version_are_refused():
    with pytest.raises(FormatError):
        Plan.decode(b'{"format": 99}')
