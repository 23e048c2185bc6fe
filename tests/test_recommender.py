"""The Python API, on the model that the README's example fits."""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest

from benchmarks.serving.processes import Server
from recsys import Recommender
from recsys.errors import GateError
from recsys.release.registry import Registry
from tests.service.calls import item_ids, post, recommend

ROOT = Path(__file__).parents[1]
COLUMNS = ["user_id", "rank", "item_id", "score", "supplier", "title"]


@pytest.fixture(scope="module")
def readme(tmp_path_factory):
    """The example's variables, and the folder that it ran in."""
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len(example.splitlines()) <= 10
    names = {"folder": tmp_path_factory.mktemp("readme")}
    with chdir(names["folder"]):
        exec(example, names)
    return SimpleNamespace(**names)


def test_importing_the_package_and_loading_a_release_need_no_torch(readme):
    code = "import recsys, sys; assert 'numpy' not in sys.modules; "
    code += "recsys.Recommender.load(sys.argv[1]).recommend('learner-1'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, readme.folder / "shop"], check=True, cwd=ROOT)


def test_frames_give_the_lists_of_the_command(readme, faircda, tmp_path):
    readme.log.to_csv(tmp_path / "log.csv", index=False)
    readme.items.to_csv(tmp_path / "items.csv", index=False)
    files = "--interactions", tmp_path / "log.csv", "--items", tmp_path / "items.csv"
    faircda("retrain", "--home", tmp_path, *files, "--min-parity", 0.9)
    for arm in ("baseline", "fair_cda"):
        faircda("export", "--home", tmp_path, "--arm", arm, "--k", 10, "--out", tmp_path / "lists.csv")
        exported = pd.read_csv(tmp_path / "lists.csv", dtype={"score": "float32"})
        lists = readme.model.recommend(exported.user_id.unique(), arm=arm)
        pd.testing.assert_frame_equal(lists[list(exported)], exported, atol=1e-5)


def test_many_users_get_the_lists_that_each_gets_alone_and_after_loading(readme):
    users = ["nobody", *readme.log.user_id.unique()[:250], 7]
    fields = {"k": 5, "max_per_supplier": 1, "exclude": readme.items.item_id[:30]}
    together, loaded = readme.model.recommend(users, **fields), Recommender.load(readme.folder / "shop")
    alone = pd.concat([loaded.recommend(one, **fields) for one in users], ignore_index=True)
    pd.testing.assert_frame_equal(together, alone, atol=1e-5)
    assert (list(together), together.user_id.iloc[-1]) == (COLUMNS, "7")
    described = together.merge(readme.items, on="item_id", suffixes=("", "_given"))
    assert described.supplier.equals(described.supplier_given)
    assert not together.duplicated(["user_id", "supplier"]).any()
    assert list(readme.model.recommend([])) == COLUMNS


def test_a_page_has_its_true_ranks_and_reasons(readme):
    user = readme.log.user_id.mode()[0]
    whole, page = readme.model.recommend(user, k=6), readme.model.recommend(user, k=3, offset=3, explain=True)
    assert (page["rank"].tolist(), page.item_id.tolist()) == ([4, 5, 6], whole.item_id[3:].tolist())
    assert set(page.because[0]) <= set(readme.log.item_id[readme.log.user_id == user])


def test_the_metrics_and_the_repr_show_each_arm(readme):
    model, manifest = readme.model, Registry(readme.folder / "shop").live().manifest
    assert model.metrics.recall.to_dict() == {arm: one["recall"] for arm, one in manifest.metrics.items()}
    for text in (repr(model), model._repr_html_()):
        assert all(
            word in text for word in ("Recommender(min_parity=0.9)", manifest.id, "200 items", "fair_cda")
        )
    assert repr(Recommender()) == "Recommender(), not fitted"
    assert "<b>" not in Recommender(user_column="<b>")._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Recommender(min_party=0.9), "min_party: no such option. Did you mean 'min_parity'"),
        (lambda _: Recommender(min_parity=2), "min_parity is 2"),
        (lambda _: Recommender().recommend("u"), "not fitted"),
        (lambda r: Recommender().fit(r.log), "baseline_only=True"),
        (lambda r: Recommender().fit([1, 2], r.items), "interactions: the type list"),
        (lambda r: Recommender().fit(r.log.drop(columns="user_id"), r.items), "user.* user_column"),
        (lambda r: Recommender().fit(r.log.assign(timestamp="soon"), r.items), '"timestamp"'),
        (
            lambda r: Recommender().fit(r.log, duckdb.from_df(r.items.assign(supplier="one"))),
            "supplier column",
        ),
        (lambda r: r.model.recommend([1.5]), "users: 1.5 is not an id"),
        (lambda r: r.model.recommend(r.log), "users: this is a whole table"),
        (lambda r: r.model.recommend("u", k=0), "k is 0"),
        (lambda r: r.model.recommend("u", arm="fair"), "no fair arm, only baseline, fair_cda"),
        (lambda r: r.model.recommend("u", filter={"colour": "red"}), "'colour'"),
        (lambda r: r.model.similar("absent"), "no item 'absent'"),
        (lambda r: Recommender.load(r.folder / "shop").publish("other"), "Call fit"),
    ],
)
def test_bad_input_is_a_value_error_that_names_it(readme, call, message):
    with pytest.raises(ValueError, match=message):
        call(readme)


def test_publishing_goes_through_the_gate(readme, trained_copy):
    live = Registry(trained_copy).live_id()
    with pytest.raises(GateError, match="force=True"):
        readme.model.publish(trained_copy)
    assert Registry(trained_copy).live_id() == live
    assert readme.model.publish(trained_copy, force=True) == Registry(trained_copy).live_id()


def test_python_is_no_way_round_what_a_home_has_learnt_in_service(readme, faircda, tmp_path):
    home = shutil.copytree(readme.folder / "shop", tmp_path / "shop")
    gone, buyer = readme.log.user_id.value_counts().index[:2]
    hidden, bought = readme.model.recommend(buyer, k=2).item_id
    with Server(home, admin_key="secret", explore=0, ledger=False) as server:
        server.client.delete(f"/users/{gone}").raise_for_status()
        server.client.put(f"/items/{hidden}", json={"hidden": True}).raise_for_status()
        assert post(server, buyer, bought) == 202
        served = recommend(server, buyer)
    assert item_ids(served) == Recommender.load(home).recommend(buyer, arm=served["arm"]).item_id.tolist()

    faircda("experiment", "start", "spring", "--home", home)
    model = Recommender(min_parity=0.5)
    model._fitted = readme.model._fitted  # As if fitted with this budget, which would take another training.
    model.publish(home)
    release = Registry(home).live()
    assert (release.users.index(gone), release.manifest.budgets["fair_cda"].min_parity) == (None, 0.9)
    assert model.recommend(gone).item_id.equals(model.recommend("nobody").item_id)
    assert not {hidden, bought} & set(model.recommend(buyer, k=200).item_id)
