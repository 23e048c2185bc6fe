"""One supplier's impressions, clicks and enrolments, from the archive."""

import difflib
from collections.abc import Collection
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from recsys.errors import InputError
from service.ledger.archive import FEEDBACK, LISTS, SCHEMAS, Archive, archived


def supplier_counts(home: Path, supplier: str, items: Collection[str], since: float) -> pa.Table:
    """A row for each day (UTC), arm and item. `items` are the supplier's now, shown or not."""
    with archived(home) as segments, duckdb.connect() as db:
        for kind in (LISTS, FEEDBACK):
            paths = [str(Archive(home).root / s.name) for s in segments if s.kind == kind and s.last >= since]
            db.register(kind, ds.dataset(paths, SCHEMAS[kind]))
        query = files(__package__).joinpath("supplier.sql").read_text(encoding="utf-8")
        values = {"supplier": supplier, "items": list(items), "since": since}
        return db.sql(query, params=values).to_arrow_table()


def unknown_supplier(home: Path, supplier: str, suppliers: Collection[str]) -> InputError:
    close = difflib.get_close_matches(supplier, suppliers, n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else "Give the name as the items file has it."
    return InputError(f"{home}: no supplier {supplier!r} in the live release or the archive. {remedy}")
