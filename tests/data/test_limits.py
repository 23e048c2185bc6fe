"""Input past a limit is refused before the work that would fill memory, and input within it is read."""

import gzip
import io
import tracemalloc

import openpyxl
import pandas as pd
import pytest

from recsys.data.summary import fingerprint
from recsys.errors import InputError
from recsys.io import formats, sources, tables, workbooks
from tests.data.test_forms import text, zipped


def test_input_past_the_limits_is_refused(read, write, monkeypatch):
    huge = write("huge.csv", "")
    with huge.open("wb") as file:
        file.truncate(sources.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="more than 2 GiB"):
        read(huge)
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10_000)
    for packed in (gzip.compress(b"a,b\n" * 5_000), zipped({"a.csv": "a,b\n" * 5_000})):
        with pytest.raises(InputError, match="once unpacked"):
            read(packed)
    monkeypatch.setattr(formats, "MAX_ROWS", 4)
    with pytest.raises(InputError, match="more than 4 rows"):
        read(text())


def test_a_large_packed_file_is_measured_before_it_is_kept(read, monkeypatch):
    monkeypatch.setattr(sources, "_TRUSTED_CHUNKS", 2)
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 40 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="once unpacked"):
            read(gzip.compress(b"a,b\n" * (1 << 18)) * 41)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(sources, "_CHUNK_BYTES", 16)
    assert fingerprint(read(gzip.compress(text().encode()))) == fingerprint(read(text()))


def test_a_folders_rows_are_counted_before_most_are_parsed(read, write, tmp_path, monkeypatch):
    for module in (formats, tables):
        monkeypatch.setattr(module, "MAX_ROWS", 20)
    write("log/1.csv", "user,item\n" + "a,b\n" * 5)
    write("log/2.csv.gz", gzip.compress(b"user,item\n" + b"a,b\n" * 5))
    write("log/3.parquet", pd.DataFrame({"user": range(10), "item": "b"}).to_parquet())
    assert read(tmp_path / "log").counts["rows read"] == 20
    write("log/2b.csv", "user,item\nthis,row,is,never,parsed\n")
    with pytest.raises(InputError, match="more than 20 rows"):
        read(tmp_path / "log")


def test_a_zips_members_count_as_files(read, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 2)
    with pytest.raises(InputError, match="3 files, and the limit is 2"):
        read(zipped({f"{day}.csv": text() for day in range(3)}))


def test_a_sheet_spans_its_values_and_not_its_formats(read, monkeypatch):
    book = openpyxl.Workbook()
    book.active["B3"], book.active["C3"], book.active["B4"], book.active["C4"] = "user", "item", "ann", "a"
    book.active["CV1000000"].number_format = "0.00"
    book.save(file := io.BytesIO())
    assert read(file.getvalue()).users.tolist() == ["ann"]
    book.active["CV1000000"] = 1
    book.save(file := io.BytesIO())
    monkeypatch.delattr(workbooks, "CalamineWorkbook")
    with pytest.raises(InputError, match="spans more than 50,000,000 cells"):
        read(file.getvalue())


def test_too_many_groups_are_refused_before_the_log_is_read(read):
    with pytest.raises(InputError, match="needs 2 to 16 groups"):
        read("", "item_id,supplier,group\n" + "".join(f"{n},s{n},g{n}\n" for n in range(17)))
