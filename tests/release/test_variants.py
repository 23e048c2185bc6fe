import re

import pandas as pd
import pytest

from recsys.release.gate import Comparison, check
from recsys.release.registry import Registry
from tests.service.planted import planted_release


@pytest.fixture
def retrain(faircda, trained_copy, market):
    def run(config, code=0):
        (trained_copy / "faircda.toml").write_text(config, encoding="utf-8")
        files = ("--interactions", market[0], "--items", market[1])
        return faircda("retrain", "--home", trained_copy, *files, code=code)

    return run


def test_a_variant_inherits_the_options_and_lasts_as_long_as_its_experiment(retrain, faircda, trained_copy):
    home, registry = ("--home", trained_copy), Registry(trained_copy)
    retrain("min_parity = 0.8\n[variants.no-floors]\nmin-supplier-share = 0\n")
    release = registry.live()
    budgets, arms = release.manifest.budgets, release.arms
    assert list(arms) == list(release.manifest.metrics) == ["baseline", "fair_cda", "no-floors"]
    assert [(one.min_parity, one.min_supplier_share) for one in budgets.values()] == [(0.8, 0.5), (0.8, 0)]
    assert (arms["no-floors"].top_items != arms["fair_cda"].top_items).any()
    faircda("export", *home, "--arm", "no-floors", "--k", 10, "--out", trained_copy / "out.csv")
    listed = pd.read_csv(trained_copy / "out.csv").query("user_id == @release.users[0]").item_id
    assert listed.tolist() == [release.catalogue.ids[row] for row in arms["no-floors"].top_items[0, :10]]

    faircda("experiment", "start", "spring", "--arms", "baseline,no-floors", *home)
    retrain("")
    later = registry.live().manifest.budgets
    assert (later["fair_cda"].min_parity, later["no-floors"]) == (0.85, budgets["no-floors"])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[variants.baseline]", "'baseline' cannot name a variant"),
        ('[variants."../up"]', "cannot name a variant"),
        ("[variants.a]\nmin_parit = 1", r"\[variants.a\] cannot set 'min_parit'.*'min_parity'"),
        ("[variants.a]\nseed = 1", "cannot set 'seed'. It may set min_parity"),
        ("[variants.a]\nmin_parity = 2", r"\[variants.a\]: min_parity is 2"),
        ("[variants]\nstrict = 0.9", "faircda.toml: variants"),
        ("".join(f"[variants.v{n}]\n" for n in range(5)), "at most 4"),
    ],
)
def test_a_bad_variant_is_named(retrain, config, message):
    assert re.search(message, retrain(config, code=2))


def test_a_poor_variant_stops_a_release_only_while_users_get_it():
    release = planted_release(arms=["baseline", "fair_cda", "wild"])
    poor = [Comparison("wild", "popularity", 0.1, 0.2, 0.01)]
    assert (len(check(release, poor)), len(check(release, poor, needed_arms=["wild"]))) == (0, 1)
