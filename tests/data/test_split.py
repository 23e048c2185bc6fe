from dataclasses import replace

import numpy as np
import pytest

from recsys.data.split import split, split_by_time
from tests.models.logs import dataset_from, tastes


def pairs(dataset, edges):
    return {(dataset.users[u], dataset.catalogue.ids[i]) for u, i in zip(edges.user, edges.item, strict=True)}


def test_a_log_of_clicks_alone_holds_clicks_out():
    log = tastes(1000) * 0.3
    assert len(split(dataset_from(log), 0)[1]) / (log > 0).sum() == pytest.approx(0.1, abs=0.01)


def test_a_tenth_of_the_enrolments_is_held_out_and_clicks_and_low_ratings_stay():
    log = tastes(2000) * np.random.default_rng(1).choice([1, 0.3, -1], (2000, 120))
    dataset = dataset_from(log)
    train, validation = split(dataset, 0)
    assert len(validation) / (log == 1).sum() == pytest.approx(0.1, abs=0.01)
    assert (validation.weight == 1).all()
    assert (train.weight == 0).sum() == (log < 0).sum()
    assert not pairs(dataset, train) & pairs(dataset, validation)
    assert set(validation.user) <= set(train.positives().user)


@pytest.mark.parametrize("timed", [False, True])
def test_enrolments_that_served_lists_led_to_do_not_change_what_is_held_out(timed):
    rng = np.random.default_rng(1)
    log, time = tastes(600), rng.random((600, 120))
    served = (rng.random(log.shape) < 0.02) & (log == 0)
    before = dataset_from(log, time if timed else None)
    after = dataset_from(log + served, time + served if timed else None)
    after = replace(after, prompted=served[after.edges.user, after.edges.item])
    assert pairs(after, split(after, 0)[1]) == pairs(before, split(before, 0)[1])


def test_a_cut_that_served_enrolments_have_left_far_behind_gives_way_to_the_hash():
    rng = np.random.default_rng(1)
    log = tastes(600)
    served = (rng.random(log.shape) < 0.2) & (log == 0)
    dataset = dataset_from(log + served, rng.random(log.shape) + served)
    prompted = served[dataset.edges.user, dataset.edges.item]
    train, validation = split(replace(dataset, prompted=prompted), 0)
    assert train.contains(dataset.edges.user[prompted], dataset.edges.item[prompted]).all()
    assert len(validation) / log.sum() == pytest.approx(0.1, abs=0.02)


def test_a_log_that_is_nearly_all_prompted_still_holds_out_a_tenth():
    dataset = dataset_from(tastes(1000))
    dataset = replace(dataset, prompted=np.arange(len(dataset.edges)) > 50)
    assert len(split(dataset, 0)[1]) / len(dataset.edges) == pytest.approx(0.1, abs=0.01)


def test_the_newest_events_are_held_out():
    rng = np.random.default_rng(1)
    log = tastes(600) * rng.choice([1, 1, 1, 0.3, -1], (600, 120))
    train, validation = split(dataset_from(log, rng.random((600, 120))), 0)
    assert train.time.max() < validation.time.min()
    assert split_by_time(train, validation)
    assert validation.time.min() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("time", [np.zeros((400, 120)), np.arange(400)[:, None] + np.zeros(120)])
def test_timestamps_that_leave_no_returning_users_give_way_to_the_hash(time):
    timed, plain = dataset_from(tastes(), time), dataset_from(tastes())
    assert pairs(timed, split(timed, 0)[1]) == pairs(plain, split(plain, 0)[1])
    assert not split_by_time(*split(timed, 0))


@pytest.mark.parametrize("timed", [False, True])
def test_nothing_trained_on_yesterday_is_held_out_today(timed):
    rng = np.random.default_rng(1)
    log, time, order = tastes(500), rng.random((500, 120)), rng.permutation(500)
    yesterday = dataset_from((log * (time < 0.95))[:450], time[:450] if timed else None)
    today = dataset_from(log[order], time[order] if timed else None, users=[f"u{row}" for row in order])
    held = pairs(today, split(today, 0)[1])
    assert held & pairs(yesterday, split(yesterday, 0)[1])
    assert not held & pairs(yesterday, split(yesterday, 0)[0])


def test_seeds_hold_out_independent_tenths():
    dataset = dataset_from(tastes(2000))
    first, second = (pairs(dataset, split(dataset, seed)[1]) for seed in (0, 1))
    assert len(first & second) / len(first) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_users_with_one_edge_each_are_all_trained_on(seed):
    train, validation = split(dataset_from(np.eye(5)), seed)
    assert (len(train), len(validation)) == (5, 0)
