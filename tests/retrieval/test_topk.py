import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.device import choose_device
from recsys.errors import InputError
from recsys.retrieval import topk
from recsys.retrieval.backends import BoundedScreen, GpuScreen
from recsys.retrieval.topk import top_k
from tests.models.logs import edges_from


def by_sorting(scores, barred, k):
    scores = np.pad(np.where(barred, -np.inf, scores), ((0, 0), (0, k)), constant_values=-np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, order, 1)
    return np.where(np.isfinite(best), order, -1), best


def check_against_a_full_sort(seed, n_items, k):
    rng = np.random.default_rng(seed)
    # Small whole numbers: the products are exact, and ties are everywhere.
    users, items = (rng.integers(-3, 4, (n, 4)).astype("f4") for n in (7, n_items))
    bias, allowed = rng.integers(-2, 3, n_items).astype("f4"), rng.random(n_items) < 0.8
    log = rng.choice([0, 1, 0.3, -1], (7, n_items))
    log[0] = 1
    asked = rng.integers(7, size=9)
    found = top_k(users, items, k, exclude=edges_from(log), user_index=asked, bias=bias, allowed=allowed)
    expected = by_sorting((users @ items.T + bias)[asked], (np.abs(log[asked]) == 1) | ~allowed, k)
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_array_equal(found[1], expected[1])


@given(st.integers(0, 1000), st.sampled_from([1, 3, 50, 700, 2111]), st.sampled_from([1, 10, 64, 300]))
def test_lists_equal_a_full_stable_sort(seed, n_items, k):
    check_against_a_full_sort(seed, n_items, k)


@given(st.integers(0, 1000), st.sampled_from([1, 5, 40]))
def test_a_bias_alone_fills_lists_past_the_best_items_that_a_user_has(seed, k):
    rng = np.random.default_rng(seed)
    bias = rng.integers(20, size=200).astype("f4")
    log = rng.random((7, 200)) < 0.9 * (bias > 16)
    found = top_k(np.empty((7, 0), "f4"), np.empty((200, 0), "f4"), k, exclude=edges_from(log), bias=bias)
    np.testing.assert_array_equal(found, by_sorting(np.tile(bias, (7, 1)), log, k))


def test_blocks_do_not_change_the_lists(monkeypatch):
    monkeypatch.setattr(topk, "MAX_BLOCK_USERS", 2)
    check_against_a_full_sort(1, 900, 10)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("screen", [GpuScreen, lambda table, k, _: BoundedScreen(table, k)])
def test_the_other_screens_give_the_same_lists_on_any_cpu(screen, seed, monkeypatch):
    monkeypatch.setattr(topk, "screen_for", screen)
    check_against_a_full_sort(seed, 900, 10)


@pytest.mark.parametrize("likeness", [0, 30, 3000])
def test_bounds_in_bfloat16_lose_no_item_however_close_the_scores(likeness, monkeypatch):
    rng = np.random.default_rng(0)
    users, items = (rng.integers(-300, 300, (n, 8)).astype("f4") for n in (200, 3000))
    items += likeness
    log = rng.random((200, 3000)) < 0.05
    monkeypatch.setattr(topk, "screen_for", lambda table, k, _: BoundedScreen(table, k))
    found = top_k(users, items, 10, exclude=edges_from(log))
    np.testing.assert_array_equal(found, by_sorting(users @ items.T, log, 10))


def test_asking_for_a_gpu_that_is_not_there_names_the_remedy(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="--device auto or cpu"):
        choose_device("cuda")
