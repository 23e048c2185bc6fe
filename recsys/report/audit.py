"""An audit's findings as sections of a report."""

from collections.abc import Callable, Sequence

import numpy as np

from recsys.arrays import Ints
from recsys.data.catalogue import Catalogue
from recsys.errors import InputError
from recsys.release.model import Release
from recsys.report.document import Section, Table
from recsys.reranking.audit import Effect, audit
from recsys.retrieval.batch import edges_of

_HEADER = ["arm", "push", "seen as the other group", "scores move", "lists change"]
_TERMS = (
    "A push moves the part of an item's vector that reveals its supplier's group toward the other group, and "
    "leaves the rest alone. At 1, one group's mean lands on the other's. Scores move in standard deviations "
    "of a user's scores, and lists change by the share of top-10 items that leave. An arm that ignores the "
    "group does not move. One that favours a group moves, and so does one that offsets such a bias."
)

Finding = tuple[str, Section]
"""The answer in a sentence, and the figures behind it."""


def overall(release: Release, budgets: Sequence[float]) -> Finding:
    catalogue, effects = release.catalogue, audit(release, budgets)
    last = len(catalogue.group_names) - 1

    def exposure(lists: Ints) -> str:
        groups = catalogue.group[lists[lists >= 0]]
        return f"{(groups == last).sum() / max((groups >= 0).sum(), 1):.1%}"

    rows = [[*_row(one), f"{exposure(one.before)} → {exposure(one.after)}"] for one in effects]
    header = [*_HEADER, f"exposure of {catalogue.group_names[last]}"]
    answer = _answer("every item", effects, "the top-10 lists change by", lambda one: f"{one.replaced:.1%}")
    return answer, Section("Every item pushed toward the other group", [Table(header, rows), _TERMS])


def of_user(release: Release, budgets: Sequence[float], user_id: str, user_index: int | None) -> Finding:
    if user_index is None or not edges_of(release).has_positives[user_index]:
        raise InputError(
            f"--user {user_id!r}: release {release.id} has no positives for that user. Check the id."
        )
    effects = audit(release, budgets, np.array([user_index]))

    def lists(effect: Effect) -> Table:
        before, after = (
            [_item_name(release.catalogue, item) for item in items[0] if item >= 0]
            for items in (effect.before, effect.after)
        )
        rows = [[str(rank), *cells] for rank, cells in enumerate(zip(before, after, strict=True), 1)]
        return Table(["rank", "as served", f"pushed by {effect.budget:g}"], rows, f"The list in {effect.arm}")

    answer = _answer("every item", effects, "this user's list changes by", lambda one: f"{one.replaced:.0%}")
    moves = Table(_HEADER, list(map(_row, effects)))
    return answer, Section(f"User {user_id}", [moves, _TERMS, *map(lists, _nearest_one(effects))])


def of_item(release: Release, budgets: Sequence[float], item_id: str) -> Finding:
    item = release.catalogue.ids.index(item_id)
    if item is None or release.catalogue.group[item] < 0 or not release.demand[item]:
        raise InputError(
            f"--item {item_id!r}: release {release.id} has no such item with a supplier and demand."
        )
    effects, name = audit(release, budgets, item=item), _item_name(release.catalogue, item)

    def holding(effect: Effect) -> str:
        return " → ".join(f"{(one == item).any(axis=1).mean():.1%}" for one in (effect.before, effect.after))

    table = Table([*_HEADER, "lists that hold it"], [[*_row(one), holding(one)] for one in effects])
    answer = _answer(f"only {name}", effects, "the share of lists that hold it goes", holding)
    return answer, Section(f"Item {name}, pushed alone", [table, _TERMS])


def _row(effect: Effect) -> list[str]:
    return [
        effect.arm,
        f"{effect.budget:g}",
        f"{effect.flipped:.0%}",
        f"{effect.score_move:.3f}",
        f"{effect.replaced:.1%}",
    ]


def _nearest_one(effects: Sequence[Effect]) -> list[Effect]:
    """Each arm's effect at the push that comes nearest to swapping the groups."""
    budget = min((one.budget for one in effects), key=lambda budget: abs(budget - 1))
    return [one for one in effects if one.budget == budget]


def _answer(pushed: str, effects: Sequence[Effect], what: str, value: Callable[[Effect], str]) -> str:
    effects = _nearest_one(effects)
    values = ", ".join(f"{value(one)} in {one.arm}" for one in effects)
    return (
        f"With {pushed} pushed toward the other supplier group, by {effects[0].budget:g} of the distance "
        f"between groups, {what} {values}."
    )


def _item_name(catalogue: Catalogue, item: int) -> str:
    owner = ", ".join(filter(None, (catalogue.supplier[item], catalogue.group_name(item))))
    return " ".join(filter(None, (catalogue.ids[item], catalogue.title[item], f"({owner})")))
