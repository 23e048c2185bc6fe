import numpy as np
import pytest

from recsys.metrics.holdout import Holdout
from recsys.retrieval.scorer import Scorer
from tests.metrics.test_evaluation import catalogue_of, edges_of


@pytest.fixture(scope="session")
def planted():
    """(scorer, holdout): choices follow a known taste, and the scorer adds `bias` to the majority's items."""

    def make(bias, n_users=3000, n_items=200):
        rng = np.random.default_rng(0)
        users, items = (rng.normal(0, 0.8, (n, 6)).astype(np.float32) for n in (n_users, n_items))
        group = np.where(np.arange(n_items) < 190, np.arange(n_items) % 2, -1)
        chosen = rng.permuted(
            np.argsort(-(users @ items.T + rng.gumbel(size=(n_users, n_items))))[:, :10], axis=1
        )
        catalogue = catalogue_of([f"s{n % 10}" if n < 190 else "" for n in range(n_items)], group)
        holdout = Holdout.of(catalogue, edges_of(chosen[:, :5], n_items), edges_of(chosen[:, 5:], n_items), 0)
        return Scorer(users, items, (bias * (group == 0)).astype(np.float32)), holdout

    return make
