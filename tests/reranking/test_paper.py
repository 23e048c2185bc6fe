import numpy as np
import pytest
import torch

from recsys.fairness.methods.paper import FairCdaPaper
from recsys.metrics.holdout import Holdout
from recsys.release.budget import Budget
from recsys.reranking.arm import build_arm, fit_arm
from recsys.reranking.paper import PaperConfig, fold, paper_task
from recsys.retrieval.scorer import Scorer
from tests.builders import catalogue_of, edges_of

QUICK = PaperConfig(steps=160, rate=0.03, head_width=4, item_pace=0.3)
"""A few columns can take larger steps than a real model's hundreds."""


def method_for(scorer, holdout, config):
    return FairCdaPaper(paper_task(scorer, holdout.known, holdout.catalogue, 0, config), "eo", 0)


def test_the_network_folds_into_a_dot_product_on_the_baselines_users(planted):
    rng = np.random.default_rng(1)
    scorer, _, holdout = planted(1.5, n_users=200, tail=1.0)
    network = method_for(scorer, holdout, PaperConfig(head_width=4)).new_network()
    with torch.no_grad():
        for weights in network.parameters():
            weights.normal_()
        pairs = np.column_stack([rng.integers(200, size=500), rng.integers(200, size=500)])
        logits = network(torch.from_numpy(pairs)).numpy()
    folded = fold(network, scorer)
    assert folded.users is scorer.users
    # Only a positive factor and a constant may differ, and neither changes a list.
    scores = folded.scores(*pairs.T) * network.h.to_logit
    assert scores - scores.mean() == pytest.approx(logits - logits.mean(), abs=1e-4 * float(logits.std()))


def test_the_arm_removes_a_bias_that_the_log_does_not_have(planted, monkeypatch):
    monkeypatch.setattr("recsys.reranking.paper.PaperConfig", lambda: QUICK)
    scorer, market, holdout = planted(1.5, n_users=2000)
    budget = Budget(fair_method="fair-cda-paper", strength=1, min_supplier_share=0)
    arm = build_arm(scorer, market, fit_arm(scorer, market, holdout, budget, 0), 0)
    before, after = (one.measure(holdout)[0] for one in (scorer, arm.scorer))
    assert before.parity < 0.4 and after.parity > 0.8
    assert after.cells.gap() < 0.25 * before.cells.gap()
    assert after.recall > before.recall


def test_augmentation_halves_a_bias_that_plain_training_learns_from_the_log():
    """Users choose the majority's items more often than their taste says, and one column names the group."""
    rng, n_users, n_items = np.random.default_rng(0), 2000, 200
    users, items = (rng.normal(0, 0.8, (n, 6)) for n in (n_users, n_items))
    group = np.arange(n_items) % 2
    appeal = users @ items.T + 1.5 * (group == 0) + rng.gumbel(size=(n_users, n_items))
    chosen = rng.permuted(np.argsort(-appeal)[:, :10], axis=1)
    catalogue = catalogue_of([f"s{n % 10}" for n in range(n_items)], group)
    holdout = Holdout.of(catalogue, edges_of(chosen[:, :5], n_items), edges_of(chosen[:, 5:], n_items), 0)
    columns = np.column_stack([users, np.zeros(n_users)]), np.column_stack([items, 1 - 2 * group])
    scorer = Scorer(*(one.astype(np.float32) for one in columns), np.zeros(n_items, np.float32))

    method = method_for(scorer, holdout, QUICK)
    plain, augmented = (fold(method.train(one).network, scorer).measure(holdout)[0] for one in (0, 1000))
    assert plain.parity < 0.4 and augmented.parity > 2 * plain.parity
    assert augmented.cells.gap() < 0.5 * plain.cells.gap()
    assert augmented.auc > 0.8
