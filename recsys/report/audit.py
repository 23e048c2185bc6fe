"""An audit's findings as sections of a report."""

from collections.abc import Sequence

import numpy as np

from recsys.arrays import Ints
from recsys.errors import InputError
from recsys.release.model import Release
from recsys.report.document import Section, Table
from recsys.reranking.audit import Effect, audit
from recsys.retrieval.batch import edges_of

_HEADER = ["arm", "budget", "classifier flips", "scores move", "lists change"]
_UNITS = (
    "A budget of 1 moves a group's mean onto the other's. Scores move in standard deviations of a user's "
    "scores. Lists change by the share of top-10 items that leave."
)


def _row(effect: Effect) -> list[str]:
    return [
        effect.arm,
        f"{effect.budget:g}",
        f"{effect.flipped:.0%}",
        f"{effect.score_move:.3f}",
        f"{effect.replaced:.1%}",
    ]


def overall(release: Release, budgets: Sequence[float]) -> Section:
    catalogue = release.catalogue
    last = len(catalogue.group_names) - 1

    def exposure(lists: Ints) -> str:
        groups = catalogue.group[lists[lists >= 0]]
        return f"{(groups == last).sum() / max((groups >= 0).sum(), 1):.1%}"

    rows = [
        [*_row(one), f"{exposure(one.before)} → {exposure(one.after)}"] for one in audit(release, budgets)
    ]
    header = [*_HEADER, f"exposure of {catalogue.group_names[last]}"]
    return Section("Every item pushed toward the other group", [Table(header, rows), _UNITS])


def of_user(release: Release, budgets: Sequence[float], user_id: str, user_index: int | None) -> Section:
    if user_index is None or not edges_of(release).has_positives[user_index]:
        raise InputError(
            f"--user {user_id!r}: release {release.id} has no positives for that user. Check the id."
        )
    effects, catalogue = audit(release, budgets, np.array([user_index])), release.catalogue

    def names(items: Ints) -> list[str]:
        return [f"{catalogue.ids[item]} ({catalogue.group_name(item)})" for item in items[0] if item >= 0]

    largest = [one for one in effects if one.budget == max(budgets)]
    header = ["rank", *(f"{one.arm}{when}" for one in largest for when in ("", ", pushed"))]
    columns = [names(lists) for one in largest for lists in (one.before, one.after)]
    rows = [[str(rank), *cells] for rank, cells in enumerate(zip(*columns, strict=True), 1)]
    lists = Table(header, rows, f"The list, at a budget of {max(budgets):g}")
    return Section(f"User {user_id}", [Table(_HEADER, list(map(_row, effects))), _UNITS, lists])


def of_item(release: Release, budgets: Sequence[float], item_id: str) -> Section:
    item = release.catalogue.ids.index(item_id)
    if item is None or release.catalogue.group[item] < 0 or not release.demand[item]:
        raise InputError(
            f"--item {item_id!r}: release {release.id} has no such item with a supplier and demand."
        )

    def holding(lists: Ints) -> str:
        return f"{(lists == item).any(axis=1).mean():.1%}"

    rows = [
        [*_row(one), f"{holding(one.before)} → {holding(one.after)}"]
        for one in audit(release, budgets, item=item)
    ]
    title = f"Item {item_id} ({release.catalogue.group_name(item)}), pushed alone"
    return Section(title, [Table([*_HEADER, "lists that hold it"], rows), _UNITS])
