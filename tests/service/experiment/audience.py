"""Simulated users who differ widely, put straight into an experiment's stats."""

import numpy as np

from recsys.metrics.ranking import position_weights
from service.experiment import stats as layout
from service.experiment.stats import FIXED, PER_GROUP, ExperimentStats

K = 4
WEIGHTS = np.rint(position_weights(K) * layout.WEIGHT_UNIT)
ARMS = ("baseline", "fair_cda", "strict", "paper", "loose")


def stats_of(
    arm, shown, clicked, enrolments=0, revenue=0, history=0, underexposed=0, demand=None, names=ARMS
):
    """`shown` and `clicked` are [user, group, position]. A user who was shown nothing was not served."""
    stats = ExperimentStats(majority="majority")
    for name in names[: max(arm.max() + 1, 2)]:
        stats.arm_index(name)
    for name in ("majority", "minority")[: shown.shape[1]]:
        stats.group_index(name)
    vectors = np.zeros((len(arm), stats.width))
    vectors[:, layout.ENROLMENTS], vectors[:, layout.HISTORY] = enrolments, history
    vectors[:, layout.REVENUE], vectors[:, layout.UNDEREXPOSED] = revenue * layout.MONEY_UNIT, underexposed
    weights = np.stack([np.ones(shown.shape[2]), WEIGHTS[: shown.shape[2]]], axis=1)
    counts = np.stack([shown, clicked], axis=2).astype(float)
    vectors[:, FIXED:] = (counts.reshape(-1, len(weights)) @ weights).reshape(len(arm), -1)
    vectors[:, layout.ARM] = (arm + 1) * vectors[:, FIXED::PER_GROUP].any(axis=1)
    stats.replace_users(np.zeros_like(vectors), vectors)
    by_arm = np.eye(len(stats.arms))[arm].T @ counts.reshape(len(arm), -1)
    stats.cells = by_arm.reshape(-1, *counts.shape[1:]).swapaxes(2, 3).astype(np.int64)
    stats.add_lists(np.array([1.0, 86_401.0]))
    if demand:
        stats.add_demand(np.array([demand]))
    return stats


class Audience:
    """Visits are log-normal, and taste for clicking is Beta: a few users make most of the clicks.

    `lift`, `enrols` (per click), `price` and `minority` are one number for the control and one for the rest.
    """

    def __init__(
        self,
        seed,
        users,
        ctr=0.05,
        lift=0.0,
        minority=(0.3, 0.3),
        shares=(0.5, 0.5),
        positions=1,
        enrols=(0, 0),
        price=(0, 0),
        bots=0,
        **fixed,
    ):
        self.rng = rng = np.random.default_rng(seed)
        self.arm = rng.choice(len(shares), users, p=shares)
        treated = np.minimum(self.arm, 1)
        self.visits = rng.lognormal(-0.5, 1.2, users)
        self.chance = rng.beta(0.5, 0.5 / ctr - 0.5, users) * (1 + lift * treated)
        share = np.take(minority, treated) * rng.uniform(0.5, 1.5, users)
        # A bot fetches up to a list every ten seconds, and clicks on nothing or on half of it.
        self.visits[:bots], self.chance[:bots] = (
            8640 ** rng.uniform(0.5, 1, bots),
            rng.integers(2, size=bots) / 2,
        )
        self.enrols, self.price = (
            np.take(enrols, treated),
            np.take(price, treated) * rng.lognormal(0, 0.7, users),
        )
        self.mix = np.stack([1 - share, share], 1)[:, :, None] * np.ones(positions)
        self.shown, self.clicked = np.zeros((2, *self.mix.shape), np.int64)
        self.enrolments, self.fixed = np.zeros(users, np.int64), fixed

    def after(self, days=1):
        lists = self.rng.poisson(days * self.visits)
        came = np.flatnonzero(lists)
        shown = self.rng.poisson(10 / self.mix.shape[2] * lists[came, None, None] * self.mix[came])
        clicked = self.rng.binomial(shown, np.minimum(self.chance, 1)[came, None, None])
        self.shown[came] += shown
        self.clicked[came] += clicked
        self.enrolments[came] += self.rng.binomial(clicked.sum(axis=(1, 2)), self.enrols[came])
        return self.stats()

    def stats(self):
        revenue = np.rint(self.enrolments * self.price)
        return stats_of(self.arm, self.shown, self.clicked, self.enrolments, revenue, **self.fixed)
