"""The list builder's shortcuts against scoring and sorting every item."""

from dataclasses import dataclass, replace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.events import Kind
from recsys.errors import InputError
from recsys.release.fold_in import FoldIn
from recsys.release.model import BASELINE, FAIR
from recsys.retrieval import batch
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.history import RecentLists
from recsys.retrieval.request import ListRequest, SimilarRequest
from tests.service.planted import planted_release

_PLANTED = planted_release(n_users=8, n_items=120, hidden=[4, 9], new=[100, 101, 102])
ATTRIBUTES = {
    "language": [("de", "en", "de|fr")[n % 3] for n in range(120)],
    "price": [None if n % 10 == 0 else n / 2 for n in range(120)],
}
RELEASE = replace(_PLANTED, catalogue=replace(_PLANTED.catalogue, attributes=ATTRIBUTES))
ITEMS = st.integers(0, 119)
NEW = {"hidden": False}

FILTERS = [
    ({}, lambda n: True),
    ({"language": "DE"}, lambda n: n % 3 != 1),
    ({"language": ["fr", "en"], "price": {"max": 20.5}}, lambda n: n % 3 and n % 10 and n <= 41),
    ({"price": {"min": 55}}, lambda n: n > 110),
    ({"price": ["3", 3.5]}, lambda n: n in (6, 7)),
]


def builder_with(edits=None, release=RELEASE):
    catalogue = LiveCatalogue(release)
    catalogue.apply(edits or {})
    return ListBuilder(catalogue)


def recent(**users):
    """Each event is (item, type), and perhaps a time."""

    def event(item, kind, time=100.0):
        return item, Kind[kind.upper()], time

    return RecentLists(
        {user: tuple(event(*one) for one in events) for user, events in users.items() if events}
    )


def listing(builder, user="u0", arm=BASELINE, events=(), **fields):
    return builder.recommend(user, arm, ListRequest(**fields), recent(**{user: events}))


def names(builder, rows):
    return [builder.catalogue.ids[row] for row in rows]


def ids(items):
    return [f"i{item}" for item in items]


def owned(user):
    index = RELEASE.users.index(user)
    return [] if index is None else RELEASE.history.item[3 * index : 3 * index + 3].tolist()


def scores_after(history, arm):
    model = RELEASE.arms[arm]
    if not history:
        return model.popular
    return model.items @ RELEASE.fold_in.vector(np.array(history), np.ones(len(history), "f4")) + model.bias


@settings(max_examples=400)
@given(
    user=st.sampled_from(["u0", "u1", "stranger"]),
    arm=st.sampled_from([BASELINE, FAIR]),
    k=st.sampled_from([1, 10, 64, 65, 200]),
    offset=st.sampled_from([0, 0, 2, 60]),
    exclude=st.sets(ITEMS, max_size=100),
    category=st.sampled_from([[], [], ["c0"], ["C1", "c2"], ["absent"]]),
    condition=st.just(FILTERS[0]) | st.sampled_from(FILTERS),
    candidates=st.none() | st.none() | st.lists(ITEMS, max_size=50),
    limit=st.sampled_from([None, None, 1, 3]),
    pin=st.lists(ITEMS, max_size=3, unique=True),
    hidden=st.dictionaries(ITEMS | st.just(4), st.booleans(), max_size=6),
    enrolled=st.sets(ITEMS, max_size=2),
    context=st.sets(ITEMS, max_size=1),
)
def test_any_list_equals_the_full_ranking(
    user, arm, k, offset, exclude, category, condition, candidates, limit, pin, hidden, enrolled, context
):
    history = sorted({*owned(user), *enrolled, *context})
    scores, supplier = scores_after(history, arm), RELEASE.catalogue.supplier
    offered = [n for n in range(120) if n not in {*history, *exclude} and not hidden.get(n, n in (4, 9))]
    pinned = [n for n in pin if n in offered]
    expected = list(pinned)
    for n in sorted(set(offered) - set(pinned), key=lambda n: (-scores[n], n)):
        if (
            (not category or f"c{n % 4}" in map(str.lower, category))
            and condition[1](n)
            and (candidates is None or n in candidates)
            and not (limit and supplier[n] and sum(supplier[m] == supplier[n] for m in expected) >= limit)
        ):
            expected.append(n)
    expected = expected[offset : offset + k]

    builder = builder_with({f"i{item}": {"hidden": value} for item, value in hidden.items()})
    fields = {
        "k": k,
        "offset": offset,
        "category": category,
        "filter": condition[0],
        "max_per_supplier": limit,
    }
    fields |= {"exclude": ids(exclude), "pin": ids(pin), "context": ids(context)}
    events = [(item, "enroll") for item in ids(enrolled)]
    for _ in ("computed", "cached"):
        found = listing(builder, user, arm, events, candidates=candidates and ids(candidates), **fields)
        assert (found.rows, found.pinned) == (expected, len(set(pinned) & set(expected)))
        assert found.scores == pytest.approx(scores[expected], abs=1e-5)
    unchanged = history == owned(user) and not context
    assert found.source == ("popular" if not history else "model" if unchanged else "fold_in")


@settings(max_examples=25)
@given(
    k=st.sampled_from([5, 64, 100]),
    condition=st.sampled_from(FILTERS),
    limit=st.sampled_from([None, 2]),
    edits=st.sampled_from([{}, {"i1": {"hidden": True}}, {"i4": NEW, "a": NEW | {"category": "c1"}}]),
    in_blocks=st.booleans(),
)
def test_a_batch_gives_each_user_the_list_and_scores_that_they_get_alone(
    k, condition, limit, edits, in_blocks
):
    feedback = recent(u2=[("i50", "enroll")], u3=[("unknown", "click")], zed=[("i7", "enroll")])
    request = ListRequest(k=k, filter=condition[0], max_per_supplier=limit, exclude=["i8"] if limit else [])
    user_ids = [*RELEASE.users.tolist(), "zed"]
    together = batch.Batch(builder_with(edits), FAIR, feedback, ["zed"], 200)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "_WORTH_TORCH", 1 if in_blocks else 100)
        rows, scores = together.lists(np.arange(len(user_ids)), request)
    for number, user_id in enumerate(user_ids):
        alone = builder_with(edits).recommend(user_id, FAIR, request, feedback)
        listed = rows[number][rows[number] >= 0]
        assert listed.tolist() == alone.rows
        assert scores[number, : len(listed)] == pytest.approx(alone.scores, abs=1e-5)
        assert together.scores(np.full(len(listed), number), listed) == pytest.approx(alone.scores, abs=1e-5)


@pytest.mark.parametrize("edits", [{}, {"a": NEW | {"category": "c1"}, "i20": {"hidden": True}}])
def test_users_folded_together_get_the_lists_that_they_get_alone(edits):
    events = {f"u{n}": [(f"i{40 + n}", "enroll")] for n in range(1, 12)}
    feedback = recent(**events, u0=[(item, "unenroll") for item in ids(owned("u0"))])
    together, request = builder_with(edits), ListRequest(k=60)
    together.fold(FAIR, feedback.users, feedback)
    together.scores = None  # No list needs more scores now.
    for user in feedback.users:
        found, alone = (
            one.recommend(user, FAIR, request, feedback) for one in (together, builder_with(edits))
        )
        assert (found.source, found.rows) == ("popular" if user == "u0" else "fold_in", alone.rows)
        assert found.scores == pytest.approx(alone.scores, abs=1e-5)


@dataclass(frozen=True)
class NewestItem(FoldIn):
    """Within a visit, a user is their newest item."""

    ordered = True

    def in_visit(self, last_time, at):
        return at is not None and at - last_time < 1800

    def vector(self, items, weights, times=None, at=None):
        if self.in_visit(times.max(), at):
            return self.items[items[times.argmax()]]
        return FoldIn(self.items).vector(items, weights)


def test_the_stored_list_holds_only_between_visits_and_events_keep_their_times():
    times = np.tile([1000.0, 3000.0, 2000.0], len(RELEASE.users))
    history = replace(RELEASE.history, time=times)
    release = replace(RELEASE, history=history, fold_in=NewestItem(RELEASE.fold_in.items))
    builder, items = builder_with(release=release), RELEASE.arms[FAIR].items

    def follows(item, **fields):
        found = listing(builder, "u0", FAIR, **fields)
        return found.source == "fold_in" and np.allclose(
            found.scores, items[found.rows] @ items[item], atol=1e-5
        )

    assert listing(builder, "u0", FAIR, at=9000).source == listing(builder, "u0", FAIR).source == "model"
    assert follows(owned("u0")[1], at=3100)
    assert listing(builder, "u0", FAIR, at=9000).source == "model"
    events = [("i1", "enroll", 8000), ("i2", "click", 7000)]
    assert follows(1, events=events, at=8001)
    assert not follows(1, events=events, at=20_000)
    assert follows(3, events=events, at=20_000, context=["i7", "i3"])
    rows, _ = batch.Batch(builder, FAIR, recent(), [], 3100).lists(np.arange(1), ListRequest())
    assert rows[0].tolist() == listing(builder, "u0", FAIR, at=3100).rows


def test_similar_items_are_those_that_the_same_people_took():
    # Users of taste 1 take i2 and i3 with it, though those vectors point elsewhere.
    baskets = [[1, 2, 3]] * 6 + [[1, 2, 9]] * 3 + [[3, 5, 13]] * 4
    history = replace(RELEASE.history, item=np.array(baskets, "i4").ravel())
    demand = np.where(RELEASE.demand, np.bincount(history.item, minlength=120).clip(1), 0)
    builder = builder_with(release=replace(RELEASE, history=history, demand=demand))
    rows, scores = builder.similar(1, SimilarRequest(k=200))
    assert rows[:2] == [2, 3]
    assert scores[:2] == pytest.approx([9 / 11, 6 / np.sqrt(9 * 10) * 6 / 8])
    assert ({row % 4 for row in rows[2:20]}, set(rows[-3:])) == ({1}, {100, 101, 102})
    assert (set(range(120)) - set(rows), sorted(scores, reverse=True)) == ({1, 4, 9}, scores.tolist())
    narrowed = builder.similar(1, SimilarRequest(k=100, category="c2", exclude=["i2"]))[0]
    assert narrowed == [row for row in rows if row % 4 == 2 and row != 2]


def test_taking_away_an_items_cause_lowers_its_score():
    events = [("i1", "enroll"), ("i2", "enroll")]
    found = listing(builder_with(), "u0", FAIR, events, k=200, pin=["i3"], explain=True)
    history, because = [*owned("u0"), 1, 2], dict(zip(found.rows, found.because, strict=True))
    assert (because.pop(3), {because.pop(row) for row in (100, 101, 102)}) == ("pinned", {"new"})
    for row, causes in because.items():
        without = {f"i{n}": scores_after([m for m in history if m != n], FAIR)[row] for n in history}
        lower = [
            item
            for item in sorted(without, key=without.get)
            if without[item] < found.scores[found.rows.index(row)] - 1e-5
        ]
        assert causes == (lower[:3] or "popular")
    assert (because[5][0], because[6][0]) == ("i1", "i2")
    assert set(listing(builder_with(), "stranger", explain=True).because) == {"popular"}


def test_an_item_is_in_each_of_its_categories_whatever_the_case():
    written = {"i1": "Art", "i2": "Art|Design", "i3": "design", "i5": "Law", "i6": "Food, Drink"}
    builder = builder_with({item: {"category": category} for item, category in written.items()})
    for asked, expected in [
        ("art", {1, 2}),
        ("Design", {2, 3}),
        (["Art", "Law"], {1, 2, 5}),
        ("Law, Design", {2, 3, 5}),
        ("food, drink", {6}),
    ]:
        assert set(listing(builder, "stranger", category=asked).rows) == expected


def test_an_edit_changes_what_a_filter_keeps_and_a_wrong_filter_is_named():
    builder = builder_with(
        {"i1": {"attributes.free": True}, "i2": {"attributes.free": 1, "attributes.price": None}}
    )
    assert listing(builder, "stranger", filter={"free": True}).rows == [1]
    assert set(listing(builder, "stranger", filter={"price": {"max": 1.5}}).rows) == {1, 3}
    with pytest.raises(InputError, match=r"'level'.* free, language, price"):
        listing(builder, filter={"level": "easy"})
    with pytest.raises(InputError, match=r"filter\.language: min and max need numbers"):
        listing(builder, filter={"language": {"min": 1}})


def test_a_stranger_gets_the_planted_taste_from_one_click_and_may_see_that_item_again():
    found = listing(builder_with(), "stranger", FAIR, [("i3", "click")])
    assert (found.source, {row % 4 for row in found.rows}) == ("fold_in", {3})
    assert 3 in listing(builder_with(), "stranger", FAIR, [("i3", "click")], k=30).rows


def test_unenrolling_brings_an_item_back_and_undoing_all_gives_the_popular_list():
    undone = [(item, "unenroll") for item in ids(owned("u0"))]
    assert owned("u0")[-1] in listing(builder_with(), k=30, events=undone[-1:]).rows
    found = listing(builder_with(), events=undone)
    assert (found.source, found.rows) == ("popular", listing(builder_with(), "stranger").rows)


def test_a_rollback_does_not_put_a_later_releases_edited_item_on_sale():
    builder = builder_with({"later": {"title": "Renamed"}, "created": NEW})
    served = names(builder, listing(builder, k=200).rows)
    assert {"later", "created"} & set(served) == {"created"}


def test_a_user_with_low_ratings_alone_gets_popular_items_but_not_those():
    release = replace(RELEASE, history=replace(RELEASE.history, weight=0 * RELEASE.history.weight))
    found = listing(builder_with(release=release), k=200)
    assert (found.source, set(range(120)) - set(found.rows)) == ("popular", {4, 9, *owned("u0")})


def test_a_short_catalogue_gives_short_lists():
    builder = builder_with(release=planted_release(n_users=1, n_items=12, hidden=[1, 2, 3, 5, 6, 7, 9, 10]))
    assert listing(builder).rows == [11]
    assert listing(builder, events=[("i11", "enroll")]).rows == []


def test_an_added_item_ranks_among_its_category_and_takes_its_suppliers_group():
    builder = builder_with(
        {"a": NEW | {"supplier": "newcomer", "category": "c1"}, "b": NEW | {"supplier": "big"}, "c": NEW}
    )
    assert [builder.catalogue.origins[item][1] for item in "abc"] == ["minority", "majority", "unknown"]
    assert "a" in names(builder, listing(builder, "u1", FAIR, k=28).rows)
    assert "a" not in names(builder, listing(builder, "u2", FAIR, k=28).rows)
    assert {row % 4 for row in builder.similar(120, SimilarRequest())[0]} == {1}
    found = listing(builder, "stranger", FAIR, [("a", "enroll")])
    assert (found.source, {row % 4 for row in found.rows}, 120 in found.rows) == ("fold_in", {1}, False)


def test_exclude_takes_commas_and_spaces_unless_they_are_part_of_an_id():
    builder = builder_with({"i1,i2": NEW})
    found = names(builder, listing(builder, "stranger", k=200, exclude=["i1,i2", "i3, i5,i6", "absent"]).rows)
    assert set(builder.catalogue.ids) - set(found) == {"i1,i2", "i3", "i5", "i6", "i4", "i9"}


@given(st.text())
def test_a_title_stays_text(title):
    catalogue = builder_with({"i0": {"title": f'%b"<script>{title}'}}).catalogue
    assert orjson.loads(catalogue.render([0], np.array([0.1], "f4"))) == {
        "item_id": "i0",
        "supplier": "big",
        "group": "majority",
        "title": f'%b"<script>{title}',
        "score": 0.1,
    }
