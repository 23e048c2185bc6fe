"""Trials on the planted release, where user `u6` and item `i6` have taste 6 % 4."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from recsys.release.model import BASELINE, FAIR
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import ListRequest
from recsys.retrieval.trials import Trials, _in_order, new_since
from tests.service.planted import planted_release

USERS = 400
RELEASE = planted_release(n_users=USERS, new=[101])
BACKLOG = planted_release(n_users=USERS, n_items=3200, new=range(200, 3200))
NEW = {"hidden": False, "category": "c1"}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def builder_of(release, edits=None):
    catalogue = LiveCatalogue(release)
    catalogue.apply(edits or {})
    return ListBuilder(catalogue)


def visit(builder, trials, lists, arm=BASELINE, user=None, **fields):
    """(user, item) for each list that gave its last place to a trial, as the service asks for them."""
    shown, request = [], ListRequest(**{"k": 1} | fields)
    for number in range(lists):
        if random.random() < trials.rate:
            user_id = user or f"u{number % USERS}"
            if (listing := builder.recommend(user_id, arm, request, trials=trials)).explored:
                shown.append((user_id, builder.catalogue.ids[listing.rows[-1]]))
    return shown


def items_of(shown):
    return Counter(item for _, item in shown)


def test_an_item_gets_the_stated_share_of_lists_from_the_users_who_score_it_highest():
    shown = visit(builder_of(RELEASE), Trials(0.02, 10_000), 20_000)
    assert len(shown) == pytest.approx(400, rel=0.2)
    scores = RELEASE.user_vectors[:USERS] @ RELEASE.arms[BASELINE].items[101]
    assert {user for user, _ in shown} <= {f"u{one}" for one in np.argsort(-scores)[: USERS // 9]}


def test_a_trial_ends_at_its_impressions_and_counts_those_of_other_workers():
    builder, trials = builder_of(RELEASE), Trials(0.1, 50)
    assert len(visit(builder, Trials(0.1, 50), 2000)) == 50
    trials.update({"i101": 30})
    first = visit(builder, trials, 100)
    trials.update({"i101": 31})
    assert len(first) > 1
    assert len(first + visit(builder, trials, 2000)) == 20


def test_every_arm_gives_the_same_trials():
    builder, shown = builder_of(BACKLOG), []
    for arm in (BASELINE, FAIR):
        random.seed(0)
        shown.append(set(visit(builder, Trials(0.1, 10_000), 400, arm)))
    assert len(shown[0]) > 20
    assert shown[0] == shown[1]


def test_an_arrival_goes_before_a_backlog_and_a_later_flood_does_not_stop_it():
    trials, arrival = Trials(0.1, 100), {"arrival": NEW | {"supplier": "big"}}
    visit(builder_of(BACKLOG), trials, 300)
    (first, count), *_ = items_of(visit(builder_of(BACKLOG, arrival), trials, 1200)).most_common()
    assert first == "arrival"
    assert count < 100
    flood = {f"bulk{n}": NEW | {"supplier": f"other{n}"} for n in range(2000)}
    assert items_of(visit(builder_of(BACKLOG, arrival | flood), trials, 4000))["arrival"] == 100 - count


def test_among_items_of_one_day_suppliers_take_turns_and_unseen_ones_go_first():
    edits = {"known": NEW | {"supplier": "s1"}} | {f"debut{n}": NEW | {"supplier": "Ash"} for n in range(5)}
    catalogue = builder_of(RELEASE, edits | {"off": {"hidden": True}}).catalogue
    order = [catalogue.ids[row] for row in _in_order(catalogue)]
    assert order == ["debut4", "debut3", "debut2", "known", "debut1", "debut0", "i101"]


def test_a_click_and_a_retrain_do_not_end_a_trial():
    clicked = planted_release(n_users=USERS, n_items=121)
    since = new_since(clicked.catalogue, clicked.demand, RELEASE, now := RELEASE.manifest.created + 9)
    assert {row: since[row] for row in np.flatnonzero(since)} == {101: RELEASE.manifest.created, 120: now}
    tonight = replace(clicked, new_since=since)
    np.testing.assert_array_equal(new_since(clicked.catalogue, clicked.demand, tonight, now + 9), since)
    assert set(items_of(visit(builder_of(tonight), Trials(0.1, 50), 1000))) == {"i101", "i120"}


def test_one_user_cannot_use_up_a_trial_and_strangers_take_part():
    assert len(visit(builder_of(RELEASE), Trials(1, 50), 100, user="crawler")) == 5


def test_an_item_that_its_own_score_lists_still_finishes():
    trials = Trials(0.1, 20)
    assert not visit(builder_of(RELEASE), trials, 400, k=100)
    assert trials.finished == {"i101"}


@pytest.mark.parametrize(
    "fields",
    [{"category": "c2"}, {"exclude": "i101"}, {"candidates": ["i1", "i2"]}, {"offset": 1}, {"pin": "i2"}],
)
def test_a_trial_obeys_the_request(fields):
    assert visit(builder_of(RELEASE), Trials(1, 50), 1, user="u2")
    assert not visit(builder_of(RELEASE), Trials(1, 50), 1, user="u2", **fields)
