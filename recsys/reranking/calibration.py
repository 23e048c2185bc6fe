"""The group calibration: a small trim on top of the heads and the floors, fitted on held-out events.

For an item of group g, with score s after the heads and log popularity p:

    s ← pivot + scale_g·(s − pivot) + offset_g + slope_g·(p − mean p of the group)

A scale moves a group into the lists at the least harm to Δ_EO. An offset moves Δ_EO most. A slope moves the
scores of a group's rare items, which are mostly negatives, apart from those of its popular ones. Where the
heads cost more recall than a scale would, the trim also takes back part of their change.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Floats
from recsys.data.catalogue import Catalogue


@dataclass(frozen=True)
class GroupCalibration:
    """Offsets and slopes are in units of the scores' spread, so they hold for the next backbone."""

    heads: float
    """The share of the heads' change that is kept."""
    log_scale: Floats
    """[groups], as are the next two."""
    offset: Floats
    slope: Floats

    @classmethod
    def of(cls, params: Floats) -> Self:
        """From one vector, which is all zeros for no trim. Scales and offsets are relative to group 0."""
        n_groups = (len(params) + 1) // 3
        log_scale, offset = (np.append(0, row) for row in params[1:-n_groups].reshape(2, -1))
        return cls(1 + float(params[0]), log_scale, offset, params[-n_groups:])

    def per_item(self, catalogue: Catalogue, demand: Floats) -> tuple[Floats, Floats]:
        """Each item's scale and offset. Items without a group do not move."""
        scale, offset = self.per_group(catalogue, demand)
        popularity = np.log(demand + 0.02 * demand.mean() + 1e-9)
        centre = catalogue.by_group(demand * popularity) / np.maximum(catalogue.by_group(demand), 1e-9)
        group = catalogue.group
        # A new item has no popularity yet, and must not count as the rarest.
        sloped = np.append(self.slope, 0)[group] * (popularity - np.append(centre, 0)[group]) * (demand > 0)
        return scale[group], (offset[group] + sloped).astype(np.float32)

    def per_group(self, catalogue: Catalogue, demand: Floats) -> tuple[Floats, Floats]:
        """The scales and offsets, then those of no group. Centred, so such items keep their slots."""
        shares = catalogue.by_group(demand) / (catalogue.by_group(demand).sum() or 1)
        log_scale, offset = (np.append(row - row @ shares, 0) for row in (self.log_scale, self.offset))
        return np.exp(log_scale).astype(np.float32), offset.astype(np.float32)


def no_trim(n_groups: int) -> Floats:
    return np.zeros(3 * n_groups - 1)


def usual_sizes(n_groups: int) -> Floats:
    """For each parameter, a change that real logs often need. Larger ones take stronger evidence."""
    return np.repeat([0.5, 0.2, 0.22, 0.05], [1, n_groups - 1, n_groups - 1, n_groups])
