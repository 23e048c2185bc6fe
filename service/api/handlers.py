"""What each route does, given a valid request. Lists are written as JSON directly, for speed."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime

import orjson
from starlette.exceptions import HTTPException

from recsys.data.catalogue import ADDED
from recsys.errors import ReleaseError
from service.api.schemas import Accepted, Feedback, Item, ItemEdit, ListQuery, RecommendQuery
from service.lists.ranker import Ranker, Wanted
from service.records import CHANGES, ENROLL
from service.state.worker import WorkerState


def ranker_of(state: WorkerState) -> Ranker:
    if state.ranker is None:
        raise ReleaseError("No release is loaded yet. Run `faircda retrain`, and check that the store is up.")
    return state.ranker


def recommend(state: WorkerState, user_id: str, query: RecommendQuery) -> bytes:
    ranker, outbox = ranker_of(state), state.outbox
    state.fold_waiting(ranker)
    catalogue = ranker.shelf
    arm, experiment = state.assign(user_id)
    known, track = user_id, query.track
    if state.changes.forgotten(user_id):
        # No user has the empty id, so this is the list for a stranger.
        known, track, experiment = "", False, None
    source, rows, scores, explored = ranker.recommend(
        known,
        arm,
        Wanted(query.k, query.exclude, query.category),
        state.recent.users.get(known),
        state.trained,
        explore=track and random.random() < state.settings.explore,
    )
    request_id, now = outbox.stamp()
    head = {
        "request_id": request_id,
        "user_id": user_id,
        "arm": arm,
        "experiment": experiment,
        "release": catalogue.release.id,
        "source": source,
    }
    body = _with_items(head, catalogue.render(rows, scores))
    # Last, so that a request that fails logs no list.
    if track:
        ids = catalogue.ids
        items = [ids[row] for row in rows]
        outbox.log_list(catalogue, (request_id, now, user_id, experiment, arm, source, items, explored))
        if explored:
            state.telemetry.explored.labels(arm).inc()
    return body


def similar(state: WorkerState, item_id: str, query: ListQuery) -> bytes:
    ranker = ranker_of(state)
    if (row := ranker.shelf.row.get(item_id)) is None:
        raise HTTPException(404, f"No item {item_id!r}. Add it to the items file, or with PUT /items.")
    ranked = ranker.similar(row, Wanted(query.k, query.exclude, query.category))
    return _with_items({"release": ranker.release.id}, ranker.shelf.render(*ranked))


async def take_feedback(state: WorkerState, feedback: Sequence[Feedback]) -> Accepted:
    await state.catch_up()
    (batch_id, now), forgotten = state.outbox.stamp(), state.changes.forgotten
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
        await state.outbox.log_events(events)
    return Accepted(accepted=len(events), forgotten=len(feedback) - len(events))


async def edit_item(state: WorkerState, item_id: str, edit: ItemEdit) -> Item:
    await state.catch_up()
    fields, known = edit.model_dump(exclude_none=True), state.changes.edits.get(item_id, {})
    if item_id not in ranker_of(state).shelf.row:
        if not any(value for name, value in fields.items() if name != "hidden"):
            raise HTTPException(
                404,
                f"No item {item_id!r}. Check the id. To add it, give a supplier, title or category.",
            )
        # Not `hidden: false`, which would overrule the items file for good.
        fields[ADDED] = True
    # The topic is never trimmed, so a nightly PUT of the whole catalogue must add only what changed.
    if not state.store_up or not fields.items() <= known.items():
        await _change(state, state.changes.edit(item_id, fields))
    catalogue = ranker_of(state).shelf
    row = catalogue.row[item_id]
    extra = {"category": catalogue.category[row] or None, "hidden": not catalogue.on_sale[row]}
    return Item.model_validate(catalogue.describe(row) | extra)


async def forget_user(state: WorkerState, user_id: str) -> None:
    await state.catch_up()
    if not (state.store_up and state.changes.forgotten(user_id)):
        await _change(state, state.changes.tombstone(user_id))


async def _change(state: WorkerState, record: bytes) -> None:
    await state.outbox.append(CHANGES, record)
    state.edit([record])


def _with_items(head: object, items: bytes) -> bytes:
    return b'%b,"items":[%b]}' % (orjson.dumps(head)[:-1], items)


def _seconds(moment: datetime) -> float:
    return max((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), 0)
