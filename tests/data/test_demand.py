import numpy as np
import pytest

from recsys.data.demand import choose_half_life, recent_demand
from tests.models.logs import edges_from


def test_recent_demand_matches_worked_values():
    log, time = [[1, 0, 0], [1, 0.3, -1]], [[1, 0, 0], [2, 4, 3]]
    assert recent_demand(edges_from(log), 0.25) == pytest.approx([2, 0.3, 0])
    decayed = np.array([1 / 8 + 1 / 4, 0.3, 0])
    assert recent_demand(edges_from(log, time), 0.25) == pytest.approx(decayed * 2.3 / decayed.sum())


def shop(drift):
    """4,000 users arrive one by one, and take an item near a favourite that moves by `drift` items."""
    user = np.arange(4000)
    item = (np.random.default_rng(0).geometric(0.1, 4000) + user * drift // 4000) % 200
    return edges_from(np.eye(200)[item], time=np.repeat(user[:, None], 200, axis=1))


def test_a_half_life_is_chosen_only_where_demand_moves():
    assert choose_half_life(shop(drift=0)) is None
    moving = shop(drift=120)
    assert recent_demand(moving, choose_half_life(moving)).argmax() > 110
    assert choose_half_life(edges_from(np.eye(300))) is None
