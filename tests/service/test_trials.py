"""A trial's impressions are counted once, over workers, restarts and releases."""

from service.records import TRIALS, unpack
from tests.service.ledger.site import Site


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
