from dataclasses import replace

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.ids import IdMap
from recsys.errors import InputError, ReleaseError
from recsys.release.folder import arrays_of
from recsys.release.manifest import new_release_id
from recsys.release.registry import Registry
from tests.service.planted import planted_release


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path)
    registry.publish(planted_release())
    return registry


@given(st.lists(st.text(st.characters(codec="utf-8")), unique=True))
def test_ids_find_their_rows(names):
    ids = IdMap.of(names)
    assert ids.tolist() == names
    assert [ids.index(name) for name in names] == list(range(len(names)))
    assert ids.index("".join(names) + "?") is None


def test_a_release_reads_back_as_it_was_written(tmp_path):
    written = planted_release()
    Registry(tmp_path).publish(written)
    read = Registry(tmp_path).live()
    assert (read.manifest, read.catalogue.title) == (written.manifest, written.catalogue.title)
    assert arrays_of(read).keys() == arrays_of(written).keys()
    assert all(np.array_equal(array, arrays_of(written)[name]) for name, array in arrays_of(read).items())


@pytest.mark.parametrize("name", ["users.vectors.npy", "catalogue.json", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-2] + b"?" + data[-1:]])
def test_a_damaged_release_is_refused_even_for_a_rollback(registry, name, damage):
    first = registry.live_id()
    registry.publish(planted_release())
    path = registry.folder(first) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ReleaseError, match="damaged"):
        registry.rollback(first)
    assert registry.live().id != first


def test_a_newer_format_is_refused(registry):
    path = registry.folder(registry.live_id()) / "manifest.json"
    path.write_bytes(orjson.dumps(orjson.loads(path.read_bytes()) | {"format": 99}))
    with pytest.raises(ReleaseError, match="Upgrade"):
        registry.live()


def test_ten_publishes_keep_a_bounded_number_and_the_held_one(registry):
    held = registry.rollback(registry.live_id()).release
    published = [planted_release(n_users=5) for _ in range(10)]
    assert not any([registry.publish(release, keep=3) for release in published])  # noqa: C419
    assert registry.ids() == sorted([held, *sorted(release.id for release in published)[-2:]])


def test_ids_of_one_millisecond_sort_by_time():
    ids = [new_release_id(1_700_000_000 + step / 100_000) for step in range(50)]
    assert ids == sorted(ids)


def test_a_plain_rollback_skips_a_release_that_was_rolled_back_from(registry):
    good = registry.live_id()
    registry.publish(planted_release(n_users=5))
    registry.rollback()
    for _ in range(6):
        registry.publish(planted_release(n_users=5))
    registry.lift()
    registry.publish(planted_release(n_users=5))
    assert registry.rollback().release == good


def test_a_rollback_takes_only_a_kept_release(registry):
    with pytest.raises(InputError, match=r"no release '\.\./x'"):
        registry.rollback("../x")


def test_the_last_good_release_is_none_that_was_rolled_back_from(registry):
    good = registry.live_id()
    registry.publish(planted_release())
    registry.rollback()
    registry.lift()
    for _ in range(2):
        registry.publish(planted_release(), keep=3)
        (registry.folder(registry.live_id()) / "users.vectors.npy").write_bytes(b"")
        assert registry.last_good().id == good
    assert [one.id for one in registry.recent()] == [good]
    assert registry.rollback().release == good


def test_a_release_from_a_clock_that_ran_ahead_does_not_stay_the_newest(registry):
    ahead = planted_release()
    ahead = replace(ahead, manifest=ahead.manifest.model_copy(update={"id": "29990101-000000-000-0000"}))
    later = [planted_release() for _ in range(3)]
    for release in (ahead, *later[:2]):
        registry.publish(release, keep=3)
    assert registry.ids() == [ahead.id, later[0].id, later[1].id]
    assert [registry.rollback().release for _ in range(2)] == [later[0].id, ahead.id]
    registry.lift()
    for release in (later[2], planted_release()):
        registry.publish(release, keep=2)
    assert ahead.id not in registry.ids()
