"""A supervised process, from both ends: `Child` in the supervisor, and `run_child` in the process itself.

Standard input gives the child its arguments as one line of JSON, since a command line would show passwords
to the host's other users. It closes if the supervisor dies. Standard output carries one line back: empty
once the child is ready, or else why it failed.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from recsys.errors import FaircdaError, InputError
from recsys.progress import filtered_output, log, start_logging

STOP_SECONDS = 20
MIN_PAUSE, MAX_PAUSE = 0.1, 10
"""Seconds before a restart. The pause doubles while a child keeps ending early, so that it does not spin."""


class Child:
    def __init__(
        self, name: str, arguments: Mapping[str, Any], *, essential: bool = True, **popen_options: Any
    ) -> None:
        """Start `service.runtime.NAME`. One that is not essential stays down if it refuses its settings."""
        self._name, self._arguments, self._popen_options = name, arguments, popen_options
        self._essential = essential
        self._pause = 0.0
        self._restart_at: float | None = None
        self._start(restarted=False)

    def await_ready(self) -> None:
        if (line := self._process.stdout.readline() if self._process.stdout else "") != "\n":
            reason = json.loads(line) if line else f"faircda serve: a {self._name} ended as it started."
            error = FaircdaError(reason)
            error.exit_code = max(self._process.wait(), 1)
            raise error

    def keep_running(self) -> None:
        """Call it often. It starts another process if this one has ended."""
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._start(restarted=True)
        elif (status := self._process.poll()) is not None:
            said = self._process.communicate()[0].strip()
            reason = json.loads(said) if said else f"Its status was {status}."
            if status == InputError.exit_code and not self._essential:
                self._restart_at, plan = float("inf"), "It stays down."
            else:
                early = now - self._started < MAX_PAUSE
                self._pause = min(max(2 * self._pause, MIN_PAUSE), MAX_PAUSE) if early else 0
                self._restart_at, plan = now + self._pause, f"Another starts in {self._pause:.1f} s."
            log.warning("The %s with process id %d ended. %s %s", self._name, self._process.pid, reason, plan)

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def await_end(self) -> None:
        with self._process:
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _start(self, *, restarted: bool) -> None:
        self._started = time.monotonic()
        self._restart_at = None
        self._process: subprocess.Popen[str] = subprocess.Popen(
            # -P keeps a folder named `service` in the current directory from shadowing this package.
            [sys.executable, "-P", "-m", f"service.runtime.{self._name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **self._popen_options,
        )
        print(json.dumps({**self._arguments, "restarted": restarted}), file=self._process.stdin, flush=True)


def run_child(work: Callable[..., None]) -> None:
    """Call `work` with the supervisor's arguments and `restarted`. It must stop on SIGTERM."""
    # Ctrl-C reaches the whole process group. The supervisor passes it on as SIGTERM, in the right order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with filtered_output():
        start_logging()  # The log keeps the filtered stream.
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        work(**arguments)
    except FaircdaError as error:
        print(json.dumps(str(error)), flush=True)
        sys.exit(error.exit_code)


def report_ready() -> None:
    print(flush=True)


def _stop_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
