"""One release's catalogue with the edits made since. An added item takes the next row."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from recsys.arrays import Bools, Floats, Ints
from recsys.data.catalogue import ADDED, NO_GROUP, UNKNOWN, Attribute, edited_attributes
from recsys.data.events import UNTIMED
from recsys.release.cold_start import PeerMeans, Peers
from recsys.release.model import BASELINE, Release
from recsys.retrieval.approximate import ItemIndex
from recsys.retrieval.co_occurrence import CoOccurrence


class LiveCatalogue:
    def __init__(self, release: Release) -> None:
        catalogue = release.catalogue
        self.release = release
        self.trained = len(catalogue)
        """Rows below this are the release's own."""
        self.ids = catalogue.ids.tolist()
        self.row = {item_id: row for row, item_id in enumerate(self.ids)}
        self.supplier, self.title = list(catalogue.supplier), list(catalogue.title)
        self.category = list(catalogue.category)
        self.attributes = {name: list(column) for name, column in catalogue.attributes.items()}
        self.group: list[int] = catalogue.group.tolist()
        self.on_sale: list[bool] = catalogue.on_sale.tolist()
        pairs = list(zip(self.supplier, self.group, strict=True))
        named = {pair: self._named(*pair) for pair in set(pairs)}
        self.origins = dict(zip(self.ids, map(named.__getitem__, pairs), strict=True))
        """For each item id, its supplier and the name of that supplier's group."""
        self._group_of = dict(pairs) | {"": NO_GROUP}
        self._cards: list[bytes | None] = [None] * self.trained
        self._means: dict[tuple[str, str], PeerMeans] = {}
        self._vectors: dict[int, Floats] = {}
        self._supplier_codes: Ints | None = None
        self.indexes = {
            name: ItemIndex.open(arm.index, catalogue.on_sale)
            for name, arm in release.arms.items()
            if arm.index is not None
        }
        """For each arm that has one, the approximate index of the items that were on sale in the release."""

    def apply(self, edits: Mapping[str, Mapping[str, Any]]) -> None:
        self._supplier_codes = None
        for item_id, edit in edits.items():
            row = self.row.get(item_id)
            if row is None:
                row = self._add(item_id)
            self._vectors.pop(row, None)
            if row >= self.trained and edit.get(ADDED):
                self.on_sale[row] = True
            self.title[row] = edit.get("title", self.title[row])
            self.category[row] = edit.get("category", self.category[row])
            self.on_sale[row] = not edit.get("hidden", not self.on_sale[row])
            for name, value in edited_attributes(edit).items():
                if name not in self.attributes:
                    self.attributes[name] = [None] * len(self.ids)
                self.attributes[name][row] = value
            if (supplier := edit.get("supplier", self.supplier[row])) != self.supplier[row]:
                # A new supplier joins the last group. A catalogue without groups makes that NO_GROUP.
                last = len(self.release.catalogue.group_names) - 1
                self.supplier[row], self.group[row] = supplier, self._group_of.get(supplier, last)
            self.origins[item_id], self._cards[row] = self._named(supplier, self.group[row]), None

    def rows_of(self, values: Sequence[str]) -> list[int]:
        """The distinct rows that some values name, in order. Ids that are not in the catalogue name none.

        Each value is an item's id, or else several ids with commas, and perhaps spaces, between them.
        """
        row_of = self.row
        rows = dict.fromkeys(map(row_of.get, values, repeat(-1)))
        if -1 in rows:
            ids = (one for value in values for one in ((value,) if value in row_of else value.split(",")))
            rows = dict.fromkeys(row_of.get(one if one in row_of else one.strip(), -1) for one in ids)
            rows.pop(-1, None)
        return list(rows)

    @property
    def supplier_codes(self) -> Ints:
        """A number for each row's supplier, which is 0 for none."""
        if self._supplier_codes is None:
            code = {name: number for number, name in enumerate(dict.fromkeys(["", *self.supplier]))}
            self._supplier_codes = np.fromiter(map(code.__getitem__, self.supplier), np.int32)
        return self._supplier_codes

    @cached_property
    def co_occurrence(self) -> CoOccurrence:
        return CoOccurrence(self.release)

    @cached_property
    def last_times(self) -> Sequence[float]:
        """For each of the release's users, the time of their newest positive."""
        history, times = self.release.history, np.full(len(self.release.users), UNTIMED)
        if history.time is not None:
            some = np.diff(history.starts) > 0
            positive = np.where(history.weight > 0, history.time, UNTIMED)
            times[some] = np.maximum.reduceat(positive, history.starts[:-1][some])
        return times.data

    def attributes_of(self, row: int) -> dict[str, Attribute]:
        return {name: value for name, column in self.attributes.items() if (value := column[row]) is not None}

    def describe(self, row: int) -> dict[str, str | None]:
        supplier, group = self.origins[self.ids[row]]
        title = self.title[row] or None
        return {"item_id": self.ids[row], "supplier": supplier or None, "group": group, "title": title}

    def render(self, rows: list[int], scores: Floats) -> bytes:
        """The JSON objects of a list's items, joined by commas."""
        if not rows:
            return b""
        cards = self._cards
        numbers = orjson.dumps(scores, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        return b",".join([cards[row] or self._card(row) for row in rows]) % tuple(numbers)

    def added(self, arm: str) -> tuple[Floats, Floats]:
        """Estimates of an arm's vectors and biases for the rows from `trained` on."""
        release, rows = self.release, range(self.trained, len(self.ids))
        treatment = release.arms[arm].treatment
        if not rows:
            return release.arms[arm].items[:0], release.arms[arm].bias[:0]
        source = BASELINE if treatment else arm
        if (content := release.content) and source == BASELINE:
            for row in set(rows) - self._vectors.keys():
                self._vectors[row] = content.vector(self.title[row], self.category[row], self.supplier[row])
            vectors = np.stack([self._vectors[row] for row in rows])
        else:
            vectors = self._peer_means(source, "items", rows)
        bias = self._peer_means(source, "bias", rows)
        if treatment is None:
            return vectors, bias
        supplier = np.array([self._supplier_places.get(self.supplier[row], -1) for row in rows])
        return treatment.apply(vectors, bias, supplier, np.array(self.group[self.trained :]))

    def placed_by_text(self) -> Bools:
        """For each row, whether it has an estimated vector and no events. Fold-in then needs a stand-in."""
        mask = np.ones(len(self.ids), bool)
        mask[: self.trained] = (self.release.demand == 0) & (self.release.content is not None)
        return mask

    def _peer_means(self, arm: str, part: str, rows: range) -> Floats:
        if (arm, part) not in self._means:
            self._means[arm, part] = PeerMeans(getattr(self.release.arms[arm], part), self._peers)
        estimate = self._means[arm, part].estimate
        return np.stack([estimate(self.supplier[row], self.category[row], self.group[row]) for row in rows])

    @cached_property
    def _peers(self) -> Peers:
        return Peers(self.release.catalogue, self.release.demand)

    @cached_property
    def _supplier_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.release.catalogue.supplier_names)}

    def _named(self, supplier: str, group: int) -> tuple[str, str]:
        return supplier, UNKNOWN if group == NO_GROUP else self.release.catalogue.group_names[group]

    def _add(self, item_id: str) -> int:
        row = self.row[item_id] = len(self.ids)
        self.ids.append(item_id)
        for column in (self.supplier, self.title, self.category):
            column.append("")
        for values in self.attributes.values():
            values.append(None)
        self.group.append(NO_GROUP)
        # The PUT that creates an item sets ADDED. Other edits were made to another release's item.
        self.on_sale.append(False)
        self._cards.append(None)
        return row

    def _card(self, row: int) -> bytes:
        """An item's JSON, as a template that takes its score."""
        card = self._cards[row] = orjson.dumps(self.describe(row))[:-1].replace(b"%", b"%%") + b',"score":%b}'
        return card
