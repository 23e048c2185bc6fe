"""`faircda supplier NAME`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from recsys.settings import HomeSettings, Positional

if TYPE_CHECKING:
    import pyarrow as pa

COUNTS = ("impressions", "clicks", "enrolments")
SHOWN_ITEMS, SHOWN_DAYS = 20, 14


class Options(HomeSettings):
    """One supplier's impressions, clicks and enrolments by arm, day and item, from the archive."""

    supplier: Annotated[str, Positional] = Field(min_length=1, description="its name in the items file")
    last_days: int | None = Field(default=None, ge=1, description="only this many days, today included")
    out: Path | None = Field(
        default=None, description="also write a CSV with a row for each day, arm and item"
    )


def run(options: Options) -> None:
    from recsys.release.registry import Registry
    from service.ledger.supplier import counts_by_item, unknown_supplier

    catalogue = Registry(options.home).live().catalogue
    theirs = [index for index, name in enumerate(catalogue.supplier) if name == options.supplier]
    titles = {catalogue.ids[index]: catalogue.title[index] for index in theirs}
    since = (time.time() // 86_400 - options.last_days + 1) * 86_400 if options.last_days else 0
    counts = counts_by_item(options.home, options.supplier, titles, since)
    if not theirs and not len(counts):
        raise unknown_supplier(options.home, options.supplier, set(catalogue.supplier))

    groups = ", ".join(sorted({catalogue.group_name(index) for index in theirs})) or "none"
    unseen = len(titles.keys() - {row["item_id"] for row in _totals(counts, "item_id") if row["impressions"]})
    print(f"Supplier {options.supplier!r}: {len(theirs):,} items ({groups}), {unseen:,} never shown.")
    if len(counts):
        _print_tables(counts, titles)
    if options.out:
        from recsys.io.output import write_csv

        write_csv(options.out, {name: counts[name] for name in counts.column_names}, spreadsheet=True)


def _totals(counts: "pa.Table", *keys: str) -> list[dict[str, Any]]:
    summed = counts.group_by(keys).aggregate([(name, "sum") for name in COUNTS])
    ordered = summed.rename_columns([*keys, *COUNTS]).sort_by([(key, "ascending") for key in keys])
    return list(ordered.to_pylist())


def _print_tables(counts: "pa.Table", titles: dict[str, str]) -> None:
    from recsys.report.document import Table
    from recsys.report.terminal import show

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
