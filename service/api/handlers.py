"""What each route does, given a valid request. Lists are written as JSON directly, for speed."""

import random
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import orjson
from starlette.exceptions import HTTPException

from recsys.data.catalogue import ADDED, ATTRIBUTE_KEY, MAX_ATTRIBUTES, UNKNOWN
from recsys.errors import InputError, ReleaseError
from recsys.release.manifest import BASELINE, INCUMBENT
from recsys.retrieval.builder import ListBuilder, Listing
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import SimilarRequest, seconds
from service.api.schemas import Accepted, Feedback, Item, ItemEdit, RecommendBody, RecommendQuery
from service.records import CHANGES, ENROLL
from service.state.worker import WorkerState


def builder_of(state: WorkerState) -> ListBuilder:
    if state.builder is None:
        raise ReleaseError("No release is loaded yet. Run `faircda retrain`, and check that the store is up.")
    return state.builder


def recommend(state: WorkerState, user_id: str, query: RecommendQuery) -> bytes:
    builder, outbox, forgotten = builder_of(state), state.outbox, state.changes.forgotten
    state.fold_waiting(builder)
    catalogue, visitor = builder.catalogue, query.visitor
    arm, experiment = state.assign(visitor or user_id)
    known, track = user_id, query.track
    if forgotten(user_id) or (visitor and forgotten(visitor)):
        # No user has the empty id, so this is the list for a stranger.
        known, track, experiment = "", False, None
    incumbent = query.incumbent if type(query) is RecommendBody else None
    if not incumbent and (arm == INCUMBENT or (experiment and state.testing_incumbent)):
        # It is counted in no arm, or the arms would not be compared on the same requests.
        arm, experiment = BASELINE if arm == INCUMBENT else arm, None

    if incumbent and arm == INCUMBENT:
        builder.selection(query)  # An unknown attribute is refused alike in every arm.
        source, items, explored = INCUMBENT, incumbent, False
        pinned = len(list(takewhile(query.pin.__contains__, incumbent)))
        rendered = _render_incumbent(catalogue, incumbent, query.explain)
    else:
        trials = state.trials if track and random.random() < state.trials.rate else None
        listing = builder.recommend(known, arm, query, state.recent, trials)
        source, rows, scores, explored, pinned, because = listing
        ids = catalogue.ids
        items = [ids[row] for row in rows]
        rendered = _render_explained(catalogue, listing) if because else catalogue.render(rows, scores)

    request_id, now = outbox.stamp()
    head = {
        "request_id": request_id,
        "user_id": user_id,
        "arm": arm,
        "experiment": experiment,
        "release": catalogue.release.id,
        "source": source,
    }
    body = _with_items(head, rendered)
    # Last, so that a request that fails logs no list.
    if track:
        served: tuple[Any, ...] = request_id, now, user_id, experiment, arm, source, items, explored
        if visitor or pinned or query.shelf or query.offset:
            served += None if visitor == user_id else visitor, query.shelf, query.offset, pinned
        outbox.log_list(catalogue, served)
        if explored:
            state.telemetry.explored.labels(arm).inc()
    return body


def similar(state: WorkerState, item_id: str, query: SimilarRequest) -> bytes:
    builder = builder_of(state)
    ranked = builder.similar(_row(builder.catalogue, item_id), query)
    return _with_items({"release": builder.release.id}, builder.catalogue.render(*ranked))


def read_item(state: WorkerState, item_id: str) -> Item:
    catalogue = builder_of(state).catalogue
    row = _row(catalogue, item_id)
    more = {
        "category": catalogue.category[row] or None,
        "hidden": not catalogue.on_sale[row],
        "attributes": catalogue.attributes_of(row),
    }
    return Item.model_validate(catalogue.describe(row) | more)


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
            now if one.timestamp is None else min(seconds(one.timestamp), now),
            *(() if one.value is None and one.visitor is None else (one.value, one.visitor)),
        )
        for number, one in enumerate(feedback)
        if not (forgotten(one.user_id) or (one.visitor and forgotten(one.visitor)))
    ]
    if events:
        await state.outbox.log_events(events)
    return Accepted(accepted=len(events), forgotten=len(feedback) - len(events))


async def edit_item(state: WorkerState, item_id: str, edit: ItemEdit) -> Item:
    await state.catch_up()
    fields, known = edit.model_dump(exclude_none=True), state.changes.edits.get(item_id, {})
    catalogue = builder_of(state).catalogue
    if attributes := fields.pop("attributes", None):
        if len(names := catalogue.attributes.keys() | attributes.keys()) > MAX_ATTRIBUTES:
            raise InputError(
                f"body.attributes: the items would have {len(names)} attributes between them, and the limit "
                f"is {MAX_ATTRIBUTES}. Use fewer names."
            )
        fields |= {ATTRIBUTE_KEY + name: None if one == "" else one for name, one in attributes.items()}
    if item_id not in catalogue.row:
        if not any(value for name, value in fields.items() if name in ("supplier", "title", "category")):
            raise HTTPException(
                404,
                f"No item {item_id!r}. Check the id. To add it, give a supplier, title or category.",
            )
        # Not `hidden: false`, which would overrule the items file for good.
        fields[ADDED] = True
    # The topic is never trimmed, so a nightly PUT of the whole catalogue must add only what changed.
    if not state.store_up or not fields.items() <= known.items():
        await _change(state, state.changes.edit(item_id, fields))
    return read_item(state, item_id)


async def forget_user(state: WorkerState, user_id: str) -> None:
    await state.catch_up()
    if not (state.store_up and state.changes.forgotten(user_id)):
        await _change(state, state.changes.tombstone(user_id))


async def _change(state: WorkerState, record: bytes) -> None:
    await state.outbox.append(CHANGES, record)
    state.edit([record])


def _with_items(head: object, items: bytes) -> bytes:
    return b'%b,"items":[%b]}' % (orjson.dumps(head)[:-1], items)


def _row(catalogue: LiveCatalogue, item_id: str) -> int:
    if (row := catalogue.row.get(item_id)) is None:
        raise HTTPException(404, f"No item {item_id!r}. Add it to the items file, or with PUT /items.")
    return row


def _render_explained(catalogue: LiveCatalogue, listing: Listing) -> bytes:
    columns = zip(listing.rows, listing.scores, listing.because or (), strict=True)
    items = [{**catalogue.describe(row), "score": score, "because": why} for row, score, why in columns]
    return orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _render_incumbent(catalogue: LiveCatalogue, item_ids: list[str], explain: bool) -> bytes:
    unknown = {"supplier": None, "group": UNKNOWN, "title": None}
    more = {"score": None, "because": INCUMBENT} if explain else {"score": None}
    described = (
        catalogue.describe(catalogue.row[one]) if one in catalogue.row else {"item_id": one, **unknown}
        for one in item_ids
    )
    return orjson.dumps([item | more for item in described])[1:-1]
