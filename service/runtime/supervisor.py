"""The process behind `faircda serve`: it holds the socket, and replaces any worker that ends."""

import contextlib
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import AbstractContextManager

from recsys.errors import FaircdaError, InputError
from recsys.progress import log
from service.runtime.metrics_folder import metrics_folder
from service.settings import ServeSettings

STOP_SECONDS = 20
RESTART_SECONDS = 1
"""A worker that lived for less than this waits for it, so that one that cannot start does not spin."""


class _Worker:
    def __init__(
        self, settings: ServeSettings, listener: socket.socket, metrics: str, restarted: bool
    ) -> None:
        # A request's product is too small to share between threads, and each worker has a core of its own.
        single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            # -P keeps a folder named `service` in the current directory from shadowing this package.
            [sys.executable, "-P", "-m", "service.runtime.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | single | {"PROMETHEUS_MULTIPROC_DIR": metrics},
            text=True,
        )
        fields = settings.model_dump(mode="json", include=set(ServeSettings.model_fields))
        orders = {"settings": fields, "socket": listener.fileno(), "restarted": restarted}
        print(json.dumps(orders), file=self.process.stdin, flush=True)

    def await_serving(self) -> None:
        if (line := self.process.stdout.readline() if self.process.stdout else "") != "\n":
            error = FaircdaError(json.loads(line) if line else "faircda serve: a worker ended as it started.")
            error.exit_code = max(self.process.wait(), 1)
            raise error

    def finish(self) -> str:
        """Wait for its end, and give the reason."""
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        said = self.process.communicate()[0].strip()
        return str(json.loads(said)) if said else f"status {self.process.returncode}"


def serve(settings: ServeSettings, beside: AbstractContextManager[object]) -> None:
    """Run until SIGTERM or Ctrl-C. `beside` is entered once the workers serve, and left once they drain."""
    stopping = threading.Event()
    with (
        _listen(settings) as listener,
        metrics_folder() as metrics,
        contextlib.ExitStack() as later,
    ):
        for number in (signal.SIGTERM, signal.SIGINT):
            later.callback(signal.signal, number, signal.signal(number, lambda *_: stopping.set()))
        workers = [_Worker(settings, listener, metrics, restarted=False) for _ in range(settings.workers)]
        try:
            for worker in workers:
                worker.await_serving()
            host, port = listener.getsockname()[:2]
            log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
            later.enter_context(beside)
            while not stopping.is_set():
                for place, worker in enumerate(workers):
                    if (
                        worker.process.poll() is not None
                        and time.monotonic() > worker.started + RESTART_SECONDS
                    ):
                        log.warning(
                            "Worker %d ended (%s). Starting another.", worker.process.pid, worker.finish()
                        )
                        workers[place] = _Worker(settings, listener, metrics, restarted=True)
                time.sleep(0.05)
        finally:
            listener.close()
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.finish()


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
