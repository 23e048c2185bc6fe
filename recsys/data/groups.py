"""Putting suppliers in groups: by rank in items or demand, by a column, or as an experiment froze them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Ints
from recsys.data.catalogue import MAJORITY, MINORITY, NO_GROUP, UNKNOWN, Catalogue
from recsys.data.settings import MAX_GROUPS
from recsys.errors import InputError
from recsys.io.columns import quoted

Grouping = tuple[Ints, list[str]]
"""Each item's group, and the names of the groups."""


def by_rank(supplier: Sequence[str], size: Ints, tiers: Sequence[float]) -> Grouping:
    """Rank suppliers by the sum of their items' sizes, ties by name; each tier's end is rounded up."""
    totals: Counter[str] = Counter()
    for name, count in zip(supplier, size.tolist(), strict=True):
        totals[name] += count
    ranked = sorted(filter(None, totals), key=lambda name: (-totals[name], name))
    # 0.07 * 100 is a little above 7 in floating point.
    ends = [math.ceil(round(share * len(ranked), 6)) for share in tiers]
    group = dict(
        zip(ranked, np.searchsorted(ends, np.arange(len(ranked)), side="right").tolist(), strict=True)
    )
    middle = ["middle"] if len(tiers) == 2 else [f"middle_{number}" for number in range(1, len(tiers))]
    return np.array([group.get(name, NO_GROUP) for name in supplier], np.int8), [MAJORITY, *middle, MINORITY]


def by_column(supplier: Sequence[str], written: Sequence[str], source: str) -> Grouping:
    """The groups as written, whatever their case, in the order of their suppliers' mean number of items."""
    members: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(written):
        if name:
            members[name.casefold()].append(index)
    stated = dict.fromkeys(members.pop(UNKNOWN, []), NO_GROUP)
    if not 2 <= len(members) <= MAX_GROUPS:
        raise _wrong_number(members, source)

    def rank(name: str) -> tuple[int, float, str]:
        mean_size = len(members[name]) / len({supplier[index] for index in members[name]})
        return {MAJORITY: -1, MINORITY: 1}.get(name, 0), -mean_size, name

    names = []
    for group, name in enumerate(sorted(members, key=rank)):
        stated |= dict.fromkeys(members[name], group)
        names.append(
            name if name in (MAJORITY, MINORITY) else _commonest([written[at] for at in members[name]])
        )
    known = [(supplier[index], group) for index, group in stated.items()]
    return _completed(supplier, stated, _usual(known), len(names)), names


def check_limit(written: Iterable[str], source: str) -> None:
    """Too many groups show in the items file, before the log is read."""
    if len(names := {name.casefold() for name in written} - {"", UNKNOWN}) > MAX_GROUPS:
        raise _wrong_number(names, source)


def _wrong_number(names: Iterable[str], source: str) -> InputError:
    return InputError(
        f"{source}: the group column holds {quoted(sorted(names)) or 'no name'}, and needs 2 to "
        f"{MAX_GROUPS} groups. Mend it, or use --group-by items."
    )


@dataclass(frozen=True)
class FrozenGroups:
    """The groups of a running experiment, as indexes into `names`."""

    names: list[str]
    suppliers: dict[str, int]
    items: dict[str, tuple[str, int]]
    """The supplier and group of each item that is not in its supplier's usual group."""
    yields_to_column: bool = False
    """Whether a group column that says otherwise is a new setting, and wins."""

    @classmethod
    def of(cls, catalogues: Sequence[Catalogue]) -> Self:
        """The first catalogue's groups. A supplier that it lacks is as in the first other that has it."""
        first, suppliers = catalogues[0], dict[str, int]()
        for one in reversed(catalogues):
            if one.group_names == first.group_names:
                suppliers |= _usual(zip(one.supplier, one.group.tolist(), strict=True))
        rows = zip(first.ids.tolist(), first.supplier, first.group.tolist(), strict=True)
        items = {one: (name, group) for one, name, group in rows if group != suppliers[name]}
        return cls(list(first.group_names), suppliers, items)

    def holds_against(self, written: Sequence[str], group: Ints) -> bool:
        """Whether the frozen `group` of each item stands, given the names in a group column."""
        names = [name.casefold() for name in (*self.names, UNKNOWN)]
        pairs = zip(written, group.tolist(), strict=True)
        return not (self.yields_to_column and any(one and one.casefold() != names[at] for one, at in pairs))


def as_frozen(ids: Sequence[str], supplier: Sequence[str], frozen: FrozenGroups) -> Grouping:
    """Suppliers keep the groups that they have in `frozen`."""
    stated = {
        index: frozen.items[one][1]
        for index, one in enumerate(ids)
        if one in frozen.items and frozen.items[one][0] == supplier[index]
    }
    return _completed(supplier, stated, frozen.suppliers, len(frozen.names)), list(frozen.names)


def _usual(known: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Each supplier's commonest group, from pairs of a supplier and a group."""
    usual = {name: group for (name, group), _ in sorted(Counter(known).items(), key=lambda e: (e[1], e[0]))}
    return usual | {"": NO_GROUP}


def _completed(supplier: Sequence[str], stated: dict[int, int], usual: dict[str, int], n_groups: int) -> Ints:
    """An item with no stated group takes its supplier's usual one; a new supplier joins the last."""
    return np.array(
        [stated.get(at, usual.get(name, n_groups - 1)) for at, name in enumerate(supplier)], np.int8
    )


def _commonest(values: list[str]) -> str:
    return Counter(sorted(values)).most_common(1)[0][0]
