"""The command as a whole: starting, counting, replicas and stopping."""

import json
import math
import socket
from collections import Counter
from http.client import HTTPConnection

import psutil
import pytest

from benchmarks.serving.processes import Server, eventually, free_port
from jobs.cli import main
from recsys.release.model import BASELINE, FAIR
from recsys.release.registry import Registry
from service.records import FEEDBACK
from service.state.recent_events import trim_feedback
from service.state.release_cache import cache_live
from service.store.redis import RedisStore
from tests.service.calls import item_ids, metric, post, recommend
from tests.service.planted import planted_release


def on_each_worker(server, call):
    """Pause all workers but one, in turn, so that it must answer."""
    results, workers = [], server.children("worker")
    for worker in workers:
        others = [other for other in workers if other != worker]
        for other in others:
            other.suspend()
        results.append(call())
        for other in others:
            other.resume()
    return results


def test_two_workers_agree_on_exact_counts_and_on_fresh_enrolments(serve, home, redis_url):
    server = serve(home, workers=2, redis_url=redis_url)
    eventually(lambda: "Serving on" in server.output)
    assert server.output.count("Started the experiment 'default'") == 1
    assert server.client.get("/experiment").json()["arms"][FAIR]["ctr"] is None

    lists = [recommend(server, f"u{n}", k=30) for n in range(10)]
    clicks, weights = Counter(), {}
    for number, body in enumerate(lists):
        chosen = [body["items"][0], body["items"][-1 - number], body["items"][number]]
        for item in chosen:
            assert (
                post(server, body["user_id"], item["item_id"], "click", request_id=body["request_id"]) == 202
            )
        for rank, item in enumerate(body["items"], 1):
            clicks[body["arm"]] += item in chosen
            weights.setdefault((body["arm"], item["group"], item in chosen), []).append(
                1 / math.log2(1 + rank)
            )

    def mean(*cell):
        return sum(weights[cell]) / len(weights[cell])

    def scrape():
        for arm in (BASELINE, FAIR):
            shown = 30 * sum(body["arm"] == arm for body in lists)
            gap = sum(abs(mean(arm, "majority", y) - mean(arm, "minority", y)) for y in (False, True))
            assert metric(server, "faircda_impressions_total", arm=arm) == shown
            assert metric(server, "faircda_clicks_total", arm=arm) == clicks[arm]
            assert metric(server, "faircda_ctr", arm=arm) == pytest.approx(clicks[arm] / shown)
            assert metric(server, "faircda_delta_eo", arm=arm, source="online") == pytest.approx(gap)
        return True

    eventually(scrape)
    killed = server.children("worker")[0]
    killed.kill()
    eventually(lambda: len(workers := server.children("worker")) == 2 and killed not in workers)
    on_each_worker(server, scrape)

    enrolled = []

    def enrol_in_the_top_item():
        body = recommend(server, "u50", track=False)
        assert not set(enrolled) & set(item_ids(body))
        enrolled.append(item_ids(body)[0])
        assert post(server, "u50", enrolled[-1]) == 202
        return body["source"]

    sources = [source for _ in range(3) for source in on_each_worker(server, enrol_in_the_top_item)]
    assert sources == ["model"] + ["fold_in"] * 5


def test_requests_that_arrive_together_each_get_their_own_fresh_list(serve, home):
    server, users = serve(home, ledger=False, explore=0), [f"u{n}" for n in range(40)]
    for number, user in enumerate(users):
        post(server, user, f"i{150 + number}")
    [worker] = server.children("worker")
    connections = [HTTPConnection("127.0.0.1", server.port) for _ in users]
    for connection in connections:
        connection.request("GET", "/health/live")
        connection.getresponse().read()
    worker.suspend()
    for connection, user in zip(connections, users, strict=True):
        connection.request("GET", f"/recommend/{user}")
    worker.resume()
    together = [item_ids(json.load(connection.getresponse())) for connection in connections]
    other = serve(home, ledger=False, explore=0)
    assert together == [item_ids(recommend(other, user)) for user in users]


def test_changes_and_feedback_outlive_a_trim_a_restart_and_a_rollback(serve, home, redis_url, store):
    registry = Registry(home)
    server = serve(home, redis_url=redis_url, admin_key="admin", ledger=False)
    hidden, taken = item_ids(recommend(server, "u0"))[:2]
    server.client.put(f"/items/{hidden}", json={"hidden": True})
    server.client.delete("/users/u1")
    post(server, "u0", taken)
    cursor = store.read(FEEDBACK, None).cursor
    # This release claims to have learnt the enrolment and has not, which shows whether it is replayed.
    registry.publish(planted_release(cursor=str(cursor)))
    eventually(lambda: recommend(server, "u0")["source"] == "model")
    assert trim_feedback(store, cursor, registry.manifests()[0], 1 << 20, force=True)

    server.children("worker")[0].kill()
    earlier = registry.rollback().release
    eventually(lambda: recommend(server, "u0")["release"] == earlier)
    body = recommend(server, "u0", k=100)
    assert (body["source"], len(body["items"])) == ("fold_in", 100)
    assert not {hidden, taken} & set(item_ids(body))
    assert hidden not in item_ids(recommend(server, "u4", k=200))
    assert recommend(server, "u1")["source"] == "popular"


def test_a_replica_starts_from_the_redis_url_alone_and_follows_publishes(home, tmp_path, redis_server):
    registry, replica = Registry(home), Server(tmp_path / "empty", redis_url=redis_server.url)
    replica.start(wait=False)
    try:
        eventually(lambda: replica.client.get("/health/live").is_success)
        assert [replica.client.get(path).status_code for path in ("/health/ready", "/recommend/u1")] == [
            503,
            503,
        ]
        with RedisStore(redis_server.url) as store:
            for _ in range(2):
                registry.publish(planted_release())
                cache_live(store, registry)
                eventually(lambda: recommend(replica, "u1")["release"] == registry.live_id())
        assert recommend(replica, "u1")["source"] == "model"
        assert replica.children("ledger") == []
    finally:
        replica.kill()


def test_a_damaged_release_is_refused_even_by_a_new_worker_and_a_lone_arm_is_served(serve, tmp_path):
    registry = Registry(tmp_path / "home")
    registry.publish(good := planted_release(arms=[BASELINE]))
    server = serve(registry.home, ledger=False)
    [worker] = server.children("worker")
    worker.suspend()
    registry.publish(bad := planted_release())
    (registry.folder(bad.id) / "users.vectors.npy").write_bytes(b"\x93NUMPY")
    worker.resume()
    eventually(lambda: metric(server, "faircda_release_errors_total") == 1)
    assert "users.vectors.npy does not match its checksum" in server.output
    assert recommend(server, "u1")["release"] == good.id
    worker.kill()
    eventually(lambda: server.children("worker") not in ([], [worker]))
    answers = {
        (b["release"], b["arm"], b["experiment"]) for b in (recommend(server, f"u{n}") for n in range(9))
    }
    assert answers == {(good.id, BASELINE, None)}


def test_workers_load_no_torch_and_end_with_a_killed_supervisor(serve, home):
    server = serve(home, ledger=False)
    [worker] = server.children("worker")
    libraries = " ".join(region.path for region in worker.memory_maps())
    assert ("numpy" in libraries, "libtorch" in libraries, "pandas" in libraries) == (True, False, False)
    server.process.kill()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_start_removes_the_metrics_of_killed_servers_and_no_others(serve, home):
    def folders():
        return set(home.parent.glob("faircda-metrics-*"))

    running = serve(home, ledger=False)
    recommend(running, "u1")
    (starting := home.parent / "faircda-metrics-starting").mkdir()
    kept = folders()
    serve(home, ledger=False).kill()
    assert len(folders() - kept) == 1
    assert serve(home, ledger=False).stop() == 0
    assert folders() == kept > {starting}
    assert metric(running, "faircda_request_seconds_count", route="/recommend/{user_id}") == 1


def test_a_start_that_cannot_work_ends_with_one_message(home, tmp_path, capfd, monkeypatch):
    def failure(*arguments):
        assert main(["serve", "--port", "0", "--home", str(home), *arguments]) != 0
        [message] = capfd.readouterr().err.splitlines()
        return message

    assert "Set FAIRCDA_API_KEY" in failure("--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in failure("--port", str(taken.getsockname()[1]))
    assert "Run `faircda retrain`" in failure("--home", str(tmp_path / "absent"), "--workers", "2")
    monkeypatch.setenv("FAIRCDA_REDIS_URL", f"redis://:hunter2@127.0.0.1:{free_port()}")
    message = failure()
    assert ("FAIRCDA_REDIS_URL" in message, "hunter2" in message) == (True, False)
