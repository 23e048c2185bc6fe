"""What an experiment freezes, and when the automatic one gives way."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.data.groups import FrozenGroups
from recsys.data.reading import read_dataset
from recsys.data.settings import ReadSettings
from recsys.release.budget import Budget
from recsys.release.registry import Registry
from service.experiment.control import read_plan
from service.experiment.freezing import follow
from service.experiment.plan import Experiment, Plan
from service.ledger.archive import Archive
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import Site
from tests.service.planted import planted_release


def release_with(**budget):
    release = planted_release()
    manifest = release.manifest.model_copy(update={"budgets": {"fair_cda": Budget(**budget)}})
    return replace(release, manifest=manifest)


@pytest.fixture
def store(home):
    with open_store(StoreSettings(home=home)) as store:
        yield store


@pytest.mark.parametrize(("automatic", "names"), [(True, ["default", "default-2"]), (False, ["default"])])
def test_the_ledger_renews_only_the_automatic_experiment_and_only_for_a_new_setting(
    store, home, automatic, names
):
    registry = Registry(home)
    registry.publish(looser := release_with(min_parity=0.7))
    registry.publish(release_with())
    site = Site(store, home, experiment=Experiment("default", 0, automatic=automatic))

    def experiments():
        site.status()
        site.ledger.start_default()
        return [one.name for one in read_plan(store).experiments]

    assert experiments() == ["default"]
    for change in (
        lambda: registry.rollback(looser.id),
        registry.lift,
        lambda: registry.publish(release_with()),
    ):
        change()
        assert experiments() == ["default"]
    registry.publish(release_with(min_parity=0.95))
    assert experiments() == experiments() == names
    assert follow(home, read_plan(store)).budgets["fair_cda"].min_parity == (0.95 if automatic else 0.85)


def test_retention_runs_during_the_automatic_experiment_and_its_counts_stay(store, home):
    experiment = Experiment("default", time.time() - 101 * 86_400, automatic=True)
    site = Site(store, home, days_ago=100, retention_days=30, experiment=experiment)
    user = site.user("baseline")
    site.serve(user, ["a1"])
    site.status()
    site.maintain()
    assert not list(Archive(home).root.rglob("*.parquet"))
    site.restart(rebuild=True)
    site.now = time.time()
    site.serve(user, ["a1"])
    baseline = site.status().arms["baseline"]
    assert (baseline.users, baseline.impressions) == (1, 2)


def test_a_supplier_that_is_missing_when_an_experiment_starts_keeps_its_group(home):
    whole = release_with()
    supplier = [name.replace("big", "") for name in whole.catalogue.supplier]
    group = np.where(whole.catalogue.group == 0, -1, whole.catalogue.group)
    Registry(home).publish(whole)
    Registry(home).publish(
        replace(release_with(), catalogue=replace(whole.catalogue, supplier=supplier, group=group))
    )
    assert follow(home, Plan().start(Experiment("spring", 0))).supplier_groups["big"] == 0


@pytest.mark.parametrize(("automatic", "second"), [(True, "private"), (False, "public")])
def test_a_changed_group_column_is_a_new_setting_and_a_missing_one_is_not(automatic, second):
    log = pd.DataFrame({"user_id": "u", "item_id": list("abcd")})
    items = pd.DataFrame({"item_id": list("abcd"), "supplier": list("xxxy")})

    def groups(items, frozen=None):
        catalogue = read_dataset(ReadSettings(), log, items, frozen=frozen).catalogue
        return catalogue, [catalogue.group_name(row) for row in range(4)]

    catalogue, before = groups(items.assign(group=["public", "public", "private", "private"]))
    frozen = replace(FrozenGroups.of([catalogue]), yields_to_column=automatic)
    assert groups(items, frozen)[1] == before
    assert groups(items.assign(group=["public", "private", "private", "private"]), frozen)[1][1] == second
