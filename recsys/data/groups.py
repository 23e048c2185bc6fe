"""Putting suppliers in groups: by rank in items or demand, by a column, or as an experiment froze them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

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
    return _completed(supplier, stated, known, len(names)), names


def check_limit(written: Iterable[str], source: str) -> None:
    """Too many groups show in the items file, before the log is read."""
    if len(names := {name.casefold() for name in written} - {"", UNKNOWN}) > MAX_GROUPS:
        raise _wrong_number(names, source)


def _wrong_number(names: Iterable[str], source: str) -> InputError:
    return InputError(
        f"{source}: the group column holds {quoted(sorted(names)) or 'no name'}, and needs 2 to "
        f"{MAX_GROUPS} groups. Mend it, or use --group-by items."
    )


def as_frozen(ids: Sequence[str], supplier: Sequence[str], frozen: Catalogue) -> Grouping:
    """Suppliers keep the groups that they have in `frozen`."""
    known = list(zip(frozen.supplier, frozen.group.tolist(), strict=True))
    before = dict(zip(frozen.ids.tolist(), known, strict=True))
    stated = {
        index: before[one][1]
        for index, one in enumerate(ids)
        if one in before and before[one][0] == supplier[index]
    }
    return _completed(supplier, stated, known, len(frozen.group_names)), list(frozen.group_names)


def _completed(
    supplier: Sequence[str], stated: dict[int, int], known: list[tuple[str, int]], n_groups: int
) -> Ints:
    """An item with no stated group takes its supplier's usual one; a new supplier joins the last."""
    usual = {name: group for (name, group), _ in sorted(Counter(known).items(), key=lambda e: (e[1], e[0]))}
    usual[""] = NO_GROUP
    return np.array(
        [stated.get(at, usual.get(name, n_groups - 1)) for at, name in enumerate(supplier)], np.int8
    )


def _commonest(values: list[str]) -> str:
    return Counter(sorted(values)).most_common(1)[0][0]
