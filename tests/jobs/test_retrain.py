"""One night: what is published, and what is refused."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys.files import locked
from recsys.release.folder import arrays_of
from recsys.release.registry import Registry


def write(folder, log, items):
    (folder / "log.csv").write_text(log, encoding="utf-8")
    (folder / "items.csv").write_text(items, encoding="utf-8")
    return "--home", folder / "home", "--interactions", folder / "log.csv", "--items", folder / "items.csv"


def test_the_planted_bias_is_found_and_removed(trained):
    manifest = Registry(trained).live().manifest
    baseline, fair = manifest.metrics["baseline"], manifest.metrics["fair_cda"]
    assert baseline["parity"] < 0.75
    assert fair["parity"] >= 0.85
    assert fair["delta_eo"] < baseline["delta_eo"] / 2
    assert fair["recall"] >= 0.95 * baseline["recall"]
    assert fair["groups"]["minority"]["exposure"] > baseline["groups"]["minority"]["exposure"]


def test_the_newest_events_are_in_the_release(trained, market):
    release, log = Registry(trained).live(), pd.read_csv(market[0], dtype=str)
    assert len(release.history.item) == len(log.drop_duplicates(["user_id", "item_id"]))
    user = release.users.index(log.sort_values("timestamp").user_id.iloc[-1])
    edges = slice(*release.history.starts[user : user + 2])
    folded = release.fold_in.vector(release.history.item[edges], release.history.weight[edges])
    assert folded @ release.user_vectors[user] > 0.9


def test_the_same_seed_gives_the_same_release_from_the_cron_script(trained_copy, market, tmp_path):
    first = Registry(trained_copy).live()
    script = Path(__file__).parents[2] / "jobs" / "retrain.py"
    arguments = ["--home", trained_copy, "--interactions", market[0], "--items", market[1], "--cold"]
    done = subprocess.run([sys.executable, script, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Trained LightGCN" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert "Recall@10" in done.stdout
    second = Registry(trained_copy).live()
    assert second.id != first.id
    assert second.manifest.metrics == first.manifest.metrics
    assert all(np.array_equal(array, arrays_of(first)[name]) for name, array in arrays_of(second).items())


@pytest.mark.parametrize(
    ("log", "message"),
    [("user_id,item_id\n", "log.csv"), ("who,item_id\n1,a\n", "--user-column"), (None, "log.csv")],
)
def test_bad_input_gets_one_message_and_publishes_nothing(faircda, tmp_path, log, message):
    arguments = write(tmp_path, log or "", "item_id,supplier\na,x\nb,y\n")
    if log is None:
        (tmp_path / "log.csv").unlink()
    printed = faircda("retrain", *arguments, code=2)
    assert message in printed
    assert len(printed.splitlines()) == 1
    assert Registry(tmp_path / "home").ids() == []


def test_a_fair_arm_needs_two_groups_of_suppliers(faircda, tmp_path):
    arguments = write(tmp_path, "user_id,item_id\n1,a\n2,b\n", "item_id,supplier\na,x\nb,x\n")
    assert "--baseline-only" in faircda("retrain", *arguments[:4], code=2)
    assert "fewer than two groups" in faircda("retrain", *arguments, code=2)
    faircda("retrain", *arguments[:4], "--baseline-only")
    assert list(Registry(tmp_path / "home").live().arms) == ["baseline"]
    assert "no fair_cda arm" in faircda(
        "export", *arguments[:2], "--arm", "fair_cda", "--out", tmp_path / "x", code=2
    )


def test_a_user_with_every_item_and_an_item_with_no_user_train_to_finite_numbers(faircda, tmp_path):
    rows = [("all", item) for item in range(12)] + [
        (user, (user + n) % 12) for user in range(40) for n in range(4)
    ]
    log = "user_id,item_id\n" + "".join(f"{user},{item}\n" for user, item in rows)
    items = "item_id,supplier\n" + "".join(f"{item},s{item // 5}\n" for item in range(13))
    faircda("retrain", *write(tmp_path, log, items))
    release = Registry(tmp_path / "home").live()
    for arm in release.arms.values():
        assert np.isfinite(arm.items).all()
        assert np.isfinite(arm.bias).all()
        listed = arm.top_items[release.users.index("all")]
        assert [release.catalogue.ids[item] for item in listed[listed >= 0]] == ["12"]


def test_a_log_too_small_to_measure_says_so(faircda, tmp_path):
    printed = faircda(
        "retrain", *write(tmp_path, "user_id,item_id\n007,NA\n7,b\n", "item_id,supplier\nNA,x\nb,y\n")
    )
    assert "nothing was measured" in printed
    assert Registry(tmp_path / "home").live().users.tolist() == ["007", "7"]


def test_three_tiers_are_each_brought_near_the_others(faircda, trained_copy, market):
    faircda(
        "retrain",
        "--home",
        trained_copy,
        "--interactions",
        market[0],
        "--items",
        market[1],
        "--tiers",
        "0.05,0.3",
    )
    baseline, fair = Registry(trained_copy).live().manifest.metrics.values()
    recalls = [group["recall"] for group in fair["groups"].values()]
    assert len(recalls) == 3
    assert fair["parity"] == pytest.approx(min(recalls) / max(recalls))
    assert fair["parity"] > baseline["parity"] + 0.1


def test_an_impossible_budget_is_reported_plainly(faircda, trained_copy, market):
    arguments = "--home", trained_copy, "--interactions", market[0], "--items", market[1]
    printed = faircda("retrain", *arguments, "--gap-floor", "1e-6", "--max-gap-share", "0")
    assert "meets the budget" not in printed
    assert Registry(trained_copy).live().manifest.fairness["fair_cda"].limits["max_gap_share"].slack < 0
    assert "Δ_EO. Recall parity goes from" in printed
    baseline, fair = Registry(trained_copy).live().manifest.metrics.values()
    assert fair["recall"] >= 0.95 * baseline["recall"]


def test_a_group_column_needs_no_suppliers(faircda, trained_copy, market, tmp_path):
    items = pd.read_csv(market[1], dtype=str)
    items.assign(group=np.where(items.index % 3, "public", "private"), supplier="").to_csv(
        tmp_path / "items.csv", index=False
    )
    faircda("retrain", "--home", trained_copy, "--interactions", market[0], "--items", tmp_path / "items.csv")
    assert set(Registry(trained_copy).live().manifest.metrics["fair_cda"]["groups"]) == {"public", "private"}


def test_two_nights_do_not_overlap(faircda, trained_copy, market):
    with locked(trained_copy / "retrain.lock"):
        printed = faircda(
            "retrain", "--home", trained_copy, "--interactions", market[0], "--baseline-only", code=1
        )
    assert "another retrain is running" in printed


def test_users_text_stays_text_in_the_report(faircda, trained_copy, market, tmp_path):
    items = pd.read_csv(market[1], dtype=str)
    items["supplier"] = "<script>" + items.supplier
    items.to_csv(tmp_path / "items.csv", index=False)
    faircda("retrain", "--home", trained_copy, "--interactions", market[0], "--items", tmp_path / "items.csv")
    registry = Registry(trained_copy)
    page = (registry.folder(registry.live_id()) / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http://" not in page
    assert "https://" not in page
    assert f"{registry.live().manifest.metrics['fair_cda']['recall']:.4f} ±" in page
