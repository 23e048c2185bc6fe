"""Counts by day, arm and supplier. The ledger keeps them, and copies the last four weeks to the store.

A day is one small Arrow table, so reading a week costs the same however many impressions it had.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.catalogue import Catalogue
from recsys.errors import check_format
from service.errors import FormatError
from service.store.contract import Store

FORMAT = 1
DAY = 86_400
KEY = "ledger:suppliers:"
"""Followed by the day's number."""
DIMENSIONS = ("day", "arm", "supplier", "group", "item_id")
COUNTS = ("impressions", "top_impressions", "clicks", "enrolments", "revenue")
SCHEMA = pa.schema(
    {
        "day": pa.int32(),  # Since 1970, in UTC. A click falls on the day of its list.
        "arm": pa.string(),
        "supplier": pa.string(),  # As it was when served. "" for an item without one.
        "group": pa.string(),
        "item_id": pa.string(),  # Only for enrolments, which name no supplier. See `with_sellers`.
        "impressions": pa.int64(),
        "top_impressions": pa.int64(),  # In positions 1 to 10 and not pinned, as floors are.
        "clicks": pa.int64(),
        "enrolments": pa.int64(),
        "revenue": pa.float64(),
    },
    {"format": str(FORMAT)},
)


def day_of(time: float) -> int:
    return int(time // DAY)


def counts_table(size: int, **columns: Any) -> pa.Table:
    """A column that is not given is empty text, or zero."""
    blank = {pa.string(): ""}
    return pa.table(
        [
            columns[field.name]
            if field.name in columns
            else pa.repeat(pa.scalar(blank.get(field.type, 0), field.type), size)
            for field in SCHEMA
        ],
        schema=SCHEMA,
    )


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


def summed(table: pa.Table, by: Sequence[str] = DIMENSIONS) -> pa.Table:
    """One row for each combination of the columns `by`."""
    sums = table.group_by(list(by), use_threads=False).aggregate([(name, "sum") for name in COUNTS])
    sums = sums.rename_columns([*by, *COUNTS])
    return sums.replace_schema_metadata(SCHEMA.metadata)


def with_sellers(table: pa.Table, catalogue: Catalogue, edits: Mapping[str, Mapping[str, Any]]) -> pa.Table:
    """Give each enrolment to the supplier that has its item now. `edits` are those of `PUT /items`."""

    def seller(item_id: str) -> str:
        if "supplier" in (edit := edits.get(item_id, {})):
            return edit["supplier"] or ""
        index = catalogue.ids.index(item_id)
        return "" if index is None else catalogue.supplier[index]

    is_sale = pc.not_equal(table["item_id"], "")
    sales = table.filter(is_sale)
    kept = {name: sales[name] for name in ("day", "arm", *COUNTS)}
    sellers = pa.array(list(map(seller, sales["item_id"].to_pylist())), pa.string())
    return summed(
        joined([table.filter(pc.invert(is_sale)), counts_table(len(sales), supplier=sellers, **kept)])
    )


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, SCHEMA, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def decode(blob: bytes) -> pa.Table:
    table = pa.ipc.open_stream(blob).read_all()
    check_format("The suppliers' counts", int(table.schema.metadata[b"format"]), FORMAT, FormatError)
    return table


def published(store: Store, days: Iterable[int]) -> pa.Table:
    blobs = (store.get(f"{KEY}{day}") for day in days)
    return joined(decode(blob) for blob in blobs if blob)
