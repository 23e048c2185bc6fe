"""Real processes, stopped and killed under load."""

import itertools
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from benchmarks.serving.processes import eventually
from recsys.release.registry import Registry
from service.ledger.home import LedgerHome
from service.records import FEEDBACK, SERVED, decode_feedback, decode_served
from service.state.changes import preserved
from service.state.recent_events import trim_feedback
from service.state.release_cache import cache_live
from tests.service.calls import item_ids, logged, metric, post, recommend
from tests.service.feedback import batch
from tests.service.planted import planted_release


@contextmanager
def load(step, threads=3):
    """Call `step(n)` without pause during the block. Yields a function that waits for more calls."""
    done, numbers, finished = threading.Event(), itertools.count(), []

    def loop():
        while not done.is_set():
            finished.append(step(next(numbers)))

    def more(count):
        target = len(finished) + count
        eventually(lambda: len(finished) >= target or any(run.done() for run in runs))

    with ThreadPoolExecutor(threads) as pool:
        runs = [pool.submit(loop) for _ in range(threads)]
        try:
            yield more
        finally:
            done.set()
        for run in runs:
            run.result()


def batches(server, redis_url):
    return list({one.id: one for one in logged(server.home, redis_url, SERVED, decode_served)}.values())


def logged_requests(server, redis_url):
    return {row[0] for one in batches(server, redis_url) for row in one.lists}


@pytest.fixture(params=["sqlite locked", "redis hung", "redis down"])
def outage(request, home):
    """The store's URL, and the functions that break and mend it."""
    if request.param == "sqlite locked":
        held = []

        def lock():
            held.append(sqlite3.connect(home / "store.sqlite", timeout=60, isolation_level=None))
            held[0].execute("BEGIN EXCLUSIVE")

        return None, lock, lambda: held.pop().close()
    redis = request.getfixturevalue("redis_server")
    if request.param == "redis down":
        return redis.url, redis.kill, redis.start
    signalled = redis.process.send_signal
    return redis.url, lambda: signalled(signal.SIGSTOP), lambda: signalled(signal.SIGCONT)


def test_an_outage_delays_no_list_acknowledges_no_feedback_and_heals(serve, home, outage):
    redis_url, fail, mend = outage
    server = serve(home, redis_url=redis_url, ledger=False, buffer_mb=0.05)
    taken = item_ids(recommend(server, "u0", track=False))[0]
    assert post(server, "u0", taken) == 202
    before = recommend(server, "u0", track=False)
    fail()
    served = {recommend(server, "u0")["request_id"]}
    with httpx.Client(base_url=server.url, timeout=30, trust_env=False) as client:
        served |= {client.get("/recommend/u1?k=3").json()["request_id"] for _ in range(2200)}
    assert recommend(server, "u0", track=False)["items"] == before["items"]
    assert post(server, "u0", "i1", event_id="retried") == 503
    assert server.client.get("/health/ready").status_code == 200
    mend()

    eventually(lambda: post(server, "u0", "i1", event_id="retried") == 202)
    eventually(lambda: "i1" not in item_ids(recommend(server, "u0", k=200, track=False)))
    dropped = metric(server, "faircda_lists_dropped_total", reason="buffer")
    eventually(lambda: sum(one.dropped for one in batches(server, redis_url)) == dropped)
    eventually(lambda: len(logged_requests(server, redis_url) & served) == len(served) - dropped)
    assert 0 < dropped < len(served)
    assert metric(server, "faircda_store_errors_total") > 0
    # Sooner than a request gives up on the store, so most did not wait for it at all.
    assert metric(server, "faircda_request_seconds_bucket", le="0.1") > len(served) / 2


def test_without_a_ledger_lists_are_capped_and_counted_and_feedback_is_kept(serve, home, redis_url, store):
    server = serve(home, redis_url=redis_url, ledger=False, backlog_mb=0.01)
    for n in range(200):
        recommend(server, f"u{n}")
    assert post(server, "u0", "i1") == 202
    assert server.stop() == 0
    dropped = sum(one.dropped for one in batches(server, redis_url))
    assert 0 < dropped == 200 - len(logged_requests(server, redis_url))
    assert store.span(SERVED).size < 12_000
    assert len(logged(home, redis_url, FEEDBACK, decode_feedback)) == 1


def test_killing_each_process_under_load_loses_and_doubles_no_feedback(serve, home, redis_url, request):
    server = serve(home, redis_url=redis_url, workers=2)
    lists = [recommend(server, f"u{n}", k=100) for n in range(200)]
    eventually(lambda: metric(server, "faircda_impressions_total") == 200 * 100)
    clicked = set()

    def click(n):
        body, rank = lists[n % 200], n // 200 % 100
        user, item, request_id = body["user_id"], item_ids(body)[rank], body["request_id"]
        eventually(lambda: post(server, user, item, "click", request_id=request_id) == 202)
        clicked.add((request_id, item))

    with load(click) as more:
        for role in ("worker", "ledger"):
            more(50)
            victim = eventually(lambda role=role: server.children(role))[0]
            victim.kill()
        if redis_url:
            more(50)
            redis = request.getfixturevalue("redis_server")
            redis.kill()
            redis.start()
        more(50)
    eventually(lambda: metric(server, "faircda_clicks_total") == len(clicked))
    eventually(lambda: (len(server.children("worker")), len(server.children("ledger"))) == (2, 1))
    assert metric(server, "faircda_impressions_total") == 200 * 100


def test_sigterm_under_load_logs_every_list_that_was_answered(serve, home, redis_url):
    server, answered = serve(home, redis_url=redis_url, ledger=False), set()

    def ask(n):
        with suppress(httpx.TransportError):
            answered.add(server.client.get(f"/recommend/u{n}").json()["request_id"])

    with load(ask) as more:
        more(200)
        assert server.stop() == 0
    assert len(answered) >= 200
    assert logged_requests(server, redis_url) == answered


def test_twenty_publishes_and_rollbacks_fail_no_request_and_mix_no_release(
    serve, home, redis_url, store, tmp_path
):
    registry = Registry(home)
    cache_live(store, registry)
    server = serve(tmp_path / "replica" if redis_url else home, redis_url=redis_url, ledger=False)
    releases, seen = {registry.live_id(): registry.live()}, set()

    def ask(n):
        response = server.client.get(f"/recommend/u{n % 50}")
        assert response.status_code == 200
        body = response.json()
        release = releases[body["release"]]
        arm = release.arms[body["arm"]]
        assert item_ids(body) == [release.catalogue.ids[row] for row in arm.top_items[n % 50, :10]]
        assert [item["score"] for item in body["items"]] == pytest.approx(arm.top_scores[n % 50, :10])
        assert all(item["title"] == f"Course {item['item_id'][1:]}" for item in body["items"])
        seen.add(release.id)

    with load(ask, threads=2):
        for step in range(20):
            if step % 4 == 3:
                registry.rollback()
                registry.lift()
            else:
                release = planted_release(50, seed=step, shuffle=True)
                releases[release.id] = release
                registry.publish(release)
            seen.clear()
            cache_live(store, registry)
            eventually(lambda: registry.live_id() in seen)
    assert not metric(server, "faircda_release_errors_total")


def test_an_emptied_redis_is_refilled_and_live_state_survives(serve, home, redis_server, tmp_path):
    server = serve(home, redis_url=redis_server.url, admin_key="admin")
    hidden, taken, later = item_ids(recommend(server, "u0"))[:3]
    server.client.put(f"/items/{hidden}", json={"hidden": True})
    post(server, "u0", taken)
    eventually(lambda: hidden in (home / "changes.jsonl").read_text())
    redis_server.client.flushall()
    assert post(server, "u0", later) == 202
    body = recommend(server, "u0", k=200)
    assert (body["experiment"], {hidden, taken, later} & set(item_ids(body))) == ("default", set())
    replica = serve(tmp_path / "replica", redis_url=redis_server.url)
    eventually(lambda: not {hidden, later} & set(item_ids(recommend(replica, "u0", k=200))))


def test_a_worker_that_falls_behind_the_trim_mark_reloads_the_checkpoint(serve, home, redis_url, store):
    server = serve(home, redis_url=redis_url, ledger=False)
    first, second = item_ids(recommend(server, "u0", track=False))[:2]
    [worker] = server.children("worker")
    worker.suspend()
    assert trim_feedback(
        store, store.append(FEEDBACK, batch([("u0", first, "enroll")])), None, 1 << 20, force=True
    )
    store.append(FEEDBACK, batch([("u0", second, "enroll")]))
    worker.resume()
    eventually(lambda: not {first, second} & set(item_ids(recommend(server, "u0", k=200))))


def test_a_worker_replaced_during_an_outage_keeps_arms_hidden_items_and_tombstones(serve, home, redis_server):
    server = serve(home, redis_url=redis_server.url, admin_key="admin")
    server.client.put("/items/i0", json={"hidden": True})
    server.client.delete("/users/u1")

    def answers():
        bodies = (recommend(server, f"u{n}", k=200) for n in range(8))
        return [(body["arm"], body["experiment"], body["source"], body["items"]) for body in bodies]

    before = answers()
    eventually(lambda: len(preserved(home)) == 2 and LedgerHome(home).kept_plan().running)
    redis_server.kill()
    [worker] = server.children("worker")
    worker.kill()
    eventually(lambda: server.children("worker") not in ([], [worker]))
    assert answers() == before
    assert server.client.get("/health/ready").json()["store"] == "down"
