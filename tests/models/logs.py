"""Small logs with a planted answer."""

import numpy as np

from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Dataset
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import evaluated_users, recall_and_ndcg
from recsys.retrieval.topk import top_k


def edges_from(matrix, time=None):
    """From a dense [users, items] matrix of weights, where -1 is a low rating. Clicks are not taken."""
    user, item = np.nonzero(matrix)
    value = np.asarray(matrix, np.float32)[user, item]
    times = None if time is None else np.asarray(time, float)[user, item]
    return Interactions(*np.shape(matrix), user, item, value.clip(min=0), np.abs(value) == 1, times)


def dataset_from(matrix, time=None, users=None, items=None):
    edges = edges_from(matrix, time)
    users = users or [f"u{index}" for index in range(edges.n_users)]
    items = items or [f"i{index}" for index in range(edges.n_items)]
    blank = [""] * len(items)
    on_sale, group = np.ones(len(items), bool), np.zeros(len(items), int)
    return Dataset(
        IdMap.of(users), Catalogue(IdMap.of(items), blank, blank, blank, on_sale, group, ["a"]), edges, {}
    )


def tastes(users=400, items=120, seed=0):
    """Six tastes: a user takes each item of their own with chance 0.5, and any other with 0.01."""
    same = np.arange(users)[:, None] % 6 == np.arange(items) % 6
    return (np.random.default_rng(seed).random((users, items)) < np.where(same, 0.5, 0.01)).astype(float)


def recall(embeddings, known, wanted):
    users = evaluated_users(wanted)
    lists = top_k(embeddings.users, embeddings.items, 10, exclude=known, user_index=users)[0]
    return recall_and_ndcg(lists, users, wanted)[0].mean()
