"""What each route does, given a valid request. Lists are written as JSON directly, for speed."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime

import orjson
from starlette.exceptions import HTTPException

from recsys.errors import ReleaseError
from service import telemetry
from service.api.schemas import Feedback, Item, ItemEdit, ListQuery, RecommendQuery
from service.lists.ranker import Ranker, Wanted
from service.records import CHANGES, ENROLL
from service.state.worker import WorkerState


def ranker_of(live: WorkerState) -> Ranker:
    if live.ranker is None:
        raise ReleaseError("No release is loaded yet. Run `faircda retrain`, and check that the store is up.")
    return live.ranker


def recommend(live: WorkerState, user_id: str, query: RecommendQuery) -> bytes:
    ranker, outbox = ranker_of(live), live.outbox
    live.fold_waiting(ranker)
    shelf = ranker.shelf
    arm, experiment = live.assign(user_id)
    known, track = user_id, query.track
    if live.changes.forgotten(user_id):
        # No user has the empty id, so this is the list for a stranger.
        known, track, experiment = "", False, None
    source, rows, scores, explored = ranker.recommend(
        known,
        arm,
        Wanted(query.k, query.exclude, query.category),
        live.fresh.users.get(known),
        live.trained,
        explore=track and random.random() < live.settings.explore,
    )
    request_id, now = outbox.stamp()
    if track:
        ids = shelf.ids
        items = [ids[row] for row in rows]
        outbox.log_list(shelf, (request_id, now, user_id, experiment, arm, source, items, explored))
        if explored:
            telemetry.EXPLORED.labels(arm).inc()
    head = {
        "request_id": request_id,
        "user_id": user_id,
        "arm": arm,
        "experiment": experiment,
        "release": shelf.release.id,
        "source": source,
    }
    return _with_items(head, shelf.render(rows, scores))


def similar(live: WorkerState, item_id: str, query: ListQuery) -> bytes:
    ranker = ranker_of(live)
    if (row := ranker.shelf.row.get(item_id)) is None:
        raise HTTPException(404, f"No item {item_id!r}. Add it to the items file, or with PUT /items.")
    ranked = ranker.similar(row, Wanted(query.k, query.exclude, query.category))
    return _with_items({"release": ranker.release.id}, ranker.shelf.render(*ranked))


async def take_feedback(live: WorkerState, feedback: Sequence[Feedback]) -> None:
    await live.catch_up()
    (batch_id, now), forgotten = live.outbox.stamp(), live.changes.forgotten
    events = [
        (
            one.user_id,
            one.item_id,
            ENROLL if one.type == "purchase" else one.type,
            one.request_id,
            one.event_id or f"{batch_id}-{number}",
            now if one.timestamp is None else min(_seconds(one.timestamp), now),
        )
        for number, one in enumerate(feedback)
        if not forgotten(one.user_id)
    ]
    if events:
        await live.outbox.log_events(events)


async def edit_item(live: WorkerState, item_id: str, edit: ItemEdit) -> Item:
    await live.catch_up()
    fields, known = edit.model_dump(exclude_none=True), live.changes.edits.get(item_id, {})
    if item_id not in ranker_of(live).shelf.row:
        fields.setdefault("hidden", False)
    # The topic is never trimmed, so a nightly PUT of the whole catalogue must add only what changed.
    if not live.store_up or not fields.items() <= known.items():
        await _change(live, live.changes.edit(item_id, fields))
    shelf = ranker_of(live).shelf
    row = shelf.row[item_id]
    extra = {"category": shelf.category[row] or None, "hidden": not shelf.on_sale[row]}
    return Item.model_validate(shelf.describe(row) | extra)


async def forget_user(live: WorkerState, user_id: str) -> None:
    await live.catch_up()
    if not (live.store_up and live.changes.forgotten(user_id)):
        await _change(live, live.changes.tombstone(user_id))


async def _change(live: WorkerState, record: bytes) -> None:
    await live.outbox.append(CHANGES, record)
    live.edit([record])


def _with_items(head: object, items: bytes) -> bytes:
    return b'%b,"items":[%b]}' % (orjson.dumps(head)[:-1], items)


def _seconds(moment: datetime) -> float:
    return max((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), 0)
