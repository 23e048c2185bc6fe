"""A release with a known answer, built without training.

Item `i7` has taste 7 % 4 and category `c3`; user `u6` has taste 6 % 4 and is enrolled in three items of it.
Supplier `big` (majority) has the first half of the items, `s0`-`s4` (minority) the rest but the last,
which has no supplier. The baseline favours `big`, and the fair arm does not.
"""

import time

import numpy as np

from recsys.data.catalogue import NO_GROUP, Catalogue
from recsys.data.ids import IdMap
from recsys.release.fold_in import FoldIn
from recsys.release.manifest import new_release_id
from recsys.release.model import BASELINE, CANDIDATES, FAIR, Arm, History, Manifest, Release

TASTES = 4
ODD_USERS = ["007", "7", "org/42", "学生", "NA"]


def planted_release(
    n_users=200, n_items=120, *, seed=0, arms=(BASELINE, FAIR), cursor=None, new=(), hidden=(), shuffle=False
):
    """`new` and `hidden` are item numbers. `shuffle` changes the items' rows and nothing else."""
    rng = np.random.default_rng(seed)
    vectors = (np.eye(TASTES, 8)[np.arange(n_items) % TASTES] + rng.normal(0, 0.1, (n_items, 8))).astype("f4")
    users = [f"u{n}" for n in range(n_users)] + ODD_USERS
    usable = np.setdiff1d(np.arange(n_items), new)
    owned = np.array([rng.permutation(usable[usable % TASTES == u % TASTES])[:3] for u in range(len(users))])
    number = rng.permutation(n_items) if shuffle else np.arange(n_items)
    vectors, owned = vectors[number], np.sort(np.argsort(number)[owned], axis=1)

    group = np.where(number < n_items // 2, 0, np.where(number < n_items - 1, 1, NO_GROUP))
    catalogue = Catalogue(
        ids=IdMap.of(f"i{n}" for n in number),
        supplier=[("big", f"s{n % 5}", "")[g] for n, g in zip(number, group, strict=True)],
        title=[f"Course {n}" for n in number],
        category=[f"c{n % TASTES}" for n in number],
        on_sale=~np.isin(number, hidden),
        group=group.astype(np.int8),
        group_names=["majority", "minority"],
    )
    demand = np.where(np.isin(number, new), 0, 1 + np.bincount(owned.ravel(), minlength=n_items))
    fold_in = FoldIn(items=vectors)
    user_vectors = np.array([fold_in.vector(row, np.ones(len(row), "f4")) for row in owned], "f4")

    def arm(name):
        bias = np.where((group == 0) & (name == BASELINE), 0.3, 0).astype("f4")
        scores = user_vectors @ vectors.T + bias
        np.put_along_axis(scores, owned, -np.inf, axis=1)
        scores[:, ~catalogue.on_sale] = -np.inf
        scores = np.pad(scores, [(0, 0), (0, CANDIDATES)], constant_values=-np.inf)
        top = np.argsort(-scores, axis=1, kind="stable")[:, :CANDIDATES]
        top_scores = np.take_along_axis(scores, top, axis=1)
        popular = (np.log1p(demand) + 5 * bias).astype("f4")
        return Arm(vectors, bias, popular, np.where(top_scores > -np.inf, top, -1).astype("i4"), top_scores)

    created = time.time()
    figures = {BASELINE: {"recall": 0.3, "delta_eo": 0.16}, FAIR: {"recall": 0.29, "delta_eo": 0.04}}
    return Release(
        manifest=Manifest(
            id=new_release_id(created),
            created=created,
            cursor=cursor,
            simulated=True,
            metrics={a: figures.get(a, figures[FAIR]) for a in arms},
        ),
        users=IdMap.of(users),
        catalogue=catalogue,
        demand=demand,
        user_vectors=user_vectors,
        fold_in=fold_in,
        history=History(
            starts=np.arange(len(users) + 1) * owned.shape[1],
            item=owned.ravel().astype("i4"),
            weight=np.ones(owned.size, "f4"),
            taken=np.ones(owned.size, bool),
        ),
        arms={name: arm(name) for name in arms},
    )
