"""Reading lists and scores from a release, for files."""

import numpy as np

from recsys.arrays import Floats, Ints, pair_scores
from recsys.data.interactions import Interactions
from recsys.errors import InputError
from recsys.release.model import Arm, Release


def arm_of(release: Release, name: str) -> Arm:
    if name not in release.arms:
        raise InputError(
            f"Release {release.id} has no {name} arm. Retrain with --items and without --baseline-only."
        )
    return release.arms[name]


def edges_of(release: Release) -> Interactions:
    """What the release was trained on."""
    history, n_users = release.history, len(release.users)
    user = np.repeat(np.arange(n_users, dtype=np.int32), np.diff(history.starts))
    return Interactions(n_users, len(release.catalogue), user, history.item, history.weight, history.taken)


def scores_of(release: Release, arm: Arm, user_index: Ints, item_index: Ints) -> Floats:
    """The scores that order the lists. Index -1 is unknown: such a user gets `popular`, such an item NaN."""
    personal = np.append(edges_of(release).has_positives, False)[user_index]
    scores = pair_scores(release.user_vectors, arm.items, user_index, item_index) + arm.bias[item_index]
    return np.where(item_index < 0, np.float32(np.nan), np.where(personal, scores, arm.popular[item_index]))
