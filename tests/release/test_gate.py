"""The gate, on releases that are read from simulated files and given a model without training."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.data.marketplace import write_marketplace
from recsys.data.reading import read_dataset
from recsys.data.settings import ReadSettings
from recsys.release.budget import Budget
from recsys.release.findings import Findings
from recsys.release.fold_in import FoldIn
from recsys.release.freeze import Freeze
from recsys.release.gate import Comparison, check
from recsys.release.manifest import DataSummary, Manifest
from recsys.release.model import WANTED, History, Release
from recsys.release.registry import Registry
from tests.service.planted import planted_release

DAY = 86_400


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    log, items = write_marketplace(tmp_path_factory.mktemp("shop"), users=600, items=200, events=6000)
    return pd.read_csv(log), pd.read_csv(items)


def release_of(log, items, *, users=200, **manifest):
    dataset = read_dataset(ReadSettings(), log, items)
    edges, catalogue = dataset.edges, dataset.catalogue
    newest = edges.where(edges.time > np.quantile(edges.time, 0.9)).demand
    return Release(
        Manifest(
            id=str(id(dataset.edges)),
            created=0,
            data=DataSummary.of(dataset),
            budgets={"fair_cda": Budget()},
            metrics={"baseline": {"users": users}},
            fairness={"fair_cda": Findings()},
            **manifest,
        ),
        dataset.users,
        catalogue,
        edges.demand,
        np.zeros((edges.n_users, 1), "f4"),
        FoldIn(np.zeros((edges.n_items, 1), "f4")),
        History(edges.starts, edges.item, edges.weight, edges.taken),
        arms={},
        extras={WANTED: newest * catalogue.on_sale},
    )


def reasons(release, *recent, comparisons=(), **more):
    return " | ".join(one.reason for one in check(release, comparisons, recent, **more))


@pytest.fixture(scope="module")
def usual(files):
    return release_of(*files)


def upper(frame, column):
    return frame.assign(**{column: frame[column].str.upper()})


@pytest.mark.parametrize(
    ("accident", "reason"),
    [
        (lambda log, items: (log.head(3000), items), "3,000 distinct positives"),
        (lambda log, items: (pd.concat([log.head(3000)] * 2), items), "3,000 distinct positives"),
        (lambda log, items: (log, items.head(20)), "the 20 items on sale"),
        (lambda log, items: (log, items.assign(hidden=items.index % 2 == 0)), "the 100 items on sale"),
        (lambda log, items: (upper(log, "user_id"), items), "only 0% of the events"),
        (lambda log, items: (upper(log, "item_id"), upper(items, "item_id")), "same item ids"),
        (lambda log, items: (log, items.assign(supplier=items.supplier[:80])), "had a supplier"),
    ],
)
def test_an_accident_is_refused_for_its_own_reason_and_does_not_block_the_next_night(
    files, usual, accident, reason
):
    bad = release_of(*accident(*files))
    (refusal,) = check(bad, recent=[usual])
    assert reason in refusal.reason
    forced = replace(bad, manifest=bad.manifest.model_copy(update={"overruled": [refusal]}))
    assert reasons(usual, forced, usual) == reasons(bad, forced, usual, usual) == ""


def test_a_night_on_which_nothing_could_be_measured_is_refused(files, usual):
    assert "only 0 users have held-out events" in reasons(release_of(*files, users=0), usual)


def test_renamed_suppliers_are_refused_only_while_an_experiment_knows_them_by_name(files, usual):
    renamed = release_of(files[0], upper(files[1], "supplier"))
    freeze = Freeze.of([usual], ["fair_cda"], name="default", automatic=True)
    assert reasons(renamed, usual) == ""
    assert "new supplier names" in reasons(renamed, usual, freeze=freeze)


def test_one_odd_night_is_no_yardstick(files, usual):
    log, items = files
    pasted = release_of(pd.concat([log, log]), items)
    bots = release_of(pd.concat([log, upper(log, "user_id")]), items)
    assert reasons(usual, pasted) == reasons(usual, bots, usual) == reasons(usual, usual, bots) == ""


def test_a_creeping_loss_is_refused_and_so_is_a_cut_after_fast_growth(files):
    log, items = files
    nights = [release_of(log.head(int(6000 * 0.8**night)), items) for night in range(4)]
    assert reasons(nights[2], nights[1], nights[0]) == ""
    assert "distinct positives, and release" in reasons(nights[3], *nights[2::-1])
    assert "the live release had 6,000" in reasons(nights[2], *nights)


def test_a_healthy_shop_passes_through_growth_seasons_and_a_clear_out(files):
    """The log is a window of 40 days over a demand that swings threefold, and old courses are withdrawn."""
    log, items = files
    day = (log.timestamp - log.timestamp.min()) // DAY
    kept = np.random.default_rng(0).random(len(log)) < 2 / 3 + np.sin(day / 15) / 3
    retired = log.item_id.isin(items.item_id[:100]) & (day > 70)
    recent = []
    for today in range(20, 182, 3):
        window = log[kept & ~retired & day.between(today - 40, today)]
        release = release_of(window, items[100:] if today > 90 else items)
        assert reasons(release, *recent[:5]) == "", today
        recent.insert(0, release)


def with_data(release, **sizes):
    data = release.manifest.data.model_copy(update=sizes)
    return replace(release, manifest=release.manifest.model_copy(update={"data": data}))


def test_feedback_does_not_hide_a_cut_file(usual):
    assert "files have 3,000 distinct pairs" in reasons(with_data(usual, log_pairs=3000), usual)


def test_feedback_that_has_expired_is_no_loss(usual):
    assert reasons(usual, with_data(usual, positives=18_000, service_events=11_400)) == ""
    assert "6,000 distinct positives" in reasons(
        usual, with_data(usual, positives=18_000, service_events=6000)
    )


def figures(parity, gap, error=0.01):
    return {"parity": parity, "parity_error": error, "delta_eo": gap, "delta_eo_error": error}


@pytest.mark.parametrize(
    ("fair", "baseline", "reason"),
    [
        (figures(0.6, 0.1), None, "recall parity is 0.600"),
        (figures(0.7, 0.2), None, "Δ_EO is 0.200"),
        (figures(0.6, 0.2, error=0.1), None, ""),
        (figures(0.9, 0.02), figures(0.99, 0.1), ""),
        (figures(None, None), None, ""),
    ],
)
def test_a_fair_arm_is_refused_when_clearly_less_fair(fair, baseline, reason):
    manifest = Manifest(
        id="",
        created=0,
        budgets={"fair_cda": Budget()},
        metrics={"baseline": baseline or figures(0.7, 0.1), "fair_cda": fair},
        fairness={"fair_cda": Findings(max_gap=0.025)},
    )
    found = reasons(replace(planted_release(), manifest=manifest))
    assert reason in found if reason else not found


def test_every_reason_is_given():
    broken = planted_release(arms=["baseline"])
    broken.user_vectors[3, 1] = np.nan
    rival = [Comparison("baseline", "popularity", 0.1, 0.2, 0.01)]
    found = reasons(broken, comparisons=rival, needed_arms=["fair_cda"])
    assert all(words in found for words in ("users.vectors", "popularity's 0.2000", "no fair arm"))


def test_noise_in_recall_passes():
    rng = np.random.default_rng(0)
    nights = [
        Comparison("baseline", "the live release", 0.2 + rng.normal(0, 0.004), 0.2, 0.004) for _ in range(365)
    ]
    assert reasons(planted_release(), comparisons=nights) == ""


@pytest.mark.parametrize("part", ["user_vectors", "fold_in", "items", "bias", "top_items"])
def test_finite_garbage_in_any_array_that_ships_is_refused(trained, part):
    release, rng = Registry(trained).live(extras=True), np.random.default_rng(0)
    arm = release.arms["fair_cda"]
    assert check(release) == []
    if part == "user_vectors":
        release = replace(release, user_vectors=rng.permutation(release.user_vectors))
    elif part == "fold_in":
        release = replace(
            release, fold_in=replace(release.fold_in, items=rng.permutation(release.fold_in.items))
        )
    else:
        garbage = rng.normal(0, 99, len(arm.bias)) if part == "bias" else rng.permutation(getattr(arm, part))
        release = replace(release, arms=release.arms | {"fair_cda": replace(arm, **{part: garbage})})
    assert re.search("fair_cda('s stored lists do not follow| arrays that would ship)", reasons(release))


def test_an_experiment_that_started_during_the_training_is_obeyed(files, usual):
    freeze = Freeze.of([usual], ["fair_cda"], name="spring", automatic=False)
    budgets = {"fair_cda": Budget(min_parity=0.95)}
    stricter = replace(usual, manifest=usual.manifest.model_copy(update={"budgets": budgets}))
    assert check(usual, freeze=freeze) == []
    assert "min_parity is 0.95, not 0.85" in reasons(stricter, freeze=freeze)
