"""The process behind `faircda serve`: it holds the socket, and keeps the workers and the ledger running."""

import ipaddress
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from recsys.errors import InputError
from recsys.files import locked
from recsys.progress import log
from recsys.settings import Settings
from service.ledger.settings import LedgerSettings
from service.runtime.child import Child
from service.settings import MB, ServeSettings
from service.store.opening import open_store

POLL_SECONDS = 0.05
_METRICS_PREFIX = "faircda-metrics-"
# A request's product is too small to share between threads, and each worker has a core of its own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class SupervisorSettings(ServeSettings, LedgerSettings):
    """Those of the workers, and of the ledger."""


def serve(settings: SupervisorSettings, while_serving: AbstractContextManager[object] | None = None) -> None:
    """Run until SIGTERM or Ctrl-C. `while_serving` is entered once the workers answer."""
    from recsys.release.registry import Registry

    stopping, registry = threading.Event(), Registry(settings.home)
    workers: list[Child] = []
    ledger: list[Child] = []
    with _listen(settings) as listener, _metrics_folder() as metrics, ExitStack() as on_exit:
        for number in (signal.SIGTERM, signal.SIGINT):
            on_exit.callback(signal.signal, number, signal.signal(number, lambda *_: stopping.set()))
        # These run in reverse: the ledger stops last, so that it counts the workers' last lists.
        on_exit.callback(_stop, ledger)
        on_exit.callback(_stop, workers)
        on_exit.callback(listener.close)

        _restore_feedback(settings)
        arguments = {"settings": _part(settings, ServeSettings), "descriptor": listener.fileno()}
        env = os.environ | _ONE_THREAD | {"PROMETHEUS_MULTIPROC_DIR": str(metrics)}
        for _ in range(settings.workers):
            workers.append(Child("worker", arguments, pass_fds=[listener.fileno()], env=env))
        for worker in workers:
            worker.await_ready()
        host, port = listener.getsockname()[:2]
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        on_exit.enter_context(while_serving or nullcontext())

        while not stopping.is_set():
            # A home without releases of its own is a replica, which runs no ledger.
            if settings.ledger and not ledger and registry.live_id():
                arguments = {"settings": _part(settings, LedgerSettings)}
                # In a session of its own, so that a signal to the whole group does not stop it first.
                ledger.append(Child("ledger", arguments, essential=False, start_new_session=True))
            for child in workers + ledger:
                child.keep_running()
            time.sleep(POLL_SECONDS)


def _restore_feedback(settings: SupervisorSettings) -> None:
    """Before any worker reads the store, which is empty if the home was restored without it."""
    from service.ledger.feedback_copy import FeedbackCopy
    from service.ledger.home import LedgerHome

    with open_store(settings) as store:
        FeedbackCopy(LedgerHome(settings.home), store, int(settings.fresh_mb * MB)).restore()


def _part(settings: Settings, kind: type[Settings]) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(kind.model_fields))


def _stop(children: Sequence[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.await_end()


@contextmanager
def _metrics_folder() -> Iterator[Path]:
    """A temporary folder in which the workers share metrics. First remove those that killed servers left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_METRICS_PREFIX}*"):
        with suppress(OSError):
            # Until a server has marked its folder, a free lock only means that it is starting.
            if folder.lstat().st_uid == os.getuid() and (folder / "started").exists():
                with locked(folder / "lock", wait=False):
                    shutil.rmtree(folder)
    with (
        tempfile.TemporaryDirectory(prefix=_METRICS_PREFIX, ignore_cleanup_errors=True) as name,
        locked(Path(name, "lock")),
    ):
        Path(name, "started").touch()
        yield Path(name)


def _listen(settings: ServeSettings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        # The lowest family is IPv4, which is what most clients mean by "localhost".
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not settings.api_key and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"--host {host} is open to other machines, and no key is set. "
                "Set FAIRCDA_API_KEY, or leave --host at 127.0.0.1."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot listen on {host}:{port}: {reason}. Change --host or --port.") from None
    return listener
