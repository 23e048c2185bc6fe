import numpy as np
import pytest

from recsys.metrics.next_event import NextEvents
from tests.models.logs import dataset_from


def test_each_held_out_moment_sees_all_that_came_before_it_and_nothing_else():
    log = [[1, -1, 1, 1, 1], [0, 0, 1, 0, 1]]
    dataset = dataset_from(log, [[0, 10, 5000, 5000, 5060], [0, 0, 6000, 0, 9000]])
    train = dataset.edges.where(dataset.edges.time < 5000)
    requests = NextEvents.of(dataset, train, 10, 0)

    def rows(edges):
        return [edges.item[edges.user == row].tolist() for row in range(len(requests))]

    assert rows(requests.history) == [[0, 1], [0, 1, 2, 3], [], [2]]
    assert rows(requests.wanted) == [[2, 3], [4], [2], [4]]
    assert requests.in_visit.tolist() == [False, True, False, False]
    assert requests.recalls(np.array([[3], [4], [0], [-1]]), new_item=np.arange(5) == 3) == {
        "all": (0.4, 5),
        "start_of_visit": (0.25, 4),
        "new_users": (0, 2),
        "new_items": (1, 1),
    }


def test_oversampled_starts_of_visits_keep_their_true_weight():
    dataset = dataset_from(np.ones((50, 10)), np.arange(10) + np.zeros((50, 1)))
    requests = NextEvents.of(dataset, dataset.edges.where(np.zeros(500, bool)), 40, 0)
    assert len(requests) == 80
    assert np.average(requests.in_visit, weights=requests.weight) == pytest.approx(0.9)
