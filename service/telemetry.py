"""A worker's own metrics. Under `faircda serve` they live in shared files, so any worker reports the sum."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that tells prometheus_client where those files are."""


class Telemetry:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"faircda_{name}", description, labels, registry=registry)

        seconds = Histogram(
            "faircda_request_seconds",
            "Time to answer a request",
            ["route", "status"],
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
            registry=registry,
        )
        self.requests = cache(seconds.labels)
        """The histogram of one route and status."""
        dropped = counter("lists_dropped", "Served lists that could not be logged", "reason")
        self.buffer_full, self.backlog_full = dropped.labels("buffer"), dropped.labels("backlog")
        self.store_errors = counter("store_errors", "Calls to the store that failed")
        self.release_errors = counter("release_errors", "Releases that a worker refused to load")
        self.evictions = counter("fresh_evictions", "Users whose recent feedback did not fit in memory")
        self.explored = counter("explored_lists", "Lists whose last place went to a new item", "arm")

    def text(self) -> bytes:
        """In Prometheus's text format."""
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]
