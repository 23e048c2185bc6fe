"""Lists and scores from the live release, as columns. They are what the service would answer now."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints
from recsys.io.output import Columns
from recsys.progress import log
from recsys.release.manifest import INCUMBENT
from recsys.release.registry import Registry
from recsys.retrieval.batch import Batch
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import ListRequest
from service import serving_state
from service.experiment.plan import Assigner
from service.settings import StoreSettings

if TYPE_CHECKING:
    from recsys.io.tables import Table

_ROWS_AT_ONCE = 2_000_000


class _LiveRelease:
    """The live release with the item edits, forgotten users and feedback that have come since."""

    def __init__(self, settings: StoreSettings) -> None:
        self.release, self.state = Registry(settings.home).live(), serving_state.read_serving_state(settings)
        self.catalogue = LiveCatalogue(self.release)
        self.catalogue.apply(self.state.item_changes)
        self._builder, self._now = ListBuilder(self.catalogue), time.time()
        self._recent = serving_state.recent_events(settings, self.release.manifest)
        self.newcomers = sorted(
            user_id
            for user_id in self._recent.users
            if self.release.users.index(user_id) is None and self._recent.untrained(user_id)
        )

    def batch(self, arm: str) -> Batch:
        return Batch(self._builder, arm, self._recent, self.newcomers, self._now)


def export(settings: StoreSettings, arm: str | None, request: ListRequest) -> Iterator[Columns]:
    """The lists of one arm or, with None, of each user's own, a block of users at a time."""
    live = _LiveRelease(settings)
    user_ids = pa.concat_arrays([live.release.users.to_arrow(), pa.array(live.newcomers, pa.large_string())])
    item_ids = pa.array(live.catalogue.ids, pa.large_string())
    users = np.arange(len(user_ids))
    if live.state.forgotten:
        users = users[~np.fromiter(map(live.state.forgotten, user_ids.to_pylist()), bool)]
    if arm is None:
        names, arms = _assigned(live.state.plan.assigner(live.release.arms), user_ids.to_pylist())
    else:
        names, arms = [arm], np.zeros(len(user_ids), np.int8)
    # The site's own lists are not here, so the users of that arm are left to the site.
    batches = {number: live.batch(name) for number, name in enumerate(names) if arm or name != INCUMBENT}
    users = users[np.isin(arms[users], list(batches))]
    log.info("Listing items for %s users.", f"{len(users):,}")

    def parts() -> Iterator[Columns]:
        for block in np.array_split(users, 1 + len(users) * max(request.k, 64) // _ROWS_AT_ONCE):
            items = np.empty((len(block), request.k), np.int32)
            scores = np.empty(items.shape, np.float32)
            for number, batch in batches.items():
                own = np.flatnonzero(arms[block] == number)
                items[own], scores[own] = batch.lists(block[own], request)
            row, place = np.nonzero(items >= 0)
            yield {
                "user_id": user_ids.take(block[row]),
                "rank": place + 1,
                "item_id": item_ids.take(items[row, place]),
                "score": scores[row, place],
            } | ({"arm": pa.array(names).take(arms[block[row]])} if arm is None else {})

    return parts()


def _assigned(assign: Assigner, user_ids: list[str]) -> tuple[list[str], Ints]:
    """The arms that users are in, and each user's place among those."""
    numbers: dict[str, int] = {}
    arms = np.fromiter((numbers.setdefault(arm, len(numbers)) for arm, _ in map(assign, user_ids)), np.int8)
    return list(numbers), arms


def score(settings: StoreSettings, arm: str, table: "Table") -> Columns:
    """The score of each of a table's pairs."""
    live = _LiveRelease(settings)
    batch = live.batch(arm)
    user_codes, user_ids = table.ids("user_id")
    item_codes, item_ids = table.ids("item_id")
    known = live.release.users.indexes(user_ids)
    newcomers = {user_id: number for number, user_id in enumerate(live.newcomers, len(live.release.users))}
    known[known < 0] = [newcomers.get(user_ids[code], -1) for code in np.flatnonzero(known < 0).tolist()]
    if live.state.forgotten:
        known[np.fromiter(map(live.state.forgotten, user_ids), bool)] = -1
    users = known[user_codes]
    rows = np.array([live.catalogue.row.get(item_id, -1) for item_id in item_ids], np.int64)[item_codes]
    scores = pa.array(batch.scores(users, rows), from_pandas=True)
    for index, consequence in ((users, "user, scored by popularity"), (rows, "item, and no score")):
        if len(unknown := np.flatnonzero(index < 0)):
            log.warning(
                "%s: this row and %d more have an unknown %s.",
                table.place(unknown[0]),
                len(unknown) - 1,
                consequence,
            )
    return {"user_id": table.text("user_id"), "item_id": table.text("item_id"), "score": scores}
