"""Reading the items file, and applying the changes made through the service."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import orjson

from recsys.arrays import Bools, Ints
from recsys.data import statuses
from recsys.data.catalogue import (
    ADDED,
    ATTRIBUTE_KEY,
    MAX_ATTRIBUTES,
    SEPARATOR,
    Attribute,
    edited_attributes,
)
from recsys.data.ids import MAX_ID_LENGTH
from recsys.data.log import ITEM_NAMES
from recsys.data.settings import ReadSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted, suffixed
from recsys.io.numbers import numbers, numeric_share
from recsys.io.parts import cell_text
from recsys.io.settings import NO_COLUMN
from recsys.io.tables import NULLS, Table
from recsys.progress import log

_SUPPLIERS = (
    "provider instructor seller vendor publisher producer merchant creator teacher school institution"
)
_SUPPLIER_NAMES = (
    "supplier_id supplier_name",
    suffixed(_SUPPLIERS, "", "_id", "_name"),
    suffixed("organization organisation university studio brand author", "", "_id", "_name"),
    suffixed(f"supplier author {_SUPPLIERS}", "s"),
)
_TITLE_NAMES = (
    "course_title item_title product_title course_name item_name product_name",
    "name",
    "fullname",
)
_CATEGORY_NAMES = ("genre subject topic",)
_SEVERAL = re.compile(r"\s*[,;|]\s*|\s+(?:&|/|and)\s+")
_NAME_ENDINGS = {"", "inc", "llc", "ltd", "co", "company", "sons", "jr", "phd", "md"}
_MANY_LISTS = 0.05
"""The share of suppliers' names that overlap, above which the overlaps are unlikely to be chance."""
_BLANK, _ON, _OFF = range(3)
_UNCLEAR = -1


class Item(NamedTuple):
    supplier: str = ""
    title: str = ""
    category: str = ""
    group: str = ""
    hidden: bool = False
    attributes: Mapping[str, Attribute | None] = MappingProxyType({})


def item_columns(settings: ReadSettings) -> list[Column]:
    if len(settings.attribute) > MAX_ATTRIBUTES:
        raise InputError(f"--attribute names more than {MAX_ATTRIBUTES} columns, the limit. Name fewer.")
    # The log's name for the column is the likeliest one here too.
    id_names = (plain(settings.item_column or ""), ITEM_NAMES[0], "id", *ITEM_NAMES[1:])
    has_suppliers = settings.supplier_column != NO_COLUMN
    by_column = settings.group_by == "column"
    group = settings.group_column if by_column or settings.group_by is None else NO_COLUMN
    return [
        Column("item_id", "--items-id-column", id_names, settings.items_id_column, max_length=MAX_ID_LENGTH),
        Column("supplier", "--supplier-column", _SUPPLIER_NAMES, settings.supplier_column, has_suppliers),
        Column("title", "--title-column", _TITLE_NAMES, settings.title_column, required=False),
        Column("category", "--category-column", _CATEGORY_NAMES, settings.category_column, required=False),
        Column("group", "--group-column", ("supplier_group",), group, required=by_column),
        Column("hidden", "--hidden-column", ("is_hidden",), settings.hidden_column, required=False),
        *(
            Column(ATTRIBUTE_KEY + name, "--attribute", named=name, shared=True)
            for name in settings.attribute
        ),
    ]


def items_check(settings: ReadSettings) -> Callable[[str], bool]:
    """Which other columns could take an item off sale."""
    patterns = [] if settings.hidden_column == NO_COLUMN else [statuses.STATUS, statuses.QUANTITY]
    return statuses.named_like(patterns, settings.ignore_column)


def read_items(table: Table, settings: ReadSettings) -> tuple[dict[str, Item], dict[str, int]]:
    """Each item by its id, and counts of what was merged."""
    if not len(table):
        raise InputError(f"{table.source}: the items file has no rows. Check the export that wrote it.")
    item, ids = table.ids("item_id")
    table.refuse(
        (item == 0) & (ids[0] == ""), "item_id", "is not an id. Give the item one, or remove the row."
    )
    supplier, title, category, group = (_texts(table, name, item) for name in Item._fields[:4])
    hidden = np.zeros(len(ids), bool)
    for name in ["hidden"] * ("hidden" in table) + table.checked:
        hidden |= _off_sale(table, name, item)
    supplier = _main_suppliers(table, supplier, settings.supplier_separator)
    _warn_of_spellings(table.source, set(supplier))
    columns = {name: _attribute(table, ATTRIBUTE_KEY + name, item) for name in settings.attribute}
    attributes = ({name: column[at] for name, column in columns.items()} for at in range(len(ids)))
    rows = map(Item, supplier, title, category, group, hidden.tolist(), attributes)
    items = dict(zip(ids, rows, strict=True))
    counts = {f"items file: {phrase}": count for phrase, count in table.counts.items()}
    return items, counts | {"items file: repeated rows, merged": len(table) - len(items)}


def changed(items: Mapping[str, Item], changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Item]:
    """An item that the file lacks is on sale only if a change added it, or says that it is not hidden."""
    result = dict(items)
    for item_id, change in changes.items():
        before = result.get(item_id, Item(hidden=not change.get(ADDED)))
        fields = {name: value for name, value in change.items() if value is not None and name in Item._fields}
        fields["attributes"] = {**before.attributes, **edited_attributes(change)}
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


def _texts(table: Table, name: str, item: Ints) -> list[str]:
    """Each item's value in a column. `item` is each row's item."""
    codes, written = table.codes(name) if name in table else (np.zeros_like(item), [""])
    places = {"": _BLANK}
    value = np.array([places.setdefault(_tidy(one, name), len(places)) for one in written])[codes]
    return list(map(list(places).__getitem__, _merged(table, name, item, value).tolist()))


def _tidy(text: str, column: str) -> str:
    """A list becomes `Art|Design`. Accents are normalised, since systems encode them differently."""
    if text.startswith("[") and column != "title":
        with suppress(orjson.JSONDecodeError):
            text = SEPARATOR.join(map(cell_text, orjson.loads(text)))
    return "" if text in NULLS else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _attribute(table: Table, name: str, item: Ints) -> list[Attribute | None]:
    """Numbers or truth values if the whole column is, and otherwise text. A code such as 007 is text."""
    texts = _texts(table, name, item)
    if {one.lower() for one in texts} <= {"true", "false", ""}:
        return [one.lower() == "true" if one else None for one in texts]
    if 0.5 < (share := numeric_share(table, name)) < 1:
        word = next((one for one in texts if re.search(r"[^\d\s.,+-]", one)), "")
        what = f"{table.source}: column {quoted([table.heading(name)])}"
        log.warning("%s is text, not numbers, because of values such as %s.", what, quoted([word]))
    if share < 1 or any(re.match(r"\+|-?0\d|\d{16}", one) for one in set(texts)):
        return [one or None for one in texts]
    values = np.full(len(texts), np.nan)
    np.fmax.at(values, item, numbers(table, name))
    return [
        None if one != one else int(one) if abs(one) < 2**53 and one % 1 == 0 else one
        for one in values.tolist()
    ]


def _merged(table: Table, name: str, item: Ints, value: Ints) -> Ints:
    """Each item's value, from rows that agree or are blank, as the later rows of a product's variants are."""
    merged, filled = np.zeros(item.max() + 1, int), np.flatnonzero(value)
    items, first = np.unique(item[filled], return_index=True)
    merged[items] = value[filled[first]]
    if (differs := (value != _BLANK) & (value != merged[item])).any():
        row = int(differs.argmax())
        earlier = table.place(int(((item == item[row]) & (value != _BLANK)).argmax()))
        raise table.error(
            row,
            "item_id",
            f"has another {table.heading(name)} value than at {earlier}. An item can have only one: keep one "
            "of the rows, or choose with --items-query.",
        )
    return merged


def _off_sale(table: Table, name: str, item: Ints) -> Bools | bool:
    """By item, what a flag such as `hidden` or `visible`, or a status such as `archived`, says."""
    heading, (codes, values) = statuses.words(table.heading(name)), table.codes(name)
    remedy = "Make a `hidden` column of true or false, in the file or with --items-query."
    if name != "hidden":
        remedy += f" If this one does not matter, pass --ignore-column {quoted([table.heading(name)])}."
        if not statuses.STATUS.search(heading):
            sold_out = statuses.not_positive(table, name, zero=True) & statuses.differs(table, name)
            table.refuse(sold_out, name, f"may mean that the item is sold out. {remedy}")
            return False
    yes = _meaning_of_yes(heading, is_named=name == "hidden")
    state = np.array([_state(one, yes) for one in values])[codes]
    if not (state == _UNCLEAR).any():
        merged = _merged(table, name, item, state)
        if yes == _OFF or merged.all() or not merged.any():
            return np.asarray(merged == _OFF)
        state = np.where(merged[item] == _BLANK, _UNCLEAR, state)
    if name == "hidden" or statuses.differs(table, name):
        table.refuse(state == _UNCLEAR, name, f"does not say whether the item is on sale. {remedy}")
    return False


def _meaning_of_yes(heading: str, is_named: bool) -> int | None:
    """The column of --hidden-column hides items, unless it is called something like `show_in_shop`."""
    whole = re.sub("^(item|product|course)?(is)?|(flag|yn)$", "", plain(heading))
    shows = re.search(rf"\b(is)?({statuses.ON_SALE}|show|display|visibility|live|public)\b", heading)
    if re.fullmatch(statuses.ON_SALE, whole) or (
        is_named and shows and not re.search(r"\bno[tn]?\b", heading)
    ):
        return _ON
    return _OFF if is_named or re.fullmatch(statuses.OFF_SALE, whole) else None


def _state(value: str, yes: int | None) -> int:
    if not value or value in NULLS:
        return _BLANK
    if yes and value.lower() in statuses.YES + statuses.NO:
        return _ON if (value.lower() in statuses.YES) == (yes == _ON) else _OFF
    if re.fullmatch(f"{statuses.ON_SALE}|publish|live|public", plain(value)):
        return _ON
    return _OFF if re.fullmatch(f"{statuses.OFF_SALE}|private|trash", plain(value)) else _UNCLEAR


def _main_suppliers(table: Table, suppliers: list[str], separator: str | None) -> list[str]:
    """An item of several suppliers counts for the one with the most items, so that none seems small."""
    if separator == NO_COLUMN:
        return suppliers
    names = sorted(set(suppliers))
    several = re.compile(rf"\s*{re.escape(separator)}\s*") if separator else _SEVERAL
    members = {name: {*several.split(name)} - {""} for name in names}
    if separator:
        size = Counter(one for name in suppliers for one in members[name])
        return [min(members[name], key=lambda one: (-size[one], one), default="") for name in suppliers]
    lists = Counter(one for name in names if len(members[name]) > 1 for one in members[name])
    shared = {one for one in lists if lists[one] + (one in members) > 1 and plain(one) not in _NAME_ENDINGS}
    alike = [name for name in names if members[name] & shared]
    # "Lee, Ann" and "Lee, Bo" may be two people, and a few odd names must not stop a nightly job.
    is_common = len(alike) > _MANY_LISTS * len(names)
    is_clear = any(
        lists[one] > 1 and (one in members or table.heading("supplier")[-1] in "sS") for one in shared
    )
    message = (
        f"{table.source}: {quoted(alike, 3)} count as unrelated suppliers. If cells list several, pass the "
        'mark between them, as in --supplier-separator ",", or --supplier-separator none if each is one name.'
    )
    if is_common and is_clear:
        raise InputError(message)
    if is_common or is_clear:
        log.warning("%s", message)
    return suppliers
