"""A frame gives the dataset that the same rows give as a file."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from recsys.data.reading import read_dataset
from recsys.data.settings import ReadSettings
from recsys.data.summary import fingerprint

LOG = """user_id,item_id,event,timestamp
7,10,enroll,2026-03-01T10:00:00Z
7,11,click,2026-03-02T10:00:00Z
,11,enroll,2026-03-02T11:00:00Z
,,,
12000000000,12,,2026-03-03T10:00:00Z
9,10,enroll,
"""
ITEMS = "item_id,supplier,title,hidden\n10,Ash,One,false\n11,Ash,,false\n,,,\n12,Fir,3,true\n"


FORMS = {
    "float ids with NaN": lambda frame: frame,
    "nullable types": lambda frame: frame.convert_dtypes(),
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype("category"),
    "objects": lambda frame: frame.astype(object),
    "ids in the index": lambda frame: frame.set_index(list(frame.filter(like="_id"))),
    "an index that repeats a column": lambda frame: frame.set_index("item_id", drop=False),
    "a shuffled index": lambda frame: frame.sample(frac=1, random_state=0),
    "numbers and text in a column": lambda frame: frame.assign(
        item_id=[" 10" if one == 10 else np.int64(11) if one == 11 else one for one in frame.item_id]
    ),
    "an unused column of objects": lambda frame: frame.assign(extra=object()),
    "an Arrow table": pa.Table.from_pandas,
    "Polars": pl.from_pandas,
    "Polars categories": lambda frame: pl.from_pandas(frame).cast({pl.String: pl.Categorical}),
}


@pytest.fixture
def frames(write):
    log, items = pd.read_csv(write("log.csv", LOG)), pd.read_csv(write("items.csv", ITEMS))
    return log.assign(timestamp=pd.to_datetime(log.timestamp).dt.tz_convert("Asia/Tokyo")), items


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_gives_the_dataset_of_its_file(form, frames, read):
    dataset, expected = read_dataset(ReadSettings(), *map(FORMS[form], frames)), read(LOG, ITEMS)
    assert dataset.users.tolist() == ["12000000000", "7", "9"]
    assert (fingerprint(dataset), dataset.counts) == (fingerprint(expected), expected.counts)


def test_a_frame_and_a_path_can_be_mixed(frames, read, tmp_path):
    dataset = read_dataset(ReadSettings(), frames[0], str(tmp_path / "items.csv"))
    assert fingerprint(dataset) == fingerprint(read(LOG, ITEMS))


@pytest.mark.parametrize(
    ("stamps", "hours"),
    [
        (pd.to_datetime(["2026-01-01 12:00"] * 2), [11, 11]),
        (pd.period_range("2026-01-01 12:00", periods=2, freq="h"), [11, 12]),
        ([datetime(2026, 1, 1, 12, tzinfo=UTC), datetime.fromisoformat("2026-01-01 12:00")], [12, 11]),
    ],
)
def test_only_times_without_a_zone_take_the_setting(stamps, hours):
    log = pd.DataFrame({"user_id": ["a", "b"], "item_id": "c", "timestamp": stamps})
    time = read_dataset(ReadSettings(timezone="Europe/Berlin"), log).edges.time
    assert time.tolist() == [datetime(2026, 1, 1, hour, tzinfo=UTC).timestamp() for hour in hours]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda log: log.assign(rating=[5, "good", 4, 4, 4, 4]),
            'interactions, row 2: "good" in column "rating"',
        ),
        (lambda log: log.drop(columns="user_id"), 'interactions: no user column among "item_id"'),
        (lambda log: log.assign(user_id=2.0**60), 'row 1: .* in column "user_id" is an id that lost digits'),
        (lambda log: log.to_numpy(), "interactions: .* Give a DataFrame or a path"),
        (lambda log: log.user_id, "interactions: .* Give a DataFrame or a path"),
    ],
)
def test_bad_input_is_a_value_error_that_gives_the_place(change, message, frames):
    with pytest.raises(ValueError, match=message):
        read_dataset(ReadSettings(), change(frames[0]))
