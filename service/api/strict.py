"""Refusing whatever part of a request a route would otherwise ignore."""

import difflib
import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException


def takes_a_list(annotation: Any) -> bool:
    """Whether a query parameter of this type may be repeated."""
    schema = TypeAdapter(annotation).json_schema()
    return any(one.get("type") == "array" for one in schema.get("anyOf", [schema]))


async def refuse_ignored_input(request: Request) -> None:
    """A dependency of every route. The models of the bodies refuse unknown fields themselves."""
    route: APIRoute = request.scope["route"]
    if given := Counter(name for name, _ in request.query_params.multi_items()):
        known = {
            field.alias: field.field_info.annotation
            for field in get_flat_params(route.dependant)
            if field.name not in request.path_params
        }
        for name, count in given.items():
            if name not in known:
                raise HTTPException(422, f"query.{name[:100]}: unknown parameter. {_remedy(name, known)}")
            if count > 1 and not takes_a_list(known[name]):
                raise HTTPException(422, f"query.{name}: given {count} times. Give it once.")
    # Some clients send an empty object with every call. It holds nothing to ignore.
    if (body := await request.body()) not in (b"", b"{}"):
        if route.body_field is None:
            raise HTTPException(422, f"body: {request.method} {route.path_format} takes none. Leave it out.")
        read_json(body)


def read_json(body: bytes) -> Any:
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except ValueError:
        raise HTTPException(422, "body: not JSON. Send it as `application/json`.") from None


def _remedy(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name[:100].lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"This route takes {', '.join(known) or 'none'}."


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        [(name, count)] = Counter(name for name, _ in pairs).most_common(1)
        raise HTTPException(422, f"body: the key {name[:100]!a} is given {count} times. Give it once.")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
