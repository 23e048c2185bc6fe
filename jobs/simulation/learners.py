"""Learners of the simulated marketplace who visit a service over HTTP. They know nothing of its models."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from zlib import crc32

import httpx
import numpy as np

from recsys.data.marketplace import Marketplace

LIST_LENGTH = 10
LOOKS = np.arange(1, LIST_LENGTH + 1) ** -0.7
"""The chance that a learner looks at each position."""
ENROLS = 0.3
"""The share of clicks that end in an enrolment."""
NEWCOMERS = 0.05
"""The share of visits from learners who are not in the log."""


@dataclass(frozen=True)
class Visit:
    user_id: str
    arm: str
    items: list[str]
    groups: list[str]
    """Of each item shown."""
    clicks: int
    enrolments: int
    expected_clicks: float
    """The sum of the chances, which the service cannot know."""


def connect(url: str, key: str | None) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=url, headers=headers, timeout=30, trust_env=False)


def visits(client: httpx.Client, marketplace: Marketplace, random: np.random.Generator) -> Iterator[Visit]:
    """Without end. Each takes the same draws whatever is served, so one seed brings the same learners."""
    index = {item_id: at for at, item_id in enumerate(marketplace.item_ids)}
    shares = marketplace.activity.cumsum()
    while True:
        user = min(int(shares.searchsorted(random.random())), len(shares) - 1)
        user_id = marketplace.user_ids[user] + "-new" * (random.random() < NEWCOMERS)
        draws = random.random(LIST_LENGTH)
        answer = client.get(f"/recommend/{user_id}", params={"k": LIST_LENGTH}).raise_for_status().json()
        shown = [item["item_id"] for item in answer["items"]]
        # An item from another catalogue is liked as much as the course that its id hashes to.
        items = np.array([index.get(one, crc32(one.encode()) % len(index)) for one in shown], int)
        chance = LOOKS[: len(shown)] * marketplace.liking(user, items)
        events = [
            {"user_id": user_id, "item_id": shown[at], "type": kind, "request_id": answer["request_id"]}
            for kind, share in (("click", 1), ("enroll", ENROLS))
            for at in np.flatnonzero(draws[: len(shown)] < share * chance)
        ]
        if events:
            client.post("/feedback", json=events).raise_for_status()
        clicks = sum(event["type"] == "click" for event in events)
        groups = [item["group"] for item in answer["items"]]
        yield Visit(user_id, answer["arm"], shown, groups, clicks, len(events) - clicks, float(chance.sum()))


def paced(stream: Iterator[Visit], rate: float, stopping: threading.Event) -> Iterator[Visit]:
    """`rate` visits a second, or as many as are answered, until `stopping` is set."""
    due = time.monotonic()
    while not stopping.wait(max(due - time.monotonic(), 0)):
        yield next(stream)
        # After a stall, at most a second's visits are made up.
        due = max(due + 1 / rate, time.monotonic() - 1)
