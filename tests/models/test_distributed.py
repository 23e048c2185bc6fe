"""Run as a module under torchrun, this file is also the job that the test starts."""

import subprocess
import sys

import numpy as np
import torch

from recsys import distributed
from recsys.models import lightgcn
from recsys.models.lightgcn import TrainSpec, train_lightgcn
from recsys.models.settings import LightGCNConfig
from recsys.reranking import candidates
from recsys.retrieval import scorer
from recsys.retrieval.batch import edges_of
from tests.models.logs import edges_from, tastes
from tests.service.planted import planted_release


def specs():
    table = np.random.default_rng(0).standard_normal((120, 7), "f4") / 10
    for style in (
        LightGCNConfig(width=7, steps=10),
        LightGCNConfig(width=7, steps=10, layers=3, unit_items=True),
    ):
        yield TrainSpec(edges_from(tastes(101)), table, style, 0, "cpu")


def outcomes():
    trained = [np.append(one.factors.items, one.curve["ranking"]) for one in map(train_lightgcn, specs())]
    rng = np.random.default_rng(0)
    model = scorer.Scorer(*(rng.standard_normal(shape, "f4") for shape in ((101, 5), (120, 5), 120)))
    lists = model.lists(edges_from(tastes(101)), 9, rng.random(120) < 0.8, model.bias, rng.permutation(101))
    return np.concatenate([*trained, *lists, *cutoffs(rng)], axis=None)


def cutoffs(rng):
    """Each user's 10th and 11th best score among the floors' candidates."""
    release = planted_release(n_users=60)
    arm, users = release.arms["baseline"], rng.permutation(60)
    model, quota = scorer.Scorer(release.user_vectors, arm.items, arm.bias), np.full(6, 0.1)
    found = candidates.Candidates.of(
        model, edges_of(release), release.catalogue, users, np.ones(60), depth=11, quota=quota, pivot=0
    )
    return found.cutoffs(found.height)


def in_float32(_):
    return torch.float32


def test_two_ranks_each_train_half_the_columns_and_get_one_ranks_model_and_lists(tmp_path, monkeypatch):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    job = ["-m", __name__, tmp_path / "out.npy"]
    done = subprocess.run([*torchrun, *loopback, *job], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("holds (120, 4)") == 4
    monkeypatch.setattr(lightgcn, "product_dtype", in_float32)
    monkeypatch.setattr(candidates, "MIN_SHARED_SCORES", 0)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), outcomes(), atol=1e-4)


if __name__ == "__main__":

    class Reporting(lightgcn.LightGCN):
        def __init__(self, table, *shape):
            print(f"holds {tuple(table.shape)}", flush=True)
            super().__init__(table, *shape)

    lightgcn.product_dtype, lightgcn.LightGCN, scorer.SHARED_USERS = in_float32, Reporting, 20
    candidates.MIN_SHARED_SCORES = 0
    distributed.run(lambda: np.save(sys.argv[1], outcomes()), torch.device("cpu"))
