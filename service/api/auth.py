"""Who may call what. It looks at headers alone, so a refused request's body is never read."""

import base64
import binascii
import ipaddress
from functools import lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import Scope

from service.api.errors import failure
from service.api.schemas import MAX_BODY
from service.settings import ServeSettings

OPEN = "/health/"
TOO_LARGE = f"The body is over {MAX_BODY >> 20} MB. Send it in smaller batches."
_TAKE_JSON = {"POST": ("/feedback", "/recommend/"), "PUT": ("/items/",)}


def needs_admin(method: str, path: str) -> bool:
    return path.startswith("/users/") or (method != "GET" and path.startswith("/items/"))


class Auth:
    def __init__(self, settings: ServeSettings) -> None:
        self._api_key, self._admin_key = (
            key.encode() if key else None for key in (settings.api_key, settings.admin_key)
        )

    def refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        path, method = scope["path"], scope["method"]
        if path.startswith(OPEN):
            return None
        # A page can point a name of its own at 127.0.0.1, and then counts as this service's own origin.
        if not self._api_key and not _names_loopback(headers.get(b"host", b"localhost")):
            return failure(
                403, "Without FAIRCDA_API_KEY, the Host header must be localhost or a loopback address."
            )
        # With keys too, since a browser repeats a key that it was given through HTTP Basic.
        if _from_another_site(headers) and (method != "GET" or path.startswith("/recommend/")):
            return failure(403, "Web pages may not call this route. Call it from your server.")
        admin = needs_admin(method, path)
        if (admin or self._api_key) and (refusal := self._without_key(headers, admin)):
            return refusal
        if method in ("POST", "PUT"):
            if int(headers.get(b"content-length", 0)) > MAX_BODY:
                return failure(413, TOO_LARGE)
            is_json = headers.get(b"content-type", b"").split(b";")[0].strip().lower() == b"application/json"
            if not is_json and path.startswith(_TAKE_JSON[method]):
                return failure(415, "Send JSON, with the header `Content-Type: application/json`.")
        return None

    def _without_key(self, headers: dict[bytes, bytes], admin: bool) -> Response | None:
        if admin and not self._admin_key:
            return failure(403, "Admin routes are off. Start the service with FAIRCDA_ADMIN_KEY set.")
        given = _key(headers.get(b"authorization", b""))
        is_admin, is_caller = _matches(given, self._admin_key), _matches(given, self._api_key)
        if is_admin or (is_caller and not admin):
            return None
        if is_caller:
            return failure(403, "This route needs FAIRCDA_ADMIN_KEY, not FAIRCDA_API_KEY.")
        name = "FAIRCDA_ADMIN_KEY" if admin else "FAIRCDA_API_KEY"
        # Basic makes a browser ask for a password, which would stall the dashboard's own refresh.
        scheme = "Bearer" if b"x-requested-with" in headers else "Basic"
        detail = f"Send {name} as `Authorization: Bearer KEY`, or as the password."
        return failure(401, detail, {"WWW-Authenticate": f'{scheme} realm="faircda"'})


def _matches(given: bytes, key: bytes | None) -> bool:
    return key is not None and compare_digest(given, key)


def _key(authorization: bytes) -> bytes:
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        user, _, password = base64.b64decode(value).partition(b":")
    except binascii.Error:
        return b""
    return password or user


def _from_another_site(headers: dict[bytes, bytes]) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        name = urlsplit("//" + host.decode()).hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
