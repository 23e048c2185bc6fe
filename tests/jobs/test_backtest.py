import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.backtest import DAY, backtest, replay
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.marketplace import write_marketplace
from recsys.metrics.replay import POPULARITY, ReplayCounts
from recsys.release.model import BASELINE, FAIR
from tests.service.planted import planted_release

RELEASE = planted_release(n_users=40, hidden=[4])


def events_of(rows):
    """Enrolments, as (user, item, time)."""
    user, item, time = map(np.array, zip(*sorted(rows), strict=True))
    ones = np.ones(len(rows), "f4")
    return Interactions(len(RELEASE.users), 120, user, item, ones, ones > 0, time.astype(float))


def owned(user):
    return RELEASE.history.item[3 * user : 3 * user + 3].tolist()


def test_each_event_is_judged_by_the_list_just_before_it():
    rng = np.random.default_rng(0)
    rows = [
        (user, item, 1000 + int(rng.integers(4)))
        for user in range(40)
        for item in rng.choice(np.setdiff1d(np.arange(0, 120, 2), owned(user)), 6, replace=False).tolist()
    ]
    for name, counts in replay(RELEASE, events_of(rows)).items():
        found, arm = np.zeros(120, int), RELEASE.arms.get(name, RELEASE.arms[BASELINE])
        for user, item, time in rows:
            history = owned(user) + [one for who, one, when in rows if who == user and when < time]
            vector = RELEASE.fold_in.items[history].sum(axis=0)
            scores = (
                arm.popular.copy()
                if name == POPULARITY
                else arm.items @ vector / np.linalg.norm(vector) + arm.bias
            )
            scores[[*history, 4]] = -np.inf
            found[item] += item in np.argsort(-scores, kind="stable")[:10]
        assert counts.found.tolist() == found.tolist()
        assert counts.recall == found.sum() / sum(item != 4 for _, item, _ in rows) > 0


def test_each_night_sees_only_the_past_and_the_night_before():
    times = [10, DAY - 1, DAY, 5 * DAY, 5 * DAY + 7]
    dataset = Dataset(
        RELEASE.users, RELEASE.catalogue, events_of([(n, 50, t) for n, t in enumerate(times)]), {}
    )
    nights = []

    def train(past, live):
        nights.append((past.edges.time.tolist(), live))
        return RELEASE

    days = list(backtest(dataset, 2, train, 0))
    assert nights == [(times[:2], None), (times[:3], RELEASE)]
    assert [(str(one.day), one.counts[FAIR].wanted.sum()) for one in days] == [
        ("1970-01-02", 1),
        ("1970-01-06", 2),
    ]


def test_parity_and_suppliers_served_by_hand():
    def per_item(big, s0, s1):
        return np.bincount([0, 60, 61], [big, s0, s1], 120).astype(int)

    counts = ReplayCounts(
        per_item(10, 4, 4), per_item(5, 1, 0), per_item(96, 4, 0), demand=np.array([87, 10, 3, 0, 0, 0])
    )
    assert counts.parity(RELEASE.catalogue) == (1 / 8) / (5 / 10)
    assert counts.suppliers_served(RELEASE.catalogue) == 1 / 2
    assert replace(counts, wanted=per_item(10, 0, 0)).parity(RELEASE.catalogue) is None


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_marketplace(tmp_path_factory.mktemp("shop"), users=150, items=80, events=1500)


def test_the_command_writes_a_page_and_no_home(faircda, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = faircda("backtest", "--interactions", shop[0], "--items", shop[1], "--days", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["backtest.html"]
    page = (tmp_path / "backtest.html").read_text(encoding="utf-8")
    for title in ("Recall@10", "Recall parity", "Suppliers served"):
        assert f"<figcaption>{title}</figcaption>" in page
    assert re.search(rf"Day +Events +{BASELINE} +{FAIR} +{POPULARITY}", printed)


def test_a_log_that_cannot_be_replayed_is_refused(faircda, shop, tmp_path):
    log = pd.read_csv(shop[0])
    for frame, message in (
        (log.drop(columns="timestamp"), "--timestamp-column"),
        (log.assign(timestamp=1_700_000_000 + log.index % 3 * DAY), "Pass --days 2 or fewer"),
    ):
        frame.to_csv(path := tmp_path / "log.csv", index=False)
        assert message in faircda("backtest", "--interactions", path, "--items", shop[1], code=2)
