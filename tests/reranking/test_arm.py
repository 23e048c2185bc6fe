import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.fairness.methods.paper import FairCdaPaper
from recsys.release.budget import Budget
from recsys.reranking.calibration import Dials, Shortlists
from recsys.reranking.evaluation import examine
from recsys.reranking.objective import Objective
from recsys.reranking.popular import fair_popular_scores, popular_scores
from recsys.reranking.vector_task import VectorTask
from tests.metrics.test_evaluation import catalogue_of


@pytest.fixture(scope="module")
def biased(planted):
    return planted(bias=0.8)


def test_a_planted_bias_is_removed_at_no_cost(biased):
    evidence = examine(*biased, Budget(), seed=0)
    baseline, fair = evidence.metrics.values()
    assert baseline["parity"] < 0.7
    assert fair["parity"] > 0.85
    assert fair["delta_eo"] < baseline["delta_eo"] / 4
    assert fair["recall"] > baseline["recall"]
    assert evidence.fairness.budget_met
    assert evidence.fairness.steps["erasure"]["gap"] < baseline["delta_eo"] / 4


def test_exposure_holds_when_the_newest_events_favour_the_majority(biased, planted):
    evidence, (drifted, holdout) = examine(*biased, Budget(), seed=0), planted(bias=1.5)
    validated = evidence.outcomes["fair_cda"].exposure[1]
    stale, carried = (
        one.fit.apply(drifted, holdout.catalogue, holdout.known).measure(holdout)[0]
        for one in (evidence, evidence.carried_to(drifted, holdout.known))
    )
    assert stale.exposure[1] < validated - 0.1
    assert carried.exposure[1] == pytest.approx(validated, abs=0.005)
    assert stale.parity < 0.75
    assert carried.parity > 0.9


@pytest.mark.parametrize(("n_users", "priced"), [(150, True), (6000, False)])
def test_only_a_noisy_holdout_prices_exposure_below_demand(planted, n_users, priced):
    baseline, holdout = planted(bias=0.8, n_users=n_users)
    outcome, _ = baseline.measure(holdout)
    assert (Objective(outcome, Budget()).trial(outcome).merit < 0.95) == priced


def test_a_fair_baseline_is_left_alone(planted):
    baseline, fair = examine(*planted(bias=0), Budget(gap_floor=0.04), seed=0).metrics.values()
    assert fair == baseline


def test_one_model_evaluated_twice_gives_identical_figures(biased):
    first, second = (examine(*biased, Budget(strength=1), seed=0) for _ in range(2))
    assert first.metrics == second.metrics
    assert (first.fairness.strength, first.fairness.adjusted) == (1, False)


def test_erasing_and_augmenting_alone_recover_the_planted_bias(biased):
    majority, minority = examine(*biased, Budget(strength=1), seed=0).fairness.calibration.values()
    assert minority["offset"] - majority["offset"] == pytest.approx(0.8, abs=0.08)


def test_a_floor_on_exposure_is_met(biased):
    loose = {"min_parity": 0, "max_gap_share": 1}
    baseline, fair = examine(*biased, Budget(**loose, min_exposure=0.45), seed=0).metrics.values()
    assert baseline["groups"]["minority"]["exposure"] < 0.35
    assert fair["groups"]["minority"]["exposure"] >= 0.45


@pytest.mark.parametrize(("criterion", "key"), [("dp", "delta_dp"), ("opportunity", "delta_opportunity")])
def test_the_criterion_chooses_the_gap(biased, criterion, key):
    baseline, fair = examine(*biased, Budget(criterion=criterion, min_parity=0), seed=0).metrics.values()
    assert fair[key] <= baseline[key] / 4


@settings(max_examples=8)
@given(st.lists(st.floats(-0.3, 0.3), min_size=4, max_size=4))
def test_shortlists_agree_with_ranking_every_item(biased, values):
    baseline, holdout = biased
    shortlists = Shortlists.of(baseline, holdout)
    tilt = Dials(shortlists).tilt(np.array(values))
    scale, bias = tilt.per_item(holdout.catalogue.group, shortlists.popularity)
    quick, (exact, _) = shortlists.outcome(tilt), baseline.moved(scale, bias).measure(holdout)
    assert (quick.found != exact.found).mean() < 1e-3
    assert np.abs(quick.slots - exact.slots).sum() < 1e-3 * exact.slots.sum()
    assert quick.scores == pytest.approx(exact.scores, abs=1e-4)
    unknown = holdout.catalogue.group < 0
    assert (scale[unknown] == 1).all()
    assert not bias[unknown].any()


def test_the_papers_heads_fold_into_a_dot_product(biased):
    adapter = VectorTask(*biased, Budget())
    task = adapter.task(seed=0)
    network, pairs = FairCdaPaper(task, "eo", 0).train(3).network, task.rows.x[:500]
    assert network.h.change.abs().max() > 0
    with torch.no_grad():
        difference = network(pairs).numpy() - adapter.fold(network).scores(*pairs.numpy().T)
    assert difference.std() < 1e-4


def test_the_fair_popular_list_follows_demand_in_every_prefix():
    demand, group = np.array([50, 45, 40, 38, 35, 30, 29, 28, 27]), [0, 0, -1, 0, 0, 1, 1, 1, 0]
    fair = fair_popular_scores(demand, catalogue_of(["s"] * 9, group))
    assert np.argsort(-fair).tolist() == [0, 5, 2, 1, 3, 6, 4, 8, 7]  # 195 to 87: about one slot in three.
    assert sorted(fair) == sorted(popular_scores(demand))
