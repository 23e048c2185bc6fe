import logging
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recsys.data.split import split
from recsys.errors import TrainingError
from recsys.models import lightgcn
from recsys.models.backbone import WarmStart, fine_tune, train_backbone
from recsys.models.settings import BackboneConfig, FilterConfig, LightGCNConfig, TrainingSettings
from recsys.models.tuning import STYLES, tune
from tests.models.logs import dataset_from, edges_from, recall, tastes

SETTINGS = TrainingSettings()
CONFIG = BackboneConfig(
    lightgcn=LightGCNConfig(width=16, steps=30, layers=3), filter=FilterConfig(rank=6), width=16
)
FOUND = 0.7
"""Knowing the planted tastes gives a recall of about 0.8, and a random list 0.09."""


@pytest.fixture(scope="module")
def trained():
    dataset = dataset_from(tastes())
    train, validation = split(dataset, 0)
    backbone = train_backbone(train, CONFIG, SETTINGS)
    manifest = SimpleNamespace(settings=SimpleNamespace(backbone=CONFIG.stored()))
    release = SimpleNamespace(extras=backbone.state(), catalogue=dataset.catalogue, manifest=manifest)
    return SimpleNamespace(
        dataset=dataset, train=train, validation=validation, embeddings=backbone.embeddings, release=release
    )


def scores(embeddings):
    return embeddings.users @ embeddings.items.T


def test_the_planted_tastes_are_found(trained):
    assert recall(trained.embeddings, trained.train, trained.validation) > FOUND


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("style", STYLES)
def test_training_alone_finds_them_from_a_random_table(trained, style, dtype, monkeypatch):
    monkeypatch.setattr(lightgcn, "product_dtype", lambda _: dtype)
    table = np.random.default_rng(0).standard_normal((120, 6), "f4") / 10

    def found(steps):
        plan = STYLES[style].model_copy(update={"steps": steps, "rate": 0.05})
        factors = lightgcn.train_lightgcn(lightgcn.TrainSpec(trained.train, table, plan, 0, "cpu")).factors
        model = SimpleNamespace(users=factors.users(trained.train), items=factors.items)
        return recall(model, trained.train, trained.validation)

    assert found(0) < FOUND / 2
    assert found(60) > FOUND


def test_the_seed_decides_the_model(trained):
    same, other = (
        train_backbone(trained.train, CONFIG, TrainingSettings(seed=seed)).embeddings for seed in (0, 1)
    )
    np.testing.assert_array_equal(same.users, trained.embeddings.users)
    np.testing.assert_array_equal(same.items, trained.embeddings.items)
    assert not np.allclose(scores(other), scores(same))


def test_fine_tuning_learns_a_new_item_keeps_the_scale_and_leaves_the_state():
    log = tastes()
    backbone = train_backbone(edges_from(log * (np.arange(120) > 0)), CONFIG, SETTINGS)
    before, state = scores(backbone.embeddings), backbone.state()
    copies = {name: array.copy() for name, array in state.items()}
    after = scores(fine_tune(backbone, edges_from(log), SETTINGS).embeddings)
    assert not before[:, 0].any()
    assert after[::6, 0].min() > np.delete(after[:, 0], np.s_[::6]).mean()
    assert np.corrcoef(before[:, 1:].ravel(), after[:, 1:].ravel())[0, 1] > 0.97
    assert after.std() == pytest.approx(before.std(), rel=0.1)
    assert all(np.array_equal(state[name], copies[name]) for name in state)


def test_a_warm_start_follows_the_ids_not_the_rows(trained):
    order = np.random.default_rng(0).permutation(126)
    log = np.hstack([tastes(), tastes(400, 6, seed=1)])[:, order]
    tonight = dataset_from(log, items=[f"i{index}" for index in order])
    train, validation = split(tonight, 0)
    warm = WarmStart.of(trained.release, tonight)

    live = warm.embeddings(train)
    np.testing.assert_array_equal(live.items[order < 120], trained.embeddings.items[order[order < 120]])
    assert not live.items[order >= 120].any()

    backbone = train_backbone(train, CONFIG, SETTINGS, warm)
    assert len(backbone.curve["ranking"]) == 6
    table = backbone.state()["backbone.table"]
    table = table / np.linalg.norm(table, axis=1, keepdims=True)
    old, new = order < 120, order >= 120
    assert (
        np.median(np.sum(table[old] * warm.table[old], axis=1) / np.linalg.norm(warm.table[old], axis=1))
        > 0.9
    )
    nearest = np.argmax(table[new] @ table[old].T, axis=1)
    np.testing.assert_array_equal(order[old][nearest] % 6, order[new] % 6)
    assert recall(backbone.embeddings, train, validation) > FOUND


@pytest.mark.parametrize(
    ("options", "changes", "reason"),
    [({"cold": True}, {}, "--cold"), ({"cold_every": 1}, {}, "once in 1"), ({}, {"width": 8}, "changed")],
)
def test_a_cold_start_ignores_the_live_release_and_says_why(trained, options, changes, reason, caplog):
    config, warm = CONFIG.updated(changes), WarmStart.of(trained.release, trained.dataset)
    with caplog.at_level(logging.INFO, "faircda"):
        found = train_backbone(trained.train, config, TrainingSettings(**options), warm).embeddings
    assert reason in caplog.text
    np.testing.assert_array_equal(
        found.items, train_backbone(trained.train, config, SETTINGS).embeddings.items
    )


@settings(max_examples=25)
@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.sampled_from([0, 1, 0.3, -1])),
    st.sampled_from(list(STYLES)),
)
def test_any_tiny_log_trains_to_finite_numbers(log, style):
    dataset = dataset_from(log, time=np.arange(log.size).reshape(log.shape))
    train, validation = split(dataset, 0)
    few_steps = STYLES[style].model_dump() | {"steps": 3, "layers": 3, "width": 8}
    backbone = train_backbone(
        train, tune(train, validation, SETTINGS).updated({"lightgcn": few_steps}), SETTINGS
    )
    embeddings = fine_tune(backbone, dataset.edges, SETTINGS).embeddings
    assert np.isfinite(scores(embeddings)).all()
    assert {array.dtype for array in (embeddings.users, embeddings.items)} == {np.dtype("f4")}
    np.testing.assert_allclose(np.linalg.norm(embeddings.users, axis=1), (log > 0).any(axis=1), atol=1e-4)
    assert not embeddings.items[~(log > 0).any(axis=0)].any()


def test_a_user_with_every_item_and_an_item_with_no_user_do_no_harm():
    log = tastes()
    log[0], log[:, 5] = 1, 0
    train, validation = split(dataset_from(log), 0)
    embeddings = train_backbone(train, CONFIG, SETTINGS).embeddings
    assert np.isfinite(scores(embeddings)).all()
    assert recall(embeddings, train, validation) > FOUND


def test_a_diverging_loss_names_its_stage_and_term(trained):
    with pytest.raises(TrainingError, match="LightGCN: the ranking loss became"):
        train_backbone(trained.train, CONFIG.updated({"lightgcn.rate": 1e30}), SETTINGS)
