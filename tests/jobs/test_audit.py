from dataclasses import replace

import numpy as np
import pytest

from recsys.release.registry import Registry
from recsys.reranking.audit import audit
from tests.service.planted import planted_release


def test_a_planted_advantage_moves_under_the_push_and_an_arm_without_one_does_not():
    release = planted_release()
    majority = release.catalogue.group == 0
    tastes = np.tile(np.eye(4, 8, dtype=np.float32), (30, 1))
    tastes[:, 5] += majority  # A column that names the group, and that no user cares about.
    release.user_vectors[:, 5] = 0
    blind = replace(release.arms["baseline"], items=tastes, bias=np.arange(120, dtype=np.float32) % 60 / 200)
    release = replace(
        release, arms={"baseline": replace(blind, bias=blind.bias + majority), "fair_cda": blind}
    )
    small, large, _, fair = audit(release, [0.25, 1])
    assert (small.flipped, large.flipped) == (0, 1)
    assert large.score_move == pytest.approx(4 * small.score_move, rel=1e-3)
    assert large.replaced > 0.9
    assert fair.score_move < 0.02 * large.score_move


def test_a_suppliers_exposure_is_their_share_of_the_slots(faircda, trained):
    release = Registry(trained).live()
    name = release.catalogue.supplier[0]
    printed = faircda("audit", "--home", trained, "--supplier", name)
    for arm_name, arm in release.arms.items():
        share = np.mean([release.catalogue.supplier[item] == name for item in arm.top_items[:, :10].ravel()])
        assert any(line.split()[:2] == [arm_name, f"{share:.2%}"] for line in printed.splitlines())
    assert f"Did you mean {name!r}" in faircda("audit", "--home", trained, "--supplier", name + "x", code=2)


def test_one_user_and_one_item(faircda, trained, tmp_path):
    release = Registry(trained).live()
    item = release.catalogue.ids[release.arms["baseline"].top_items[0, 0]]
    printed = faircda(
        "audit", "--home", trained, "--user", release.users[0], "--item", item, "--out", tmp_path / "a.html"
    )
    assert any(line.split()[:2] == ["1", item] for line in printed.splitlines())
    title = release.catalogue.title[release.catalogue.ids.index(item)]
    opening = (tmp_path / "a.html").read_text(encoding="utf-8").partition('class="verdict')[2]
    assert f"With only {item} {title} (" in opening.partition("</p>")[0]
    assert "budget" not in opening
    assert "'nobody'" in faircda("audit", "--home", trained, "--user", "nobody", code=2)
