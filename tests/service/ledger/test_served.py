"""The ledger behind the real `faircda serve`."""

import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serving.processes import eventually
from jobs.cli import main
from recsys.release.registry import Registry
from service import serving_state
from service.settings import StoreSettings
from tests.service.planted import planted_release


def scrape(server, name, *labels, **wanted):
    """On a new connection, so that any worker may answer."""
    text = server.client.get("/metrics", headers={"Connection": "close"}).text
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    chosen = (
        one for one in samples if one.name == name and wanted.items() <= one.labels.items() and one.value
    )
    return {tuple(one.labels[label] for label in labels): one.value for one in chosen}


def settled(server):
    """/experiment, once all that was sent before this call is counted."""
    sent = time.time() + 0.5
    return eventually(
        lambda: (
            (status := server.client.get("/experiment").json()) and (status["as_of"] or 0) > sent and status
        )
    )


def visit(server, number):
    """Clicks two items of a list, one of them twice. Gives (arm, group, rank, clicked) rows."""
    with httpx.Client(
        base_url=server.url, headers=server.client.headers, timeout=30, trust_env=False, verify=False
    ) as client:
        served = client.get(f"/recommend/u{number % 150}?k=25").json()
        client.get(f"/recommend/u{number}", params={"track": False}).raise_for_status()
        ranks = [1 + number % 4, 25 - number % 13]
        event = {"user_id": served["user_id"], "type": "click", "request_id": served["request_id"]}
        clicks = [event | {"item_id": served["items"][rank - 1]["item_id"]} for rank in ranks]
        for body in (clicks, clicks[0]):
            assert client.post("/feedback", json=body).status_code == 202
    return [
        (served["arm"], item["group"], rank, rank in ranks) for rank, item in enumerate(served["items"], 1)
    ]


def test_two_workers_give_the_clients_own_count_through_a_restart_and_a_kill(serve, home, redis_url):
    server = serve(home, workers=2, redis_url=redis_url)
    assert server.output.count("Started the experiment 'default'") == 1
    assert server.client.get("/experiment").json()["arms"]["fair_cda"]["ctr"] is None
    with ThreadPoolExecutor(4) as pool:
        rows = [row for rows in pool.map(lambda n: visit(server, n), range(100)) for row in rows]
        eventually(lambda: server.children("ledger"))[0].kill()
        (worker, _) = server.children("worker")
        worker.terminate()
        eventually(lambda: worker.pid not in [one.pid for one in server.children("worker")])
        rows += [row for rows in pool.map(lambda n: visit(server, n), range(100, 200)) for row in rows]
    shown, clicked = Counter(row[:2] for row in rows), Counter(row[:2] for row in rows if row[3])
    eventually(lambda: scrape(server, "faircda_clicks_total", "arm", "group") == clicked)
    eventually(lambda: scrape(server, "faircda_impressions_total", "arm", "group") == shown)
    for _ in range(6):
        assert scrape(server, "faircda_impressions_total", "arm", "group", experiment="default") == shown
    assert scrape(server, "faircda_ctr", "arm") == {("baseline",): 2 / 25, ("fair_cda",): 2 / 25}
    assert scrape(server, "faircda_delta_eo", "arm", source="offline") == {
        ("baseline",): 0.16,
        ("fair_cda",): 0.04,
    }

    def mean_weight(*cell):
        weights = [1 / math.log2(1 + rank) for arm, group, rank, click in rows if (arm, group, click) == cell]
        return sum(weights) / len(weights)

    gaps = {
        (arm,): sum(
            abs(mean_weight(arm, "majority", y) - mean_weight(arm, "minority", y)) for y in (False, True)
        )
        for arm in ("baseline", "fair_cda")
    }
    assert scrape(server, "faircda_delta_eo", "arm", source="online") == pytest.approx(gaps)


def test_an_experiments_life_from_a_baseline_release_to_a_rollout(serve, tmp_path, capsys):
    registry = Registry(home := tmp_path / "home")
    registry.publish(planted_release(arms=["baseline"]))
    server = serve(home, admin_key="key")

    def outcomes():
        answers = (server.client.get(f"/recommend/u{n}", params={"track": False}).json() for n in range(30))
        return [(one["arm"], one["experiment"]) for one in answers]

    def command(*words):
        assert main(["experiment", *words, "--home", str(home)]) == 0
        return capsys.readouterr().out

    visit(server, 0)
    assert set(outcomes()) == {("baseline", None)}
    eventually(lambda: scrape(server, "faircda_ctr", "arm", experiment="") == {("baseline",): 2 / 25})

    registry.publish(planted_release())
    eventually(lambda: set(outcomes()) == {("baseline", "default"), ("fair_cda", "default")})
    before = outcomes()
    registry.publish(release := planted_release(seed=1, shuffle=True))
    eventually(lambda: server.client.get("/recommend/u1?track=false").json()["release"] == release.id)
    assert outcomes() == before

    visit(server, 1)
    assert server.client.delete("/users/u1").is_success
    assert "can detect" in command("start", "spring", "--margin", "0.02")
    eventually(lambda: {experiment for _, experiment in outcomes()} >= {"spring"})
    visit(server, 2)
    with pytest.raises(ZeroDivisionError), serving_state.recording_retrain(StoreSettings(home=home)):
        raise ZeroDivisionError
    eventually(lambda: scrape(server, "faircda_retrain_last_failure_timestamp_seconds"))
    status = settled(server)
    assert (status["experiment"], status["design"]["margin"], status["past"][0]["users"]) == (
        "spring",
        0.02,
        1,
    )
    assert (
        sum(arm["clicks"] for arm in server.client.get("/experiment?name=default").json()["arms"].values())
        == 2
    )
    assert server.client.get("/experiment?name=other").status_code == 404
    eventually(
        lambda: "u1" not in serving_state.feedback(StoreSettings(home=home)).events["user_id"].to_pylist()
    )

    command("stop", "--rollout", "fair_cda")
    eventually(lambda: set(outcomes()) == {("fair_cda", None)})
    visit(server, 3)
    (ledger,) = server.children("ledger")
    assert server.stop() == 0
    assert not ledger.is_running()
    assert "everyone gets fair_cda" in command("status")
    assert main(["supplier", "big", "--home", str(home)]) == 0


def test_ten_publishes_and_a_thousand_invented_users_leave_redis_and_metrics_bounded(
    serve, home, redis_server
):
    registry, client = Registry(home), redis_server.client
    server = serve(home, redis_url=redis_server.url)

    def sizes():
        settled(server)
        keys = client.keys()
        series = {line.rpartition(" ")[0] for line in server.client.get("/metrics").text.splitlines()}
        return len(keys), sum(client.memory_usage(key, samples=0) or 0 for key in keys), series

    def night(number, users=100):
        registry.publish(planted_release(seed=number), keep=2)
        serving_state.announce_release(StoreSettings(home=home, redis_url=redis_server.url))
        eventually(lambda: server.client.get("/health/ready").json()["release"] == registry.live_id())
        for user in range(users):
            server.client.get(f"/recommend/invented-{number}-{user}").raise_for_status()

    sizes()
    night(0, users=400)  # Enough for the intervals, which have series of their own.
    eventually(lambda: "faircda_floors_slipped{" in server.client.get("/metrics").text, 30)
    keys, memory, series = sizes()
    for number in range(1, 11):
        night(number)

    def bounded():
        now = sizes()
        # Items without a supplier get their series when the first is shown.
        assert (now[0], {one for one in now[2] - series if 'group="unknown"' not in one}) == (keys, set())
        return now[1] < memory + 20_000

    eventually(bounded, 10)
    assert sum(arm["users"] for arm in settled(server)["arms"].values()) == 1400
    assert len(list(home.rglob("manifest.json"))) == 2


def test_three_arms_with_an_incumbent_give_exact_counts_and_revenue(serve, home, redis_url, monkeypatch):
    arms, own = ("incumbent", "baseline", "fair_cda"), ["i3", "i70", "not-in-the-catalogue"]
    server = serve(home, workers=2, redis_url=redis_url)
    command = ["experiment", "start", "three", "--home", str(home), "--arms", ",".join(arms)]
    monkeypatch.setenv("FAIRCDA_REDIS_URL", redis_url or "")
    assert main([*command, "--decide-on", "revenue"]) == 0
    expected, visitors = Counter(), {arm: set() for arm in arms}

    def ask(user, **body):
        answer = server.client.post(f"/recommend/{user}", json=body, headers={"Connection": "close"})
        return answer.raise_for_status().json()

    eventually(lambda: all(ask("u0", incumbent=own, track=False)["experiment"] == "three" for _ in range(20)))
    for number in range(90):
        user, visitor, shelf = f"u{number % 40}", f"cookie-{number % 40}", ("home", "cart")[number % 2]
        served = ask(user, k=5, incumbent=own, visitor=visitor, shelf=shelf)
        arm, items = served["arm"], [item["item_id"] for item in served["items"]]
        assert (items == own) == (arm == "incumbent")
        assert ask(f"no-list-{number}")["items"]
        event = {"user_id": user, "item_id": items[number % 3], "request_id": served["request_id"]}
        sale = event | {"type": "enroll", "event_id": f"order-{number}", "value": number + 0.25}
        sold = number % 4 == 0
        for _ in range(2):
            body = [event | {"type": "click"}, *[sale] * sold]
            assert server.client.post("/feedback", json=body).status_code == 202
        visitors[arm].add(visitor)
        counts = {"impressions": len(items), "clicks": 1, "enrolments": sold, "revenue": sold * sale["value"]}
        expected.update({(arm, where, name): n for name, n in counts.items() for where in (None, shelf)})

    status = settled(server)
    found = {
        (arm, where, name): (status["arms"][arm]["shelves"][where] if where else status["arms"][arm])[name]
        for arm, where, name in expected
    }
    assert found == dict(expected)
    assert {arm: one["users"] for arm, one in status["arms"].items()} == {a: len(visitors[a]) for a in arms}
    assert scrape(server, "faircda_revenue_total", "arm") == {
        (a,): expected[a, None, "revenue"] for a in arms
    }
    per_user = {arm: expected[arm, None, "revenue"] / len(visitors[arm]) for arm in arms}
    lifts = {arm: one["revenue_lift"]["estimate"] for arm, one in status["comparisons"].items()}
    assert lifts == pytest.approx({arm: per_user[arm] / per_user["incumbent"] - 1 for arm in arms[1:]})
    assert status["leading_arm"] == max(lifts, key=lifts.get)
