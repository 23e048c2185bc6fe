import math

import numpy as np
import pytest

from recsys.metrics.evaluation import Evaluation, gini, suppliers_served
from recsys.metrics.holdout import Holdout
from recsys.metrics.summary import arm_metrics
from tests.builders import catalogue_of, edges_of


def measured(held_out, lists):
    catalogue = catalogue_of(["a", "a", "a", "b", "c", ""], [0, 0, 0, 1, 1, -1])
    holdout = Holdout.of(catalogue, edges_of([[0], [0], []], 6), edges_of(held_out, 6), seed=0)
    return arm_metrics(
        Evaluation.of_lists(holdout, np.array(lists), holdout.pairs.item * 1.0), np.array(lists)
    )


def test_figures_match_worked_values():
    # The third user has no history, and so is not judged.
    figures = measured([[1, 3, 4], [2, 3], [1]], [[1, 3], [5, 2]])
    assert figures["recall"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    second = 1 / math.log2(3)
    assert figures["ndcg"] == pytest.approx((1 + second / (1 + second)) / 2)
    assert figures["parity"] == pytest.approx((1 / 3) / (2 / 2))
    assert (figures["suppliers_shown"], figures["recall_per_supplier"]) == (
        2,
        pytest.approx((1 + 0.5 + 0) / 3),
    )
    assert figures["unknown_exposure"] == 1 / 4
    minority = figures["groups"]["minority"]
    assert [minority[key] for key in ("exposure", "demand", "catalogue")] == pytest.approx(
        [1 / 3, 3 / 5, 2 / 5]
    )
    assert minority["weighted_exposure"] == pytest.approx(second / (1 + 2 * second))


def test_a_group_without_positives_leaves_the_gaps_undefined():
    figures = measured([[1], [2], []], [[1, 3], [2, -1]])
    assert (figures["recall"], figures["parity"], figures["delta_eo"]) == (1, None, None)


def test_negatives_are_unseen_and_fixed_by_the_seed():
    catalogue = catalogue_of(["a"] * 6, [0] * 6)
    known, held_out = edges_of([[0, 1, 2], [0, 1, 2, 3, 4]], 6), edges_of([[3, 4], [5]], 6)
    pairs = Holdout.of(catalogue, known, held_out, seed=1).pairs
    assert (pairs.user[~pairs.label].tolist(), pairs.item[~pairs.label].tolist()) == ([0, 0], [5, 5])


def test_the_error_of_parity_matches_its_spread_when_users_differ():
    catalogue, n = catalogue_of(["a"] * 7, [0, 0, 0, 0, 1, 1, 1]), 2000
    holdout = Holdout.of(catalogue, edges_of([[0]] * n, 7), edges_of([range(1, 7)] * n, 7), seed=0)
    rng = np.random.default_rng(0)

    def drawn():
        chance = (rng.beta(0.5, 1, (n, 2)) * [1, 0.6]).repeat(3, axis=1).ravel()
        return Evaluation(holdout, rng.random(len(chance)) < chance, np.zeros(7, int), np.zeros(0))

    assert drawn().parity_error == pytest.approx(np.std([drawn().parity for _ in range(300)]), rel=0.15)


def test_suppliers_served_and_gini_match_worked_values():
    # Of 100 slots they are due 60, 30, 7 and 3. The last is too small to count, and the third is short.
    assert suppliers_served(np.array([82, 15, 3, 0]), np.array([60, 30, 7, 3])) == pytest.approx(2 / 3)
    assert (gini(np.ones(5)), gini(np.array([0, 0, 0, 8]))) == (0, 0.75)


def test_a_typical_holdout_leaves_out_new_items_universal_ones_surges_and_bots():
    rng, n_items = np.random.default_rng(0), 203
    new, universal, surging = 200, 201, 202
    picks = [rng.choice(200, 11, replace=False).tolist() for _ in range(1000)]
    known = [
        own[:10] + [universal] * (user >= 100) + [surging] * (user > 989) for user, own in enumerate(picks)
    ]
    held = [
        own[10:] + [new, surging] * (user < 500) + [universal] * (user < 100)
        for user, own in enumerate(picks)
    ]
    held[999] = sorted(set(range(200)) - set(known[999]))
    catalogue = catalogue_of(["s"] * n_items, [0] * n_items)
    whole = Holdout.of(catalogue, edges_of(known, n_items), edges_of(held, n_items), 0)
    typical = whole.typical()
    demand = typical.relevant.demand
    assert (demand[new], demand[universal]) == (0, 0)
    assert demand[surging] < 20
    assert (typical.relevant.user == 999).sum() < 12
    assert demand[:200].sum() > 980
    # Each positive keeps its own negative.
    negatives = ~typical.pairs.label
    assert (typical.pairs.user[negatives] == typical.relevant.user[typical.pairs.source[negatives]]).all()
