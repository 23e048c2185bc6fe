"""A private Redis and a real `faircda serve`, each on a free loopback port. The tests use them too."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import httpx
import psutil
import redis

T = TypeVar("T")


def eventually(check: Callable[[], T], seconds: float = 60) -> T:
    """Poll until `check` gives something true. A failed assertion or connection counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError, httpx.TransportError, redis.ConnectionError):
            if result := check():
                return result
        time.sleep(0.02)
    if result := check():
        return result
    raise AssertionError(f"still {result!r} after {seconds} s")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command, self.log = command, log
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("FAIRCDA_")} | dict(env or {})

    def ready(self) -> bool:
        return True

    def start(self, *, wait: bool = True) -> Self:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.env, process_group=0
            )
        if wait:
            try:
                eventually(lambda: self.process.poll() is not None or self.ready())
            except BaseException:
                self.kill()
                raise
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[0]} ended:\n{self.output}")
        return self

    @property
    def output(self) -> str:
        return self.log.read_text(encoding="utf-8")

    def stop(self) -> int:
        """SIGTERM, and the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self) -> None:
        """SIGKILL for the process and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()


class RedisServer(Process):
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes", "--save", ""]
        super().__init__(["redis-server", "--dir", str(folder), *options], folder / "redis.log")

    def ready(self) -> bool:
        return bool(self.client.ping())


class Server(Process):
    """`settings` become FAIRCDA_* variables. `client` sends the admin key, or else the API key, if set."""

    def __init__(self, home: Path, **settings: object) -> None:
        self.home, self.port = home, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        key = settings.get("admin_key") or settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False)
        variables = {f"FAIRCDA_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
        super().__init__(
            [sys.executable, "-m", "jobs", "serve", "--home", str(home), "--port", str(self.port)],
            home.with_name(f"{home.name}-{self.port}.log"),
            # So that a killed server's folder of metrics goes with its home.
            variables | {"TMPDIR": str(home.parent)},
        )

    def ready(self) -> bool:
        return self.client.get("/health/ready").status_code == 200

    def wait_for_the_ledger(self) -> None:
        eventually(lambda: "The ledger is counting" in self.output)

    def children(self, word: str) -> list[psutil.Process]:
        """Its child processes with this word, "worker" or "ledger", in their first arguments."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if word in " ".join(child.cmdline()[1:5]):
                    found.append(child)
        return found
