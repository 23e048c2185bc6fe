"""A ranking model as it is served: a dot product and a bias."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from recsys import distributed
from recsys.arrays import Bools, Floats, Ints, pair_scores
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.metrics.evaluation import Evaluation
from recsys.metrics.holdout import Holdout
from recsys.metrics.ranking import TOP
from recsys.release.cold_start import with_new_items
from recsys.retrieval import approximate
from recsys.retrieval.topk import top_k
from recsys.settings import Device

SHARED_USERS = 1 << 16
"""The most users that another rank is sent at once."""


@dataclass(frozen=True)
class Scorer:
    users: Floats
    items: Floats
    bias: Floats
    device: Device = "cpu"
    index: approximate.ItemIndex | None = None
    """Of the items that `top` is allowed. Only a very large catalogue uses it."""

    @classmethod
    def of(
        cls, users: Floats, items: Floats, catalogue: Catalogue, demand: Ints, device: Device = "cpu"
    ) -> Self:
        """The backbone's own scores, with a vector for each item that nobody has."""
        return cls(users, with_new_items(items, catalogue, demand), np.zeros(len(items), np.float32), device)

    @classmethod
    def constant(cls, scores: Floats, n_users: int) -> Self:
        """The same scores for every user."""
        return cls(np.empty((n_users, 0), np.float32), np.empty((len(scores), 0), np.float32), scores)

    def moved(self, scale: Floats, bias: Floats) -> Self:
        """Each item's score times its scale, plus its bias."""
        return replace(self, items=self.items * scale[:, None], bias=self.bias * scale + bias, index=None)

    def scores(self, user_index: Ints, item_index: Ints) -> Floats:
        return pair_scores(self.users, self.items, user_index, item_index) + self.bias[item_index]

    def top(self, known: Interactions, k: int, allowed: Bools, user_index: Ints) -> tuple[Ints, Floats]:
        """Each user's best allowed items that they have not taken, and their scores."""
        large = self.items.size >= approximate.MIN_BULK_CELLS and choose_device(self.device).type == "cpu"
        scorer = self if large else replace(self, index=None)
        if (ranks := distributed.size()) == 1:
            return scorer._top_in_this_process(known, k, allowed, user_index)
        blocks = np.array_split(user_index, ranks * (1 + len(user_index) // (ranks * SHARED_USERS)))
        tasks = (
            partial(
                replace(scorer, users=self.users[block])._top_in_this_process,
                *(known.of_users(block), k, allowed, np.arange(len(block))),
            )
            for block in blocks
        )
        items, scores = zip(*distributed.each(tasks), strict=True)
        return np.concatenate(items), np.concatenate(scores)

    def _top_in_this_process(
        self, known: Interactions, k: int, allowed: Bools, user_index: Ints
    ) -> tuple[Ints, Floats]:
        exact = partial(
            top_k,
            self.users,
            self.items,
            k,
            exclude=known,
            bias=self.bias,
            allowed=allowed,
            device=self.device,
        )
        if self.index is None:
            return exact(user_index=user_index)
        items, scores = self.index.lists(self.users, self.items, self.bias, known, user_index, k)
        if (short := items[:, -1] < 0).any():
            items[short], scores[short] = exact(user_index=user_index[short])
        return items, scores

    def lists(
        self, known: Interactions, k: int, allowed: Bools, popular: Floats, user_index: Ints
    ) -> tuple[Ints, Floats]:
        """As `top`, but a user with no positives is ranked by the `popular` scores."""
        items, scores = self.top(known, k, allowed, user_index)
        blank = ~known.has_positives[user_index]
        items[blank], scores[blank] = self.constant(popular, known.n_users).top(
            known, k, allowed, user_index[blank]
        )
        return items, scores

    def measure(self, holdout: Holdout) -> tuple[Evaluation, Ints]:
        """The outcome, and the lists behind it."""
        lists, _ = self.top(holdout.known, TOP, holdout.catalogue.on_sale, holdout.users)
        return Evaluation.of_lists(holdout, lists, self.scores(holdout.pairs.user, holdout.pairs.item)), lists
