"""The application in this process, where a test can break its parts."""

import asyncio
from contextlib import asynccontextmanager

import httpx

from service.api import handlers
from service.api.app import create_app
from service.experiment.plan import Plan
from service.records import SERVED, decode_served
from service.settings import ServeSettings
from service.state.worker import WorkerState
from service.store.opening import open_store
from tests.service.calls import logged


@asynccontextmanager
async def client_of(home):
    settings = ServeSettings(home=home)
    with open_store(settings) as store:
        state = WorkerState(store, settings)
        await state.start(restarted=False, kept_plan=Plan())
        transport = httpx.ASGITransport(create_app(state))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            yield client
        await state.close()


def test_a_failure_in_the_fast_path_is_logged_once_and_logs_no_list(home, monkeypatch):
    calls, messages = [], []

    def fail(*_):
        calls.append(1)
        raise ZeroDivisionError

    async def run():
        async with client_of(home) as client:
            return await client.get("/recommend/u1")

    monkeypatch.setattr(handlers, "_with_items", fail)
    monkeypatch.setattr("service.api.app.log.exception", lambda *words: messages.append(words))
    response = asyncio.run(run())
    assert (response.status_code, response.json()["error"]) == (500, "internal_server_error")
    assert (len(calls), len(messages), logged(home, None, SERVED, decode_served)) == (1, 1, [])


def test_two_apps_in_one_process_count_their_own_requests(home):
    async def run():
        async with client_of(home) as used, client_of(home) as idle:
            await used.get("/recommend/u1")
            return [(await client.get("/metrics")).text for client in (used, idle)]

    sample = 'faircda_request_seconds_count{route="/recommend/{user_id}",status="200"} 1.0'
    assert [sample in text for text in asyncio.run(run())] == [True, False]
