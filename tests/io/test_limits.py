"""Input past a limit is refused before the work that would fill memory, and input within it is read."""

import gzip
import io
import tracemalloc
from unittest.mock import Mock

import openpyxl
import pandas as pd
import pytest

from recsys.data.summary import fingerprint
from recsys.errors import InputError
from recsys.io import formats, parts, sources, tables, workbooks
from tests.io.samples import text, workbook, zipped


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
    monkeypatch.setattr(parts, "MAX_ROWS", 4)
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
    for module in (formats, parts, tables):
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


def test_a_wide_sheet_is_refused_before_it_is_loaded(read, monkeypatch):
    monkeypatch.delattr(workbooks, "CalamineWorkbook")
    monkeypatch.setattr(workbooks, "_END_BYTES", 200)
    with pytest.raises(InputError, match="too many columns"):
        read(workbook(log=[["user", "item"], {"XFD": 1}, *[["u", "a"]] * 20]))


def ods(rows_repeated=1, columns_repeated=1):
    def row(*cells, repeated=1):
        filled = '<table:table-cell table:number-columns-repeated="{}" office:value-type="string">'
        cells = "".join(f"{filled.format(n)}<text:p>{one}</text:p></table:table-cell>" for one, n in cells)
        padding = '<table:table-cell table:number-columns-repeated="16000"/>'
        return f'<table:table-row table:number-rows-repeated="{repeated}">{cells}{padding}</table:table-row>'

    rows = row(("user", 1), ("item", 1)) + row(("u", 1), ("a", columns_repeated), repeated=rows_repeated)
    sheet = f'<table:table table:name="log">{rows}{row(repeated=1_000_000)}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{sheet}</office:document-content>",
        }
    )


def test_an_opendocument_sheet_is_measured_by_its_repeats(read, monkeypatch):
    assert read(ods(rows_repeated=3)).counts["rows read"] == 3
    monkeypatch.delattr(workbooks, "CalamineWorkbook")
    with pytest.raises(InputError, match="spans more than 50,000,000 cells"):
        read(ods(1_000_000, 60))
    with pytest.raises(InputError, match="too many columns"):
        read(ods(1, 3_000))


def test_a_long_id_in_parquet_is_refused_before_its_repeats_are_unpacked(read, monkeypatch):
    users = pd.Categorical.from_codes([0] * 25 + [1] * 975, ["u", "x" * 5_000])
    log = pd.DataFrame({"user": users, "item": "a"}).to_parquet()
    monkeypatch.setattr(formats, "_BATCH_ROWS", 10)
    monkeypatch.setattr(formats, "arrow_part", unpack := Mock(wraps=formats.arrow_part))
    with pytest.raises(InputError, match=r'row 26: "x+…" in column "user" is longer than the limit of 256'):
        read(log)
    assert unpack.call_count < 5


def test_too_many_groups_are_refused_before_the_log_is_read(read):
    with pytest.raises(InputError, match="needs 2 to 16 groups"):
        read("", "item_id,supplier,group\n" + "".join(f"{n},s{n},g{n}\n" for n in range(17)))
