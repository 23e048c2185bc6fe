import math

import numpy as np
import pytest

from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions
from recsys.metrics.evaluation import Evaluation
from recsys.metrics.holdout import Holdout
from recsys.metrics.summary import arm_metrics


def catalogue_of(suppliers, groups):
    n = len(suppliers)
    names = ["majority", "minority"]
    return Catalogue(
        IdMap.of(map(str, range(n))), suppliers, [""] * n, [""] * n, np.ones(n, bool), np.array(groups), names
    )


def edges_of(rows, n_items):
    user, item = np.array([(user, item) for user, items in enumerate(rows) for item in sorted(items)], int).T
    return Interactions(
        len(rows), n_items, user, item, np.ones(len(user), np.float32), np.ones(len(user), bool)
    )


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
