from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recsys.data.split import split
from recsys.metrics.next_event import NextEvents
from recsys.models.backbone import WarmStart, fine_tune, train_backbone
from recsys.models.encoder import order_matters
from recsys.models.settings import BackboneConfig, EncoderConfig, TrainingSettings
from recsys.models.tuning import tune_encoder
from recsys.models.validation import NextEventScores
from recsys.pipeline import run_pipeline
from recsys.release.fold_in import FoldIn
from recsys.report import html
from recsys.report.release import release_report
from tests.models.logs import dataset_from, edges_from, tastes

SETTINGS = TrainingSettings()
LINEAR = BackboneConfig(width=16).updated({"lightgcn.width": 8, "lightgcn.steps": 5, "filter.rank": 12})
ENCODER = EncoderConfig(share_at_start=0.5, share_in_visit=0.9, width=32, hidden=16, steps=80, batch=128)
CONFIG = LINEAR.updated({"encoder": ENCODER, "recency.forgetting": 1})
DAY = 86_400


def lessons(users=400, items=60):
    """Each user takes 8 lessons in a row, a minute apart, from anywhere in a circular course."""
    rng = np.random.default_rng(0)
    place = (np.arange(items) - rng.integers(items, size=(users, 1))) % items
    return (place < 8) * 1.0, rng.random((users, 1)) * 30 * DAY + 60 * place


def top(embeddings, items, times, at):
    vector = embeddings.fold_in.vector(np.array(items), np.ones(len(items)), np.array(times, float), at)
    scores = embeddings.items @ vector
    scores[items] = -np.inf
    return scores.argmax()


@pytest.fixture(scope="module")
def course():
    return train_backbone(edges_from(*lessons()), CONFIG, SETTINGS)


def test_the_next_lesson_comes_first_whatever_the_order_of_the_arguments(course):
    for first in range(0, 55, 5):
        assert top(course.embeddings, [first + 2, first, first + 1], [120, 0, 60], 180) == first + 3
    assert top(course.embeddings, [10, 11, 40, 41], [0, 60, 120, 180], 200) == 42
    assert top(course.embeddings, [10, 11, 40, 41], [120, 180, 0, 60], 200) == 12


def test_fold_in_gives_trainings_vectors_within_a_visit_and_at_its_start():
    rng = np.random.default_rng(0)
    # Long histories with clicks, low ratings, shared times and both kinds of gap.
    log = (rng.random((40, 120)) < rng.random((40, 1))) * rng.choice([1, 0.3, -1], (40, 120))
    edges = edges_from(log, rng.integers(60, size=(40, 120)) * 1000)
    backbone = train_backbone(edges, CONFIG.updated({"encoder.steps": 5}), SETTINGS)
    fold_in, stored = FoldIn.from_arrays(backbone.embeddings.fold_in.arrays()), backbone.embeddings.users
    in_visit = backbone.learnt.model.users(edges, np.ones(40, bool))
    assert not np.allclose(stored, in_visit, atol=0.01)
    for user in np.flatnonzero(edges.has_positives):
        own = rng.permutation(np.flatnonzero((edges.user == user) & (edges.weight > 0)))
        history, last = (edges.item[own], edges.weight[own], edges.time[own]), edges.time[own].max()
        for at, expected in ((None, stored), (last + 1800, stored), (last + 1799, in_visit)):
            np.testing.assert_allclose(fold_in.vector(*history, at), expected[user], atol=1e-5)


def test_users_who_come_back_within_minutes_are_expected_within_a_visit(course):
    in_visit = course.learnt.model.users(edges_from(*lessons()), np.ones(400, bool))
    np.testing.assert_allclose(course.embeddings.likely_users, in_visit, atol=1e-5)


def test_a_warm_start_follows_the_ids_and_learns_new_lessons_in_a_few_steps(course):
    log, time = lessons()
    names = [f"i{index}" for index in range(62)]
    release = SimpleNamespace(
        extras=course.state(),
        catalogue=dataset_from(log).catalogue,
        manifest=SimpleNamespace(settings=SimpleNamespace(backbone=CONFIG.stored())),
    )
    # New users take lesson 5, then two new ones. The columns are reversed too.
    more = np.isin(np.arange(62), [5, 60, 61]) * np.ones((200, 1))
    log = np.vstack([np.pad(log, ((0, 0), (0, 2))), more])
    time = np.vstack([np.pad(time, ((0, 0), (0, 2))), 40 * DAY + more * np.arange(62)])
    tonight = dataset_from(log[:, ::-1], time[:, ::-1], items=names[::-1])
    backbone = train_backbone(tonight.edges, CONFIG, SETTINGS, WarmStart.of(release, tonight))
    assert len(backbone.curve["next item"]) < ENCODER.steps / 3
    assert 61 - top(backbone.embeddings, [61 - 30, 61 - 31], [0, 60], 90) == 32
    assert 61 - top(backbone.embeddings, [61 - 5, 61 - 60], [0, 60], 90) == 61


@pytest.mark.parametrize("ordered", [True, False])
def test_the_search_keeps_an_encoder_only_where_order_helps(ordered):
    days = np.random.default_rng(0).integers(20, size=(300, 60)) * DAY
    dataset = dataset_from(*lessons(200)) if ordered else dataset_from(tastes(300, 60), days)
    train, _ = split(dataset, 0)
    assert order_matters(train, 0) == ordered
    requests = NextEvents.of(dataset, train, 1000, 0)
    linear = train_backbone(train, LINEAR, SETTINGS).learnt.model.linear
    config = tune_encoder(LINEAR, NextEventScores(train, requests, linear, SETTINGS), train)
    assert config.encoder.share_in_visit >= 0.35 if ordered else config == LINEAR


def test_a_run_reports_the_next_event_and_finds_lessons_within_a_visit_but_not_a_newcomers_first():
    result = run_pipeline(dataset_from(*lessons()), SETTINGS, {}, CONFIG)
    recalls = {one.kind: one.recall for one in result.release.manifest.validation.next_event}
    assert recalls["all"] > 0.8
    assert recalls["start_of_visit"] < 0.35
    assert f"{recalls['all']:.4f} ±" in html.render(release_report(result.release, [], result.curves))


@settings(max_examples=10)
@given(
    arrays(float, st.tuples(st.integers(1, 4), st.integers(1, 4)), elements=st.sampled_from([0, 1, 0.3, -1])),
    st.sampled_from([None, 0, 1]),
)
def test_settings_with_an_encoder_train_on_any_tiny_log_even_without_times(log, step):
    edges = edges_from(log, None if step is None else step * np.arange(log.size).reshape(log.shape))
    config = CONFIG.updated({"encoder.steps": 2, "encoder.batch": 4})
    embeddings = fine_tune(train_backbone(edges, config, SETTINGS), edges, SETTINGS).embeddings
    assert np.isfinite(embeddings.users @ embeddings.items.T).all()
    assert {embeddings.users.dtype, embeddings.items.dtype} == {np.dtype("f4")}
    np.testing.assert_array_equal(embeddings.users.any(axis=1), (log > 0).any(axis=1))
    assert not embeddings.items[~(log > 0).any(axis=0)].any()
