"""No part of a request is ignored."""

import re

import pytest

from recsys.data.catalogue import ADDED
from recsys.data.items import Item, changed
from service.records import CHANGES
from service.serving_state import ServingState, read_serving_state
from service.settings import StoreSettings
from tests.service.calls import logged
from tests.service.planted import planted_release

JSON = {"Content-Type": "application/json"}


def operations(server):
    """Each documented route, with a path and a body that it accepts."""
    for path, methods in server.client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            body = None
            if content := operation.get("requestBody", {}).get("content"):
                [example] = content["application/json"]["examples"].values()
                body = example["value"]
            yield method, re.sub(r"\{\w+\}", "i9", path), body


def test_every_route_names_an_unknown_parameter_or_field_and_refuses_an_unread_body(keyed):
    for method, path, body in operations(keyed):
        for response in (
            keyed.client.request(method, f"{path}?language=de", json=body),
            keyed.client.request(method, path, json=(body or {}) | {"language": "de"}),
        ):
            assert response.status_code == 422, (method, path)
            assert re.search("language: unknown|takes none", response.json()["detail"]), (method, path)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("catgory=Art", "query.catgory: unknown parameter. Did you mean 'category'?"),
        ("exclude[]=c1", "query.exclude[]: unknown parameter. Did you mean 'exclude'?"),
        ("K=3", "Did you mean 'k'?"),
        ("verbose", "query.verbose: unknown parameter. This route takes k, "),
        ("k=3&k=5", "query.k: given 2 times"),
    ],
)
def test_a_query_that_would_be_partly_ignored_is_refused(keyless, query, words):
    for path in ("/recommend/u1", "/similar/i1"):
        response = keyless.client.get(f"{path}?{query}")
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text


def test_a_key_that_a_body_repeats_is_refused(keyed):
    response = keyed.client.put("/items/i9", content='{"hidden": true, "hidden": false}', headers=JSON)
    assert (response.status_code, "'hidden' is given 2 times" in response.text) == (422, True)


@pytest.mark.parametrize("body", [{"hidden": True}, {"hidden": False}, {"title": ""}, {}])
def test_an_edit_to_a_mistyped_id_adds_no_item(keyed, body):
    assert keyed.client.put("/items/i9x", json=body).status_code == 404
    assert keyed.client.get("/similar/i9x").status_code == 404


def test_the_bodies_that_the_reference_fills_in_work_and_change_nothing(keyed):
    def state():
        lists = (keyed.client.get(f"/recommend/{user}?track=false").json() for user in ("example-user", "i9"))
        return [(one["source"], one["items"]) for one in lists], logged(keyed.home, None, CHANGES, bytes)

    before, bodies = state(), [one for one in operations(keyed) if one[2] is not None]
    assert len(bodies) >= 2
    assert all(keyed.client.request(method, path, json=body).is_success for method, path, body in bodies)
    assert state() == before


def test_the_items_file_can_hide_an_item_that_a_put_added(keyed):
    assert keyed.client.put("/items/added", json={"title": "New"}).json()["hidden"] is False
    edits = {"added": read_serving_state(StoreSettings(home=keyed.home)).item_changes["added"]}
    files = [{}, {"added": Item()}, {"added": Item(hidden=True)}]
    assert [changed(items, edits)["added"].hidden for items in files] == [False, False, True]
    keyed.client.put("/items/added", json={"hidden": True})


def test_an_added_item_that_the_file_hid_does_not_return_when_its_row_is_deleted():
    catalogue, state = planted_release().catalogue, ServingState({one: {ADDED: True} for one in ("i1", "i2")})
    catalogue.on_sale[catalogue.ids.index("i1")] = False
    items = changed({}, state.after(catalogue).item_changes)
    assert (items["i1"].hidden, items["i2"].hidden) == (True, False)
