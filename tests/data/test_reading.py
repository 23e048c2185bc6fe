"""What events, ratings, feedback and the items file make of a dataset."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from recsys.data.events import Events, Kind, to_edges, union
from recsys.data.interactions import CLICK_WEIGHT
from recsys.data.settings import DataSettings
from recsys.data.summary import describe, fingerprint
from recsys.errors import InputError

ENROLLED, CLICKED, DISLIKED = (1.0, True), (pytest.approx(CLICK_WEIGHT), False), (0.0, True)
ITEMS = "item_id,supplier,hidden\na,Acme,\nb,Acme,no\nc,Bolt,TRUE\nd,,0\n"


def pairs(dataset):
    edges = dataset.edges
    columns = zip(edges.user, edges.item, edges.weight.tolist(), edges.taken.tolist(), strict=True)
    return {dataset.users[u] + dataset.catalogue.ids[i]: (weight, taken) for u, i, weight, taken in columns}


def on_sale(dataset):
    return "".join(np.array(dataset.catalogue.ids.tolist())[dataset.catalogue.on_sale])


def feedback(*events, prompted=None):
    columns = [*map(list, zip(*events, strict=True)), prompted or [False] * len(events)]
    return pa.table(columns, ["user_id", "item_id", "event", "timestamp", "prompted"])


def test_each_event_and_rating_has_its_meaning(read):
    dataset = read(
        "user,item,event,rating\nu,a,Purchase,\nu,b,click,0\nu,c,,\nu,d,rating,1\nu,e,enroll,4\nu,f,enroll,3.5\n"
        "u,g,enroll,\nu,g,unenroll,\nu,h,click,\nu,h,enroll,\n"
    )
    expected = {"ub": CLICKED, "ud": DISLIKED, "uf": DISLIKED} | dict.fromkeys(
        ["ua", "uc", "ue", "uh"], ENROLLED
    )
    assert pairs(dataset) == expected
    assert (dataset.counts["repeats of a pair, merged"], dataset.counts["pairs undone, dropped"]) == (2, 1)


def test_an_unknown_event_stops_the_job_until_it_is_mapped(read):
    log = "user,item,event,time\nu,a,enroll,1\nu,b,enroll,1\nu,a,refund,2\nv,a,Page View,2\n"
    with pytest.raises(InputError, match=r'line 4: "refund" in column "event" .* "Page View".* --event'):
        read(log)
    for mapping in (["refund=unenroll", "page_view=ignore"], {"Refund": "unenroll", "Page View": "ignore"}):
        dataset = read(log, event=mapping)
        assert (pairs(dataset), dataset.users.tolist()) == ({"ub": ENROLLED}, ["u"])
        assert dataset.counts["rows of ignored events, dropped"] == 1


def test_ratings_on_another_scale_need_a_threshold(read):
    for low, high in [(4, 9), (0, 1)]:
        log = f"user,item,rating\nu,a,{low}\nu,b,{high}\n"
        with pytest.raises(InputError, match="--min-rating"):
            read(log)
        assert pairs(read(log, min_rating=high)) == {"ua": DISLIKED, "ub": ENROLLED}
        assert pairs(read(log, rating_column="none")) == {"ua": ENROLLED, "ub": ENROLLED}
    with pytest.raises(InputError, match="nothing to learn from"):
        read("user,item,rating\nu,a,2\n")


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2), st.sampled_from(list(Kind)[:4]))), st.randoms()
)
def test_edges_equal_a_replay_of_the_events_in_time_order(events, chance):
    enrolled, disliked, clicked = {}, {}, {}
    for time, (*pair, kind) in enumerate(events):
        if kind == Kind.UNENROLL:
            enrolled.pop(tuple(pair), None)
        else:
            {Kind.ENROLL: enrolled, Kind.DISLIKE: disliked, Kind.CLICK: clicked}[kind][tuple(pair)] = time
    expected = {pair: (*CLICKED, time) for pair, time in clicked.items()}
    expected |= {pair: (*DISLIKED, time) for pair, time in disliked.items()}
    expected |= {pair: (*ENROLLED, time) for pair, time in enrolled.items() if time > disliked.get(pair, -1)}

    rows = np.array([(*event, time) for time, event in enumerate(events)], int).reshape(-1, 4)
    user, item, kind, time = rows[chance.sample(range(len(rows)), len(rows))].T
    edges, *_ = to_edges(Events(["u", "v"], ["a", "b", "c"], user, item, kind, time.astype(float)))
    columns = (edges.user, edges.item, edges.weight, edges.taken, edges.time)
    found = [((u, i), tuple(rest)) for u, i, *rest in zip(*(one.tolist() for one in columns), strict=True)]
    assert found == sorted(expected.items())


@given(st.sets(st.text("abc", max_size=3)), st.sets(st.text("abc", max_size=3)))
def test_a_union_of_ids_tells_where_each_went(first, second):
    merged, from_first, from_second = union(sorted(first), sorted(second))
    assert merged == sorted(first | second)
    assert [merged[at] for at in (*from_first, *from_second)] == sorted(first) + sorted(second)


def test_without_times_the_order_of_rows_decides_nothing(read):
    rows = ["u,a,enroll", "u,a,unenroll", "u,a,enroll", "u,b,unenroll", "u,b,enroll"]
    forward, backward = (read("\n".join(["user,item,event", *order])) for order in (rows, rows[::-1]))
    assert pairs(forward) == {"ua": ENROLLED}
    assert fingerprint(forward) == fingerprint(backward)


def test_the_services_copy_of_an_enrolment_does_not_undo_how_the_log_says_it_ended(read):
    rows = ["u,a,rating,1", "u,b,unenroll,", "u,c,enroll,", "u,c,unenroll,", "v,a,rating,1"]
    live = {
        "feedback": feedback(
            *((*pair, "enroll", 9e5 if pair == "va" else 60.0) for pair in ("ua", "ub", "uc", "va"))
        )
    }
    untimed = read("\n".join(["user,item,event,rating", *rows, "v,b,,"]), live=live)
    assert pairs(untimed) == {"ua": DISLIKED, "va": DISLIKED} | dict.fromkeys(["ub", "uc", "vb"], ENROLLED)
    timed = "\n".join(["user,item,event,rating,time", *(f"{row},5" for row in rows)])
    # The service's enrolments are newer than this whole log, so no row of it can have ended them.
    assert pairs(read(f"{timed}\nv,b,,,6", live=live)) == pairs(untimed) | {"va": ENROLLED}
    later = pairs(read(f"{timed}\nv,b,,,100", live=live))
    assert later == {"ua": DISLIKED} | dict.fromkeys(["uc", "va", "vb"], ENROLLED)


def test_dashes_are_ids_once_a_row_has_come_before_them(read):
    assert set(pairs(read("user,item,event\n,a,\n-,-,\nu,a,\n"))) == {"--", "ua"}


def test_feedback_is_newer_than_a_log_without_times_and_gives_it_none(read):
    logged = feedback(("u", "a", "unenroll", 5.0), (" t", "b", "click", 6.0), ("u", "d", "enroll", 7.0))
    dataset = read("user,item\nu,a\nu,b\n", ITEMS, live={"feedback": logged})
    assert pairs(dataset) == {" tb": CLICKED, "ub": ENROLLED, "ud": ENROLLED}
    assert dataset.edges.time is None
    assert on_sale(dataset) == "abd"


def test_a_click_on_a_served_list_marks_the_enrolment_that_the_log_brings(read):
    clicks = [(user, item, "click", 1.0) for user, item in ("ub", "va", ("gone", "b"))]
    live = {"feedback": feedback(*clicks, prompted=[True, False, True]), "forgotten": {"gone"}.__contains__}
    dataset = read("user,item\nu,a\nu,b\nv,a\nv,b\n", ITEMS, live=live)
    assert dataset.prompted.tolist() == [False, True, False, False]


def test_feedback_takes_its_place_in_a_log_with_times(read):
    logged = feedback(("u", "a", "unenroll", 5.0), ("u", "b", "unenroll", 5.0))
    dataset = read("user,item,time\nu,a,4\nu,b,6\nv,b,\n", live={"feedback": logged})
    assert pairs(dataset) == {"ub": ENROLLED, "vb": ENROLLED}
    assert dataset.edges.time.tolist() == [6, 4]


def test_a_forgotten_user_leaves_only_a_count(read):
    live = {"feedback": feedback(("gone", "b", "click", 1.0)), "forgotten": {"gone"}.__contains__}
    dataset = read("user,item\ngone,a\ngone,rare\nu,a\n", ITEMS, live=live)
    assert dataset.counts["events of forgotten users, dropped"] == 3
    assert fingerprint(dataset) == fingerprint(read("user,item\nu,a\n", ITEMS))
    assert "gone" not in describe(dataset)


def test_the_items_file_says_what_is_on_sale(read):
    dataset = read("user,item\nu,a\nu,c\nu,withdrawn\n", ITEMS + "a,Acme,\n")
    assert (on_sale(dataset), list(pairs(dataset))) == ("abd", ["ua", "uc", "uwithdrawn"])
    for phrase in ("in the log but not in the items file", "hidden items", "repeated rows"):
        assert [count for key, count in dataset.counts.items() if phrase in key] == [1]
    assert on_sale(read("user,item\nu,a\nu,c\n")) == "ac"


def test_changes_win_over_the_file_and_revive_nothing_by_accident(read):
    changes = {
        "a": {"hidden": True},
        "b": {"supplier": "Bolt", "title": "B"},
        "c": {"hidden": False},
        "n": {"supplier": "New", "hidden": False},
        "w": {"title": "Withdrawn since this edit"},
        "x": {"hidden": False},
    }
    dataset = read("user,item\nu,b\nu,w\nu,x\n", ITEMS, live={"item_changes": changes})
    assert on_sale(dataset) == "bcdnx"
    assert dataset.catalogue.supplier == ["Acme", "Bolt", "Bolt", "", "New", "", ""]
    assert dataset.catalogue.title[:2] == ["", "B"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (
            "item_id,title\na,A\n",
            'no supplier column among "item_id", "title". Name it with --supplier-column',
        ),
        ("id,provider,instructor\na,A,B\n", "could be the supplier column. Choose with --supplier-column"),
        (ITEMS + "a,Bolt,\n", r'line 6: "a" .* has another supplier value than at .*line 2'),
        (ITEMS + "e,Bolt,maybe\n", r'"maybe" in column "hidden" does not say whether the item is on sale'),
        (ITEMS + ",Bolt,\n", "line 6: .* is not an id"),
        ("item_id,supplier\n", "the items file has no rows"),
        ("item_id,supplier\nA,Acme\n", r"""none of the log's items \("a"\) is on sale among "A\""""),
    ],
)
def test_an_unusable_items_file_gets_one_message(read, items, message):
    with pytest.raises(InputError, match=message):
        read("user,item\nu,a\n", items)


def test_usual_names_in_the_items_file_and_like_suppliers(read, caplog):
    items = (
        "ID,Course,Provider Name,provider,Subject\na,Intro,x,Cafe\u0301,Art\nb,More,x,Café,\nc,Most,x,CAFÉ,\n"
    )
    catalogue = read("user,item\nu,a\n", items).catalogue
    assert (catalogue.supplier, catalogue.category) == (["Café", "Café", "CAFÉ"], ["Art", "", ""])
    assert '"CAFÉ", "Café" count as different suppliers' in caplog.text


def test_the_fingerprint_follows_everything_that_a_release_depends_on(read):
    log = "user,item,time,event\nu,a,1,enroll\nv,b,2,click\n"
    logs = [
        log.replace(*edit) for edit in [("", ""), ("v,", "w,"), (",b,", ",a,"), ("2", "3"), ("click", "")]
    ]
    items = [ITEMS.replace(*edit) for edit in [("Bolt", "Volt"), ("TRUE", "")]]
    datasets = [read(one, ITEMS) for one in logs] + [read(log, one) for one in items]
    assert len(set(map(fingerprint, datasets))) == 7


@pytest.mark.parametrize(
    "setting",
    [
        {"event": ["refund"]},
        {"event": ["a=b"]},
        {"tiers": "0.3,0.1"},
        {"tiers": [5]},
        {"timezone": "Mars"},
        {"encoding": "hex"},
    ],
)
def test_settings_are_checked_before_anything_is_read(setting):
    with pytest.raises(ValidationError):
        DataSettings(interactions="log.csv", **setting)


def test_attributes_are_numbers_truth_values_or_text(read):
    items = (
        "id;vendor;Price;zip;free;topic\n"
        'a;Ash;1.234,5;007;TRUE;["Art","Law"]\na;;;;;\nb;Fir;20;12;false;Art|Design\nc;Fir;n/a;;;\n'
    )
    edits = {"b": {"attributes.price": None, "attributes.level": 2}}
    names = ["price", "zip", "free", "topic"]
    catalogue = read("user,item\nu,a\n", items, attribute=names, live={"item_changes": edits}).catalogue
    assert catalogue.category == ["Art|Law", "Art|Design", ""]
    assert catalogue.attributes == {
        "price": [1234.5, None, None],
        "zip": ["007", "12", None],
        "free": [True, False, None],
        "topic": ["Art|Law", "Art|Design", None],
        "level": [None, 2, None],
    }
    with pytest.raises(InputError, match=r'no "colour" column among .* --attribute'):
        read("user,item\nu,a\n", items, attribute="colour")


def test_a_word_that_turns_an_attribute_into_text_is_named(read, caplog):
    items = "id,vendor,price\na,Ash,5\nb,Ash,6\nc,Fir,#REF!\n"
    assert read("user,item\nu,a\n", items, attribute="price").catalogue.attributes["price"][0] == "5"
    assert 'column "price" is text, not numbers, because of values such as "#REF!"' in caplog.text


def test_an_attribute_may_be_the_supplier_in_any_form_of_file(read):
    frame = pd.DataFrame({"item_id": ["a"], "supplier": ["Ash"], "price": [9]})
    for items in (frame.to_parquet(), frame.to_json(orient="records"), frame.to_csv()):
        catalogue = read("user,item\nu,a\n", items, attribute="supplier,price").catalogue
        assert (catalogue.supplier, catalogue.attributes) == (["Ash"], {"price": [9], "supplier": ["Ash"]})
