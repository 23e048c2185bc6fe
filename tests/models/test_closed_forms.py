import numpy as np
import pytest
import torch

from recsys.models import ensemble
from recsys.models.base import ItemFactors
from recsys.models.graph_filter import decompose, graph_filter
from recsys.models.recency import decay_by_age, decay_by_position, trend
from recsys.models.settings import FilterConfig, RecencyConfig
from tests.models.logs import edges_from, tastes

CPU = torch.device("cpu")


def damped(log):
    return log / log.sum(1, keepdims=True) ** 0.25 / log.sum(0) ** 0.4


def test_at_full_rank_the_filter_is_ease():
    log = tastes(90, 30) + np.eye(90, 30)
    log = log[log.any(axis=1)].clip(max=1)
    gram, degree = damped(log).T @ damped(log), log.sum(0)
    ridge = 20 * np.linalg.eigvalsh(gram)[0]
    inverse = np.linalg.inv(gram + ridge * np.eye(30))
    expected = -inverse / inverse.diagonal() * degree**0.5 / degree[:, None] ** 0.4
    spectrum = decompose(edges_from(log), 30, (0.25, 0.4), 0, CPU)
    model = graph_filter(spectrum, FilterConfig(rank=30, damping=(0.25, 0.4), ridge=20, popularity=0.1))
    others = ~np.eye(30, dtype=bool)
    np.testing.assert_allclose((model.sources @ model.items.T)[others], expected[others], atol=1e-3)


def test_the_iteration_finds_the_leading_eigenvalues():
    log = tastes(400, 300)
    found = decompose(edges_from(log), 8, (0.25, 0.4), 0, CPU).values
    np.testing.assert_allclose(found[:6], np.linalg.svd(damped(log), compute_uv=False)[:6] ** 2, rtol=1e-3)


def test_reduce_dim_keeps_every_score_when_the_columns_repeat():
    rng, edges = np.random.default_rng(0), edges_from(tastes(60, 40))
    sources, targets = rng.standard_normal((2, 40, 5), "f4")
    wide = ensemble.concatenate(
        ItemFactors(sources, targets), ItemFactors(sources[:, ::-1], targets[:, ::-1]), 0.3
    )
    narrow = ensemble.reduce_dim(wide, 5, edges, np.arange(1, 41, dtype="f4"))
    assert narrow.sources.shape == (40, 5)
    np.testing.assert_allclose(narrow.sources @ narrow.items.T, sources @ targets.T, atol=1e-2)


def test_recency_weights_match_worked_values():
    edges = edges_from([[1, 1, -1, 1], [0.3, 0, 0, 0]], time=[[10, 30, 40, 30], [50, 0, 0, 0]])
    # User 0's first item has two newer positives; the low rating is none, and a tie is not newer.
    assert decay_by_position(edges, 1).weight == pytest.approx([1 / 1.4, 1, 0, 1, 0.3])
    assert decay_by_age(edges, 0.4).weight == pytest.approx([0.25, 0.5, 0, 0.5, 0.3])
    assert decay_by_age(edges, 0.01).weight == pytest.approx([0.05, 0.05, 0, 0.05, 0.3])


def test_the_trend_is_recent_demand_over_usual_demand():
    edges = edges_from([[1, 1, 0]], time=[[1, 2, 0]])
    assert trend(edges, RecencyConfig(trend=2, trend_half_life=0.5)) == pytest.approx(
        [(1.5 / 1.75) ** 2, (2 / 1.75) ** 2, 1]
    )
