"""The fair arm's change to the baseline's scores, and a fast way to try many such changes.

For an item of group g with log popularity p, a baseline score s becomes

    s + offset_g + (scale_g − 1)·(s − edge) + slope_g·(p − centre_g)

where `edge` is the usual score in a list's last place and `centre_g` the usual p of the group's listed
items. The offset decides who is in the lists; the scale and the slope pivot on the lists, and so move
the scores outside them. All of it folds into the item vectors and a bias. Unknown items do not move.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import Catalogue
from recsys.metrics.evaluation import Evaluation
from recsys.metrics.holdout import Holdout
from recsys.metrics.ranking import TOP
from recsys.release.cold_start import with_new_items
from recsys.retrieval.scorer import Scorer

_DEPTH = 24
"""Candidates kept from each group. Only a steep slope could bring a later one into a top 10."""


def log_popularity(catalogue: Catalogue, demand: Ints) -> Floats:
    """The log of an item's demand over the mean item's, so that it holds as a log grows.

    A new item borrows its peers' popularity along with their vectors, or a slope would promote it twice.
    """
    return with_new_items(np.log((demand + 1) / (demand.mean() + 1)), catalogue, demand)


@dataclass(frozen=True)
class GroupCalibration:
    """s ← scale_g·s + slope_g·p + offset_g. Each array has one entry for each group, then one for unknown."""

    scale: Floats
    slope: Floats
    offset: Floats

    def per_item(self, group: Ints, popularity: Floats) -> tuple[Floats, Floats]:
        """Each item's scale and bias."""
        bias = self.slope[group] * popularity + self.offset[group]
        return self.scale[group].astype(np.float32), bias.astype(np.float32)

    def stretched(self, factor: Floats, pivot: float) -> "GroupCalibration":
        """This tilt, and then each group's distance from the score `pivot` times its factor."""
        factor = np.append(factor, 1)
        return GroupCalibration(
            self.scale * factor, self.slope * factor, pivot + (self.offset - pivot) * factor
        )

    @classmethod
    def none(cls, n_groups: int) -> Self:
        return cls(np.ones(n_groups + 1), np.zeros(n_groups + 1), np.zeros(n_groups + 1))


@dataclass(frozen=True)
class Shortlists:
    """Each held-out user's best few items of each group, under the baseline."""

    holdout: Holdout
    items: Ints
    """[users, candidates]."""
    scores: Floats
    """[users, candidates]; -inf pads a short row."""
    column_group: Ints
    place: Ints
    """For each relevant pair, its candidate's column, or -1."""
    pair_scores: Floats
    popularity: Floats

    @classmethod
    def of(cls, baseline: Scorer, holdout: Holdout) -> Self:
        group = holdout.catalogue.group
        depths = {int(one): TOP if one < 0 else _DEPTH for one in np.unique(group)}
        tops = [
            baseline.top(holdout.known, depth, holdout.catalogue.on_sale & (group == one), holdout.users)
            for one, depth in depths.items()
        ]
        items, scores = (np.concatenate(parts, axis=1) for parts in zip(*tops, strict=True))
        matches = items[holdout.row] == holdout.relevant.item[:, None]
        return cls(
            holdout=holdout,
            items=items.astype(np.intp),
            scores=np.where(items < 0, np.float32(-np.inf), scores),
            column_group=np.repeat(list(depths), list(depths.values())),
            place=np.where(matches.any(axis=1), matches.argmax(axis=1), -1),
            pair_scores=baseline.scores(holdout.pairs.user, holdout.pairs.item),
            popularity=log_popularity(holdout.catalogue, holdout.known.demand),
        )

    def outcome(self, tilt: GroupCalibration) -> Evaluation:
        holdout = self.holdout
        scale, bias = tilt.per_item(holdout.catalogue.group, self.popularity)
        scores = bias.take(self.items)
        scores += self.scores * tilt.scale[self.column_group].astype(np.float32)
        # The floor keeps padding out of a list that has fewer than TOP items.
        listed = scores >= np.maximum(_last_place(scores), np.finfo(np.float32).min)[:, None]
        return Evaluation(
            holdout,
            found=listed[holdout.row, self.place] & (self.place >= 0),
            slots=np.bincount(self.items.ravel()[np.flatnonzero(listed)], minlength=len(bias)),
            scores=self.pair_scores * scale[holdout.pairs.item] + bias[holdout.pairs.item],
        )


def _last_place(scores: Floats) -> Floats:
    return np.sort(scores, axis=1)[:, -TOP]


class Dials:
    """A tilt as a few numbers, each scaled so that 1 is a large move. All zeros is the baseline.

    Offsets and log scales are relative to the last group, then centred on the lists, so that unknown
    items keep their share. Each group has its own slope.
    """

    def __init__(self, shortlists: Shortlists) -> None:
        holdout = shortlists.holdout
        self.n_groups = n = holdout.n_groups
        self.size = 3 * n - 2
        slots = shortlists.outcome(GroupCalibration.none(n)).slots
        popularity, weight = shortlists.popularity, slots + 1e-3
        self.share = holdout.catalogue.by_group(weight) / holdout.catalogue.by_group(weight).sum()
        self.centre = holdout.catalogue.by_group(weight * popularity) / np.maximum(
            holdout.catalogue.by_group(weight), 1e-9
        )
        last = _last_place(shortlists.scores)
        scores = shortlists.pair_scores
        self.edge = float(np.median(last[np.isfinite(last)] if np.isfinite(last).any() else scores))
        self.unit = float(scores.std()) or 1.0

    def of_offsets(self, offsets: Floats) -> Floats:
        """The dials for one offset for each group, in units of the score."""
        dials = np.zeros(self.size)
        dials[: self.n_groups - 1] = (offsets[:-1] - offsets[-1]) / self.unit
        return dials

    def tilt(self, dials: Floats) -> GroupCalibration:
        contrasts, slope = dials[: -self.n_groups].reshape(2, -1), dials[-self.n_groups :] * self.unit / 3
        offset, log_scale = (np.append(row, 0) - row @ self.share[:-1] for row in contrasts)
        scale = np.exp(log_scale.clip(-3, 3))
        offset = offset * self.unit - (scale - 1) * self.edge - slope * self.centre
        return GroupCalibration(np.append(scale, 1), np.append(slope, 0), np.append(offset, 0))
