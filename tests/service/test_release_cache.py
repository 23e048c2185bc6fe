import numpy as np
import pytest

from recsys.errors import ReleaseError
from recsys.release.folder import arrays_of
from recsys.release.registry import Registry
from service.state import release_cache
from service.state.release_cache import CHUNKS, cache_live, cached_id, fetch_live
from service.store.redis import RedisStore
from tests.service.planted import planted_release


@pytest.fixture
def shared(redis_server):
    with RedisStore(redis_server.url) as store:
        yield store


def test_a_replica_gets_the_same_arrays_through_many_chunks(shared, home, tmp_path, monkeypatch):
    monkeypatch.setattr(release_cache, "CHUNK_BYTES", 10_000)
    cache_live(shared, Registry(home))
    copy = fetch_live(shared, tmp_path / "replica")
    np.testing.assert_equal(arrays_of(copy), arrays_of(Registry(home).live()))


def test_ten_publishes_and_a_rollback_leave_one_release_in_redis_and_on_the_replica(shared, home, tmp_path):
    registry = Registry(home)
    for step in range(11):
        registry.publish(planted_release(10)) if step < 10 else registry.rollback()
        cache_live(shared, registry)
        assert fetch_live(shared, tmp_path / "replica").id == registry.live_id()
    assert {key.split("/")[1] for key in shared.keys(CHUNKS)} == {registry.live_id()}
    assert len(list((tmp_path / "replica").rglob("manifest.json"))) == 1


def test_an_upload_that_dies_halfway_leaves_the_old_release(shared, home, tmp_path, monkeypatch):
    registry = Registry(home)
    cache_live(shared, registry)
    old, put = registry.live_id(), shared.put
    registry.publish(planted_release(10))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(shared, "put", lambda key, value: 1 / 0 if "users" in key else put(key, value))
        cache_live(shared, registry)
    assert fetch_live(shared, tmp_path / "replica").id == old
    cache_live(shared, registry)
    assert cached_id(shared) == registry.live_id()


def test_a_damaged_chunk_is_refused(shared, home, tmp_path):
    cache_live(shared, Registry(home))
    shared.put(shared.keys(CHUNKS)[0], b"junk")
    with pytest.raises(ReleaseError, match="checksum"):
        fetch_live(shared, tmp_path / "replica")


def test_a_store_emptied_during_an_upload_is_filled_again(shared, home, tmp_path, redis_server, monkeypatch):
    registry, put = Registry(home), shared.put

    def put_then_empty(key, value):
        put(key, value)
        if "manifest" in key:
            redis_server.client.flushall()

    with monkeypatch.context() as patch:
        patch.setattr(shared, "put", put_then_empty)
        cache_live(shared, registry)
    cache_live(shared, registry)
    assert fetch_live(shared, tmp_path / "replica").id == registry.live_id()
