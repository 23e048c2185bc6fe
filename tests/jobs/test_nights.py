"""One night after another: the gate, rollbacks, experiments and crashes."""

import errno
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jobs.commands.retrain import Options
from jobs.resolve_config import backbone_config_for
from recsys import pipeline
from recsys.data.dataset import Dataset
from recsys.data.reading import read_dataset
from recsys.data.split import split
from recsys.fairness import losses
from recsys.models.ensemble import Ensemble
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.pipeline import run_pipeline
from recsys.release import folder
from recsys.release.registry import Registry
from recsys.retrieval.batch import edges_of
from service.experiment.control import read_plan, start_default
from service.ledger.retrains import read_retrains
from service.settings import StoreSettings
from service.store.opening import open_store


@pytest.fixture
def registry(trained_copy):
    return Registry(trained_copy)


@pytest.fixture
def night(faircda, trained_copy, market):
    def run(*more, log=market[0], code=0):
        return faircda(
            "retrain", "--home", trained_copy, "--interactions", log, "--items", market[1], *more, code=code
        )

    return run


def test_a_truncated_log_does_not_go_live_unless_forced(night, registry, market, tmp_path):
    before = registry.live_id()
    pd.read_csv(market[0]).head(20_000).to_csv(tmp_path / "half.csv", index=False)
    printed = night(log=tmp_path / "half.csv", code=4)
    assert "Check that it is whole" in printed
    assert registry.ids() == [before]
    page = (registry.home / "rejected.html").read_text(encoding="utf-8")
    opening = page[page.index("<h1") : page.index("<h2")]
    assert all(words in opening for words in ("distinct positives", "Check that it is whole", before))
    assert "budget" not in opening
    night("--force", log=tmp_path / "half.csv")
    assert "distinct positives" in registry.live().manifest.overruled[0].reason
    assert "with --force" in (registry.folder(registry.live_id()) / "report.html").read_text(encoding="utf-8")


def test_a_broken_model_is_below_both_popularity_and_the_live_release(night, monkeypatch):
    sound = Ensemble.combine

    def shuffled(*arguments):
        model = sound(*arguments)
        return type(model)(model.sources, np.roll(model.items, 101, axis=0))

    monkeypatch.setattr(Ensemble, "combine", shuffled)
    printed = night(code=4)
    assert "below popularity's" in printed
    assert "below the live release's" in printed


def test_another_seed_is_not_held_against_a_model_that_saw_its_validation(faircda, market, tmp_path):
    arguments = (
        "--home",
        tmp_path,
        "--interactions",
        market[0],
        "--baseline-only",
        "--timestamp-column",
        "none",
    )
    recalls = []
    for seed in (0, 1):
        faircda("retrain", *arguments, "--seed", seed)
        recalls.append(Registry(tmp_path).live().manifest.metrics["baseline"]["recall"])
    assert recalls[1] == pytest.approx(recalls[0], rel=0.12)


def test_a_diverging_loss_names_stage_and_term_and_keeps_yesterdays_release(night, registry, monkeypatch):
    before = registry.live_id()
    monkeypatch.setattr(losses, "augment", lambda z_a, direction, budget: z_a * np.inf)
    assert "stage 2: the augmented loss became nan" in night(code=3)
    assert registry.live_id() == before


def test_a_rollback_holds_against_the_next_night_until_lifted(night, faircda, registry):
    first, home = registry.live_id(), ("--home", registry.home)
    assert "no kept release was live before" in faircda("rollback", *home, code=2)
    night()
    faircda("rollback", *home)
    assert "stored and not live" in night("--keep", "3")
    assert registry.live_id() == first
    listed = faircda("releases", *home).splitlines()
    assert [line.split()[0] for line in listed[-3:]] == registry.ids()[::-1]
    assert "live, held" in listed[-1]
    faircda("rollback", "--lift", *home)
    night("--keep", "2")
    assert registry.ids()[-1] == registry.live_id()
    assert len(registry.ids()) == 2


def test_an_experiment_keeps_its_settings_through_a_rollback_and_a_forced_release(
    night, faircda, registry, caplog
):
    home, other = ("--home", registry.home), registry.live_id()
    night("--min-parity", "0.8", "--tiers", "0.2")
    before = registry.live()
    faircda("experiment", "start", "spring", *home)
    assert "it has no fair arm" in night("--baseline-only", code=4)
    night("--baseline-only", "--force")
    without = registry.live_id()
    faircda("rollback", other, *home)
    assert "fair_cda's min_parity is 0.85, not 0.8" in caplog.text
    assert "has no fair arm" in faircda("rollback", without, *home, code=2)
    faircda("rollback", "--lift", *home)
    night("--min-parity", "0.5", "--tune", "--tiers", "0.5")
    after = registry.live()
    assert (after.manifest.settings, after.manifest.budgets) == (
        before.manifest.settings,
        before.manifest.budgets,
    )
    assert (after.catalogue.group == before.catalogue.group).all()
    assert "min_parity stays 0.8" in caplog.text


def test_the_automatic_experiment_keeps_a_missing_suppliers_group_and_gives_way_to_a_new_setting(
    night, registry, market, tmp_path
):
    before, items = registry.live().catalogue, pd.read_csv(market[1])
    items[items.supplier != items.supplier.mode()[0]].to_csv(tmp_path / "items.csv", index=False)
    with open_store(StoreSettings(home=registry.home)) as store:
        start_default(store, ["baseline", "fair_cda"])
        night("--force", "--items", tmp_path / "items.csv")
        night()
        assert (registry.live().catalogue.group == before.group).all()
        assert read_plan(store).running.name == "default"
        night("--min-parity", "0.95")
        assert registry.live().manifest.budgets["fair_cda"].min_parity == 0.95
        assert [(one.name, one.stopped is None) for one in read_plan(store).experiments] == [
            ("default", False),
            ("default-2", True),
        ]


def test_finite_garbage_from_the_last_training_is_refused(night, monkeypatch):
    sound = pipeline.fine_tune

    def spoilt(*arguments):
        backbone = sound(*arguments)
        items = np.roll(backbone.embeddings.items, 101, axis=0)
        return replace(backbone, embeddings=replace(backbone.embeddings, items=items))

    monkeypatch.setattr(pipeline, "fine_tune", spoilt)
    assert "the baseline arrays that would ship have a Recall@10 of" in night(code=4)


def test_settings_are_searched_again_once_the_log_has_doubled_since_the_last_search(trained):
    live, options = Registry(trained).live(), Options(interactions="log.csv")
    dataset = Dataset(live.users, live.catalogue, edges_of(live), {})
    assert backbone_config_for(options, dataset, live, None) == BackboneConfig.from_stored(
        live.manifest.settings.backbone
    )
    settings = live.manifest.settings.model_copy(update={"tuned_at": live.manifest.settings.tuned_at // 3})
    live = replace(live, manifest=live.manifest.model_copy(update={"settings": settings}))
    assert backbone_config_for(options, dataset, live, None) is None


def test_the_evaluated_model_does_not_depend_on_the_held_out_events(trained, market):
    dataset = read_dataset(Options(interactions=market[0], items=market[1]))
    recipe, edges = (
        BackboneConfig.from_stored(Registry(trained).live().manifest.settings.backbone),
        dataset.edges,
    )
    held = split(dataset, 0)[1].contains(edges.user, edges.item)
    moved = np.where(held, (edges.item + 1) % edges.n_items, edges.item)
    item = np.where(edges.contains(edges.user, moved), edges.item, moved)
    order = np.lexsort((item, edges.user))
    other = replace(dataset, edges=replace(edges, item=item[order], time=edges.time[order]))
    first, second = (
        run_pipeline(one, TrainingSettings(), {}, recipe, None).release for one in (dataset, other)
    )
    assert np.array_equal(first.extras["backbone.targets"], second.extras["backbone.targets"])
    assert first.manifest.metrics["baseline"]["recall"] != second.manifest.metrics["baseline"]["recall"]


def test_prompted_pairs_stay_out_of_validation_once_the_archive_has_lost_them(trained, market):
    dataset = read_dataset(Options(interactions=market[0], items=market[1], timestamp_column="none"))
    recipe = BackboneConfig.from_stored(Registry(trained).live().manifest.settings.backbone)
    prompted = dataset.edges.item % 2 == 0
    first = run_pipeline(replace(dataset, prompted=prompted), TrainingSettings(), {}, recipe, None).release
    second = run_pipeline(dataset, TrainingSettings(), {}, recipe, first).release
    assert second.extras["trained"][prompted].all()
    assert not second.extras["trained"].all()


def test_a_full_disk_leaves_the_live_release_whole(night, registry, monkeypatch):
    before = registry.live_id()

    def full(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(folder.np, "save", full)
    assert "No space left on device" in night(code=1)
    assert registry.live().id == before
    assert [path.name for path in registry.root.glob("*/")] == [before]


def test_a_job_killed_while_publishing_leaves_the_next_night_clean(night, registry, market):
    before = registry.live_id()
    script = (
        "import os, numpy, jobs.cli\nnumpy.save = lambda *a, **k: os.kill(os.getpid(), 9)\njobs.cli.main()"
    )
    arguments = ["retrain", "--home", registry.home, "--interactions", market[0], "--items", market[1]]
    assert subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True).returncode == -9
    assert registry.ids() == [registry.live().id] == [before]
    killed = read_retrains(registry.home)
    assert killed.failed > killed.succeeded
    night()
    assert read_retrains(registry.home).succeeded > read_retrains(registry.home).failed == killed.failed
    assert sorted(path.name for path in registry.root.glob("*/")) == [before, registry.live_id()]


def test_retraining_recovers_from_a_damaged_release(night, registry):
    (registry.folder(registry.live_id()) / "users.vectors.npy").write_bytes(b"")
    night()
    assert registry.live().id == registry.ids()[-1]
