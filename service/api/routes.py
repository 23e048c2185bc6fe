"""The routes, as FastAPI validates and documents them."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.convertors import PathConvertor, register_url_convertor

from recsys.data.ids import MAX_ID_LENGTH
from recsys.retrieval.request import SimilarRequest
from service.api import handlers, schemas
from service.ledger.exporter import ledger_metrics
from service.state.worker import WorkerState

PathId = Annotated[
    str, Path(min_length=1, max_length=MAX_ID_LENGTH, description="Any text, percent-encoded.")
]


class _AnyText(PathConvertor):
    # Starlette's own stops at a line break, and would take "7\n" for "7".
    regex = r"[\s\S]*"


register_url_convertor("text", _AnyText())


class _Json(Response):
    media_type = "application/json"


def _example(body: dict[str, Any]) -> Any:
    """A request body that /docs fills in with this. Left alone, it would write "string" in every field."""
    return Body(openapi_examples={"harmless": {"summary": "Safe to run: it changes nothing", "value": body}})


def routes(state: WorkerState) -> APIRouter:
    router = APIRouter()

    @router.get("/recommend/{user_id:text}", response_model=schemas.Recommendations, tags=["lists"])
    async def recommend(user_id: PathId, query: Annotated[schemas.RecommendQuery, Query()]) -> Response:
        """A user's best items in their arm. An unknown user gets popular ones."""
        await state.catch_up()
        return _Json(handlers.recommend(state, user_id, query))

    @router.post("/recommend/{user_id:text}", response_model=schemas.Recommendations, tags=["lists"])
    async def recommend_with_body(
        user_id: PathId, body: Annotated[schemas.RecommendBody | None, _example(schemas.HARMLESS_LIST)] = None
    ) -> Response:
        """The same list, for requests that do not fit in a URL."""
        await state.catch_up()
        return _Json(handlers.recommend(state, user_id, body or schemas.RecommendBody()))

    @router.get("/similar/{item_id:text}", response_model=schemas.SimilarItems, tags=["lists"])
    async def similar(item_id: PathId, query: Annotated[SimilarRequest, Query()]) -> Response:
        """The items that the same people took. Not tracked, and the same in every arm."""
        await state.catch_up()
        return _Json(handlers.similar(state, item_id, query))

    @router.post("/feedback", status_code=202, response_model_exclude_defaults=True, tags=["lists"])
    async def feedback(
        body: Annotated[schemas.FeedbackBody, _example(schemas.HARMLESS_EVENT)],
    ) -> schemas.Accepted:
        """One event or a list of them. 202 means that all are durable; an invalid one refuses them all."""
        return await handlers.take_feedback(state, body if isinstance(body, list) else [body])

    @router.get("/items/{item_id:text}", tags=["lists"])
    async def read_item(item_id: PathId) -> schemas.Item:
        """An item as it is served now, with its attributes."""
        await state.catch_up()
        return handlers.read_item(state, item_id)

    @router.put("/items/{item_id:text}", tags=["admin"])
    async def edit_item(
        item_id: PathId, edit: Annotated[schemas.ItemEdit, _example(schemas.HARMLESS_EDIT)]
    ) -> schemas.Item:
        """Add, change or hide an item. The change outlives retrains, and wins over the items file."""
        return await handlers.edit_item(state, item_id, edit)

    @router.delete("/users/{user_id:text}", tags=["admin"])
    async def forget_user(user_id: PathId) -> schemas.Forgotten:
        """Forget a user for good: in lists at once, and in the archive and every later release."""
        await handlers.forget_user(state, user_id)
        return schemas.Forgotten()

    @router.get(
        "/metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}},
        tags=["operations"],
    )
    def metrics() -> Response:
        """Prometheus metrics: this host's workers, and the ledger's totals."""
        text = state.telemetry.text() + ledger_metrics(state.store, state.release, state.settings.home)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/health/live", tags=["operations"])
    async def alive() -> schemas.Alive:
        return schemas.Alive()

    @router.get("/health/ready", tags=["operations"])
    async def ready() -> schemas.Ready:
        """200 once a release is loaded, even while the store is down or refuses writes."""
        release = handlers.builder_of(state).release
        return schemas.Ready(release=release.id, store="up" if await state.store_works() else "down")

    return router
