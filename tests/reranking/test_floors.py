from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.metrics.evaluation import suppliers_served
from recsys.release.budget import Budget
from recsys.reranking.arm import ArmFit, build_arm
from recsys.reranking.calibration import no_trim
from recsys.reranking.candidates import Candidates
from recsys.reranking.floors import floor_shares
from recsys.reranking.heads import Heads
from recsys.reranking.market import Market, Traffic, supplier_demand
from recsys.reranking.popular import fair_popular_scores, popular_scores
from tests.builders import catalogue_of, edges_of


@pytest.fixture(scope="module")
def shop(planted):
    return planted(bias=0, tail=2.0)


def floors_alone(scorer, market, share=0.5, **live):
    fit = ArmFit(Budget(min_supplier_share=share), 0, Heads.none(market.catalogue), no_trim(2))
    return build_arm(scorer, market, fit, 0, **live).scorer


def item_slots(scorer, market, users=slice(None)):
    """From every score, with none of the product's ranking code."""
    scores = scorer.users @ scorer.items.T + scorer.bias
    scores[market.known.user, market.known.item] = -np.inf
    return np.bincount(np.argsort(-scores[users])[:, :10].ravel(), minlength=scores.shape[1])


def shares_of_due(scorer, market, users=slice(None)):
    slots = market.catalogue.by_supplier(item_slots(scorer, market, users))
    return slots / slots.sum() / market.supplier_demand


@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_every_supplier_gets_its_floor_and_little_more(shop, share):
    scorer, market, _ = shop
    due = market.supplier_demand > 10 / 30_000
    before, after = (shares_of_due(one, market)[due] for one in (scorer, floors_alone(scorer, market, share)))
    assert (before < share).sum() >= 10
    assert after.min() >= share
    assert np.median(after[before < share]) < 1.2 * share


def test_floors_lift_an_item_for_those_who_like_it_and_not_for_everyone(shop):
    scorer, market, holdout = shop
    before, after = (one.measure(holdout)[0] for one in (scorer, floors_alone(scorer, market)))
    assert after.auc > before.auc - 0.01
    assert after.recall_per_supplier > 1.5 * before.recall_per_supplier


def test_a_supplier_that_splits_into_many_gains_next_to_nothing(shop):
    scorer, market, _ = shop
    own = np.array([name.startswith("t") for name in market.catalogue.supplier])
    joined = ["one" if mine else name for mine, name in zip(own, market.catalogue.supplier, strict=True)]
    whole = Market.of(replace(market.catalogue, supplier=joined), market.known)
    as_one, as_many = (item_slots(floors_alone(scorer, one), one)[own].sum() for one in (whole, market))
    assert as_one > 2 * item_slots(scorer, market)[own].sum()
    assert as_many < 1.05 * as_one


def test_thousands_of_new_items_with_one_vector_leave_the_floors_whole(shop):
    scorer, market, _ = shop
    old, extra = market.catalogue, 3000
    catalogue = catalogue_of([*old.supplier, *["newcomer"] * extra], [*old.group, *[1] * extra])
    crowded = Market.of(catalogue, replace(market.known, n_items=len(catalogue)))
    scorer = replace(
        scorer,
        items=np.vstack([scorer.items, np.tile(0.7 * scorer.items[3], (extra, 1))]),
        bias=np.append(scorer.bias, np.zeros(extra, np.float32)),
    )
    slots = catalogue.by_supplier(item_slots(floors_alone(scorer, crowded), crowded))
    assert suppliers_served(slots, crowded.supplier_demand) == 1


def test_floors_hold_for_the_users_who_are_likely_to_come(shop):
    scorer, market, _ = shop
    regulars = scorer.users[:, 0] > 0.3
    expected = replace(market, traffic=Traffic(np.where(regulars, 1, 0.05), 0))

    def served(arm):
        slots = item_slots(arm, market, regulars) + 0.05 * item_slots(arm, market, ~regulars)
        return suppliers_served(market.catalogue.by_supplier(slots), market.supplier_demand)

    assert served(floors_alone(scorer, market)) < 0.85
    assert served(floors_alone(scorer, expected)) == 1


def test_users_who_left_long_ago_are_unlikely_to_come():
    # Each user is active for a short while, one after the other.
    edges = edges_of([range(20)] * 500, 20)
    traffic = Traffic.of(replace(edges, time=edges.user + 5.0 * edges.item))
    assert traffic.visits[:350].max() == 0.05
    assert traffic.visits[-20:].min() > 0.9


def test_personal_lists_make_up_for_the_popular_list_and_for_what_was_left_unpaid(shop):
    market = shop.market
    promised = 0.5 * market.supplier_demand
    unlisted = market.popular_slots(market.popular) == 0
    crowded = floor_shares(replace(market, traffic=Traffic(market.traffic.visits, 0.2)), 0.5, None)
    assert 0.8 * crowded[unlisted] == pytest.approx(promised[unlisted])

    shown = 1e6 * market.supplier_demand
    shown[0] *= 0.45
    raised = floor_shares(market, 0.5, shown) / promised
    assert raised[0] > 1.1
    assert raised[1:] == pytest.approx(1)
    assert (floor_shares(market, 0.5, np.eye(len(shown))[0] * 10) / promised).max() < 1.2


def test_demand_that_served_lists_caused_does_not_raise_a_floor():
    edges = edges_of([[0], [0], [1], [1], [1], [2], [2], [2]], 3)
    assert supplier_demand(edges, np.arange(8) > 5, None).tolist() == [2, 3, 1]


@settings(max_examples=6)
@given(st.lists(st.floats(0.7, 1.4), min_size=3, max_size=3), st.integers(0, 9))
def test_candidates_agree_with_ranking_every_item(shop, scales, seed):
    scorer, market, _ = shop
    users, catalogue = np.random.default_rng(seed).permutation(3000)[:300], market.catalogue
    found = Candidates.of(
        scorer, market.known, catalogue, users, np.ones(300), depth=11, quota=market.supplier_demand, pivot=0
    )
    scale = np.float32(scales)[catalogue.group]
    exact = scorer.moved(scale, 0 * scale).top(market.known, 11, catalogue.on_sale, users)[1]
    assert np.column_stack(found.cutoffs(found.height * scale[found.item])) == pytest.approx(
        exact[:, 9:], abs=1e-4
    )


def test_the_fair_popular_list_follows_demand_in_every_prefix():
    demand, group = np.array([50, 45, 40, 38, 35, 30, 29, 28, 27]), [0, 0, -1, 0, 0, 1, 1, 1, 0]
    fair = fair_popular_scores(demand, catalogue_of(["s"] * 9, group))
    assert np.argsort(-fair).tolist() == [0, 5, 2, 1, 3, 6, 4, 8, 7]  # 195 to 87: about one slot in three.
    assert sorted(fair) == sorted(popular_scores(demand))
