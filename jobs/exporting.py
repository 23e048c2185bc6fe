"""Lists and scores from the live release, as files. Forgotten users apply to both, hidden items to lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from jobs.commands import export as export_command
from jobs.commands import score as score_command
from recsys.arrays import Bools, Floats, Ints
from recsys.data.ids import MAX_ID_LENGTH
from recsys.io.output import Columns, write_csv
from recsys.progress import log
from recsys.release.model import Arm, Release
from recsys.release.registry import Registry
from recsys.retrieval.batch import arm_of, edges_of, scores_of
from service import serving_state

_ROWS_AT_ONCE = 2_000_000


def export(options: export_command.Options) -> None:
    release, state = Registry(options.home).live(), serving_state.read_serving_state(options)
    arm, catalogue = arm_of(release, options.arm), release.catalogue
    on_sale = catalogue.on_sale.copy()
    for item_id, change in state.item_changes.items():
        if "hidden" in change and (item_index := catalogue.ids.index(item_id)) is not None:
            on_sale[item_index] = not change["hidden"]
    users = np.arange(len(release.users))
    if state.forgotten:
        users = users[~np.fromiter(map(state.forgotten, release.users.tolist()), bool)]

    def parts() -> Iterator[Columns]:
        for block in np.array_split(users, 1 + len(users) * options.k // _ROWS_AT_ONCE):
            items, scores = _top(release, arm, block, options.k, on_sale)
            row, place = np.nonzero(items >= 0)
            yield {
                "user_id": release.users.to_arrow().take(block[row]),
                "rank": place + 1,
                "item_id": catalogue.ids.to_arrow().take(items[row, place]),
                "score": scores[row, place],
            }

    write_csv(options.out, parts(), spreadsheet=options.spreadsheet)
    log.info("Wrote the %s lists of %s users to %s.", options.arm, f"{len(users):,}", options.out)


def _top(release: Release, arm: Arm, users: Ints, k: int, on_sale: Bools) -> tuple[Ints, Floats]:
    spare, was_on_sale = arm.top_items.shape[1] - k, release.catalogue.on_sale
    if spare >= 0 and (on_sale == was_on_sale).all():
        return arm.top_items[users, :k], arm.top_scores[users, :k]
    if spare >= 0 and not (on_sale & ~was_on_sale).any():
        hidden = ~np.append(on_sale, True)[arm.top_items[users]]
        if hidden.sum(axis=1).max(initial=0) <= spare:
            kept = users[:, None], hidden.argsort(axis=1, kind="stable")[:, :k]
            return arm.top_items[kept], arm.top_scores[kept]
    from recsys.retrieval.scorer import Scorer  # It loads torch, which the stored candidates do not need.

    return Scorer(release.user_vectors, arm.items, arm.bias).lists(
        edges_of(release), k, on_sale, arm.popular, users
    )


def score(options: score_command.Options) -> None:
    from recsys.data.log import pair_columns
    from recsys.io.tables import read_table

    release, forgotten = Registry(options.home).live(), serving_state.read_serving_state(options).forgotten
    arm = arm_of(release, options.arm)
    table = read_table(options.pairs, pair_columns(options), options)
    (user_codes, user_ids), (item_codes, item_ids) = (
        table.ids("user_id", MAX_ID_LENGTH),
        table.ids("item_id", MAX_ID_LENGTH),
    )
    known = release.users.indexes(user_ids)
    if forgotten:
        known[np.fromiter(map(forgotten, user_ids), bool)] = -1
    user_index, item_index = known[user_codes], release.catalogue.ids.indexes(item_ids)[item_codes]
    scores = pa.array(scores_of(release, arm, user_index, item_index), from_pandas=True)
    columns = {"user_id": table.text("user_id"), "item_id": table.text("item_id"), "score": scores}
    write_csv(options.out, columns, spreadsheet=options.spreadsheet)
    for index, consequence in (
        (user_index, "user, scored by popularity"),
        (item_index, "item, and no score"),
    ):
        if len(unknown := np.flatnonzero(index < 0)):
            log.warning(
                "%s: this row and %d more have an unknown %s.",
                table.place(unknown[0]),
                len(unknown) - 1,
                consequence,
            )
    log.info("Wrote %s scores to %s.", f"{len(table):,}", options.out)
