"""Simulated users who differ widely, put straight into an experiment's stats."""

import numpy as np

from recsys.metrics.ranking import position_weights
from service.experiment.stats import FIXED, PER_GROUP, WEIGHT_UNIT, ExperimentStats

K = 4
WEIGHTS = np.rint(position_weights(K) * WEIGHT_UNIT).astype(np.int64)


def stats_of(arm, shown, clicked, enrolments=0, groups=("majority", "minority")):
    """`shown` and `clicked` are [user, group, position]. A user who was shown nothing was not served."""
    stats = ExperimentStats(majority=groups[0])
    for name in groups:
        stats.group_index(name)
    vectors = np.zeros((len(arm), stats.width), np.int64)
    vectors[:, 0], vectors[:, 1] = shown.any(axis=(1, 2)), enrolments
    weights = WEIGHTS[: shown.shape[2]]
    for column, values in enumerate([shown.sum(2), shown @ weights, clicked.sum(2), clicked @ weights]):
        vectors[:, FIXED + column :: PER_GROUP] = values
    stats.replace_users(arm, np.zeros_like(vectors), vectors)
    stats.cells = np.array(
        [np.stack([shown[arm == one].sum(0), clicked[arm == one].sum(0)], -1) for one in (0, 1)]
    )
    stats.add_lists(np.array([1.0, 86_401.0]))
    return stats


class Audience:
    """Visits are log-normal, and taste for clicking is Beta: a few users make most of the clicks."""

    def __init__(self, seed, users, ctr=0.05, lift=0.0, minority=(0.3, 0.3), fair_share=0.5, positions=1):
        self.rng = rng = np.random.default_rng(seed)
        self.arm = (rng.random(users) < fair_share).astype(int)
        self.visits = rng.lognormal(-0.5, 1.2, users)
        self.chance = rng.beta(0.5, 0.5 / ctr - 0.5, users) * (1 + lift * self.arm)
        share = np.take(minority, self.arm) * rng.uniform(0.5, 1.5, users)
        self.mix = np.stack([1 - share, share], 1)[:, :, None] * np.ones(positions)
        self.shown, self.clicked = np.zeros((2, *self.mix.shape), np.int64)

    def after(self, days=1):
        lists = self.rng.poisson(days * self.visits)
        shown = self.rng.poisson(10 / self.mix.shape[2] * lists[:, None, None] * self.mix)
        self.shown += shown
        self.clicked += self.rng.binomial(shown, np.minimum(self.chance, 1)[:, None, None])
        return stats_of(self.arm, self.shown, self.clicked)
