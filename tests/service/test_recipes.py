"""Each command of docs/recipes.md against a running service, and the rules of POST /recommend."""

import json
import re
import shlex
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.serving.processes import Server, eventually
from recsys.data.ids import IdMap
from recsys.release.model import FAIR
from recsys.release.registry import Registry
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.records import SERVED, ServedList, decode_served
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.calls import item_ids, logged, post, recommend
from tests.service.planted import planted_release

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
RECIPES = {
    title: re.split(r"\n(?=curl|faircda)", "\n" + "".join(re.findall(r"```sh\n(.*?)```", text, re.S)))[1:]
    for title, text in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.S | re.M)
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Course n is in language n % 3 and costs n. User 42 has the taste of courses 2, 6, 10 and so on."""
    release, home = planted_release(), tmp_path_factory.mktemp("recipes") / "home"
    attributes = {"language": ["de", "en", "fr"] * 40, "price": list(range(120))}
    catalogue = replace(release.catalogue, ids=IdMap.of(f"C{n}" for n in range(120)), attributes=attributes)
    users = IdMap.of("42" if one == "u42" else one for one in release.users.tolist())
    Registry(home).publish(replace(release, catalogue=catalogue, users=users))
    with Server(home, ledger=False, explore=0, api_key="caller", admin_key="admin") as server:
        yield server


def run(shop, command):
    _, url, *body = shlex.split(command)
    path = url.removeprefix("localhost:8000")
    response = shop.client.post(path, json=json.loads(body[1])) if body else shop.client.get(path)
    assert response.status_code == 200, response.text
    return response.json()


def numbers(body):
    return [int(item[1:]) for item in item_ids(body)]


def record_of(shop, body):
    def find():
        rows = (row for batch in logged(shop.home, None, SERVED, decode_served) for row in batch.lists)
        return [ServedList(*row) for row in rows if row[0] == body["request_id"]]

    eventually(find)
    return find()[0]


def test_every_recipe_has_a_test():
    assert {f"test_{title.lower().replace(' ', '_')}" for title in RECIPES} <= globals().keys()


def test_home_page(shop):
    [body] = (run(shop, one) for one in RECIPES["Home page"])
    assert (numbers(body)[0], len(body["items"]), {n % 3 for n in numbers(body)}) == (90, 8, {0, 1})
    assert max(Counter(item["supplier"] for item in body["items"]).values()) == 2
    record = record_of(shop, body)
    assert (record.items, record.shelf, record.pinned, record.offset) == (item_ids(body), "home", 1, 0)


def test_paging(shop):
    first, second = (run(shop, one) for one in RECIPES["Paging"])
    assert item_ids(first) + item_ids(second) == item_ids(recommend(shop, "42", k=20))
    assert (record_of(shop, second).items, record_of(shop, second).offset) == (item_ids(second), 10)


def test_because_you_viewed(shop):
    similar, own = (run(shop, one) for one in RECIPES["Because you viewed"])
    assert [n % 4 for n in numbers(similar)] == [3] * 4
    assert all(1 <= len(item["because"]) <= 3 for item in own["items"])
    assert (own["source"], recommend(shop, "42")["source"]) == ("fold_in", "model")


def test_cart(shop):
    [body] = (run(shop, one) for one in RECIPES["Cart"])
    assert len(body["items"]) == 3
    assert set(numbers(body)) <= set(range(21)) - {7, 11}


def test_search_results(shop):
    [body] = (run(shop, one) for one in RECIPES["Search results"])
    assert numbers(body) == [n for n in numbers(recommend(shop, "42", k=200)) if n in (1, 2, 3, 61, 62)]


def test_anonymous_visitors(shop):
    before, after = (run(shop, one) for one in RECIPES["Anonymous visitors"])
    assert ({n % 4 for n in numbers(before)}, {n % 4 for n in numbers(after)}) == ({3}, {2})
    assert record_of(shop, after).visitor == before["user_id"]
    arms = {recommend(shop, f"v{n}")["arm"]: f"v{n}" for n in range(10)}
    assert {recommend(shop, "42", visitor=visitor)["arm"]: visitor for visitor in arms.values()} == arms
    assert len(arms) == 2


def test_email(shop, faircda, tmp_path, monkeypatch):
    export, scheduled = RECIPES["Email"]
    monkeypatch.chdir(tmp_path)
    fields = {"k": 5, "max_per_supplier": 1, "filter": '{"language": "de"}'}
    bought = item_ids(recommend(shop, "u1", **fields))[0]
    assert post(shop, "u1", bought) == post(shop, "newcomer", "C3") == 202
    faircda(*shlex.split(export)[1:], "--home", shop.home)
    lists = pd.read_csv("email.csv", dtype=str, keep_default_na=False).groupby("user_id")
    for user in ("newcomer", "NA", *(f"u{n}" for n in range(8))):
        served, own = recommend(shop, user, **fields), lists.get_group(user)
        assert (own.item_id.tolist(), set(own.arm)) == (item_ids(served), {served["arm"]})
    assert bought not in lists.get_group("u1").item_id.tolist()
    assert record_of(shop, run(shop, scheduled)).time < pd.Timestamp("2030-01-01").timestamp()


def test_against_your_own_recommender(shop):
    [command] = RECIPES["Against your own recommender"]
    with open_store(StoreSettings(home=shop.home)) as store:
        change_plan(store, lambda plan: plan.start(Experiment("own", time.time(), arms=("incumbent", FAIR))))
    eventually(lambda: run(shop, command)["experiment"] == "own")
    bodies = {(body := run(shop, command.replace("/42", f"/u{n}")))["arm"]: body for n in range(12)}
    assert (numbers(bodies["incumbent"]), bodies["fair_cda"]["items"][0]["score"] > 0) == ([5, 1, 9], True)
    for arm, body in bodies.items():
        assert (record_of(shop, body).arm, record_of(shop, body).items) == (arm, item_ids(body))
        without = recommend(shop, body["user_id"])
        assert (len(without["items"]), without["experiment"], record_of(shop, without).experiment) == (
            10,
            None,
            None,
        )
    url = f"/recommend/{bodies['incumbent']['user_id']}"
    unknown = shop.client.post(url, json={"incumbent": ["elsewhere"]}).json()
    assert (record_of(shop, unknown).items, unknown["items"][0]["group"]) == (["elsewhere"], "unknown")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"filter": {"colour": "red"}}, "colour"),
        ({"filter": {"price": {"max": "20"}}}, "price"),
        ({"filter": {"price": {"below": 20}}}, "below"),
        ({"filter": {"price": None}}, "price"),
        ({"filter": {"language": {"min": 1}}}, "language"),
        ({"k": "5"}, "body.k"),
        ({"k": True}, "body.k"),
        ({"offset": 1001}, "offset"),
        ({"candidates": ["C1"] * 1001}, "candidates"),
        ({"context": [1.5]}, "context"),
        ({"pin": [",".join(f"C{n}" for n in range(101))]}, "pin"),
        ({"at": "soon"}, "body.at"),
        ({"shelf": "a\nb"}, "shelf"),
        ({"max_per_suplier": 1}, "max_per_suplier"),
    ],
)
def test_a_wrong_field_gets_a_422_that_names_it(shop, body, named):
    response = shop.client.post("/recommend/42", json=body)
    assert (response.status_code, named in response.json()["detail"]) == (422, True)


def test_a_body_and_a_url_give_the_same_list_however_the_body_is_sent(shop):
    fields = {"category": ["C1", "c2"], "exclude": ["C2", "C6"], "offset": 2, "at": 1_900_000_000}
    expected, headers = recommend(shop, "42", **fields)["items"], {"Content-Type": "application/json"}
    for content in (text := json.dumps(fields).encode(), text + b" " * 200_000, iter([text])):
        assert shop.client.post("/recommend/42", content=content, headers=headers).json()["items"] == expected
    assert shop.client.post("/recommend/42", content=b'{"k": 1, "k": 2}', headers=headers).status_code == 422


def test_an_edit_changes_single_attributes_and_any_caller_may_read_them(shop):
    def read(item_id):
        return shop.client.get(f"/items/{item_id}", headers={"Authorization": "Bearer caller"})

    shop.client.put(
        "/items/C119", json={"attributes": {"tags": ["a", "b"], "price": None}}
    ).raise_for_status()
    shop.client.put("/items/C119", json={"attributes": {"free": True}}).raise_for_status()
    assert read("C119").json()["attributes"] == {"language": "fr", "tags": ["a", "b"], "free": True}
    assert item_ids(recommend(shop, "42", filter='{"tags": "B", "free": true}')) == ["C119"]
    assert read("absent").status_code == 404
    too_many = shop.client.put("/items/C1", json={"attributes": {f"a{n}": n for n in range(64)}})
    assert too_many.status_code == 422
