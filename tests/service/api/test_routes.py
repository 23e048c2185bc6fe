import json
import subprocess
import sys
import time

import pytest

from benchmarks.serving.processes import eventually
from recsys.release.registry import Registry
from service.api.schemas import MAX_BATCH, MAX_BODY, MAX_K, Failure, Recommendations, SimilarItems
from service.records import (
    CHANGES,
    FEEDBACK,
    SERVED,
    Event,
    ServedList,
    decode_feedback,
    decode_served,
    time_of,
)
from tests.service.calls import item_ids, logged, metric, post, recommend
from tests.service.planted import ODD_USERS

EVENT = {"user_id": "u", "item_id": "i", "type": "click"}


def served(server, user):
    batches = logged(server.home, None, SERVED, decode_served)
    return [(ServedList(*row), batch) for batch in batches for row in batch.lists if row[2] == user]


def events(server, user):
    batches = logged(server.home, None, FEEDBACK, decode_feedback)
    return [Event(*row) for batch in batches for row in batch.events if row[0] == user]


@pytest.mark.parametrize("user", ODD_USERS)
def test_any_id_gets_its_own_list_from_its_arm(keyless, user):
    release, body = Registry(keyless.home).live(), recommend(keyless, user)
    arm, index = release.arms[body["arm"]], release.users.index(user)
    assert Recommendations(**body).model_dump(exclude_unset=True) == body
    assert [body[key] for key in ("user_id", "experiment", "release", "source")] == [
        user,
        "default",
        release.id,
        "model",
    ]
    assert item_ids(body) == [f"i{row}" for row in arm.top_items[index, :10]]
    assert [item["score"] for item in body["items"]] == pytest.approx(arm.top_scores[index, :10])


def test_a_stranger_keeps_one_arm_and_the_fair_arms_popular_list_is_fairer(keyless):
    minority = {}
    for n in range(20):
        body = recommend(keyless, f"stranger{n}")
        assert (body["source"], body["arm"]) == ("popular", recommend(keyless, f"stranger{n}")["arm"])
        minority[body["arm"]] = sum(item["group"] == "minority" for item in body["items"])
    assert minority["fair_cda"] >= minority["baseline"] + 3


def test_filters_apply_before_the_cut(keyless):
    everything = recommend(keyless, "u1", k=MAX_K)
    in_category = [item for item in item_ids(everything) if int(item[1:]) % 4 == 2]
    filtered = recommend(
        keyless, "u1", k=5, category="c2", exclude=[",".join(in_category[:2]), in_category[2]]
    )
    assert (len(everything["items"]), item_ids(filtered)) == (117, in_category[3:8])
    assert {"item_id": "i119", "supplier": None, "group": "unknown"}.items() < next(
        item for item in everything["items"] if item["item_id"] == "i119"
    ).items()


def test_similar(keyless):
    body = keyless.client.get("/similar/i5", params={"k": 4}).json()
    assert SimilarItems(**body).model_dump(exclude_unset=True) == body
    assert [int(item[1:]) % 4 for item in item_ids(body)] == [1] * 4


def test_a_list_is_logged_as_served_unless_untracked(keyless):
    recommend(keyless, "u20", track=False)
    body = recommend(keyless, "u20", k=3)
    [(row, batch)] = eventually(lambda: served(keyless, "u20"))
    assert (row.request_id, row.arm, row.items) == (body["request_id"], body["arm"], item_ids(body))
    assert time_of(row.request_id) == row.time == pytest.approx(time.time(), abs=600)
    assert all(batch.items[item["item_id"]] == [item["supplier"], item["group"]] for item in body["items"])


def test_feedback_is_stored_before_its_202_with_one_reading_of_each_time(keyless):
    times = [
        1_700_000_000,
        1_700_000_000_000,
        "2023-11-14T22:13:20",
        "2023-11-14T23:13:20+01:00",
        "2999-01-01",
    ]
    batch = [EVENT | {"user_id": "timed", "type": "purchase", "timestamp": one} for one in times]
    response = keyless.client.post("/feedback", json=batch)
    stored = events(keyless, "timed")
    assert (response.status_code, response.json()) == (202, {"accepted": 5})
    assert [event.timestamp for event in stored[:4]] == [1_700_000_000] * 4
    assert stored[4].timestamp <= time.time()
    assert ({event.type for event in stored}, len({event.event_id for event in stored})) == ({"enroll"}, 5)


def test_a_whole_number_in_json_is_the_id_with_those_digits(keyless):
    assert post(keyless, 2**70, 7, event_id=12) == 202
    [event] = events(keyless, "1180591620717411303424")
    assert (event.item_id, event.event_id) == ("7", "12")
    assert [post(keyless, user, "i") for user in (7.0, True, None, 10**256)] == [422] * 4


def test_one_invalid_event_refuses_the_batch_and_is_named(keyless):
    response = keyless.client.post(
        "/feedback", json=[EVENT | {"user_id": "mixed"}, EVENT | {"type": "refund"}]
    )
    assert (response.status_code, events(keyless, "mixed")) == (422, [])
    assert "1.type" in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/recommend/", None, 422),
        ("GET", "/recommend/" + "x" * 257, None, 422),
        ("GET", "/recommend/u1?k=0", None, 422),
        ("GET", f"/recommend/u1?k={MAX_K + 1}", None, 422),
        ("GET", "/recommend/u1?k=ten", None, 422),
        ("GET", "/recommend/u1?track=perhaps", None, 422),
        ("GET", "/recommend/u1?" + "exclude=i&" * 1001, None, 422),
        ("GET", "/similar/absent", None, 404),
        ("GET", "/nowhere", None, 404),
        ("POST", "/similar/i1", "{}", 405),
        ("POST", "/feedback", "{", 422),
        ("POST", "/feedback", b"\xff\xfe\xfd", 400),
        ("POST", "/feedback", "[" * 100_000, 400),
        ("POST", "/feedback", json.dumps(EVENT | {"user_id": "\ud800"}), 422),
        ("POST", "/feedback", json.dumps(EVENT | {"\ud800": 1}), 422),
        ("POST", "/feedback", json.dumps(EVENT | {"timestamp": float("nan")}), 422),
        ("POST", "/feedback", json.dumps(EVENT | {"requestId": "misspelt"}), 422),
        ("POST", "/feedback", json.dumps([EVENT] * (MAX_BATCH + 1)), 422),
        ("POST", "/feedback", " " * (MAX_BODY + 1), 413),
        ("POST", "/feedback", [b" " * MAX_BODY, b"{}"], 413),
        ("PUT", "/items/i1", '{"hidden": "maybe"}', 422),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_requests_get_one_shape(keyed, method, path, body, status):
    response = keyed.client.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert len(Failure(**response.json()).detail) < 1000


def test_a_new_item_is_explored_and_the_draw_is_logged(keyed):
    response = keyed.client.put("/items/new%2F1", json={"supplier": "tiny", "category": "c0", "title": "<b>"})
    described = {"item_id": "new/1", "supplier": "tiny", "group": "minority", "title": "<b>"}
    assert response.json() == described | {"category": "c0", "hidden": False, "attributes": {}}
    # Each list draws one of the new items at random.
    lists = (recommend(keyed, "u21", k=3, category="c0", exclude="i100") for _ in range(100))
    body = next(body for body in lists if "new/1" in item_ids(body))
    assert described.items() < body["items"][-1].items()
    assert "new/1" not in item_ids(recommend(keyed, "u21", k=3, track=False))
    [shown] = eventually(lambda: [row for row, _ in served(keyed, "u21") if "new/1" in row.items])
    assert shown.explored
    assert metric(keyed, "faircda_explored_lists_total", arm=body["arm"]) >= 1


def test_repeating_an_edit_adds_nothing_to_the_log(keyed):
    keyed.client.put("/items/i7", json={"title": "Renamed"})
    before = logged(keyed.home, None, CHANGES, bytes)
    assert keyed.client.put("/items/i7", json={"title": "Renamed"}).json()["supplier"] == "big"
    assert logged(keyed.home, None, CHANGES, bytes) == before


def test_a_forgotten_user_is_a_stranger_who_leaves_no_trace(keyed):
    assert keyed.client.delete("/users/u30%0A").status_code == 200
    assert recommend(keyed, "u30", track=False)["source"] == "model"
    assert keyed.client.delete("/users/u30").status_code == 200
    response = keyed.client.post("/feedback", json=[EVENT | {"user_id": "u30"}, EVENT])
    assert (response.status_code, response.json()) == (202, {"accepted": 1, "forgotten": 1})
    body = recommend(keyed, "u30")
    assert (body["source"], body["experiment"]) == ("popular", None)
    recommend(keyed, "u31")
    eventually(lambda: served(keyed, "u31"))
    assert served(keyed, "u30") == events(keyed, "u30") == []


def test_metric_series_do_not_grow_with_ids_or_paths(keyless):
    def series(start):
        for n in range(start, start + 100):
            for path in (f"/recommend/invented{n}", f"/similar/{n}", f"/{n}"):
                keyless.client.get(path)
        return keyless.client.get("/metrics").text

    keyless.client.get("/metrics")
    before = metric(keyless, "faircda_request_seconds_count", route="/similar/{item_id}", status="404") or 0
    assert series(0).count("\n") == series(100).count("\n")
    after = metric(keyless, "faircda_request_seconds_count", route="/similar/{item_id}", status="404")
    assert after == before + 200


def test_schemathesis_finds_no_500_and_no_departure_from_the_docs(serve, home, tmp_path):
    server = serve(home, api_key="caller", admin_key="admin", ledger=False)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    options = ["-H", "Authorization: Bearer admin", "--max-examples", "25", "--seed", "1"]
    result = subprocess.run(
        [*command, *options, "--phases", "coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert metric(server, "faircda_request_seconds_count", route="/feedback", status="202") >= 10
