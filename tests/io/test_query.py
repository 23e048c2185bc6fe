"""SQL over the user's files gives what the same rows give as a file, and does nothing but read."""

import socket
from datetime import UTC, datetime

import pandas as pd
import pytest

from recsys.data.reading import read_dataset
from recsys.data.settings import ReadSettings
from recsys.data.summary import fingerprint
from recsys.errors import InputError
from tests.io.samples import ITEMS, text, workbook

ORDERS = (
    "Orders\norder;customer;sku;status;total\n1;007;a;paid;9.5\n2;7;b;refunded;30\n2;7;c;;4\n3;8;b;paid;10\n"
)


def test_selecting_everything_changes_nothing(read):
    dataset = read(text(), ITEMS, query="SELECT * FROM interactions;", items_query="FROM Items")
    assert fingerprint(dataset) == fingerprint(read(text(), ITEMS))


def test_a_filter_compares_numbers_and_keeps_ids_as_text(read):
    sql = """SELECT customer, sku FROM interactions WHERE total > 5
             QUALIFY max(status) OVER (PARTITION BY "order") = 'paid'"""
    assert fingerprint(read(ORDERS, query=sql)) == fingerprint(read("user,item\n007,a\n8,b\n"))


def test_nested_fields_and_a_join_with_a_workbook(read):
    log = '{"user": {"id": "u1", "plan": "free"}, "sku": "a-s"}\n{"user": {"id": "u1"}, "sku": "b-m"}\n'
    items = workbook(items=[["item_id", "sku", "vendor"], ["a", "a-s", "Ash"], ["b", "b-m", "Fir"]])
    with pytest.raises(InputError, match=r'column "user" is an object .* use --query'):
        read(log, items)
    dataset = read(
        log, items, query="SELECT user.id AS user_id, item_id FROM interactions JOIN items USING (sku)"
    )
    assert fingerprint(dataset) == fingerprint(read("user,item\nu1,a\nu1,b\n", items))


def test_nested_ids_are_the_same_whatever_the_types_and_the_form(read, write):
    lines = write(
        "log.jsonl", '{"user": {"id": 7, "it\'s": null}, "item": "a"}\n{"user": {"id": "u1"}, "item": "[a"}\n'
    )
    cells = 'user,item,"a ""b"""\n"{""id"": 7}",a,{}\n"{""id"": ""u1""}",b,{x\n'
    for log, table in ((lines, "interactions"), (lines, f"'{lines}'"), (cells, "interactions")):
        assert read(log, query=f"SELECT user.id AS user_id, item FROM {table}").users.tolist() == ["7", "u1"]


def test_queries_alone_read_files_by_their_paths(write, faircda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("log.csv", "user_id,item_id\nu,a\nv,b\n")
    items = write("items.csv", "item_id,supplier\na,Ash\nb,Fir\n")
    queried = faircda("check", "--query", "FROM 'log.csv'", "--items-query", f"FROM read_csv('{items}')")
    assert queried.split()[-1] == faircda("check", "--interactions", "log.csv", "--items", items).split()[-1]


def test_a_query_over_a_frame_takes_the_zone_of_the_settings():
    sql = "SELECT *, '2026-01-01 12:00'::TIMESTAMPTZ AS timestamp FROM interactions"
    settings = ReadSettings(query=sql, timezone="Europe/Berlin")
    dataset = read_dataset(settings, pd.DataFrame({"user_id": [1], "item_id": [2]}))
    assert dataset.edges.time.tolist() == [datetime(2026, 1, 1, 11, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT who FROM interactions", '"who" not found'),
        ("FROM orders", "A query can read FROM interactions"),
        ("SELECT user_id FROM interactions", "no item column"),
        ("COPY (SELECT 1) TO 'out.csv'", "one SELECT statement"),
        ("SELECT 1; ATTACH 'out.db'", "one SELECT statement"),
        ("SET enable_external_access = true", "one SELECT statement"),
        ("FROM (FROM Enable_Logging(storage = 'file', storage_path = 'out'))", "is not allowed"),
        ("FROM query('SELECT 1')", "is not allowed"),
    ],
)
def test_a_bad_query_gets_one_message_and_writes_nothing(read, sql, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"(?s)^--query: .*{message}"):
        read(text(), query=sql)
    assert [one.name for one in tmp_path.iterdir()] == ["log.csv"]


def test_a_query_reaches_no_server(read):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/log.csv"
        for sql in (f"FROM '{url}'", f"FROM read_csv('{url}')"):
            with pytest.raises(InputError, match="--query: "):
                read(text(), query=sql)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
