"""Suppliers' counts from the archive: one supplier's by item, and everyone's for a ledger that lacks them."""

import difflib
import math
from collections.abc import Collection, Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.metrics.ranking import TOP
from recsys.progress import track
from service.experiment.stats import PINNED
from service.ledger.archive import FEEDBACK, LISTS, SCHEMAS, Archive, archived
from service.ledger.database import LedgerDb, Segment
from service.ledger.ingest import SKEW
from service.ledger.settings import MAX_ATTRIBUTION_HOURS
from service.ledger.supplier_counts import has_table
from service.suppliers.counts import DAY, SCHEMA, day_of, encode, summed


def counts_by_item(home: Path, supplier: str, items: Collection[str], since: float) -> pa.Table:
    """A row for each day (UTC), arm and item. `items` are the supplier's now, shown or not."""
    keys = ("day", "arm", "item_id")
    with archived(home) as segments:
        counts = summed(_query(Archive(home), segments, since, math.inf, supplier, items), keys)
    counts = counts.select([*keys, "impressions", "clicks", "enrolments"])
    counts = counts.set_column(0, "day", pc.cast(counts["day"].cast(pa.date32()), pa.string()))
    return counts.sort_by([(key, "ascending") for key in keys])


def add_supplier_days(db: LedgerDb, archive: Archive) -> None:
    """Create the table of daily counts. A ledger of format 1 gets those of all that it has counted."""
    if has_table(db):
        return
    segments = [one for one in db.segments("counted") if (archive.root / one.name).exists()]
    days = sorted({day for one in segments for day in range(day_of(one.first), day_of(one.last) + 1)})
    with db.transaction():
        db.execute("CREATE TABLE supplier_days (day INTEGER, counts BLOB)")
        db.execute("CREATE INDEX supplier_days_by_day ON supplier_days (day)")
        for day in track(days, "Counting each supplier's days"):
            counts = _query(archive, segments, day * DAY, (day + 1) * DAY)
            db.execute("INSERT INTO supplier_days VALUES (?, ?)", (day, encode(counts)))


def _query(
    archive: Archive,
    segments: Sequence[Segment],
    since: float,
    until: float,
    supplier: str | None = None,
    items: Collection[str] = (),
) -> pa.Table:
    import duckdb
    import pyarrow.dataset as ds

    with TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as db:
        for kind, slack in ((LISTS, 0), (FEEDBACK, MAX_ATTRIBUTION_HOURS * 3600 + SKEW)):
            near = (one for one in segments if one.last >= since - SKEW and one.first < until + slack)
            paths = [str(archive.root / one.name) for one in near if one.kind == kind]
            db.register(kind, ds.dataset(paths, SCHEMAS[kind]))
        query = files(__package__).joinpath("supplier.sql").read_text(encoding="utf-8")
        values = {"supplier": supplier, "items": list(items), "since": since, "until": until}
        return db.sql(query, params=values | {"top": TOP, "pinned": PINNED}).to_arrow_table().cast(SCHEMA)


def unknown_supplier(home: Path, supplier: str, suppliers: Collection[str]) -> InputError:
    close = difflib.get_close_matches(supplier, suppliers, n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else "Give the name as the items file has it."
    return InputError(f"{home}: no supplier {supplier!r} in the live release or the archive. {remedy}")
