"""Holding out validation edges, in a way that tomorrow's log repeats.

A warm start continues last night's model, so an edge that was trained on should not be held out later.
A hash of the ids never changes, and a growing log only moves the time cut forward.
"""

from zlib import crc32

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.dataset import Dataset
from recsys.data.ids import IdMap
from recsys.data.interactions import ENROLL_WEIGHT, Interactions
from recsys.progress import log

HELD_OUT = 0.1
ENOUGH_ENROLMENTS, ENOUGH_UNPROMPTED = 5000, 1000
MAX_WITHHELD = 1 / 3
"""The most of the log's weight that a time cut may keep from training."""
MIN_RETURNING_USERS = 200
"""Fewer users than this on both sides of a time cut are too few to judge a model by."""


def split(dataset: Dataset, seed: int) -> tuple[Interactions, Interactions]:
    """(train, validation). Validation is the newest tenth of the positives, or a tenth drawn by hash.

    A held-out edge whose user has no positive left to train on is in neither part: no model could
    use that user's taste. Nor is an edge after the time cut that is no fit judge.
    """
    edges, judged = dataset.edges, _fit_to_judge(dataset)
    if edges.time is not None and judged.any():
        newer = edges.time > np.quantile(edges.time[judged], 1 - HELD_OUT, method="lower")
        train, validation = _parts(edges, newer, judged)
        if edges.weight[newer].sum() > MAX_WITHHELD * edges.weight.sum():
            log.warning(
                "Most recent events are clicks or came from served lists, so older enrolments judge the "
                "model. Check that the log is up to date."
            )
        elif np.count_nonzero(np.diff(validation.starts)) >= MIN_RETURNING_USERS:
            return train, validation
    train, validation = _parts(edges, (_draws(dataset, seed) < HELD_OUT) & judged, judged)
    return (train, validation) if len(validation) else (edges, validation)


def split_by_time(train: Interactions, validation: Interactions) -> bool:
    """Whether validation is the log's newest events, and not a draw by hash."""
    if train.time is None or validation.time is None or not len(validation):
        return False
    return bool(train.time.max() < validation.time.min())


def held_out(dataset: Dataset, train: Interactions) -> Bools:
    """For each edge, whether it can judge a model that learnt `train`. Unlike validation, new users count."""
    edges = dataset.edges
    return (
        _fit_to_judge(dataset)
        & dataset.catalogue.on_sale[edges.item]
        & ~train.contains(edges.user, edges.item)
    )


def _fit_to_judge(dataset: Dataset) -> Bools:
    """The enrolments that no served list led to, as long as enough positives are left.

    Whatever was served is found again, in every group alike. Held out, it would make the baseline look
    fairer each night, until the fair arm saw nothing left to correct. Clicks mostly fall on what was served.
    """
    weight = dataset.edges.weight
    judged, on_sale = weight > 0, dataset.catalogue.on_sale[dataset.edges.item]
    tests = [] if dataset.prompted is None else [(~dataset.prompted, ENOUGH_UNPROMPTED)]
    for passed, enough in [*tests, (weight >= ENROLL_WEIGHT, ENOUGH_ENROLMENTS)]:
        if (judged & on_sale & passed).sum() >= min(enough, (judged & on_sale).sum() / 2):
            judged &= passed
    return judged


def _parts(edges: Interactions, held: Bools, judged: Bools) -> tuple[Interactions, Interactions]:
    has_history = np.bincount(edges.user[(edges.weight > 0) & ~held], minlength=edges.n_users) > 0
    return edges.where(~held), edges.where(held & judged & has_history[edges.user])


def _draws(dataset: Dataset, seed: int) -> Floats:
    """For each edge, a number in [0, 1) that depends only on its two text ids and the seed."""
    users, items = _checksums(dataset.users), _checksums(dataset.catalogue.ids)
    key = _scramble(users[dataset.edges.user] << 32 | items[dataset.edges.item])
    draws: Floats = _scramble(key + np.uint64(seed % 2**64)) / 2.0**64
    return draws


def _checksums(ids: IdMap) -> Ints:
    return np.fromiter((crc32(one.encode()) for one in ids.tolist()), np.uint64, len(ids))


def _scramble(key: Ints) -> Ints:
    """SplitMix64's finaliser. A CRC alone is linear, so similar ids would be held out together."""
    key = (key ^ key >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> 27) * np.uint64(0x94D049BB133111EB)
    return key ^ key >> 31
