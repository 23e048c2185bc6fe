"""The whole fair arm on planted scores. Half of the held-out users fit it, and the other half measure it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from recsys.release.budget import Budget
from recsys.release.findings import Limit
from recsys.reranking.arm import build_arm, fit_arm
from recsys.reranking.limits import held_out_limits
from recsys.reranking.trim import Anchor, Trial, _recall_loss


@pytest.fixture(scope="module")
def biased(planted):
    return planted(bias=0.8)


def fitted(shop, previous=None, **budget):
    scorer, market, holdout = shop
    return fit_arm(
        scorer, market, holdout.where(holdout.relevant.user % 2 == 0), Budget(**budget), 0, previous
    )


def unseen(shop, fit, **options):
    """The baseline and the arm, on the users who did not fit it."""
    scorer, market, holdout = shop
    arm, others = build_arm(scorer, market, fit, 0, **options), holdout.where(holdout.relevant.user % 2 == 1)
    return scorer.measure(others)[0], arm.scorer.measure(others)[0]


def test_a_planted_bias_is_removed_at_no_cost(biased):
    fit = fitted(biased)
    baseline, fair = unseen(biased, fit)
    assert baseline.parity < 0.7
    assert fair.parity > 0.9
    assert fair.cells.gap() < baseline.cells.gap() / 4
    assert fair.recall > baseline.recall
    assert list(fit.steps) == ["baseline", "heads", "heads, floors", "heads, floors, calibration"]


def test_the_heads_alone_remove_it_and_read_no_held_out_event(biased):
    alone = {"strength": 1, "min_supplier_share": 0}
    scorer, market, holdout = biased
    fit, blind = (
        fitted(biased, **alone),
        fit_arm(scorer, market, holdout.where(holdout.row < 0), Budget(**alone), 0),
    )
    assert unseen(biased, fit)[1].parity > 0.85
    assert np.array_equal(*(build_arm(scorer, market, one, 0).scorer.items for one in (fit, blind)))


def test_a_fair_baseline_stays_fair_and_keeps_its_recall(planted):
    shop = planted(bias=0)
    baseline, fair = unseen(shop, fitted(shop))
    assert fair.parity > baseline.parity - 0.03
    assert fair.cells.gap() < baseline.cells.gap() + 0.01
    assert fair.recall > 0.98 * baseline.recall


def test_parity_that_the_baseline_has_is_not_given_up_for_the_gap(planted):
    # The minority's rare items score too low. Lists are fair, and only a large offset would close the gap.
    shop = planted(bias=0)
    group, demand = shop.market.catalogue.group, shop.market.demand
    rare = (group == 1) & (demand < np.quantile(demand, 0.6))
    shop = shop._replace(scorer=replace(shop.scorer, bias=np.float32(0.25 * (group == 1) - 1.5 * rare)))
    baseline, fair = unseen(shop, fitted(shop, min_supplier_share=0, max_gap_share=0, gap_floor=0.001))
    assert baseline.parity > 0.88
    assert baseline.cells.gap() > 0.04
    assert fair.parity > 0.85


def test_the_validated_exposure_holds_when_the_newest_events_favour_the_majority(biased, planted):
    fit, drifted = fitted(biased), planted(bias=0.8)
    validated = build_arm(*biased[:2], fit, 0).exposure
    trending = np.where(biased.market.catalogue.group == 0, 1.25, 1).astype(np.float32)
    drifted = drifted._replace(scorer=drifted.scorer.moved(trending, 0 * trending))
    stale, held = unseen(drifted, fit)[1], unseen(drifted, fit, exposure=validated)[1]
    assert stale.exposure[1] < validated[1] - 0.05
    assert held.exposure[1] == pytest.approx(validated[1], abs=0.012)


def test_the_trim_ignores_a_small_difference_from_last_night_and_follows_a_large_one(biased):
    tonight, scale = fitted(biased).params, np.eye(5)[1]
    near, far = (
        fitted(biased, previous=Anchor(tonight + step * scale, 1)).params[1] - tonight[1]
        for step in (0.005, 0.3)
    )
    assert near > 0.85 * 0.005
    assert far < 0.3 * 0.3


def test_a_floor_on_a_groups_exposure_is_met(biased):
    baseline, fair = unseen(biased, fitted(biased, min_parity=0, max_gap_share=1, min_exposure=0.49))
    assert baseline.exposure[1] < 0.35
    assert fair.exposure.min() >= 0.48


def test_floors_give_way_to_the_cap_on_lost_recall_and_never_wholly(planted):
    shop = planted(bias=0)
    market = replace(shop.market, demand=shop.market.demand * (1 + 30 * (shop.market.demand < 30)))
    names = [f"s{item}" for item in range(200)]
    catalogue = replace(market.catalogue, supplier=names)
    shop = shop._replace(
        market=replace(market, catalogue=catalogue), holdout=replace(shop.holdout, catalogue=catalogue)
    )
    loose, tight = (fitted(shop, max_recall_loss=cap, min_supplier_share=0.8) for cap in (0.5, 0.02))
    assert loose.floor_part == 1
    assert 0.1 < tight.floor_part < 0.9
    baseline, fair = unseen(shop, tight)
    assert unseen(shop, loose)[1].recall < 0.96 * baseline.recall
    assert fair.recall > 0.97 * baseline.recall


@pytest.mark.parametrize("criterion", ["dp", "opportunity"])
def test_the_criterion_chooses_the_gap(biased, criterion):
    baseline, fair = unseen(biased, fitted(biased, criterion=criterion, min_parity=0))
    assert fair.cells.gap(criterion) <= baseline.cells.gap(criterion) / 3


def test_a_new_item_is_treated_as_the_arm_treats_its_peers(planted):
    shop = planted(bias=0.8, tail=2.0)
    fit, catalogue = fitted(shop), shop.market.catalogue
    arm = build_arm(*shop[:2], replace(fit, params=fit.params * [1, 1, 1, 0, 0]), 0)
    scale, shift, bias = arm.for_new_items(catalogue.supplier_index, catalogue.group)
    assert scale[:, None] * (shop.scorer.items + shift) == pytest.approx(arm.scorer.items, abs=0.01)
    assert bias + scale * shop.scorer.bias == pytest.approx(arm.scorer.bias, abs=0.01)


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (0.9, "met"),
        (0.86, "too few to tell"),
        (0.82, "too few to tell"),
        (0.8, "missed"),
        (None, "too few to tell"),
    ],
)
def test_a_limit_is_met_or_missed_only_beyond_noise(value, status):
    assert Limit(value=value, error=0.02, bound=0.85, at_least=True).status == status


def test_an_exposure_that_the_floors_forbid_does_not_distort_the_scores(biased):
    arm = build_arm(*biased[:2], fitted(biased), 0, exposure=np.array([0.98, 0.02]))
    assert arm.of_groups[0].min() > 0.75
    assert arm.of_groups[0].max() < 1.3


def test_a_handful_of_users_misses_no_limit_by_chance(planted):
    scorer, _, holdout = planted(bias=0)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        few = holdout.where(np.isin(holdout.relevant.user, rng.choice(3000, 30)))
        first, second = (
            replace(scorer, bias=rng.normal(0, 0.5, 200).astype(np.float32)).measure(few)[0] for _ in range(2)
        )
        assert held_out_limits(first, second, Budget(), 0.02)["max_auc_loss"].status != "missed"


@pytest.mark.parametrize(("measured", "counted"), [(0.06, 0.02 + 0.04 / 17), (0.2, 0.12)])
def test_a_noisy_loss_of_recall_is_shrunk_by_at_most_two_standard_errors(measured, counted):
    baseline = Trial(SimpleNamespace(recall=1), np.ones(1), None)
    trial = Trial(SimpleNamespace(recall_change=lambda _: (-measured, 0.04)), np.array([0.98]), None)
    assert _recall_loss(trial, baseline) == pytest.approx(counted)
