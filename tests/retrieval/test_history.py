"""A release carried on through newer feedback has the edges that training on all of it would give."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recsys.data.dataset import Dataset
from recsys.data.events import SAME_ENROLMENT, Events, Kind, to_edges
from recsys.release.model import History
from recsys.retrieval.history import UserHistory
from tests.service.feedback import fresh_after
from tests.service.planted import planted_release

RELEASE = planted_release(n_users=1, n_items=12)
ITEM_IDS = [f"{n:02}" for n in range(12)]
ENROLL, CLICK, DISLIKE, UNENROLL = list(Kind)[:4]
TIMES = st.sampled_from([10.0, 20.0, 30.0, 10.0 + SAME_ENROLMENT, 3.0 * SAME_ENROLMENT])


def events_of(kinds):
    return st.lists(st.tuples(st.integers(0, 1), st.sampled_from(kinds), TIMES), max_size=5)


def trained(log, feedback, timed):
    def events(rows, timed):
        item, kind, time = np.array(rows, float).reshape(-1, 3).T
        user = np.zeros(len(rows), np.int32)
        return Events(
            ["u0"], ITEM_IDS, user, item.astype(np.int32), kind.astype(np.int8), time if timed else None
        )

    logged = events([(5, ENROLL, 10), *log], timed)
    edges, mixed, _ = to_edges(logged.joined(events(feedback, True)) if feedback else logged)
    dataset = Dataset(RELEASE.users, RELEASE.catalogue, edges, {}, mixed=mixed)
    return UserHistory(replace(RELEASE, history=History.of(dataset)), 0)


def served(log, learnt, newer, timed):
    history = trained(log, learnt, timed)
    posted = [("u0", str(item), kind.name.lower(), None, time) for item, kind, time in newer]
    history.apply((int(item), kind, time) for item, kind, time in fresh_after(posted).untrained("u0"))
    return history


def edges(history):
    positives, taken = history.edges()
    columns = (column.tolist() for column in positives if column is not None)
    return sorted(zip(*columns, strict=True)), sorted(taken.tolist())


@settings(max_examples=500)
@given(events_of(list(Kind)[:4]), *[events_of([ENROLL, CLICK, UNENROLL])] * 2, st.booleans())
@example([(0, CLICK, 10), (0, ENROLL, 20)], [], [(0, UNENROLL, 30)], True)
@example([(0, DISLIKE, 10), (0, ENROLL, 20)], [], [(0, UNENROLL, 30)], True)
def test_serving_and_training_agree(log, learnt, newer, timed):
    assert edges(served(log, learnt, newer, timed)) == edges(trained(log, learnt + newer, timed))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("logged", "posted", "positive"), [(DISLIKE, UNENROLL, False), (UNENROLL, ENROLL, True)]
)
def test_a_course_that_was_rated_low_or_taken_again_is_not_offered(logged, posted, positive, timed):
    log, feedback = [(0, logged, 10)], [(0, posted, 20)]
    for history in (served(log, [], feedback, timed), trained(log, feedback, timed)):
        positives, taken = history.edges()
        assert (0 in taken, 0 in positives.rows) == (True, positive)
