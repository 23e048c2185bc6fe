"""Ordinary events in a shop must not switch the fair arm off. Each case is one whole training run."""

import numpy as np
import pandas as pd
import pytest

from recsys.data.marketplace import END
from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.pipeline import run_pipeline
from recsys.release.budget import Budget
from recsys.release.registry import Registry

DAY = 86_400


@pytest.fixture(scope="module")
def files(market):
    return [pd.read_csv(path) for path in market]


@pytest.fixture
def train(trained, tmp_path):
    config = BackboneConfig.from_stored(Registry(trained).live().manifest.settings.backbone)

    def run(log, items, live=None, impressions=None, **budgets):
        log.to_csv(tmp_path / "log.csv", index=False)
        items.to_csv(tmp_path / "items.csv", index=False)
        dataset = read_dataset(DataSettings(interactions=tmp_path / "log.csv", items=tmp_path / "items.csv"))
        budgets = budgets or {"fair_cda": Budget()}
        return run_pipeline(dataset, TrainingSettings(), budgets, config, live, impressions).release

    return run


def minority_share(release, arm="fair_cda"):
    return (release.catalogue.group[release.arms[arm].top_items[:, :10]] == 1).mean()


def events(users, items, times):
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times})


def compulsory_course(log, items, rng):
    users, small = log.user_id.unique(), items.supplier.value_counts().index[-1]
    taken = events(users, "welcome", rng.integers(log.timestamp.min(), END, len(users)))
    return taken, pd.DataFrame({"item_id": ["welcome"], "supplier": small})


def launch(log, items, rng):
    new, large = [f"new-{number}" for number in range(10)], items.supplier.value_counts().index[0]
    taken = events(
        rng.choice(log.user_id.unique(), 900), rng.choice(new, 900), END - rng.integers(14 * DAY, size=900)
    )
    return taken, pd.DataFrame({"item_id": new, "supplier": large})


def crawlers(log, items, rng):
    """Each takes every course of the largest supplier, half of them in the last days."""
    courses = items.item_id[items.supplier == items.supplier.value_counts().index[0]].to_numpy()
    bots = np.repeat([f"bot-{number}" for number in range(20)], len(courses))
    return events(bots, np.tile(courses, 20), END - rng.choice([DAY, 90 * DAY], len(bots))), items[:0]


@pytest.mark.parametrize("case", [compulsory_course, launch, crawlers])
def test_the_minority_keeps_its_gain(train, trained, files, case):
    usual = Registry(trained).live()
    added = case(*files, np.random.default_rng(0))
    release = train(*(pd.concat(parts) for parts in zip(files, added, strict=True)))
    gain = minority_share(usual) - minority_share(usual, "baseline")
    assert gain > 0.1
    assert minority_share(release) > minority_share(usual) - gain / 3


def test_a_stricter_budget_never_gives_less_even_where_the_cap_binds(train, files):
    budgets = {f"p{parity}": Budget(min_parity=parity, max_recall_loss=0.015) for parity in (0.6, 0.85, 0.97)}
    release = train(*files, **budgets)
    loose, default, strict = (minority_share(release, arm) for arm in budgets)
    assert minority_share(release, "baseline") + 0.03 < loose <= default + 0.003 <= strict + 0.006


def test_nights_on_the_same_files_agree_and_repay_what_traffic_left_unpaid(train, trained, files):
    live = Registry(trained).live(extras=True)
    names, slots = live.catalogue.supplier_names, live.arms["fair_cda"].supplier_slots
    neediest, asked = int((slots / live.supplier_demand).argmin()), []

    def impressions(arm, since):
        asked.append((arm, since))
        return dict(zip(names, 10 * slots * (np.arange(len(names)) != neediest), strict=True))

    release = train(*files, live, impressions)
    assert asked == [("fair_cda", live.manifest.created)]
    assert minority_share(release) == pytest.approx(minority_share(live), abs=0.01)
    repaid = release.arms["fair_cda"].supplier_slots
    assert repaid[neediest] / repaid.sum() > 0.85 * release.supplier_demand[neediest]
    assert slots[neediest] / slots.sum() < 0.75 * live.supplier_demand[neediest]
