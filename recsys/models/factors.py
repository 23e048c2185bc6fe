"""The form that every part of the backbone takes: two tables of item vectors."""

from dataclasses import dataclass

import numpy as np
import torch

from recsys.arrays import Floats, lengths
from recsys.data.interactions import Interactions
from recsys.models.graph import Rows


@dataclass(frozen=True)
class ItemFactors:
    """score(user, item) = unit(Σ weight · sources[the user's items]) · targets[item]. Both are float32."""

    sources: Floats
    targets: Floats

    def sums(self, edges: Interactions) -> Floats:
        """[users, width], before the scaling to length 1."""
        rows = Rows(
            torch.tensor(edges.starts, dtype=torch.int32),
            torch.tensor(edges.item, dtype=torch.int32),
            torch.tensor(edges.weight, dtype=torch.float32),
        )
        return (rows @ torch.from_numpy(self.sources)).numpy()

    def users(self, edges: Interactions) -> Floats:
        sums = self.sums(edges)
        sums /= np.maximum(lengths(sums), 1e-12)[:, None]
        return sums
