"""The whole loop on a simulated marketplace: train, serve, and keep traffic coming."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from jobs.retrain_options import RetrainOptions
from jobs.simulation.learners import connect, paced, visits
from jobs.simulation.settings import DemoSettings
from recsys.data.marketplace import EVENTS, ITEMS, USERS, Marketplace
from recsys.errors import InputError
from recsys.progress import log
from recsys.release.registry import Registry
from service.runtime.supervisor import SupervisorSettings, serve

FILES = "simulated"
"""The folder of the marketplace's files. It also marks a home as a demo's."""


def demo(options: DemoSettings) -> None:
    marketplace, registry = Marketplace.generate(), Registry(options.home)
    _claim(options.home, registry)
    if registry.live_id():
        log.info("%s: going on with the simulated marketplace of an earlier demo.", options.home)
    else:
        log.info("Simulating a marketplace of %s learners and %s courses.", f"{USERS:,}", ITEMS)
        _train(options.home, marketplace)
    fields = options.model_dump(exclude={"rate", "redis_url"}) | {"port": options.port or _free_port()}
    settings = SupervisorSettings.model_validate(fields)
    serve(settings, while_serving=_traffic(settings, marketplace, options.rate))


def _claim(home: Path, registry: Registry) -> None:
    is_used = home.exists() and any(home.iterdir())
    if is_used and not ((home / FILES).is_dir() and all(one.simulated for one in registry.manifests())):
        raise InputError(f"{home}: holds files that are not a demo's. Give --home a new folder.")
    (home / FILES).mkdir(parents=True, exist_ok=True)


def _train(home: Path, marketplace: Marketplace) -> None:
    from jobs.retrain import retrain

    interactions, items = marketplace.write(home / FILES, EVENTS)
    retrain(RetrainOptions(home=home, interactions=interactions, items=items), simulated=True)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _traffic(settings: SupervisorSettings, marketplace: Marketplace, rate: float) -> Iterator[None]:
    host = "127.0.0.1" if settings.host == "0.0.0.0" else settings.host
    url = str(httpx.URL(scheme="http", host=host, port=settings.port))
    stopping = threading.Event()

    def send() -> None:
        with connect(url, settings.api_key) as client:
            while rate and not stopping.is_set():
                # A worker may be restarting, or draining at the end. The service reports its own faults.
                with suppress(httpx.HTTPError):
                    for _ in paced(visits(client, marketplace, np.random.default_rng()), rate, stopping):
                        pass
                stopping.wait(1)

    key = ' -H "Authorization: Bearer $FAIRCDA_API_KEY"' if settings.api_key else ""
    traffic = threading.Thread(target=send, name="simulated traffic")
    traffic.start()
    try:
        print(
            "\nThe courses, learners and clicks are simulated: they are no evidence of real CTR.\n\n"
            f"  Dashboard  {url}/dashboard\n"
            f"  Suppliers  {url}/dashboard/suppliers\n"
            f"  A list     curl{key} {url}/recommend/{marketplace.user_ids[0]}\n\n"
            "Ctrl-C stops the demo.",
            flush=True,
        )
        yield
    finally:
        stopping.set()
        traffic.join()
