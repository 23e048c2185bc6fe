"""Every ordinary form of a file gives the dataset of the clean one, and a broken one names its cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import threading
import zipfile
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.summary import fingerprint
from recsys.errors import InputError
from recsys.io.columns import Column
from recsys.io.settings import TableSettings
from recsys.io.tables import read_table
from tests.io.samples import HEADER, ITEMS, ROWS, text, workbook, zipped


def records():
    return [dict(zip(HEADER, [7 if user == "7" else user, *rest], strict=True)) for user, *rest in ROWS]


def dated(rows):
    return [[u, i, datetime.fromtimestamp(t, UTC).replace(tzinfo=None), r] for u, i, t, r in rows]


FORMS = {
    "byte-order mark": lambda: "\ufeff" + text(),
    "semicolons": lambda: text(delimiter=";"),
    "decimal commas": lambda: text(delimiter=";").replace(".5", ",5"),
    "tabs": lambda: text(delimiter="\t"),
    "bars": lambda: text(delimiter="|"),
    "spaces": lambda: text(delimiter=" "),
    "space after comma": lambda: text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "padded cells": lambda: text([[f" {u} ", f"{i} ", t, r] for u, i, t, r in ROWS]),
    "crlf": lambda: text(lineterminator="\r\n"),
    "cr": lambda: text(lineterminator="\r"),
    "no last newline": lambda: text().rstrip(),
    "blank rows": lambda: text().replace("\n", "\n\n,,,\n  \n"),
    "title": lambda: "Enrolments by user and course\n\n" + text(),
    "padded title": lambda: "sep=;\nUser;;;\n;;;\n" + text(delimiter=";"),
    "rule under the header": lambda: text([["-" * len(name) for name in HEADER], *ROWS]),
    "trailing separator": lambda: text([[*row, ""] for row in ROWS]),
    "total row": lambda: text([*ROWS, ["Total", "", "", 18.5]]),
    "joined with cat": lambda: text(ROWS[:2]) + "\ufeff" + text(ROWS[2:]),
    "other names": lambda: text(header=["UserID", "Course Id", "enrolled_at", "Stars"]),
    "other order": lambda: text([row[::-1] for row in ROWS[::-1]], HEADER[::-1]),
    "notes with line breaks": lambda: text([[*row, 'a "b"\nc'] for row in ROWS], [*HEADER, "note"]),
    "long headings": lambda: text(
        [[*[""] * 600, *row] for row in ROWS], [*(f"{n} {'why ' * 50}" for n in range(600)), *HEADER]
    ),
    "psql": lambda: text([["-" * 9 + "+-----"], *ROWS, ["(5 rows)"], []], delimiter="|").replace("|", " | "),
    "psql unaligned": lambda: text([*ROWS, ["(5 rows)"]], delimiter="|"),
    "a box of rules": lambda: "+---+\n{}\n+---+\n{}+---+\n".format(
        *text([["", *row, ""] for row in ROWS], ["", *HEADER, ""], delimiter="|").split("\n", 1)
    ),
    "pandas index": lambda: pd.DataFrame(ROWS, columns=HEADER).to_csv(),
    "utf-16": lambda: text(delimiter="\t").encode("utf-16"),
    "gzip": lambda: gzip.compress(text().encode()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "zstd": lambda: pa.compress(text().encode(), "zstd", asbytes=True),
    "zip": lambda: zipped({"a.csv": text(ROWS[:2]), "b.csv": text(ROWS[2:]), "__MACOSX/._a.csv": "\0"}),
    "json lines": lambda: "\n".join(map(json.dumps, records())) + "\n\n",
    "json lines of one type": lambda: pd.DataFrame(ROWS, columns=HEADER).to_json(
        orient="records", lines=True
    ),
    "json array": lambda: json.dumps(records(), indent=2),
    "parquet": lambda: pd.DataFrame(dated(ROWS), columns=HEADER).astype({"item_id": "category"}).to_parquet(),
    "workbook": lambda: workbook(notes=[["read me"]], log=[["Report"], [], HEADER, *dated(ROWS)]),
}


def test_ids_are_text(read):
    dataset = read(text(), ITEMS)
    assert dataset.users.tolist() == ["007", "7", "José"]
    assert dataset.catalogue.ids.tolist() == ["NA", "c,3", "null"]
    assert dataset.edges.user.tolist() == [0, 0, 1, 1, 2]
    assert dataset.edges.item.tolist() == [0, 1, 0, 2, 1]
    assert dataset.edges.weight.tolist() == [1, 0, 0, 1, 1]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_files_dataset(read, form):
    assert fingerprint(read(FORMS[form](), ITEMS)) == fingerprint(read(text(), ITEMS))


def test_a_folder_or_glob_of_daily_files_in_mixed_forms(read, write, tmp_path):
    write("log/2026/day1.csv.gz", gzip.compress(text(dated(ROWS[:2])).encode()))
    write("log/2026/day2.jsonl", json.dumps(records()[2]))
    write("log/2026/day3.parquet", pd.DataFrame(ROWS[3:], columns=["userId", *HEADER[1:]]).to_parquet())
    for name, content in {"day4.csv": text([]), "day5.csv": "", "_SUCCESS": "", "notes.md": "hello"}.items():
        write(f"log/2026/{name}", content)
    items = write("log/courses.csv", ITEMS)
    clean = fingerprint(read(text(), ITEMS))
    assert fingerprint(read(tmp_path / "log", items)) == clean
    assert fingerprint(read(tmp_path / "log/*/day*", items)) == clean


def test_named_columns_and_a_file_without_a_header(read):
    clean = fingerprint(read(text(), ITEMS))
    named = {"user_column": "who", "item_column": "what", "timestamp_column": "when", "supplier_column": "by"}
    renamed = text(header=["Who", "what", "when", "rating"]), ITEMS.replace("item_id,supplier", "what,by")
    assert fingerprint(read(*renamed, **named)) == clean
    assert fingerprint(read(text(header=None), ITEMS, columns=",".join(HEADER))) == clean


def test_whole_number_ids_survive_being_stored_as_floats(read):
    frame = pd.DataFrame({"user_id": [1, 20, None, 30_000_000_000, 4], "item_id": list("abcde")})
    for content in (frame.to_csv(index=False), frame.to_parquet(), frame.to_json(orient="records")):
        dataset = read(content)
        assert dataset.users.tolist() == ["1", "20", "30000000000", "4"]
        assert dataset.counts["rows without a user or an item, dropped"] == 1
    assert read("user,item\n7,a\n7.0,a\n07,a\n1e3,a\n").users.tolist() == ["07", "1e3", "7", "7.0"]


def test_a_linked_day_with_float_ids_joins_the_others(read, write, tmp_path):
    write("log/day1.csv", "user,item\n1,a\n2,a\n")
    write("elsewhere/day2.csv", "user,item\n1.0,b\n2.0,b\n3.0,b\n,b\n")
    (tmp_path / "log/more").symlink_to(tmp_path / "elsewhere")
    dataset = read(tmp_path / "log")
    assert (dataset.users.tolist(), dataset.edges.user.tolist()) == (["1", "2", "3"], [0, 0, 1, 1, 2])


def test_json_ids_are_exact(read):
    lines = '{"user": 1, "item": null}\n{"user": %d, "item": "2026-03-14"}\n'
    for user in (2**53 + 1, 2**70 + 1):
        dataset = read(lines % user)
        assert (dataset.users.tolist(), dataset.catalogue.ids.tolist()) == ([str(user)], ["2026-03-14"])


def test_every_skipped_line_is_counted(read):
    counts = read("A report\n" + text(ROWS[:2]) + "\n" + text(ROWS[2:]) + ",NA,,\n").counts
    assert counts["rows read"] == 6
    assert [count for phrase, count in counts.items() if "skipped" in phrase or "dropped" in phrase] == [
        1
    ] * 4


def test_dashes_under_the_header_are_no_row_and_further_down_are_one(write):
    table = read_table(write("t.csv", "age,town\n-,\n30,Oslo\n-,\n"), [Column("age")], others=True)
    assert table.text("age").to_pylist() == ["30", "-"]
    assert table.counts == {"rows of dashes under the header, skipped": 1}


BROKEN = [
    ("", "log.csv: the file is empty"),
    ("user_id,item_id\n\n", "log.csv: the log has no rows"),
    (
        "A report\nwho,course,day\na,b,1\n",
        'no user column among "who", "course", "day". Name it with --user-column',
    ),
    ("1,2\n3,4\n", "--columns if the file has no header"),
    ("learner_id,customer_id,item\na,b,c\n", '"learner_id", "customer_id" could be the user column. Choose'),
    ("user,item,item\na,b,c\n", "Rename all but one"),
    ("user,item\na,b\n\nc,d,e\n", "log.csv, line 4: 3 fields, and the header has 2"),
    ("user,item,day\na,b,1\nc,d", "line 3: 2 fields"),
    ('user,item,note\na,b,"open\nc,d,e\nf,g,h\n', "line 2: a quote does not close"),
    ('user,item,note\na,b,"open\nc,d,"e"\nf,g,h\n', "line 2: a quote does not close"),
    ("user,item\n\na,b\n1.23457E+11,b\n", 'line 4: "1.23457E+11" in column "user" is an id that lost digits'),
    ("user,item\n" + "x" * 257 + ",b\n", "limit of 256"),
    ('user,item\na,"b\nc,d\ne,f"\n', "runs over several lines"),
    ("user,item\n,b\n", "every row lacks a user or an item"),
    (gzip.compress(text().encode())[:-9], "log.csv: cannot be read"),
    (b"PAR1 and no more", "not a readable Parquet file"),
    (b"PK\x03\x04 and no more", "cannot be read"),
    (b"\xd0\xcf\x11\xe0 and no more", "not a readable workbook"),
    ('{"user": "a", "item": "b"}\n{"user": "c"\n', "not valid JSON"),
    ('{"user": "a", "item": "b"}\n[1]\n', "is not a JSON object"),
    ("user,item" + ",x" * 2_000 + "\n", "the limit is 2,000"),
    ("".join(f'{{"user": "a", "item": "b", "{n}": 1}}\n' for n in range(2_000)), "too many columns"),
    ('user,item\na, "' + "x" * 200_000 + '"\n', "line 2: a quote does not close, or a value has more than"),
]


@pytest.mark.parametrize(("content", "message"), BROKEN, ids=[message for _, message in BROKEN])
def test_a_broken_file_gets_one_message(read, content, message):
    with pytest.raises(InputError) as caught:
        read(content)
    assert message in str(caught.value)


def test_a_missing_file(read, tmp_path):
    for path, message in [("absent.csv", "no such file"), ("*.absent", "matches no table file")]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / path)


LEGACY = {
    "cp1252": "José",
    "cp1250": "Łukasz",
    "cp1251": "Иван",
    "gbk": "学生",
    "cp932": "山田",
    "euc_kr": "민수",
}


@pytest.mark.parametrize("rows", [0, 30_000])
@pytest.mark.parametrize(("encoding", "user"), LEGACY.items())
def test_a_legacy_encoding_is_named_and_never_guessed(read, encoding, user, rows):
    log = ("item,user\n" + "NA,ann\n" * rows + f"NA,{user}").encode(encoding)
    with pytest.raises(InputError, match=rf"log.csv, line {rows + 2:,}: not utf-8 text.*--encoding"):
        read(log)
    for items in (ITEMS.encode(), ITEMS.encode("utf-8-sig"), ITEMS.encode("utf-16")):
        dataset = read(log, items, encoding=encoding)
        assert user in dataset.users.tolist()
        assert dataset.catalogue.supplier == ["Acme", "École Müller", "Acme"]


def test_the_items_file_has_an_encoding_of_its_own(read):
    with pytest.raises(InputError, match=r"items.csv, line 4: not utf-8 text.*--items-encoding cp1252"):
        read(text().encode("cp1252"), ITEMS.encode("cp1252"), encoding="cp1252")
    dataset = read(text(), ITEMS.encode("cp1252"), items_encoding="cp1252")
    assert fingerprint(dataset) == fingerprint(read(text(), ITEMS))


def test_partition_folders_are_columns(read, write, tmp_path):
    write("log/event=enroll/year=2026/month=3/day=4/a.csv", "user,item\nu,a\n\nv,a\nuser,item\n")
    write("log/event=unenroll/year=2026/month=3/day=15/a.csv", "user,item\nu,a\n")
    write("log/event=click/item=b%2F1/day=2026-01-01/a.csv", "user,time\nw,2026-03-06\n")
    flat = read(
        "user,item,event,day\nu,a,enroll,2026-03-04\nv,a,enroll,2026-03-04\nu,a,unenroll,2026-03-15\n"
        "w,b/1,click,2026-03-06\n"
    )
    for path in ("log", "log/**/*.csv"):
        assert fingerprint(read(tmp_path / path)) == fingerprint(flat)
    assert read(tmp_path / "log/event=unenroll").users.tolist() == ["u"]


def test_a_status_in_a_folders_name_is_checked(read):
    log = zipped({"status=paid/a.csv": "user,item\nu,a\n", "status=refunded/a.csv": "user,item\nv,a\n"})
    with pytest.raises(InputError, match='"paid" in column "status" has no known meaning'):
        read(log)


@pytest.mark.parametrize("mark", ["_delta_log/0.json", ".hoodie/1.commit", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_its_removed_files_is_refused(read, write, tmp_path, mark):
    files = {mark: "{}", "data/part-0.csv": text()}
    for name, content in files.items():
        write(f"table/{name}", content)
    for log in (tmp_path / "table", tmp_path / "table/data/*.csv", zipped(files)):
        with pytest.raises(InputError, match=f"{mark.split('/')[0]}.* still hold deleted rows"):
            read(log)


def test_utf_16_without_a_mark_is_named_too(read):
    log = "user,item\nann,a\n".encode("utf-16-le")
    with pytest.raises(InputError, match="--encoding utf-16"):
        read(log)
    assert read(log, encoding="utf-16-le").users.tolist() == ["ann"]


def test_one_broken_byte_does_not_change_how_the_rest_is_read(read):
    with pytest.raises(InputError, match="line 7: not utf-8 text"):
        read(text().encode() + b"Zo\xeb,NA,1,5\n")


def test_two_fitting_sheets_need_a_choice(read):
    book = workbook(march=[HEADER, *ROWS[:2]], april=[HEADER, *ROWS[2:]])
    with pytest.raises(InputError, match=r'"march", "april" would fit. Choose with --sheet'):
        read(book)
    assert len(read(book, sheet="april").edges) == 3


def test_merged_cells_and_failed_lookups_in_a_workbook(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["item_id", "supplier"], [1, "Acme"], [2, None], [3, "#N/A"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(file)
    assert read("user,item\nu,1\n", file.getvalue()).catalogue.supplier == ["Acme", "Acme", ""]
    with pytest.raises(InputError, match=r'sheet "log", row 2: "#DIV/0!" in column "rating"'):
        read(workbook(log=[["user", "item", "rating"], ["u", "a", "#DIV/0!"]]))


CELL = st.text('ab7 ,;|\t"\n学', max_size=6).map(lambda cell: f"x{cell}x")


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_any_cells_that_the_csv_module_writes_come_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("cells") / "table.csv"
    path.write_bytes(text(rows, ["first", "second"], delimiter=separator).encode())
    table = read_table(path, [Column("first")], others=True)
    assert list(zip(*(table.text(name).to_pylist() for name in table.names), strict=True)) == rows


def test_damage_anywhere_gives_a_result_or_a_message(read):
    chance = random.Random(0)
    for form in ("crlf", "gzip", "zip", "json lines", "parquet", "workbook", "zstd", "utf-16"):
        whole = FORMS[form]()
        whole = whole if isinstance(whole, bytes) else whole.encode()
        for _ in range(12):
            at = chance.randrange(len(whole))
            try:
                dataset = read(whole[:at] + chance.randbytes(2) + whole[at + chance.choice([2, 10**6]) :])
            except InputError as error:
                assert "log.csv" in str(error)
            else:
                assert len(dataset.edges) <= len(ROWS)


def test_the_uci_and_celeba_layouts(real_data, write):
    names = [f"c{number}" for number in range(14)]
    settings = TableSettings(columns=[*names, "income"])
    for file, rows, labels in [
        ("adult.data", 32_561, ["<=50K", ">50K"]),
        ("adult.test", 16_281, ["<=50K.", ">50K."]),
    ]:
        table = read_table(real_data / "tabular" / file, [Column("income")], settings, others=True)
        assert (len(table), table.names, table.codes("income")[1]) == (rows, settings.columns, labels)
    bank = read_table(real_data / "tabular/bank-full.csv.gz", [Column("y")], others=True)
    assert (len(bank), len(bank.names)) == (45_211, 17)
    settings = TableSettings(columns=[f"c{number}" for number in range(21)])
    assert len(read_table(real_data / "tabular/german.data", [Column("c20")], settings)) == 1_000
    listed = zipfile.ZipFile(real_data / "celeba.zip").read("celeba/list_attr_celeba.txt")
    faces = read_table(write("faces.txt", listed), [Column("Smiling")], others=True)
    assert (len(faces), len(faces.names), faces.codes("Smiling")[1]) == (9_847, 41, ["-1", "1"])


def test_a_table_can_come_through_a_pipe(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(text().encode(),), daemon=True).start()
    assert fingerprint(read(pipe, ITEMS)) == fingerprint(read(text(), ITEMS))
