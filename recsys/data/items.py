"""Reading the items file, and applying the changes made through the service."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recsys.data.catalogue import ADDED
from recsys.data.ids import MAX_ID_LENGTH
from recsys.data.log import ITEM_NAMES
from recsys.data.settings import ReadSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted, suffixed
from recsys.io.settings import NO_COLUMN
from recsys.io.tables import Table
from recsys.progress import log

_SUPPLIERS = (
    "provider instructor seller vendor publisher producer merchant creator teacher school institution"
)
_SUPPLIER_NAMES = (
    "supplier_id supplier_name",
    suffixed(_SUPPLIERS, "", "_id", "_name"),
    suffixed("organization organisation university studio brand author", "", "_id", "_name"),
)
_TITLE_NAMES = ("course_title item_title product_title course_name item_name product_name", "name")
_NOTHING = ("#N/A", "\\N", "NULL")
"""What a failed lookup in a spreadsheet, or a database's export, leaves where there is no value."""
_HIDDEN = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "x", "hidden"), True) | dict.fromkeys(
    ("", "0", "0.0", "false", "f", "no", "n"), False
)


class Item(NamedTuple):
    supplier: str = ""
    title: str = ""
    category: str = ""
    group: str = ""
    hidden: bool = False


def item_columns(settings: ReadSettings) -> list[Column]:
    # The log's name for the column is the likeliest one here too.
    id_names = (plain(settings.item_column or ""), ITEM_NAMES[0], "id", *ITEM_NAMES[1:])
    has_suppliers = settings.supplier_column != NO_COLUMN
    by_column = settings.group_by == "column"
    group = settings.group_column if by_column or settings.group_by is None else NO_COLUMN
    return [
        Column("item_id", "--items-id-column", id_names, settings.items_id_column),
        Column("supplier", "--supplier-column", _SUPPLIER_NAMES, settings.supplier_column, has_suppliers),
        Column("title", "--title-column", _TITLE_NAMES, settings.title_column, required=False),
        Column(
            "category",
            "--category-column",
            ("genre subject topic",),
            settings.category_column,
            required=False,
        ),
        Column("group", "--group-column", ("supplier_group",), group, required=by_column),
        Column("hidden", "--hidden-column", ("is_hidden",), settings.hidden_column, required=False),
    ]


def read_items(table: Table) -> tuple[dict[str, Item], dict[str, int]]:
    """Each item by its id, and counts of what was merged."""
    if not len(table):
        raise InputError(f"{table.source}: the items file has no rows. Check the export that wrote it.")
    codes, ids = table.ids("item_id", MAX_ID_LENGTH)
    table.refuse(
        (codes == 0) & (ids[0] == ""), "item_id", "is empty. Give the item an id, or remove the row."
    )
    rows = list(map(Item, *(_values(table, name) for name in Item._fields)))
    items: dict[str, Item] = {}
    for row, (code, item) in enumerate(zip(codes.tolist(), rows, strict=True)):
        if (earlier := items.setdefault(ids[code], item)) != item:
            field = next(name for name in Item._fields if getattr(earlier, name) != getattr(item, name))
            first = table.place(int((codes == code).argmax()))
            raise table.error(
                row, "item_id", f"has another {field} value than at {first}. Keep one of the rows."
            )
    _warn_of_spellings(table.source, {item.supplier for item in rows})
    counts = {f"items file: {phrase}": count for phrase, count in table.counts.items()}
    return items, counts | {"items file: repeated rows, merged": len(rows) - len(items)}


def changed(items: Mapping[str, Item], changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Item]:
    """An item that the file lacks is on sale only if a change added it, or says that it is not hidden."""
    result = dict(items)
    for item_id, change in changes.items():
        before = result.get(item_id, Item(hidden=not change.get(ADDED)))
        fields = {name: value for name, value in change.items() if value is not None and name != ADDED}
        after = before._replace(**fields)
        # The group in the file was the former supplier's.
        result[item_id] = after if after.supplier == before.supplier else after._replace(group="")
    return result


def _warn_of_spellings(source: str, suppliers: set[str]) -> None:
    spellings = defaultdict(list)
    for name in sorted(suppliers):
        spellings[plain(name)].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        log.warning(
            "%s: %s count as different suppliers%s. If they are one, spell it one way.",
            source,
            quoted(alike[0]),
            f", as do {len(alike) - 1:,} more sets of like names" * (len(alike) > 1),
        )


def _values(table: Table, name: str) -> list[Any]:
    if name not in table:
        return [Item._field_defaults[name]] * len(table)
    codes, text = table.codes(name)
    values: list[Any]
    text = ["" if one in _NOTHING else one for one in text]
    if name == "hidden":
        values = [_HIDDEN.get(one.lower()) for one in text]
        unclear = np.array([value is None for value in values])
        table.refuse(unclear[codes], name, "is neither yes nor no. Write true or false.")
    else:
        # Text that looks the same is the same: a Mac and a PC encode accents differently.
        values = [unicodedata.normalize("NFC", one).replace("\xa0", " ") for one in text]
    return [values[code] for code in codes.tolist()]
