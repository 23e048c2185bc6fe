"""The ranker's shortcuts against scoring and sorting every item."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.release.model import BASELINE, FAIR
from service.lists.live_catalogue import LiveCatalogue
from service.lists.ranker import Ranker, Wanted
from tests.service.feedback import fresh_after
from tests.service.planted import planted_release

RELEASE = planted_release(n_users=8, n_items=120, hidden=[4, 9], new=[100, 101, 102])
ITEMS = st.integers(0, 119)

NEW = {"hidden": False}


def ranker_with(edits=None, release=RELEASE):
    shelf = LiveCatalogue(release)
    shelf.apply(edits or {})
    return Ranker(shelf)


def listing(ranker, user="u0", arm=BASELINE, wanted=None, events=(), explore=False):
    rows = fresh_after([(user, *event) for event in events]).users.get(user)
    return ranker.recommend(user, arm, wanted or Wanted(10), rows, 0, explore)


def names(ranker, rows):
    return [ranker.shelf.ids[row] for row in rows]


def owned(user):
    index = RELEASE.users.index(user)
    return [] if index is None else RELEASE.history.item[3 * index : 3 * index + 3].tolist()


@settings(max_examples=300)
@given(
    user=st.sampled_from(["u0", "u1", "stranger"]),
    arm=st.sampled_from([BASELINE, FAIR]),
    k=st.sampled_from([1, 10, 64, 65, 200]),
    exclude=st.sets(ITEMS, max_size=100),
    category=st.sampled_from([None, "c0", "c1", "absent"]),
    hidden=st.dictionaries(ITEMS | st.just(4), st.booleans(), max_size=6),
    enrolled=st.sets(ITEMS, max_size=2),
)
def test_any_list_equals_the_full_ranking(user, arm, k, exclude, category, hidden, enrolled):
    history, model = sorted({*owned(user), *enrolled}), RELEASE.arms[arm]
    scores = model.popular
    if history:
        scores = (
            model.items @ RELEASE.fold_in.vector(np.array(history), np.ones(len(history), "f4")) + model.bias
        )
    eligible = [
        item
        for item in range(120)
        if item not in {*history, *exclude}
        and not hidden.get(item, item in (4, 9))
        and category in (None, f"c{item % 4}")
    ]
    expected = sorted(eligible, key=lambda item: (-scores[item], item))[:k]

    ranker = ranker_with({f"i{item}": {"hidden": value} for item, value in hidden.items()})
    wanted = Wanted(k, [f"i{item}" for item in exclude], category)
    found = listing(ranker, user, arm, wanted, [(f"i{item}", "enroll") for item in enrolled])
    assert found.rows == expected
    assert found.scores == pytest.approx(scores[expected], abs=1e-5)
    assert found.source == ("popular" if not history else "model" if history == owned(user) else "fold_in")


@pytest.mark.parametrize("edits", [{}, {"a": NEW | {"category": "c1"}, "i20": {"hidden": True}}])
@pytest.mark.parametrize("arm", [BASELINE, FAIR])
def test_users_folded_together_get_the_lists_that_they_get_alone(arm, edits, monkeypatch):
    events = [(f"u{n}", f"i{40 + n}", "enroll") for n in range(1, 12)]
    events[3:3] = [("u0", f"i{item}", "unenroll") for item in owned("u0")]
    users, together = fresh_after(events).users, ranker_with(edits)
    together.fold(arm, users, 0)
    monkeypatch.setattr(together, "fold", None)
    for user, rows in users.items():
        found, alone = (
            one.recommend(user, arm, Wanted(60), rows, 0, False) for one in (together, ranker_with(edits))
        )
        assert (found.source, found.rows) == ("popular" if user == "u0" else "fold_in", alone.rows)
        assert found.scores == pytest.approx(alone.scores, abs=1e-5)


@given(item=ITEMS, k=st.sampled_from([1, 10, 200]), category=st.sampled_from([None, "c2"]))
def test_similar_items_are_those_of_the_highest_cosine(item, k, category):
    vectors = RELEASE.arms[BASELINE].items.astype(float)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    order = np.argsort(-unit @ unit[item]).tolist()
    expected = [n for n in order if n not in (item, 4, 9, 10) and category in (None, f"c{n % 4}")]
    assert ranker_with().similar(item, Wanted(k, ["i10"], category))[0] == expected[:k]


def test_a_stranger_gets_the_planted_taste_from_one_click_and_may_see_that_item_again():
    found = listing(ranker_with(), "stranger", FAIR, events=[("i3", "click")])
    assert (found.source, {row % 4 for row in found.rows}) == ("fold_in", {3})
    assert 3 in listing(ranker_with(), "stranger", FAIR, Wanted(30), [("i3", "click")]).rows


def test_unenrolling_brings_an_item_back_and_undoing_all_gives_the_popular_list():
    undone = [(f"i{item}", "unenroll") for item in owned("u0")]
    assert owned("u0")[-1] in listing(ranker_with(), wanted=Wanted(30), events=undone[-1:]).rows
    found = listing(ranker_with(), events=undone)
    assert (found.source, found.rows) == ("popular", listing(ranker_with(), "stranger").rows)


def test_a_rollback_does_not_put_a_later_releases_edited_item_on_sale():
    ranker = ranker_with({"later": {"title": "Renamed"}, "created": NEW})
    served = names(ranker, listing(ranker, wanted=Wanted(200), explore=True).rows)
    assert {"later", "created"} & set(served) == {"created"}


def test_a_user_with_low_ratings_alone_gets_popular_items_but_not_those():
    release = replace(RELEASE, history=replace(RELEASE.history, weight=0 * RELEASE.history.weight))
    found = listing(ranker_with(release=release), wanted=Wanted(200))
    assert (found.source, set(range(120)) - set(found.rows)) == ("popular", {4, 9, *owned("u0")})


def test_a_short_catalogue_gives_short_lists():
    ranker = ranker_with(release=planted_release(n_users=1, n_items=12, hidden=[1, 2, 3, 5, 6, 7, 9, 10]))
    assert listing(ranker).rows == [11]
    assert listing(ranker, events=[("i11", "enroll")]).rows == []


def test_an_added_item_ranks_among_its_category_and_takes_its_suppliers_group():
    ranker = ranker_with(
        {"a": NEW | {"supplier": "newcomer", "category": "c1"}, "b": NEW | {"supplier": "big"}, "c": NEW}
    )
    assert [ranker.shelf.origins[item][1] for item in "abc"] == ["minority", "majority", "unknown"]
    assert "a" in names(ranker, listing(ranker, "u1", FAIR, Wanted(28)).rows)
    assert "a" not in names(ranker, listing(ranker, "u2", FAIR, Wanted(28)).rows)
    assert {row % 4 for row in ranker.similar(120, Wanted(10))[0]} == {1}
    found = listing(ranker, "stranger", FAIR, events=[("a", "enroll")])
    assert (found.source, {row % 4 for row in found.rows}, 120 in found.rows) == ("fold_in", {1}, False)


def test_exploration_gives_the_last_place_to_each_eligible_new_item_alike_in_both_arms():
    ranker = ranker_with({"added": NEW | {"category": "c2"}, "i102": {"hidden": True}})
    draws = {}
    for arm in (BASELINE, FAIR):
        random.seed(0)
        lists = [listing(ranker, "u3", arm, Wanted(5, ["i100"]), explore=True) for _ in range(200)]
        assert all(one.explored and one.rows[:4] == listing(ranker, "u3", arm).rows[:4] for one in lists)
        assert all(one.scores[-1] <= one.scores[-2] for one in lists)
        draws[arm] = Counter(names(ranker, [one.rows[-1] for one in lists]))
    assert draws[BASELINE] == draws[FAIR]
    assert draws[FAIR] == pytest.approx({"i101": 100, "added": 100}, abs=25)
    assert not listing(ranker, "u3", wanted=Wanted(5, category="c3"), explore=True).explored


def test_exclude_takes_commas_unless_they_are_part_of_an_id():
    ranker = ranker_with({"i1,i2": NEW})
    found = names(ranker, listing(ranker, "stranger", wanted=Wanted(200, ["i1,i2", "i3,i5", "absent"])).rows)
    assert set(ranker.shelf.ids) - set(found) == {"i1,i2", "i3", "i5", "i4", "i9"}


@given(st.text())
def test_a_title_stays_text(title):
    shelf = ranker_with({"i0": {"title": f'%b"<script>{title}'}}).shelf
    assert orjson.loads(shelf.render([0], np.array([0.1], "f4"))) == {
        "item_id": "i0",
        "supplier": "big",
        "group": "majority",
        "title": f'%b"<script>{title}',
        "score": 0.1,
    }
