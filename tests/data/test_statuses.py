"""A column that can change what a row means is used, or stops the job."""

from itertools import compress

import pytest

from recsys.errors import InputError

LOG = "user,item\nu,a\nu,b\nu,c\n"


def positives(dataset):
    edges = dataset.edges
    pairs = zip(edges.user[edges.weight > 0], edges.item[edges.weight > 0], strict=True)
    return [dataset.users[user] + dataset.catalogue.ids[item] for user, item in pairs]


def on_sale(dataset):
    return "".join(compress(dataset.catalogue.ids.tolist(), dataset.catalogue.on_sale))


def items_with(heading, values):
    return f"item_id,supplier,{heading}\n" + "".join(map("{},Ash,{}\n".format, "abc", values))


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("status", "x-done", "x-gone"),
        ("Payment Status", "paid", ""),
        ("orderstatus", "1", "2"),
        ("workflow_state", "active", "rejected"),
        ("isActive", "true", "false"),
        ("is_refunded", "0", "1"),
        ("cancelled_at", "", "2026-03-01"),
        ("timeunenrolled", "0", "1700000000"),
        ("transaction_type", "sale", "credit"),
        ("reaction", "up", "down"),
        ("liked", "1", "-1"),
        ("product_rating", "5", "1"),
        ("score", "5", "1"),
        ("units_sold", "2", "0"),
        ("Amount", "$20.00", "-$20.00"),
        ("total", "20.00", "20.00-"),
    ],
)
def test_a_log_column_whose_values_differ_stops_the_job(read, heading, first, second):
    log = f"user,item,type,{heading}\nu,a,purchase,{first}\nv,b,purchase,{second}\n"
    with pytest.raises(InputError, match=f'line .: .* in column "{heading}" .*--ignore-column "{heading}"'):
        read(log)
    assert positives(read(log, ignore_column=[heading])) == ["ua", "vb"]
    assert positives(read(log.replace(f",{second}\n", f",{first}\n"))) == ["ua", "vb"]


def test_other_columns_do_not_stop_the_job(read):
    log = "user,item,device_type,estate,interactive,status_updated_at,price,event_id\n"
    assert len(read(log + "u,a,tv,x,1,2026-01-01,0,1\nv,b,pc,y,0,2026-01-02,9,2\n").edges) == 2


def test_a_status_is_used_once_its_values_have_meanings(read):
    log = "user,item,type,Status\nu,a,purchase,Paid\nu,b,purchase,refunded\nu,c,click,\nu,d,click,failed\n"
    meanings = ["paid=enroll", "refunded=unenroll", "failed=ignore"]
    assert positives(read(log, event=meanings)) == ["ua", "uc"]
    assert positives(read(log, event=meanings, event_column="Status", query="FROM interactions LIMIT 2")) == [
        "ua"
    ]
    assert len(read(log, event_column="none").edges) == 4


def test_a_blank_status_has_no_meaning_until_it_is_given_one(read):
    log, meanings = "user,item,status\nu,a,paid\nv,a,refunded\nv,b,\n", ["paid=enroll", "refunded=unenroll"]
    for column in (None, "status"):
        with pytest.raises(InputError, match=r'line 4: "" in column "status" .* --event "status:"='):
            read(log, event=meanings, event_column=column)
        assert positives(read(log, event=[*meanings, "status:=ignore"], event_column=column)) == ["ua"]


def test_a_flags_values_mean_something_only_with_their_column(read):
    log = "user,item,active,refunded\nu,a,1,0\nu,b,0,0\nu,c,1,1\n"
    with pytest.raises(InputError, match='--event "active:1"=MEANING'):
        read(log, event=["1=enroll", "0=ignore"])
    assert positives(
        read(log, event="active:1=enroll,active:0=ignore,refunded:0=enroll,refunded:1=ignore")
    ) == ["ua"]


def test_minus_one_is_not_one(read):
    assert positives(read("user,item,event\nu,a,1\nu,b,-1\n", event=["1=enroll", "-1=dislike"])) == ["ua"]


def test_a_negative_quantity_is_a_return(read):
    log = "user,item,Qty,day,event\nu,a,2,1,\nu,a,-2,2,\nu,b,1,1,\nv,a,-1,1,\nv,b,0,1,\nv,c,0,1,click\n"
    assert positives(read(log)) == ["ub", "vc"]
    assert len(positives(read(log, quantity_column="none"))) == 5


def test_a_row_from_the_future_is_named_and_outlives_nothing(read, caplog):
    log = "user,item,event,date\nu,a,enroll,2962-03-01\nu,a,unenroll,2026-03-05\nv,a,enroll,2026-03-01\n"
    assert positives(read(log)) == ["va"]
    assert 'line 2: "2962-03-01" in column "date" is in the future' in caplog.text
    assert positives(read(log.replace("2026", "2961"))) == ["ua", "va"]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("visible", ["1", "0", "1"]),
        ("IsActive", ["TRUE", "false", "yes"]),
        ("In stock?", ["1", "0", "1"]),
        ("deleted_flag", ["", "x", "no"]),
        ("Status", ["active", "Archived", "publish"]),
        ("availability", ["in_stock", "out of stock", "InStock"]),
    ],
)
def test_a_flag_or_status_takes_items_off_sale(read, heading, values):
    items = items_with(heading, values)
    assert on_sale(read(LOG, items)) == on_sale(read(LOG, items, hidden_column=heading)) == "ac"
    assert on_sale(read(LOG, items, hidden_column="none")) == "abc"


def test_a_named_column_hides_unless_its_name_says_that_it_shows(read):
    for heading, expected in {"gone": "b", "not_visible": "b", "show_in_shop": "ac"}.items():
        assert on_sale(read(LOG, items_with(heading, "101"), hidden_column=heading)) == expected


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("status", ["active", "recalled", "active"]),
        ("status", ["1", "0", "1"]),
        ("published", ["1", "", "1"]),
        ("not_visible", ["1", "0", "1"]),
        ("deleted_at", ["", "2026-03-01", ""]),
        ("stock", ["4", "0", "1"]),
    ],
)
def test_an_unclear_column_of_the_items_stops_the_job(read, heading, values):
    with pytest.raises(InputError, match=f'in column "{heading}" .*--items-query.*--ignore-column'):
        read(LOG, items_with(heading, values))
    assert on_sale(read(LOG, items_with(heading, values), ignore_column=heading)) == "abc"


def test_other_columns_of_the_items_do_not_stop_the_job(read):
    for heading in ("published_year", "stock", "rating", "publisher_code"):
        assert on_sale(read(LOG, items_with(heading, [1999, 2005, 2020]))) == "abc"


def test_the_blank_cells_of_a_products_variants_agree_with_any_value(read):
    items = "Handle,Title,Vendor,Status\na,,,\na,Tee,Ash,active\na,,,\nb,Mug,Fir,draft\nb,,Fir,\n"
    dataset = read("user,item\nu,a\n", items)
    assert (dataset.catalogue.title, dataset.catalogue.supplier) == (["Tee", "Mug"], ["Ash", "Fir"])
    assert on_sale(dataset) == "a"


def test_an_item_of_several_suppliers_counts_for_the_largest(read, caplog):
    items = 'item_id,teacher\na,"Big, Ash"\nb,"Yew,Big"\nc,Big\n'
    with pytest.raises(InputError, match=r'"Big, Ash", "Yew,Big" count as unrelated .* --supplier-separator'):
        read(LOG, items)
    assert read(LOG, items, supplier_separator=",").catalogue.supplier == ["Big"] * 3
    assert read(LOG, items, supplier_separator="none").catalogue.supplier == ["Big, Ash", "Yew,Big", "Big"]
    read(LOG, 'item_id,vendor\na,"Ash, Inc."\nb,"Fir, Inc."\n')
    assert "unrelated" not in caplog.text
    read(LOG, "item_id,vendor\na,Big\nb,Big and Tall\n" + "".join(f"{n},s{n}\n" for n in range(50)))
    assert "unrelated" not in caplog.text
    read(LOG, "item_id,vendor\na,Big & Ash\nb,Big & Fir\n")
    assert "unrelated" in caplog.text
