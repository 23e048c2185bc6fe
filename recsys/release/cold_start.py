"""Vectors for items that nobody has yet, from what the catalogue says about them. NumPy only.

There are two estimates, and training chooses between them on validation:

- `ContentModel`, a linear map from the words of the title, the category and the supplier.
- `PeerMeans`, half the average of up to three means over items with demand: those of the same supplier, of
  the same category, and of both. A bias comes from the supplier alone. Without such peers an item takes the
  mean of its group, or else of all items.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.arrays import Floats, Ints, lengths
from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap

_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+)"
)
"""Thai, Lao, Tibetan, Burmese, Khmer, Japanese, Chinese and Korean, where spaces do not mark each word."""


def features(title: str, category: str, supplier: str) -> dict[str, float]:
    """An item's features and their weights. A release's table is keyed by these names: never change them."""
    terms = _terms(title)
    found = {"": 0.2} | {f"title {term}": len(terms) ** -0.5 for term in terms}
    categories = [one for part in category.casefold().split("|") if (one := part.strip())]
    for one in categories:
        found[f"category {one}"] = weight = 0.5 * len(categories) ** -0.5
        if supplier:
            found[f"both {one}|{supplier}"] = weight
    return found | {f"supplier {supplier}": 0.5} if supplier else found


def _terms(title: str) -> list[str]:
    """Words and their ends, which stand in for stems in any language. Unspaced scripts give letter pairs."""
    text = unicodedata.normalize("NFKC", title).casefold()
    # Marks are the vowels of Hindi and Thai, and \w does not match them. + and # tell C++ from C#.
    text = "".join(one if unicodedata.category(one)[0] in "LMN" or one in "+#" else " " for one in text)
    terms, parts = [], _UNSPACED.split(text)
    for word in " ".join(parts[::2]).split():
        terms += [word, word[: min(max(len(word) - 1, 3), 5)]]
        if len(word) > 8:
            terms.append(f"-{word[-5:]}")
    for run in parts[1::2]:
        terms += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
    return list(dict.fromkeys(terms))


@dataclass(frozen=True)
class ContentModel:
    """vector = scale · p / |p| ** power, where p = Σ weight · table[feature] over the item's features."""

    names: IdMap
    table: Floats
    """[features, width], float16."""
    power: float
    """At 0 an item is as popular as similar ones. At 1 all new items are equally popular."""
    scale: float

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        names = IdMap(arrays["text"], arrays["starts"], arrays["buckets"], arrays["rows"])
        return cls(names, arrays["table"], float(arrays["power"][0]), float(arrays["scale"][0]))

    def arrays(self) -> dict[str, Any]:
        """The stored format: never rename a key."""
        numbers = {"power": np.array([self.power]), "scale": np.array([self.scale])}
        return self.names.arrays | {"table": self.table} | numbers

    def vector(self, title: str, category: str, supplier: str) -> Floats:
        found = features(title, category, supplier)
        rows, weights = self.names.indexes(found), np.fromiter(found.values(), np.float32)
        sums = weights[rows >= 0] @ self.table[rows[rows >= 0]].astype(np.float32)
        vector: Floats = self.rescaled(sums[None])[0]
        return vector

    def rescaled(self, sums: Floats) -> Floats:
        """The vectors for some rows of p."""
        vectors: Floats = sums * (self.scale / np.maximum(lengths(sums), 1e-12) ** self.power)[:, None]
        return vectors


@dataclass(frozen=True)
class Treatment:
    """What a fair arm does to the baseline's values for an item without events.

        vector ← scale · (vector + shift[group])        bias ← scale · bias + offset

    `scale` and `offset` have an entry for each of the catalogue's `supplier_names`, then one for an unseen
    supplier of each group, and last one for an item without a group.
    """

    scale: Floats
    offset: Floats
    shift: Floats
    """[groups + 1, width]. The last row is for an item without a group."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(arrays["scale"], arrays["offset"], arrays["shift"])

    def arrays(self) -> dict[str, Any]:
        """The stored format: never rename a key."""
        return {"scale": self.scale, "offset": self.offset, "shift": self.shift}

    def apply(self, vectors: Floats, bias: Floats, supplier: Ints, group: Ints) -> tuple[Floats, Floats]:
        """`supplier` is a place among `supplier_names`, or -1."""
        unseen = np.where(group >= 0, len(self.scale) - len(self.shift) + group.astype(np.int64), -1)
        entry = np.where(supplier >= 0, supplier, unseen)
        scale = self.scale[entry]
        return scale[:, None] * (vectors + self.shift[group]), scale * bias + self.offset[entry]


UNPROVEN = 0.5
"""A borrowed vector's share of its length. At full length, each unknown item of a supplier with one hit
ranks beside that hit: on MovieLens, such items took a sixth of all top-10 slots."""

_Trait = tuple[str | int, ...]


class Peers:
    """The items that have demand, indexed by what they could share with a new one."""

    def __init__(self, catalogue: Catalogue, demand: Ints) -> None:
        self.rows: dict[_Trait, list[int]] = defaultdict(list)
        groups = catalogue.group.tolist()
        for row in np.flatnonzero(demand).tolist():
            traits = _close(catalogue.supplier[row], catalogue.category[row]) + _distant(groups[row])
            for trait in traits:
                self.rows[trait].append(row)


class PeerMeans:
    """Estimates of one array, which has a row or a number for each item of the catalogue."""

    def __init__(self, values: Floats, peers: Peers) -> None:
        self._values, self._rows = values, peers.rows
        self._means: dict[_Trait, Floats] = {}
        self._estimates: dict[_Trait, Floats] = {}

    def estimate(self, supplier: str, category: str, group: int) -> Floats:
        key = (supplier, category if self._values.ndim > 1 else "", group)
        if key not in self._estimates:
            traits = [trait for trait in _close(*key[:2]) if trait in self._rows]
            traits = traits or [trait for trait in _distant(group) if trait in self._rows][:1]
            total = sum(map(self._mean, traits), np.zeros(self._values.shape[1:], np.float32))
            self._estimates[key] = total / max(len(traits), 1) * (UNPROVEN if self._values.ndim > 1 else 1)
        return self._estimates[key]

    def _mean(self, trait: _Trait) -> Floats:
        if trait not in self._means:
            self._means[trait] = self._values[self._rows[trait]].mean(axis=0)
        return self._means[trait]


def with_new_items(values: Floats, catalogue: Catalogue, demand: Ints) -> Floats:
    """A copy of `values`, either vectors [items, width] or a bias [items], estimated where demand is 0."""
    filled, borrowed = values.copy(), PeerMeans(values, Peers(catalogue, demand))
    for row in np.flatnonzero(demand == 0).tolist():
        group = int(catalogue.group[row])
        filled[row] = borrowed.estimate(catalogue.supplier[row], catalogue.category[row], group)
    return filled


def _close(supplier: str, category: str) -> list[_Trait]:
    traits = [("supplier", supplier), ("category", category), ("both", supplier, category)]
    return [trait for trait in traits if all(trait)]


def _distant(group: int) -> list[_Trait]:
    return [("group", group), ("all",)]
