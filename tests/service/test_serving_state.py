import pytest

from recsys.release.registry import Registry
from service import records, serving_state
from service.experiment.control import change_plan
from service.ledger.retrains import read_retrains
from service.settings import StoreSettings
from service.state.changes import Changes
from service.state.release_cache import cached_id
from service.store.opening import open_store
from tests.service.ledger.site import Site


def test_a_home_that_never_served_is_left_untouched(tmp_path):
    settings = StoreSettings(home=tmp_path / "home")
    assert serving_state.read_serving_state(settings) == serving_state.ServingState()
    assert serving_state.feedback(settings) == serving_state.Feedback()
    serving_state.announce_release(settings)
    assert not settings.home.exists()


def test_training_gets_each_event_once_from_the_archive_and_the_log(store, tmp_path, redis_url):
    site = Site(store, tmp_path / "home", redis_url=redis_url)
    served, order = site.serve("007", ["a1", "b1"]), site.make_event("7", "a1", "enroll")
    site.post(order, site.make_event("7", "a1", "unenroll"))
    site.click(served, "b1", "impression")
    site.status()
    site.ledger._trim(force=True)
    site.now += 1
    site.click(served, "a1")
    site.status()
    site.now += 1
    site.click(served, "a1")
    site.post(order, site.make_event("NA", "b1", "enroll")._replace(timestamp=5.0))

    found = serving_state.feedback(site.settings)
    assert [tuple(row.values()) for row in found.events.to_pylist()] == [
        ("7", "a1", "enroll", order.timestamp, False),
        ("7", "a1", "unenroll", order.timestamp, False),
        ("007", "a1", "click", order.timestamp + 1, True),
        ("NA", "b1", "enroll", 5.0, False),
    ]
    assert found.cursor == str(store.read(records.FEEDBACK, None).cursor)


def test_jobs_see_edits_tombstones_and_the_experiment_even_in_an_emptied_redis(redis_server, home):
    with open_store(settings := StoreSettings(home=home, redis_url=redis_server.url)) as store:
        site = Site(store, home)
        assert serving_state.read_serving_state(settings).forgotten is None
        store.append(records.CHANGES, Changes().tombstone("ann"))
        store.append(records.CHANGES, Changes().edit("a1", {"hidden": True}))
        site.status()
        redis_server.client.flushall()
        state = serving_state.read_serving_state(settings)
        assert (state.forgotten("ann"), state.forgotten("bob")) == (True, False)
        assert (state.item_changes, state.plan.running) == ({"a1": {"hidden": True}}, site.experiment)
        serving_state.announce_release(settings)
        assert cached_id(store) == Registry(home).live_id()

        site.status()
        for arm in ("fair_cda", "baseline"):
            change_plan(store, lambda plan, arm=arm: plan.roll_out(arm, 0, site.now))
            state = serving_state.read_serving_state(settings)
            assert (state.plan.running, state.plan.needed_arms) == (None, [arm])


def test_both_outcomes_of_a_retrain_are_kept(tmp_path):
    settings = StoreSettings(home=tmp_path)
    with serving_state.recording_retrain(settings):
        assert read_retrains(tmp_path).failed is None
    with pytest.raises(KeyError), serving_state.recording_retrain(settings):
        raise KeyError
    retrains = read_retrains(tmp_path)
    assert 0 < retrains.succeeded <= retrains.failed
