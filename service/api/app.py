"""The ASGI application: authentication, then a fast path for valid list requests, then FastAPI."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.data.ids import MAX_ID_LENGTH
from recsys.errors import FaircdaError
from recsys.progress import log
from recsys.retrieval.request import SimilarRequest
from service.api import docs, handlers
from service.api.auth import TOO_LARGE, Auth
from service.api.errors import error_response, handle_errors
from service.api.routes import routes
from service.api.schemas import MAX_BODY, RecommendBody, RecommendQuery
from service.api.strict import read_json, refuse_ignored_input, takes_a_list
from service.dashboard.routes import dashboard_routes
from service.state.worker import WorkerState
from service.telemetry import Telemetry


class _FastPath(NamedTuple):
    """FastAPI's routing and parameter solving cost more than the list itself.

    A fast path checks the query with the route's own model and calls the route's own handler. An invalid
    request goes on to the route, which words the refusal. No request runs the handler twice.
    """

    route: str
    query: type[SimilarRequest]
    answer: Callable[[WorkerState, str, Any], bytes]


_FAST_PATHS = {
    ("GET", "recommend"): _FastPath("/recommend/{user_id}", RecommendQuery, handlers.recommend),
    ("POST", "recommend"): _FastPath("/recommend/{user_id}", RecommendBody, handlers.recommend),
    ("GET", "similar"): _FastPath("/similar/{item_id}", SimilarRequest, handlers.similar),
}
_JSON = (b"content-type", b"application/json")


def create_api(state: WorkerState) -> FastAPI:
    # FastAPI's own /docs loads its script from a CDN, into a page that is given the keys.
    api = FastAPIOffline(
        title="faircda",
        summary="Supplier-fair recommendations in an A/B test. Calls are server to server.",
        version=version("faircda"),
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        dependencies=[Depends(refuse_ignored_input)],
    )
    generated = api.openapi

    @cache
    def openapi() -> dict[str, Any]:
        docs.complete(document := generated(), keyed=state.settings.api_key is not None)
        return document

    api.openapi = openapi  # type: ignore[method-assign]  # FastAPI's documented way to extend it.
    api.include_router(routes(state))
    api.include_router(dashboard_routes(state.store, lambda: state.release))
    handle_errors(api)
    return api


def create_app(state: WorkerState) -> ASGIApp:
    api, refusal_of = create_api(state), Auth(state.settings).refusal
    telemetry = state.telemetry

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter()
        headers = dict(scope["headers"])
        refusal = refusal_of(scope, headers)
        name, _, one = scope["path"][1:].partition("/")
        fast, query = _FAST_PATHS.get((scope["method"], name)), None
        if fast and not refusal and 0 < len(one) <= MAX_ID_LENGTH and b"transfer-encoding" not in headers:
            if fast.query is not RecommendBody:
                if headers.get(b"content-length", b"0") == b"0":
                    query = _query(fast.query, scope["query_string"])
            elif not scope["query_string"]:
                message = await _whole_body(receive)
                query, receive = _body(message), _replaying(message, receive)
        if fast and query:
            # Users who wait together are folded in together, which pays only for a list of all items, now.
            if isinstance(query, RecommendQuery) and query.needs_every_score:
                await state.catch_up(one, query.visitor)
            else:
                await state.catch_up()
            try:
                status, body = 200, fast.answer(state, one, query)
                head = [_JSON, (b"content-length", b"%d" % len(body))]
            except Exception as error:
                if not isinstance(error, HTTPException | FaircdaError):
                    log.exception("%s %s failed.", scope["method"], fast.route)
                failed = error_response(error)
                status, head, body = failed.status_code, failed.raw_headers, bytes(failed.body)
            await send({"type": "http.response.start", "status": status, "headers": head})
            await send({"type": "http.response.body", "body": body})
            telemetry.requests(fast.route, status).observe(perf_counter() - start)
            return
        await _measured(refusal or api, telemetry, scope, _limited(receive), send, start)

    return app


@cache
def _repeatable(model: type[SimilarRequest]) -> set[str]:
    return {name for name, field in model.model_fields.items() if takes_a_list(field.annotation)}


def _parse(model: type[SimilarRequest], query: bytes) -> SimilarRequest | None:
    """None if it is invalid."""
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name in _repeatable(model):
            fields.setdefault(name, []).append(value)
        elif name in fields:
            return None
        else:
            fields[name] = value
    try:
        return model.model_validate(fields)
    except ValidationError:
        return None


_parse_common = lru_cache(maxsize=1024)(_parse)


def _query(model: type[SimilarRequest], query: bytes) -> SimilarRequest | None:
    return _parse(model, query) if len(query) > 100 else _parse_common(model, query)


def _parse_body(body: bytes) -> RecommendBody | None:
    """None if it is invalid."""
    try:
        return RecommendBody.model_validate(read_json(body))
    except (HTTPException, ValidationError, RecursionError):
        return None


_parse_common_body = lru_cache(maxsize=1024)(_parse_body)


def _body(message: Message) -> RecommendBody | None:
    body = message.get("body", b"")
    return _parse_body(body) if len(body) > 300 else _parse_common_body(body)


async def _whole_body(receive: Receive) -> Message:
    """One message with all of a body whose length `Auth` has checked, or one that says the caller left."""
    message, parts = await receive(), []
    while message.get("more_body"):
        parts.append(message["body"])
        message = await receive()
    return (
        {**message, "body": b"".join([*parts, message["body"]])} if parts and "body" in message else message
    )


def _replaying(message: Message, receive: Receive) -> Receive:
    """For the route, after the fast path has read the body."""
    waiting = [message]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again


def _limited(receive: Receive) -> Receive:
    """For a chunked body, whose length is in no header."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, TOO_LARGE)
        return message

    return counting


async def _measured(
    app: ASGIApp, telemetry: Telemetry, scope: Scope, receive: Receive, send: Send, start: float
) -> None:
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
