"""Every failure's status, and its one JSON shape."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from recsys.errors import FaircdaError, InputError
from service.api.schemas import Failure
from service.errors import StoreError

# Python's own phrases for these differ between versions.
_NAMES = {413: "too_large", 431: "too_large", 422: "invalid_request"}


def failure(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Failure(error=_NAMES.get(status) or HTTPStatus(status).name.lower(), detail=detail)
    return Response(body.model_dump_json(), status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, FaircdaError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_: Request, error: Exception) -> Response:
    return error_response(error)


def error_response(error: Exception) -> Response:
    match error:
        case HTTPException():
            return failure(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            # A misspelt field also leaves one missing. Its own name comes first, so that it is never cut.
            found = sorted(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
            faults = [f"{'.'.join(map(str, one['loc']))[:100]}: {_reason(one)}." for one in found[:5]]
            return failure(422, " ".join(faults).encode(errors="replace").decode())
        case InputError():
            return failure(422, str(error))
        case StoreError():
            # The error's own text names the store's address, which is for the log.
            detail = (
                "The store did not answer. Try again; give each event an event_id, so that it counts once."
            )
            return failure(503, detail, {"Retry-After": "1"})
        case FaircdaError():
            return failure(503, str(error), {"Retry-After": "1"})
    return failure(500, "An unexpected error; the service's log has the details.")


def _reason(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return "unknown field. /docs lists those that this route takes"
    return str(fault["msg"])
