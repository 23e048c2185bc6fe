import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jobs import exporting
from recsys.release.registry import Registry
from service.serving_state import ServingState


def read(path):
    return pd.read_csv(
        path, dtype={"user_id": str, "item_id": str}, keep_default_na=False, na_values={"score": ""}
    )


@pytest.fixture
def export(faircda, trained, tmp_path):
    def run(arm="fair_cda", k=20):
        faircda("export", "--home", trained, "--arm", arm, "--k", k, "--out", tmp_path / "lists.csv")
        return read(tmp_path / "lists.csv")

    return run


@pytest.fixture
def score(faircda, trained, tmp_path):
    def run(pairs, arm="fair_cda"):
        pairs[["user_id", "item_id"]].to_csv(tmp_path / "pairs.csv", index=False)
        faircda(
            "score", tmp_path / "pairs.csv", "--home", trained, "--arm", arm, "--out", tmp_path / "scores.csv"
        )
        return read(tmp_path / "scores.csv")

    return run


@pytest.mark.parametrize("arm", ["baseline", "fair_cda"])
def test_a_list_is_the_best_unseen_items_by_score(export, score, trained, arm):
    lists, release = export(arm), Registry(trained).live()
    assert list(lists) == ["user_id", "rank", "item_id", "score"]
    for user_index in (0, 17, 900):
        edges = slice(*release.history.starts[user_index : user_index + 2])
        offered = np.setdiff1d(
            np.flatnonzero(release.catalogue.on_sale),
            release.history.item[edges][release.history.taken[edges]],
        )
        user_id = release.users[user_index]
        pairs = pd.DataFrame(
            {"user_id": user_id, "item_id": [release.catalogue.ids[item] for item in offered]}
        )
        best, listed = score(pairs, arm).nlargest(20, "score"), lists[lists.user_id == user_id]
        assert listed["rank"].tolist() == list(range(1, 21))
        assert listed.score.tolist() == pytest.approx(best.score.tolist(), abs=1e-4)
        assert set(listed.item_id[:15]) <= set(best.item_id)


def test_lists_longer_than_the_stored_candidates_begin_with_them(export):
    short, long = export(k=20), export(k=100)
    assert (long.groupby("user_id").size() == 100).all()
    assert long[long["rank"] <= 20].score.to_numpy() == pytest.approx(short.score.to_numpy(), abs=1e-4)


def test_unknown_users_get_popular_scores_and_unknown_items_none(score, trained):
    release = Registry(trained).live()
    scores = score(
        pd.DataFrame({"user_id": ["nobody", release.users[0]], "item_id": [release.catalogue.ids[3], "NA"]})
    )
    assert scores.item_id[1] == "NA"
    assert scores.score[0] == pytest.approx(release.arms["fair_cda"].popular[3])
    assert np.isnan(scores.score[1])


def test_hidden_items_and_forgotten_users_apply_to_a_published_release(export, score, monkeypatch):
    before = export()
    user, item = before.user_id[0], before.item_id.mode()[0]
    state = ServingState(item_changes={item: {"hidden": True}}, forgotten=lambda one: one == user)
    monkeypatch.setattr(exporting.serving_state, "read_serving_state", lambda _: state)
    after = export()
    assert set(after.user_id) == set(before.user_id) - {user}
    assert item not in set(after.item_id)
    ranked_afresh = export(k=70).query("rank <= 20")
    assert (after.item_id.to_numpy() == ranked_afresh.item_id.to_numpy()).mean() > 0.999
    assert (after.groupby("user_id").size() == 20).all()
    assert score(before.head(1)).score[0] == score(before.head(1).assign(user_id="nobody")).score[0]


def test_movielens_meets_its_targets_by_the_independent_scorer(faircda, real_data, tmp_path):
    split, scorer, home = (
        real_data / "splits/ml-100k",
        real_data.parent / "bench/score.py",
        ("--home", tmp_path),
    )
    faircda("retrain", *home, "--interactions", split / "train.csv.gz", "--items", split / "items.csv")
    scored = {}
    for arm in ("baseline", "fair_cda"):
        faircda("export", *home, "--arm", arm, "--out", tmp_path / "lists.csv")
        faircda("score", split / "pairs.csv.gz", *home, "--arm", arm, "--out", tmp_path / "scores.csv")
        command = [sys.executable, scorer, split, tmp_path / "lists.csv", tmp_path / "scores.csv"]
        scored[arm] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    baseline, fair = scored.values()
    assert baseline["recall@10"] >= 0.25
    assert fair["recall@10"] >= 0.98 * baseline["recall@10"]
    assert fair["recall_parity"] >= 0.83
    assert fair["delta_eo"] <= baseline["delta_eo"] + 0.01
