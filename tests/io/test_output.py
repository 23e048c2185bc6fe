import csv
import gzip
import os
import tty
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.ids import IdMap
from recsys.io.output import write_csv


def rows_of(path, encoding="utf-8"):
    with path.open(newline="", encoding=encoding) as file:
        return list(csv.reader(file))


@given(st.lists(st.text('07NA=,"\r\n 学', min_size=1), min_size=1, unique=True))
def test_ids_and_scores_come_back_exactly(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("out") / "scores.csv"
    order, scores = np.arange(len(ids))[::-1], np.random.default_rng(0).normal(size=len(ids)).astype("f4")
    write_csv(path, {"id": IdMap.of(ids).to_arrow().take(order), "score": scores})
    header, *rows = rows_of(path)
    assert header == ["id", "score"]
    assert [(one, np.float32(score)) for one, score in rows] == list(zip(ids[::-1], scores, strict=True))


def test_parts_share_one_header_and_a_gz_name_compresses(tmp_path):
    write_csv(tmp_path / "a.csv.gz", ({"id": [one], "rank": [1]} for one in ("007", "NA")))
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"id,rank\n007,1\nNA,1\n"


def test_text_stays_text_in_a_file_for_spreadsheets(tmp_path):
    names = ["=1+1", "+1", "-x", "@sum", " =1", "a=b", "École"]
    write_csv(tmp_path / "a.csv", {"=name": names, "lift": [-1] * 7}, spreadsheet=True)
    header, *rows = rows_of(tmp_path / "a.csv", "utf-8-sig")
    assert header == ["'=name", "lift"]
    assert rows == [[name, "-1"] for name in ("'=1+1", "'+1", "'-x", "'@sum", "' =1", "a=b", "École")]


def test_a_failure_halfway_leaves_the_old_file(tmp_path):
    def parts():
        yield {"id": ["new"]}
        raise OSError("disk full")

    write_csv(tmp_path / "a.csv", {"id": ["old"]})
    with pytest.raises(OSError, match="disk full"):
        write_csv(tmp_path / "a.csv", parts())
    assert [rows_of(path) for path in tmp_path.iterdir()] == [[["id"], ["old"]]]


def test_a_terminal_gets_no_control_characters():
    screen, terminal = os.openpty()
    tty.setraw(terminal)
    write_csv(Path(os.ttyname(terminal)), {"title": ["a\x1b[2Jb"]})
    with os.fdopen(screen, "rb") as shown:
        assert [shown.readline(), shown.readline()] == [b"title\n", b"a [2Jb\n"]
    os.close(terminal)
