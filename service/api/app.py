"""The ASGI application: the guard, then a shortcut for valid list requests, then FastAPI."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.data.ids import MAX_ID_LENGTH
from service import telemetry
from service.api import docs, handlers
from service.api.auth import TOO_LARGE, Auth
from service.api.errors import handle_errors
from service.api.routes import routes
from service.api.schemas import MAX_BODY, ListQuery, RecommendQuery
from service.dashboard.routes import experiment_routes
from service.state.worker import WorkerState


class _Shortcut(NamedTuple):
    """FastAPI's routing and parameter solving cost more than the list itself.

    A shortcut checks the query with the route's own model and calls the route's own function. Whatever
    it cannot answer with a 200 goes on to the route, so failures are made in one place.
    """

    route: str
    query: type[ListQuery]
    answer: Callable[[WorkerState, str, Any], bytes]


_SHORTCUTS = {
    "recommend": _Shortcut("/recommend/{user_id}", RecommendQuery, handlers.recommend),
    "similar": _Shortcut("/similar/{item_id}", ListQuery, handlers.similar),
}
_JSON = (b"content-type", b"application/json")


def create_api(live: WorkerState) -> FastAPI:
    # FastAPI's own /docs loads its script from a CDN, into a page that is given the keys.
    api = FastAPIOffline(
        title="faircda",
        summary="Supplier-fair recommendations in an A/B test. Calls are server to server.",
        version=version("faircda"),
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
    )
    generated = api.openapi

    @cache
    def openapi() -> dict[str, Any]:
        docs.complete(document := generated(), keyed=live.settings.api_key is not None)
        return document

    api.openapi = openapi  # type: ignore[method-assign]  # FastAPI's documented way to extend it.
    api.include_router(routes(live))
    api.include_router(experiment_routes(live.store, lambda: live.release))
    handle_errors(api)
    return api


def create_app(live: WorkerState) -> ASGIApp:
    api, refusal_of = create_api(live), Auth(live.settings).refusal

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter()
        refusal = refusal_of(scope)
        name, _, one = scope["path"][1:].partition("/")
        if (
            not refusal
            and (shortcut := _SHORTCUTS.get(name))
            and scope["method"] == "GET"
            and 0 < len(one) <= MAX_ID_LENGTH
            and (query := _query(shortcut.query, scope["query_string"]))
        ):
            await live.catch_up(one if name == "recommend" else None)
            try:
                body = shortcut.answer(live, one, query)
            except Exception:
                pass  # The route meets it again, and reports it.
            else:
                headers = [_JSON, (b"content-length", b"%d" % len(body))]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": body})
                telemetry.requests(shortcut.route, 200).observe(perf_counter() - start)
                return
        await _measured(refusal or api, scope, _limited(receive), send, start)

    return app


def _parse(model: type[ListQuery], query: bytes) -> ListQuery | None:
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    try:
        return model.model_validate({**dict(pairs), "exclude": [v for name, v in pairs if name == "exclude"]})
    except ValidationError:
        return None


_parse_common = lru_cache(maxsize=1024)(_parse)


def _query(model: type[ListQuery], query: bytes) -> ListQuery | None:
    return _parse(model, query) if len(query) > 100 else _parse_common(model, query)


def _limited(receive: Receive) -> Receive:
    """For a chunked body, whose length the guard cannot know."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, TOO_LARGE)
        return message

    return counting


async def _measured(app: ASGIApp, scope: Scope, receive: Receive, send: Send, start: float) -> None:
    status = 500

    async def noting(message: Message) -> None:
        nonlocal status
        status = message.get("status", status)
        await send(message)

    try:
        await app(scope, receive, noting)
    finally:
        route = getattr(scope.get("route"), "path_format", "other")
        telemetry.requests(route, status).observe(perf_counter() - start)
