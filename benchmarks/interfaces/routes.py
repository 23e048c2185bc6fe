"""The routes of a real server, one request at a time, after traffic has filled its ledger."""

import http.client
import itertools
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.interfaces.clock import Costs, command, cpu_of, repeated, until_ready
from benchmarks.interfaces.commands import HOME, SUPPLIER
from benchmarks.interfaces.inputs import Size
from benchmarks.serving.load import Load, write_requests
from benchmarks.serving.processes import Server, eventually

_KEY, _VISITS = "benchmark", 2_000
_PAGES = (
    "/health/live",
    "/health/ready",
    "/metrics",
    "/experiment",
    "/dashboard",
    "/docs",
    "/openapi.json",
    "/suppliers",
    "/dashboard/suppliers",
)


def serving(folder: Path, size: Size) -> tuple[Costs, Costs]:
    """The costs of `serve` and `simulate`, and those of the routes."""
    server = Server(folder / HOME, admin_key=_KEY)
    with until_ready(server) as ready:
        [worker] = server.children("worker")
        simulate = ("simulate", "--url", server.url, "--allow-real", "--visits", _VISITS, "--rate", 1e6)
        commands = {
            "`serve`, until ready": ready,
            f"`simulate`, {_VISITS:,} visits at full speed": command(folder, *simulate),
        }
        paths = (f"/recommend/learner-{number}" for number in range(1, size.users + 1))
        load, served = Load(server.url, worker, write_requests(folder / "requests", paths)), float(_VISITS)
        while served < size.lists:
            served += load.run(1).requests
        eventually(lambda: _impressions(server) >= 10 * size.lists)
        requests = _requests(http.client.HTTPConnection("127.0.0.1", server.port), size)
        return commands, {name: repeated(call, partial(cpu_of, worker)) for name, call in requests.items()}


def _impressions(server: Server) -> int:
    return sum(arm["impressions"] for arm in server.client.get("/experiment").json()["arms"].values())


def _requests(connection: http.client.HTTPConnection, size: Size) -> dict[str, Callable[[], object]]:
    headers = {"Authorization": f"Bearer {_KEY}", "Content-Type": "application/json"}
    users = (f"learner-{number}" for number in itertools.cycle(range(1, size.users + 1)))
    items = (f"course-{number}" for number in itertools.cycle(range(1, size.items + 1)))
    new = (f"new-{number}" for number in itertools.count())
    # From the far end, and then ids that nobody has: the later lists must be those of known users.
    leaving = (f"learner-{number}" for number in itertools.count(size.users - 200))

    def send(method: str, path: str, body: object = None) -> None:
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        if (text := response.read()) and response.status >= 300:
            raise SystemExit(f"{method} {path}: {response.status} {text!r}")

    def recommend(query: str = "") -> None:
        send("GET", f"/recommend/{next(users)}{query}")

    def post(**fields: object) -> None:
        send("POST", f"/recommend/{next(users)}", fields)

    def enrol(user: str) -> None:
        send("POST", "/feedback", {"user_id": user, "item_id": next(items), "type": "enroll"})

    def enrol_and_ask() -> None:
        enrol(user := next(users))
        send("GET", f"/recommend/{user}")

    def add_item() -> None:
        send("PUT", f"/items/{next(new)}", {"supplier": SUPPLIER, "category": "Data"})

    def add_item_and_ask() -> None:
        add_item()
        recommend()

    return {
        **{f"`GET {path}`": partial(send, "GET", path) for path in _PAGES},
        "`GET /recommend`": recommend,
        "`GET /recommend?k=500`": partial(recommend, "?k=500"),
        "`POST /recommend`, a `category`": partial(post, category="Data"),
        "`POST /recommend`, 100 `candidates`": lambda: post(candidates=list(itertools.islice(items, 100))),
        "`POST /recommend`, a `context`": lambda: post(context=[next(items)]),
        "`POST /recommend`, `explain`": partial(post, explain=True),
        "`GET /items`": lambda: send("GET", f"/items/{next(items)}"),
        "`GET /similar`": lambda: send("GET", f"/similar/{next(items)}"),
        "`POST /feedback`": lambda: enrol(next(users)),
        "`POST /feedback`, then that user's list": enrol_and_ask,
        "`DELETE /users`": lambda: send("DELETE", f"/users/{next(leaving)}"),
        "`PUT /items`, a title": lambda: send("PUT", f"/items/{next(items)}", {"title": next(new)}),
        "`PUT /items`, a new item": add_item,
        "`PUT /items`, a new item, then a list": add_item_and_ask,
        "`GET /recommend`, after those edits": recommend,
    }
