"""A test of the arrays that ship.

A release's metrics come from the model before its last training, on the held-out events. Here the final
arrays answer the same question for a sample of users, in the way that serving uses them. They have seen the
answers, so a sound release does at least as well as its metrics say.
"""

from collections.abc import Iterator

import numpy as np

from recsys.arrays import Bools, Floats, Ints, gather_rows
from recsys.metrics.evaluation import mean_error
from recsys.metrics.ranking import TOP
from recsys.release.folder import arrays_of
from recsys.release.model import CANDIDATES, HELD_OUT, TRAINED, Arm, Release

SAMPLE = 1000
MIN_USERS = 30
"""With fewer, a standard error says too little to act on."""
MIN_RECALL_KEPT = 0.6
"""Of the measured recall. Sound arrays reach about all of it, but what is trending may have moved on."""
MIN_AGREEMENT = 0.5
"""The share of stored top-10 items that must be among the CANDIDATES best when they are scored again."""
_SCORES_AT_ONCE = 1 << 24


def faults(release: Release, sigmas: float) -> Iterator[str]:
    if broken := _not_finite(release):
        yield f"it holds values that are not finite, in {', '.join(broken)}"
        return
    positive = release.history.weight > 0
    sample = _sample(release, positive)
    # A vector for the whole history, as serving computes it after new feedback, and the stored one.
    sources = {"fold-in": _fold_in(release, sample, positive), "user vectors": release.user_vectors[sample]}
    for name, arm in release.arms.items():
        stored = arm.top_items[sample, :TOP]
        for source, vectors in sources.items():
            best = _top(release, arm, sample, vectors, release.history.taken, CANDIDATES)
            agreed = (stored[:, :, None] == best[:, None, :]).any(axis=2)[stored >= 0]
            if agreed.size and agreed.mean() < MIN_AGREEMENT:
                yield f"{name}'s stored lists do not follow from its {source}: {agreed.mean():.0%} agree"
    if HELD_OUT in release.extras and release.manifest.metrics:
        yield from _lost_recall(release, sigmas)


def _not_finite(release: Release) -> list[str]:
    arrays = arrays_of(release)
    for name, arm in release.arms.items():
        arrays[f"arm.{name}.top_scores"] = arm.top_scores[arm.top_items >= 0]
    learnt = {name: array for name, array in arrays.items() if not name.startswith(("history.", "items."))}
    learnt["history.weight"] = release.history.weight
    return [
        name for name, array in learnt.items() if array.dtype.kind == "f" and not np.isfinite(array).all()
    ]


def _lost_recall(release: Release, sigmas: float) -> Iterator[str]:
    history, held_out, trained = release.history, release.extras[HELD_OUT], release.extras[TRAINED]
    sample = _sample(release, held_out)
    if len(sample) < MIN_USERS:
        return
    vectors = _fold_in(release, sample, trained & (history.weight > 0))
    row, edge = _edges(release, sample, held_out)
    for name, arm in release.arms.items():
        lists = _top(release, arm, sample, vectors, trained & history.taken, TOP)
        found = (lists[row] == history.item[edge, None]).any(axis=1)
        recalls = np.bincount(row, found) / np.bincount(row)
        measured = release.manifest.metrics[name]["recall"]
        # The error is floored at that of one more hit, since a sample without hits has no variance.
        error = max(mean_error(recalls), 1 / len(sample))
        if recalls.mean() + sigmas * error < MIN_RECALL_KEPT * measured:
            yield (
                f"the {name} arrays that would ship have a Recall@10 of {recalls.mean():.4f}, "
                f"and the model had {measured:.4f} before its last training"
            )


def _sample(release: Release, chosen: Bools) -> Ints:
    """Evenly spaced users, among those who have one of the chosen edges."""
    starts = release.history.starts
    users = np.flatnonzero(np.diff(starts))
    users = users[np.logical_or.reduceat(chosen, starts[users])]
    return users[:: len(users) // SAMPLE + 1]


def _edges(release: Release, users: Ints, chosen: Bools) -> tuple[Ints, Ints]:
    """The chosen edges of some users: each one's place in `users`, and its place in the history."""
    row, edge = gather_rows(release.history.starts, users)
    return row[chosen[edge]], edge[chosen[edge]]


def _fold_in(release: Release, users: Ints, chosen: Bools) -> Floats:
    history, vectors = release.history, np.zeros_like(release.user_vectors[users])
    for row, user in enumerate(users.tolist()):
        start, end = history.starts[user : user + 2]
        if len(edges := start + np.flatnonzero(chosen[start:end])):
            times = None if history.time is None else history.time[edges]
            vectors[row] = release.fold_in.vector(history.item[edges], history.weight[edges], times)
    return vectors


def _top(release: Release, arm: Arm, users: Ints, vectors: Floats, excluded: Bools, k: int) -> Ints:
    """Each user's best k items on sale, in no order."""
    n_items = len(arm.items)
    k, step = min(k, n_items), max(_SCORES_AT_ONCE // n_items, 1)
    bias, lists = np.where(release.catalogue.on_sale, arm.bias, -np.inf), np.empty((len(users), k), np.int64)
    for start in range(0, len(users), step):
        block = slice(start, start + step)
        scores = vectors[block] @ arm.items.T + bias
        row, edge = _edges(release, users[block], excluded)
        scores[row, release.history.item[edge]] = -np.inf
        lists[block] = np.argpartition(-scores, k - 1, axis=1)[:, :k]
    return lists
