"""`faircda supplier`: every supplier against its floor, or one supplier by day and item."""

import time
from pathlib import Path
from typing import Any

import pyarrow as pa

from recsys.io.output import write_csv
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report import html
from recsys.report.document import Table
from recsys.report.terminal import show
from service.ledger.supplier import counts_by_item, unknown_supplier
from service.ledger.supplier_counts import read_days, read_totals
from service.state.changes import Changes, preserved
from service.suppliers import wording
from service.suppliers.counts import DAY, day_of, joined, with_sellers
from service.suppliers.report import MAX_DAYS, SupplierQuery
from service.suppliers.standing import Promises, Standing, csv_columns

COUNTS = ("impressions", "clicks", "enrolments")
SHOWN_SUPPLIERS, SHOWN_ITEMS, SHOWN_DAYS = 30, 20, 14


def show_all(home: Path, last_days: int | None, out: Path | None) -> None:
    release = Registry(home).live()
    standing = Standing(
        Promises.of(release), _with_sellers(home, release, read_totals(home, _first(last_days)))
    )
    arms, main = {name: arm.summary() for name, arm in standing.arms.items()}, standing.main_arm()
    order = standing.matching(SupplierQuery())
    print(wording.answer(main, arms[main])[0])
    show(wording.arms_table(arms))
    show(
        wording.suppliers_table(standing.rows(order[:SHOWN_SUPPLIERS]), main, list(arms), with_revenue=False)
    )
    print(f"\nFloors, counts and status are those of {main}. {wording.TERMS}")
    if out:
        write_csv(out, csv_columns(standing.rows(order)), spreadsheet=True)
    elif len(order) > SHOWN_SUPPLIERS:
        print(f"These are {SHOWN_SUPPLIERS} of {len(order):,}. --out FILE writes them all.")


def show_one(home: Path, supplier: str, last_days: int | None, out: Path | None) -> None:
    catalogue = Registry(home).live().catalogue
    theirs = [index for index, name in enumerate(catalogue.supplier) if name == supplier]
    titles = {catalogue.ids[index]: catalogue.title[index] for index in theirs}
    counts = counts_by_item(home, supplier, titles, _first(last_days) * DAY)
    if not theirs and not len(counts):
        raise unknown_supplier(home, supplier, catalogue.supplier_names)

    groups = ", ".join(sorted({catalogue.group_name(index) for index in theirs})) or "none"
    unseen = len(titles.keys() - {row["item_id"] for row in _totals(counts, "item_id") if row["impressions"]})
    print(f"Supplier {supplier!r}: {len(theirs):,} items ({groups}), {unseen:,} never shown.")
    if len(counts):
        _print_tables(counts, titles)
    if out:
        write_csv(out, {name: counts[name] for name in counts.column_names}, spreadsheet=True)


def write_page(home: Path, supplier: str, last_days: int | None, page: Path) -> None:
    release, days = Registry(home).live(), range(_first(last_days or MAX_DAYS), _first(1) + 1)
    counts = joined(_with_sellers(home, release, day) for day in read_days(home, days[0]))
    standing = Standing(Promises.of(release), counts)
    if supplier not in standing.names:
        raise unknown_supplier(home, supplier, standing.names)
    (row,) = standing.rows([standing.names.index(supplier)])
    html.write(wording.supplier_report(release, row, standing.main_arm(), counts, days), page)


def _first(last_days: int | None) -> int:
    return max(day_of(time.time()) - last_days + 1, 0) if last_days else 0


def _with_sellers(home: Path, release: Release, counts: pa.Table) -> pa.Table:
    changes = Changes()
    changes.apply(preserved(home) or ())
    return with_sellers(counts, release.catalogue, changes.edits)


def _totals(counts: pa.Table, *keys: str) -> list[dict[str, Any]]:
    summed = counts.group_by(keys).aggregate([(name, "sum") for name in COUNTS])
    ordered = summed.rename_columns([*keys, *COUNTS]).sort_by([(key, "ascending") for key in keys])
    return list(ordered.to_pylist())


def _print_tables(counts: pa.Table, titles: dict[str, str]) -> None:
    def figures(row: dict[str, Any]) -> list[str]:
        return [row["arm"], *(f"{row[name]:,}" for name in COUNTS)]

    def show_by(key: str, labels: dict[str, str]) -> None:
        rows = _totals(counts, key, "arm")
        lines = [
            [label, *figures(row)] for value, label in labels.items() for row in rows if row[key] == value
        ]
        show(Table([key, "arm", *COUNTS], lines))

    days = [row["day"] for row in _totals(counts, "day")]
    items = [
        row["item_id"] for row in sorted(_totals(counts, "item_id"), key=lambda row: -row["impressions"])
    ]
    show(Table(["arm", *COUNTS], list(map(figures, _totals(counts, "arm")))))
    show_by("day", {day: day for day in days[-SHOWN_DAYS:]})
    show_by("item_id", {item: f"{item}  {titles.get(item, '')[:40]}" for item in items[:SHOWN_ITEMS]})
    if len(days) > SHOWN_DAYS or len(items) > SHOWN_ITEMS:
        print(f"\nAt most {SHOWN_DAYS} days and {SHOWN_ITEMS} items are listed. --out FILE writes them all.")
