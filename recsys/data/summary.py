"""A dataset in brief: its fingerprint, and the table of its groups."""

import hashlib
from dataclasses import dataclass
from itertools import compress

import numpy as np
import orjson

from recsys.data.catalogue import NO_GROUP, UNKNOWN
from recsys.data.dataset import Dataset


@dataclass(frozen=True)
class GroupShare:
    name: str
    suppliers: int
    items: int
    demand_share: float
    """Of all positives, those of `unknown` items included."""


def fingerprint(dataset: Dataset) -> str:
    """Equal for two datasets exactly when they would train the same release."""
    catalogue, edges = dataset.catalogue, dataset.edges
    digest = hashlib.sha256(
        orjson.dumps([catalogue.supplier, catalogue.title, catalogue.category, catalogue.group_names])
    )
    if catalogue.attributes:
        digest.update(orjson.dumps(catalogue.attributes))
    ids = [one.arrays[name] for one in (dataset.users, catalogue.ids) for name in ("starts", "text")]
    for array in (
        *ids,
        catalogue.on_sale,
        catalogue.group,
        edges.user,
        edges.item,
        edges.weight,
        edges.taken,
    ):
        digest.update(np.ascontiguousarray(array).data)
    if edges.time is not None:
        digest.update(np.ascontiguousarray(edges.time).data)
    return digest.hexdigest()[:16]


def group_shares(dataset: Dataset) -> list[GroupShare]:
    """One for each group, largest suppliers first, and one for `unknown` if there are such items."""
    catalogue, demand = dataset.catalogue, dataset.edges.demand
    shares = []
    for group, name in [*enumerate(catalogue.group_names), (NO_GROUP, UNKNOWN)]:
        members = catalogue.group == group
        if group != NO_GROUP or members.any():
            suppliers = set(compress(catalogue.supplier, members)) - {""}
            share = float(demand[members].sum() / max(demand.sum(), 1))
            shares.append(GroupShare(name, len(suppliers), int(members.sum()), share))
    return shares


def describe(dataset: Dataset) -> str:
    """The sizes, what was read, merged and dropped, and the groups, as lines for a terminal or a log."""
    edges, shares = dataset.edges, group_shares(dataset)
    lines = [
        f"{len(dataset.users):,} users, {len(dataset.catalogue):,} items "
        f"({dataset.catalogue.on_sale.sum():,} on sale), {edges.demand.sum():,} positives",
        *(f"{count:>12,}  {phrase}" for phrase, count in dataset.counts.items()),
        "",
    ]
    width = max(len(share.name) for share in shares)
    lines.append(f"{'group':<{width}}  suppliers      items  demand")
    lines += [
        f"{one.name:<{width}}  {one.suppliers:>9,}  {one.items:>9,}  {one.demand_share:>6.1%}"
        for one in shares
    ]
    return "\n".join(lines)
