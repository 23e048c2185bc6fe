"""One process that answers requests on the supervisor's socket.

Standard input gives its orders in one line, and closes if the supervisor dies. Standard output carries one
line back: empty once it is serving, or else the failure.
"""

import asyncio
import gc
import json
import signal
import socket
import sys

import uvicorn
import uvloop
from starlette.types import ASGIApp

from recsys.errors import FaircdaError
from recsys.progress import log, start_logging
from service.api.app import create_app
from service.settings import ServeSettings
from service.state.worker import WorkerState
from service.store.opening import open_store

DRAIN_SECONDS = 10


class _Server(uvicorn.Server):
    live: WorkerState

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        asyncio.get_running_loop().add_reader(sys.stdin, self._orphaned)
        # Otherwise each full collection walks every imported module, and p99 is 40 ms.
        gc.freeze()
        gc.set_threshold(10_000)
        print(flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.live.close()

    def _orphaned(self) -> None:
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self.should_exit = True


def server_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than a load balancer's usual 60 s, so that it is never this side that hangs up.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )


async def _work(settings: ServeSettings, listener: socket.socket, restarted: bool) -> None:
    with open_store(settings) as store:
        live = WorkerState(store, settings)
        await live.start(restarted=restarted)
        if live.ranker is None:
            log.warning("No release yet. Waiting for `faircda retrain` to put one in Redis.")
        server = _Server(server_config(create_app(live)))
        server.live = live
        await server.serve([listener])


def main() -> None:
    # Ctrl-C reaches the whole process group. The supervisor passes it on as SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_logging()
    orders = json.loads(sys.stdin.readline())
    listener = socket.socket(fileno=orders["socket"])
    try:
        uvloop.run(_work(ServeSettings(**orders["settings"]), listener, orders["restarted"]))
    except FaircdaError as error:
        print(json.dumps(str(error)), flush=True)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
