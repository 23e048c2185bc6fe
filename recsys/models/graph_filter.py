"""A graph filter in closed form: propagation to any depth, through the graph's leading eigenvectors.

With A the damped [users, items] matrix and AᵀA = Q Λ Qᵀ, ridge regression from a user's items to the
same items is Q Λ / (Λ + ridge) Qᵀ. An item need not predict itself, so any multiple of the identity
may be taken off. Taking off the first gain that is left out makes the cut at `rank` a smooth one.
As in EASE, an item's scores are then divided by the share of it that other items had to explain.
"""

from dataclasses import dataclass

import numpy as np
import torch

from recsys.arrays import Floats, lengths
from recsys.data.interactions import Interactions
from recsys.models.base import ItemFactors
from recsys.models.graph import STRIP, Matrix, adjacency, degrees, power
from recsys.models.settings import FilterConfig

SPARE_COLUMNS = 32
"""The last columns of a subspace iteration converge slowly, so it carries more than it needs."""
MAX_OWN_SHARE = 0.9
RIDGE_UNIT = 64
"""The ridge is a multiple of this eigenvalue, which makes it independent of the log's size."""


@dataclass(frozen=True)
class Spectrum:
    """The leading eigenvectors of AᵀA."""

    basis: Floats
    """[items, columns], orthonormal. A graph of low rank has fewer columns than were asked for."""
    values: Floats
    """Their eigenvalues, largest first."""
    degree: Floats

    def directions(self, width: int) -> Floats:
        """[items, width]: each item's place among the leading eigenvectors, at length 1."""
        leading = self.basis[:, :width]
        unit = leading / np.maximum(lengths(leading), 1e-12)[:, None]
        return np.pad(unit, ((0, 0), (0, width - unit.shape[1])))


def decompose(
    edges: Interactions,
    rank: int,
    damping: tuple[float, float],
    seed: int,
    device: torch.device,
    near: Spectrum | None = None,
) -> Spectrum:
    """By subspace iteration, at a cost linear in edges and items. `near` is a similar graph's."""
    graph = adjacency(edges, *damping, device)
    shape = edges.n_items, min(rank + SPARE_COLUMNS, edges.n_items)
    if near and near.basis.shape == shape:
        basis, rounds = near.basis, [2, 2]
    else:
        basis, rounds = np.random.default_rng(seed).standard_normal(shape, np.float32), [1, 2, 2, 2]
    for trips in rounds:
        basis = _orthonormal(_round_trips(graph, basis, trips))
    values, turn = np.linalg.eigh((basis.T @ _round_trips(graph, basis, 1)).astype(np.float64))
    basis = basis @ turn[:, ::-1].astype(np.float32)
    return Spectrum(basis, np.maximum(values[::-1], 0).astype(np.float32), degrees(edges)[1])


def graph_filter(spectrum: Spectrum, config: FilterConfig) -> ItemFactors:
    basis = spectrum.basis[:, : config.rank]
    unit = spectrum.values[:RIDGE_UNIT].min(initial=np.inf)
    gains = np.append(spectrum.values / (spectrum.values + config.ridge * unit + 1e-12), np.float32(0))
    gains = gains[: basis.shape[1]] - config.shift * gains[basis.shape[1]]
    own_share = np.minimum(np.square(basis) @ gains, MAX_OWN_SHARE)
    damping = config.damping[1]
    return ItemFactors(
        sources=basis * gains * power(spectrum.degree, -damping)[:, None],
        items=basis * (power(spectrum.degree, damping + config.popularity) / (1 - own_share))[:, None],
    )


def _round_trips(graph: Matrix, table: Floats, trips: int) -> Floats:
    """(AᵀA) ** trips · table."""
    product = np.empty_like(table)
    for first in range(0, table.shape[1], STRIP):
        strip = torch.tensor(table[:, first : first + STRIP], device=graph.rows.values.device)
        for _ in range(trips):
            strip = graph.transposed @ (graph.rows @ strip)
        product[:, first : first + STRIP] = strip.cpu().numpy()
    return product


def _orthonormal(table: Floats) -> Floats:
    """A basis of the columns' span, from their Gram matrix: several times faster than a QR."""
    precise = table.astype(np.float64)
    gram = precise.T @ precise
    scale = power(gram.diagonal(), -0.5)
    values, turn = np.linalg.eigh(gram * scale * scale[:, None])
    # Below this, a direction is float32's rounding and not the graph's.
    real = values > 1e-11 * values.max(initial=0)
    basis: Floats = table @ (scale[:, None] * turn[:, real] / np.sqrt(values[real])).astype(np.float32)
    return basis
