import json

import httpx
import pytest

from benchmarks.serving.processes import Process, eventually
from service.api.schemas import Failure
from service.records import FEEDBACK
from tests.service.calls import logged, metric

EVENT = {"user_id": "guarded", "item_id": "i", "type": "click"}
ROUTES = ["/recommend/u1", "/similar/i1", "/metrics", "/experiment", "/dashboard", "/docs", "/openapi.json"]


@pytest.fixture(scope="module")
def status():
    with httpx.Client(trust_env=False) as anonymous:

        def call(server, method, path, key=None, headers=(), **more):
            headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
            response = anonymous.request(method, server.url + path, headers=headers, **more)
            if response.is_error:
                Failure(**response.json())
            if response.status_code == 401:
                assert response.headers["WWW-Authenticate"].startswith("Basic")
            return response.status_code

        yield call


@pytest.mark.parametrize("path", ROUTES)
def test_with_a_key_set_every_route_needs_it(keyed, keyless, status, path):
    keys = [None, "wrong", "caller-secre", "caller-secret", "admin-secret"]
    assert [status(keyed, "GET", path, key) for key in keys] == [401, 401, 401, 200, 200]
    assert status(keyed, "GET", path, auth=("anyone", "caller-secret")) == 200
    assert status(keyless, "GET", path) == 200


def test_health_needs_no_key(keyed, status):
    assert [status(keyed, "GET", f"/health/{name}") for name in ("live", "ready")] == [200, 200]


@pytest.mark.parametrize("header", ["Basic !!!", "Basic A", "Bearer", "Token caller-secret", b"Bearer \xe9"])
def test_a_malformed_key_is_refused(keyed, status, header):
    assert status(keyed, "POST", "/feedback", headers={"Authorization": header}, json=EVENT) == 401


@pytest.mark.parametrize(("method", "path"), [("PUT", "/items/i50"), ("DELETE", "/users/nobody")])
def test_admin_routes_always_need_their_own_key(keyed, keyless, status, method, path):
    keys = [None, "caller-secret", "admin-secret"]
    assert [status(keyed, method, path, key, json={}) for key in keys] == [401, 403, 200]
    assert [status(keyless, method, path, key, json={}) for key in keys] == [403, 403, 403]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_a_web_page_can_neither_post_nor_make_impressions(keyless, status, headers):
    assert status(keyless, "POST", "/feedback", headers=headers, json=EVENT) == 403
    assert status(keyless, "GET", "/recommend/u1", headers=headers) == 403


def test_a_form_is_refused_whatever_it_holds(keyless, status):
    assert status(keyless, "POST", "/feedback", data=EVENT) == 415
    assert status(keyless, "POST", "/feedback", content=b"{}") == 415


def test_the_docs_page_and_a_link_to_the_dashboard_still_work(keyless, status):
    assert status(keyless, "POST", "/feedback", headers={"Origin": keyless.url}, json=EVENT) == 202
    assert status(keyless, "GET", "/dashboard", headers={"Sec-Fetch-Site": "cross-site"}) == 200


def test_no_key_reaches_the_log_or_a_command_line(keyed, status):
    status(keyed, "GET", "/recommend/u1", "wrong-secret")
    assert "Serving on" in keyed.output
    assert "secret" not in keyed.output + " ".join(keyed.children("worker")[0].cmdline())


def test_a_page_in_a_real_browser_gets_nothing_in(keyless, tmp_path):
    body = json.dumps(EVENT | {"user_id": "from a page"})
    (tmp_path / "page.html").write_text(
        f"""<img src="{keyless.url}/recommend/u1"><script>
        const url = "{keyless.url}/feedback", body = `{body}`;
        fetch(url, {{method: "POST", mode: "no-cors", body: new Blob([body])}});
        fetch(url, {{method: "POST", headers: {{"Content-Type": "application/json"}}, body}});
        </script>"""
    )
    before = metric(keyless, "faircda_request_seconds_count", status="403") or 0
    alone = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", *alone]
    with Process([*browser, (tmp_path / "page.html").as_uri()], tmp_path / "log"):
        eventually(lambda: metric(keyless, "faircda_request_seconds_count", status="403") == before + 3)
    assert b"from a page" not in b"".join(logged(keyless.home, None, FEEDBACK, bytes))
