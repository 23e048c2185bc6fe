"""A trial's impressions are counted once, over workers, restarts and releases."""

from dataclasses import replace

from benchmarks.serving.processes import eventually
from recsys.release.registry import Registry
from recsys.retrieval.trials import new_since
from service.records import TRIALS, unpack
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.calls import item_ids, recommend
from tests.service.ledger.site import Site
from tests.service.planted import planted_release


def counted(store):
    return unpack(blob)["impressions"] if (blob := store.get(TRIALS)) else {}


def test_the_ledger_counts_each_trial_list_once_and_again_in_a_rebuild(store, tmp_path):
    site = Site(store, tmp_path / "home")
    trials = [
        site.make_list(f"u{n}", ["a1", item])._replace(explored=True)
        for n, item in enumerate(["b1", "b1", "b2"])
    ]
    site.log(*trials, site.make_list("u9", ["a1", "b1"]))
    site.log(trials[0])
    site.status()
    assert counted(store) == {"b1": 2, "b2": 1}
    store.delete(TRIALS)
    site.restart(rebuild=True)
    site.status()
    assert counted(store) == {"b1": 2, "b2": 1}


def test_a_trial_carries_on_in_another_worker_after_the_item_has_events(serve, tmp_path):
    def impressions(server, users):
        return sum(item_ids(recommend(server, f"u{4 * user}", k=1)) == ["i101"] for user in users)

    registry, settings = Registry(home := tmp_path / "home"), {"explore": 1, "trial_impressions": 30}
    registry.publish(first := planted_release(new=[101]))
    assert impressions(serve(home, **settings), range(12)) == 12
    with open_store(StoreSettings(home=home)) as store:
        eventually(lambda: counted(store) == {"i101": 12})
    second = planted_release()
    registry.publish(
        replace(second, new_since=new_since(second.catalogue, second.demand, first, second.manifest.created))
    )
    assert impressions(serve(home, ledger=False, **settings), range(50)) == 18
