"""Planted logs: users stay within one topic, and an item's title, or only its category, names that topic."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from recsys.data.catalogue import NO_GROUP, Catalogue
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions
from recsys.models.cold_start import ColdStartConfig, ColdStartTrainer, _solve_ridge
from recsys.release.cold_start import with_new_items

ITEMS, USERS, NEW = 600, 1500, 60
ENGLISH = ["learn python {}", "oil painting {}", "jazz piano {}", "tax law {}"]
TOPIC = np.arange(ITEMS) % 4


def catalogue_of(titles, categories=None, suppliers=None):
    blank, ids = [""] * len(titles), IdMap.of(map(str, range(len(titles))))
    on_sale, group = np.ones(len(titles), bool), np.full(len(titles), NO_GROUP)
    return Catalogue(ids, suppliers or blank, titles, categories or blank, on_sale, group, [])


def titled(patterns=ENGLISH):
    return catalogue_of([patterns[item % 4].format(item) for item in range(ITEMS)])


def edges_of(user, item):
    user, item = np.divmod(np.unique(user * ITEMS + item), ITEMS)
    return Interactions(USERS, ITEMS, user, item, np.ones(len(user), "f4"), np.ones(len(user), bool))


@pytest.fixture(scope="module")
def log():
    """Users, items, training and validation edges. The first NEW items have no events, and so no vector."""
    rng = np.random.default_rng(0)
    users = (np.eye(4, 8)[np.arange(USERS) % 4] + rng.normal(0, 0.1, (USERS, 8))).astype("f4")
    items = (np.eye(4, 8)[TOPIC] + rng.normal(0, 0.1, (ITEMS, 8))).astype("f4")
    items[:NEW] = 0
    user = np.repeat(np.arange(USERS), 12)
    every = edges_of(user, 4 * rng.integers(NEW // 4, ITEMS // 4, len(user)) + user % 4)
    held = rng.random(len(every)) < 0.3
    return users, items, every.where(~held), every.where(held)


@pytest.mark.parametrize(
    "patterns",
    [
        ENGLISH,
        ["数据结构与算法{}", "中国古代文学史{}", "高等数学基础{}", "市场营销原理{}"],
        ["Ölmalerei{}kurs", "Программирование{}", "हिंदी व्याकरण {}", "การตลาดออนไลน์{}"],
    ],
)
def test_a_new_item_points_at_the_topic_of_its_title(log, patterns):
    users, items, train, validation = log
    trainer = ColdStartTrainer(catalogue := titled(patterns), 0)
    config = trainer.tune(users, items, train, validation)
    filled = trainer.fill(users, items, train, config)
    assert config.method == "content"
    assert filled.items[:NEW].argmax(axis=1).tolist() == TOPIC[:NEW].tolist()
    served = [filled.model.vector(title, "", "") for title in catalogue.title[:NEW]]
    np.testing.assert_allclose(served, filled.items[:NEW], atol=1e-5)


def test_the_means_are_kept_where_they_rank_better(log, monkeypatch):
    users, items, train, validation = log
    catalogue = catalogue_of([""] * ITEMS, [f"c{topic}" for topic in TOPIC])
    monkeypatch.setattr("recsys.models.cold_start._solve_ridge", lambda *given: -_solve_ridge(*given))
    trainer = ColdStartTrainer(catalogue, 0)
    filled = trainer.fill(users, items, train, trainer.tune(users, items, train, validation))
    assert filled.model is None
    np.testing.assert_array_equal(filled.items, with_new_items(items, catalogue, train.demand))


def test_a_catalogue_without_text_is_not_searched(log):
    assert ColdStartTrainer(catalogue_of([""] * ITEMS, suppliers=["s"] * ITEMS), 0).tune(*log) is None


def test_an_estimate_gives_way_to_the_learnt_vector_as_events_arrive(log):
    users, items, train, _ = log
    item, config = NEW, ColdStartConfig(events=4)
    own = np.flatnonzero(train.item == item)
    for events in (1, 3, 4):
        edges = train.where(~np.isin(np.arange(len(train)), own[events:]))
        filled = ColdStartTrainer(titled(), 0).fill(
            users, items, edges, config.model_copy(update={"max_share": 1})
        )
        estimate = filled.model.vector(titled().title[item], "", "")
        expected = events / 4 * items[item] + (1 - events / 4) * estimate
        np.testing.assert_allclose(filled.items[item], expected, atol=1e-5)


def test_items_that_nobody_takes_do_not_flood_the_lists(log):
    users, items, train, _ = log

    def share(max_share):
        config = ColdStartConfig(length=2, max_share=max_share)
        scores = users @ ColdStartTrainer(titled(), 0).fill(users, items, train, config).items.T
        return (np.argsort(-scores)[:, :10] < NEW).mean()

    assert share(1) > 0.9
    assert share(0.02) < 0.03


def test_validation_lengthens_the_estimates_where_new_items_are_wanted(log):
    users, items, train, _ = log
    user = np.arange(USERS)
    wanted = edges_of(user, 4 * (user // 4 % (NEW // 4)) + user % 4)
    config = ColdStartTrainer(titled(), 0).tune(users, items, train, wanted)
    assert config.length > 1
    assert config.max_share == 1


def test_hidden_items_and_an_empty_validation_leave_the_defaults(log):
    users, items, train, validation = log
    catalogue = replace(titled(), on_sale=np.arange(ITEMS) == NEW)
    nothing = validation.where(np.zeros(len(validation), bool))
    assert ColdStartTrainer(catalogue, 0).tune(users, items, train, nothing) == ColdStartConfig()


def test_the_solver_agrees_with_the_closed_form():
    rng = np.random.default_rng(0)
    inputs = scipy.sparse.random_array((200, 30), density=0.1, rng=rng, dtype="f4", format="csr")
    targets = rng.normal(size=(200, 3)).astype("f4")
    expected = np.linalg.solve((inputs.T @ inputs).toarray() + 2 * np.eye(30), inputs.T @ targets)
    np.testing.assert_allclose(_solve_ridge(inputs, targets, 2), expected, atol=1e-3)
