from contextlib import ExitStack

import pytest

from benchmarks.serving.processes import RedisServer, Server
from recsys.release.registry import Registry
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.planted import planted_release


@pytest.fixture
def redis_server(tmp_path):
    """A Redis of this test's own, which it may kill and start again."""
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def redis_url(request):
    """Runs a test on each store; None means the embedded one."""
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None


@pytest.fixture
def home(tmp_path):
    """A home whose live release is the planted one."""
    Registry(tmp_path / "home").publish(planted_release())
    return tmp_path / "home"


@pytest.fixture
def store(tmp_path, redis_url):
    with open_store(StoreSettings(home=tmp_path / "home", redis_url=redis_url)) as store:
        yield store


@pytest.fixture
def serve():
    """`serve(home, workers=2, redis_url=…)` starts the real command and returns it when it is ready."""
    with ExitStack() as stack:
        yield lambda home, **settings: stack.enter_context(Server(home, **settings))
