"""From a log, an items file and the service's feedback to one night's Dataset."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.arrays import Bools, Ints
from recsys.data import groups
from recsys.data.catalogue import UNKNOWN, Catalogue
from recsys.data.dataset import Dataset
from recsys.data.events import Events, to_edges, union
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions
from recsys.data.items import Item, changed, item_columns, items_check, read_items
from recsys.data.log import feedback_events, log_check, log_columns, read_events
from recsys.data.movielens import MovieLens, find_movielens
from recsys.data.settings import DataSettings, ItemsTableSettings, ReadSettings
from recsys.errors import InputError
from recsys.io.columns import Column, quoted
from recsys.io.frames import Frame
from recsys.io.tables import Table, read_table
from recsys.progress import log


def read_dataset(
    settings: ReadSettings,
    interactions: Frame | Path | str | None = None,
    items: Frame | Path | str | None = None,
    *,
    feedback: pa.Table | None = None,
    item_changes: Mapping[str, Mapping[str, object]] = MappingProxyType({}),
    forgotten: Callable[[str], bool] | None = None,
    frozen: groups.FrozenGroups | None = None,
    on_table: Callable[[Table], object] = lambda table: None,
) -> Dataset:
    """Neither the order of the rows nor the form of the files changes the result.

    `interactions` and `items` are frames or paths. Left out, they are the paths in a `DataSettings`.
    `feedback` is what the service logged: user_id, item_id, event, timestamp in Unix seconds, and prompted.
    `item_changes` win over the items file, and may add items. `forgotten` users leave no trace but a count.
    `frozen` are a running experiment's groups. `on_table` sees each table as it is read.
    """
    if interactions is None and isinstance(settings, DataSettings):
        interactions, items = settings.interactions, settings.items if items is None else items
    sources = _Sources(
        settings, *(Path(one) if isinstance(one, str) else one for one in (interactions, items))
    )
    movielens, table = sources.movielens(), sources.items_table()
    items_name = "" if table is None else table.source
    listed, item_counts = _read_items(table, settings, movielens, on_table)
    table = movielens.ratings(log_columns(settings), settings) if movielens else sources.log_table()
    log_name, items_name = table.source, items_name or table.source
    on_table(table)
    events, counts = read_events(table, settings)
    del table
    pa.default_memory_pool().release_unused()

    log_pairs = _count_pairs(events)
    if feedback is not None and len(feedback):
        newer = _of_known_items(feedback_events(feedback), {*events.item_ids, *(listed or ()), *item_changes})
        counts["events from the service"] = len(feedback)
        counts["events from the service for unknown items, dropped"] = len(feedback) - len(newer)
        events = events.joined(newer)
    if forgotten:
        gone = events.of_users(forgotten)
        counts["events of forgotten users, dropped"] = int(gone.sum())
        events = events.where(~gone)
    edges, mixed, merged = to_edges(events)
    if not edges.weight.any():
        raise InputError(
            f"{log_name}: no row is an enrolment, a click or a high rating, so there is nothing "
            "to learn from. Check the ids, --event and --min-rating."
        )

    user_ids, user = _in_use(events.user_ids, edges.user)
    logged, item = _in_use(events.item_ids, edges.item)
    listed = changed(dict.fromkeys(logged, Item()) if listed is None else listed, item_changes)
    item_ids, moved, _ = union(logged, sorted(listed))
    edges = replace(edges, n_users=len(user_ids), n_items=len(item_ids), user=user, item=moved[item])
    catalogue = _catalogue(item_ids, listed, edges, settings, frozen, items_name)
    if not catalogue.on_sale[moved].any():
        raise InputError(
            f"{items_name}: none of the log's items ({quoted(logged, 3)}) is on "
            f"sale among {quoted(sorted(listed), 3)}. Check that the ids match, and the hidden column."
        )
    counts |= merged | item_counts | _item_counts(catalogue, listed, edges)
    counts["items changed through the service"] = len(item_changes)
    counts = {phrase: n for phrase, n in counts.items() if n}
    dataset = Dataset(IdMap.of(user_ids), catalogue, edges, counts, log_pairs=log_pairs)
    mixed = mixed.renumbered(events, dataset.users, catalogue.ids)
    dataset = replace(dataset, group_by=settings.group_by, tiers=settings.tiers, mixed=mixed)
    if feedback is None:
        return dataset
    return replace(dataset, prompted=_prompted(dataset, feedback), service_events=len(feedback))


@dataclass(frozen=True)
class _Sources:
    """The log and the items, each from files, a frame or a query."""

    settings: ReadSettings
    log: Any
    items: Any
    """A frame, a path or None."""

    def movielens(self) -> MovieLens | None:
        if self.log is None and not self.settings.query:
            raise InputError("interactions: none were given. Give a DataFrame, a path or a query.")
        return find_movielens(self.log) if isinstance(self.log, Path) and not self.settings.query else None

    def log_table(self) -> Table:
        return self._log(self.settings.query, log_columns(self.settings), check=log_check(self.settings))

    def items_table(self) -> Table | None:
        if self.items is None and not self.settings.items_query:
            return None
        return self._items(
            self.settings.items_query, item_columns(self.settings), check=items_check(self.settings)
        )

    def _log(self, sql: str | None, columns: list[Column], **options: Any) -> Table:
        source, name = (self._query("--query", sql), "--query") if sql else (self.log, "interactions")
        but = self.items if isinstance(self.items, Path) else None
        return read_table(source, columns, self.settings, but=but, name=name, **options)

    def _items(self, sql: str | None, columns: list[Column], **options: Any) -> Table:
        source, name = (self._query("--items-query", sql), "--items-query") if sql else (self.items, "items")
        shared = self.settings.model_dump(include={"sheet", "decimal", *(["columns"] if columns else [])})
        settings = ItemsTableSettings(encoding=self.settings.items_encoding, **shared)
        return read_table(source, columns, settings, name=name, **options)

    def _query(self, option: str, sql: str) -> Any:
        from recsys.io.query import run_query

        given = {"interactions": (self.log, self._log), "items": (self.items, self._items)}
        tables = {
            name: partial(read, None, [], others=True)
            for name, (one, read) in given.items()
            if one is not None
        }
        return run_query(option, sql, tables, self.settings.timezone)


def _count_pairs(events: Events) -> int:
    keys = events.keys
    keys.sort()
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))


def _of_known_items(feedback: Events, known: set[str]) -> Events:
    """Any caller can post any item id. One that no file or `PUT` names could never be served."""
    return feedback.where(np.array([one in known for one in feedback.item_ids])[feedback.item])


def _prompted(dataset: Dataset, feedback: pa.Table) -> Bools:
    """By pair, since the click may come through the service and the enrolment through the log."""
    events, edges = feedback_events(feedback.filter(feedback["prompted"])), dataset.edges
    user = dataset.users.indexes(events.user_ids)[events.user]
    item = dataset.catalogue.ids.indexes(events.item_ids)[events.item]
    return edges.among(user, item)


def _read_items(
    table: Table | None,
    settings: ReadSettings,
    movielens: MovieLens | None,
    on_table: Callable[[Table], object],
) -> tuple[dict[str, Item] | None, dict[str, int]]:
    movies = movielens.movies() if movielens else None
    if table is None:
        if settings.attribute:
            raise InputError("--attribute names a column of the items file, and there is none. Pass --items.")
        return movies, {}
    on_table(table)
    items, counts = read_items(table, settings)
    groups.check_limit({item.group for item in items.values()}, table.source)
    if movies is None:
        return items, counts
    counts["items file: rows of unlisted movies, dropped"] = len(items.keys() - movies.keys())
    for one, movie in movies.items():
        if item := items.get(one):
            movies[one] = item._replace(
                title=item.title or movie.title, category=item.category or movie.category
            )
    return movies, counts


def _in_use(ids: list[str], codes: Ints) -> tuple[list[str], Ints]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    if used.all():
        return ids, codes
    return list(compress(ids, used)), (used.cumsum(dtype=np.int32) - 1)[codes]


def _catalogue(
    ids: list[str],
    items: Mapping[str, Item],
    edges: Interactions,
    settings: ReadSettings,
    frozen: groups.FrozenGroups | None,
    source: str,
) -> Catalogue:
    unlisted = Item(hidden=True)
    supplier, title, category, written, hidden, attributes = map(
        list, zip(*(items.get(one, unlisted) for one in ids), strict=True)
    )
    if any(written) or settings.group_by == "column":
        group, names = groups.by_column(supplier, written, source)
    else:
        size = edges.demand if settings.group_by == "demand" else np.ones(len(ids), int)
        group, names = groups.by_rank(supplier, size, settings.tiers)
    if frozen is not None:
        kept, kept_names = groups.as_frozen(ids, supplier, frozen)
        if frozen.holds_against(written, kept):
            today, (group, names) = np.array([*names, UNKNOWN])[group], (kept, kept_names)
            if held := int((np.array([*names, UNKNOWN])[group] != today).sum()):
                log.warning(
                    "The running experiment freezes the groups: %s items would change theirs.", f"{held:,}"
                )
    columns = {name: [one.get(name) for one in attributes] for name in sorted(set().union(*attributes))}
    return Catalogue(IdMap.of(ids), supplier, title, category, ~np.array(hidden), group, names, columns)


def _item_counts(catalogue: Catalogue, items: Mapping[str, Item], edges: Interactions) -> dict[str, int]:
    return {
        "low ratings, kept out of lists": int((edges.weight == 0).sum()),
        "items in the log but not in the items file, never served": len(catalogue) - len(items),
        "hidden items, never served": sum(item.hidden for item in items.values()),
        "items on sale that nobody has yet": int((catalogue.on_sale & (edges.demand == 0)).sum()),
    }
