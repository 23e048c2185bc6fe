"""One process that answers requests on the supervisor's socket."""

import gc
import socket
from typing import Any, cast

import uvicorn
import uvloop
from starlette.types import ASGIApp

from recsys.progress import log
from service.api.app import create_app
from service.ledger.home import LedgerHome
from service.runtime.child import report_ready, run_child
from service.runtime.connections import LimitedConnection, raise_file_limit
from service.settings import ServeSettings
from service.state.worker import WorkerState
from service.store.opening import open_store

DRAIN_SECONDS = 10
_TICKS_A_SECOND = 10
"""How often uvicorn calls `on_tick`."""


class _Server(uvicorn.Server):
    def __init__(self, state: WorkerState) -> None:
        super().__init__(server_config(create_app(state)))
        self._state = state

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Otherwise each full collection walks every imported module, and p99 is 40 ms.
        gc.freeze()
        gc.set_threshold(10_000)
        report_ready()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SECOND == 0:
            for connection in list(self.server_state.connections):
                cast(LimitedConnection, connection).sweep()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self._state.close()


def server_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=LimitedConnection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )


async def _work(settings: ServeSettings, listener: socket.socket, restarted: bool) -> None:
    with open_store(settings) as store:
        state = WorkerState(store, settings)
        await state.start(restarted=restarted, kept_plan=LedgerHome(settings.home).kept_plan())
        if state.release is None:
            log.warning("No release yet. Waiting for `faircda retrain` to put one in Redis.")
        await _Server(state).serve([listener])


def main(settings: dict[str, Any], descriptor: int, restarted: bool) -> None:
    raise_file_limit()
    uvloop.run(_work(ServeSettings(**settings), socket.socket(fileno=descriptor), restarted))


if __name__ == "__main__":
    run_child(main)
