from typing import NamedTuple

import numpy as np
import pytest

from recsys.metrics.holdout import Holdout
from recsys.reranking.market import Market
from recsys.retrieval.scorer import Scorer
from tests.builders import catalogue_of, edges_of


class Shop(NamedTuple):
    scorer: Scorer
    market: Market
    holdout: Holdout


@pytest.fixture(scope="session")
def planted():
    """Choices follow a known taste. The scorer adds `bias` to the majority's items, times each user's `lean`.

    With `real`, choices follow that bias too. With `tail`, it also marks down the items of the last 20
    suppliers, which have one item each.
    """

    def make(bias, n_users=3000, lean=1.0, tail=0.0, real=False):
        rng, n_items = np.random.default_rng(0), 200
        users, items = (rng.normal(0, 0.8, (n, 6)).astype(np.float32) for n in (n_users, n_items))
        group = np.where(np.arange(n_items) < 190, np.arange(n_items) % 2, -1)
        taste = users @ items.T + real * np.outer(np.broadcast_to(lean, n_users), bias * (group == 0))
        best = np.argsort(-(taste + rng.gumbel(size=(n_users, n_items))))[:, :10]
        chosen = rng.permuted(best, axis=1)
        small = (np.arange(n_items) >= 150) & (group == 1)
        suppliers = [f"t{n}" if small[n] else f"s{n % 10}" if n < 190 else "" for n in range(n_items)]
        catalogue, known = catalogue_of(suppliers, group), edges_of(chosen[:, :5], n_items)
        scorer = Scorer(
            np.column_stack([users, np.broadcast_to(lean, n_users)]).astype(np.float32),
            np.column_stack([items, bias * (group == 0)]).astype(np.float32),
            (-tail * small).astype(np.float32),
        )
        holdout = Holdout.of(catalogue, known, edges_of(chosen[:, 5:], n_items), 0)
        return Shop(scorer, Market.of(catalogue, known), holdout)

    return make
