from dataclasses import replace

import numpy as np
import pytest

from recsys.errors import GateError
from recsys.release.budget import Budget
from recsys.release.findings import Findings
from recsys.release.gate import Comparison, check
from recsys.release.manifest import DataSummary, Manifest
from tests.service.planted import planted_release


def figures(parity, gap, error=0.01):
    return {"parity": parity, "parity_error": error, "delta_eo": gap, "delta_eo_error": error}


def release(fair=None, baseline=None):
    planted = planted_release()
    manifest = Manifest(
        id=planted.id,
        created=0,
        data=DataSummary(positives=1000, rows=300),
        budgets={"fair_cda": Budget()},
        metrics={"baseline": baseline or figures(0.7, 0.1), "fair_cda": fair or figures(0.9, 0.02)},
        fairness={"fair_cda": Findings(max_gap=0.025)},
    )
    return replace(planted, manifest=manifest)


def reasons(candidate, comparisons=(), yesterday=1000, rows=300):
    live = Manifest(id="", created=0, data=DataSummary(positives=yesterday, rows=rows))
    try:
        check(candidate, list(comparisons), live=live, fair_arm_served=True)
    except GateError as refusal:
        return str(refusal)
    return ""


@pytest.mark.parametrize(
    ("fair", "baseline", "reason"),
    [
        (figures(0.6, 0.1), None, "recall parity is 0.600"),
        (figures(0.7, 0.2), None, "Δ_EO is 0.200"),
        (figures(0.6, 0.2, error=0.1), None, ""),
        (figures(0.9, 0.02), figures(0.99, 0.1), ""),
        (figures(None, None), None, ""),
    ],
)
def test_a_fair_arm_is_refused_when_clearly_less_fair(fair, baseline, reason):
    found = reasons(release(fair, baseline))
    assert reason in found if reason else not found


def test_every_reason_is_given():
    broken = release()
    broken.user_vectors[3, 1] = np.nan
    found = reasons(broken, [Comparison("baseline", "popularity", 0.1, 0.2, 0.01)], yesterday=2000)
    assert ["users.vectors" in found, "1,000 positives" in found, "popularity's 0.2000" in found] == [
        True
    ] * 3


def test_feedback_does_not_hide_a_truncated_file():
    assert "the log has 300 rows" in reasons(release(), rows=600)


def test_feedback_that_has_expired_is_no_shrunken_log():
    tonight = release()
    before = DataSummary(positives=3000, rows=300, service_events=1900)
    check(tonight, [], live=Manifest(id="", created=0, data=before), fair_arm_served=True)
    before = DataSummary(positives=3000, rows=300, service_events=1000)
    with pytest.raises(GateError, match="1,000 positives"):
        check(tonight, [], live=Manifest(id="", created=0, data=before), fair_arm_served=True)


def test_good_nights_pass():
    rng, sound = np.random.default_rng(0), release()
    nights = [
        Comparison("baseline", "the live release", 0.2 + rng.normal(0, 0.004), 0.2, 0.004) for _ in range(365)
    ]
    assert reasons(sound, nights, yesterday=1100) == ""
