"""Joining the models into one dot product. The search and training both do it here."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from recsys.arrays import Bools, Floats, Ints, lengths
from recsys.data.interactions import Interactions
from recsys.models.base import ItemFactors, Model, sample_users
from recsys.models.encoder import Encoder
from recsys.models.graph import degrees, power
from recsys.models.recency import decay_by_position, trend
from recsys.models.settings import BackboneConfig
from recsys.release.fold_in import FoldIn
from recsys.retrieval.topk import top_k

SCALE_USERS = 256
"""The users whose scores set a model's scale."""
SCALE_TOP = 50
"""Only the top of a list matters, and the models differ most in how they score the rest."""
REDUCTION_USERS = 8192
"""The users whose scores `reduce_dim` preserves."""


@dataclass(frozen=True)
class JointModel:
    """The linear models and the encoder, side by side. The encoder's share is in the users' vectors."""

    linear: ItemFactors
    encoder: Encoder | None
    config: BackboneConfig

    @cached_property
    def items(self) -> Floats:
        return np.hstack([self.linear.items, self.encoder.items]) if self.encoder else self.linear.items

    def users(self, edges: Interactions, in_visit: Bools | None = None) -> Floats:
        """`FoldIn.vector` for many users at once. By default, for the start of a visit."""
        linear = self.linear.users(decay_by_position(edges, self.config.recency.forgetting))
        if self.encoder is None:
            return linear
        in_visit = np.zeros(edges.n_users, bool) if in_visit is None else in_visit
        side = self.encoder.user_side(self.config.encoder.shares)
        return side.join(linear, self.encoder.users(edges, in_visit), in_visit)

    def fold_in(self) -> FoldIn:
        side = self.encoder.user_side(self.config.encoder.shares) if self.encoder else None
        return FoldIn(self.linear.sources, self.config.recency.forgetting, side)


class Ensemble:
    """Combines models that were trained on these positives."""

    def __init__(self, positives: Interactions, seed: int, scale_users: Ints | None = None) -> None:
        """Pass an earlier ensemble's `scale_users` to keep the scores on its scale."""
        self._positives, self._seed = positives, seed
        self.scale_users = sample_users(positives, SCALE_USERS, seed) if scale_users is None else scale_users
        self.scale_sample = positives.of_users(self.scale_users)
        self._trend = lru_cache(2)(partial(trend, positives))

    def combine(
        self, lightgcn: ItemFactors | None, graph_filter: ItemFactors, config: BackboneConfig
    ) -> ItemFactors:
        """The weighted sum of the scores, times each item's trend, in at most `config.width` columns."""
        model = graph_filter
        if lightgcn:
            both = concatenate(self.standardise(lightgcn), self.standardise(model), config.lightgcn_share)
            model = reduce_dim(both, config.width, self._reduction_sample, self._degree)
        return replace(model, items=model.items * self._trend(config.recency)[:, None])

    def standardise(self, model: ItemFactors) -> ItemFactors:
        """Scaled so that users' sums have a mean length of 1, and their best scores a deviation of 1."""
        if not self.scale_sample.n_users:
            return model
        length = float(lengths(model.sums(self.scale_sample)).mean())
        return ItemFactors(
            model.sources / (length or 1), model.items / score_spread(model, self.scale_sample)
        )

    def standardise_encoder(self, encoder: Encoder) -> Encoder:
        """Scaled so that users' best scores have a deviation of 1."""
        if not self.scale_sample.n_users:
            return encoder
        return replace(encoder, items=encoder.items / score_spread(encoder, self.scale_sample))

    @cached_property
    def _reduction_sample(self) -> Interactions:
        return self._positives.of_users(sample_users(self._positives, REDUCTION_USERS, self._seed))

    @cached_property
    def _degree(self) -> Floats:
        return degrees(self._positives)[1]


def score_spread(model: Model, sample: Interactions) -> float:
    """The standard deviation of a user's best scores, averaged over the sample. Never zero."""
    scores = top_k(model.users(sample), model.items, SCALE_TOP, exclude=sample, device="cpu")[1]
    spread = float(np.ma.masked_invalid(scores).std(axis=1).filled(0).mean())
    # In a tiny log the best scores can be all alike, and rounding errors must not be magnified.
    return max(spread, 1e-3 * float(lengths(model.items).mean())) or 1


def concatenate(first: ItemFactors, second: ItemFactors, first_share: float) -> ItemFactors:
    """The two side by side, so that their scores add."""
    return ItemFactors(
        np.hstack([first.sources, second.sources]),
        np.hstack([first.items * first_share, second.items * (1 - first_share)]),
    )


def reduce_dim(model: ItemFactors, width: int, sample: Interactions, degree: Floats) -> ItemFactors:
    """The model of this width whose scores for the sampled users are nearest, in least squares.

    The joined models overlap, so little is lost. An item's errors are damped by its degree, or the
    best-sellers would take every column.
    """
    if model.sources.shape[1] <= width:
        return model
    users, items = model.users(sample), model.items * power(degree, -0.25)[:, None]
    values, axes = np.linalg.eigh((items.T @ items).astype(np.float64))
    root = np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-30))
    best = np.linalg.eigh((axes * root).T @ (users.T @ users) @ (axes * root))[1][:, : -width - 1 : -1]
    # Orthonormal on the users' side, which keeps the lengths of their vectors comparable.
    kept, triangle = np.linalg.qr(axes * root @ best)
    undo = axes / root @ best @ triangle.T
    return ItemFactors(model.sources @ kept.astype(np.float32), model.items @ undo.astype(np.float32))
