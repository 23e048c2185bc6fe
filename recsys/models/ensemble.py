"""Joining the trained LightGCN and the filter into one dot product of a chosen width."""

import numpy as np

from recsys.arrays import Floats, Ints, lengths
from recsys.data.interactions import Interactions
from recsys.models.factors import ItemFactors
from recsys.models.graph import power
from recsys.retrieval.topk import top_k

YARDSTICK_USERS = 256
NARROWING_USERS = 8192
TOP = 50


def sample_users(edges: Interactions, size: int, seed: int) -> Ints:
    """Up to `size` of the users who have an edge, in order."""
    active = np.flatnonzero(np.diff(edges.starts))
    return np.sort(np.random.default_rng(seed).permutation(active)[:size])


def standardised(tables: ItemFactors, yardstick: Interactions) -> ItemFactors:
    """Scaled so that these users' sums have a mean length of 1, and their best scores a deviation of 1.

    Only the top of a list matters, and the parts differ most in how they score the rest.
    """
    if not yardstick.n_users:
        return tables
    scores = top_k(tables.users(yardstick), tables.targets, TOP, exclude=yardstick, device="cpu")[1]
    spread = float(np.ma.masked_invalid(scores).std(axis=1).filled(0).mean())
    length = float(lengths(tables.sums(yardstick)).mean())
    # In a tiny log the best scores can be all alike, and rounding errors must not be magnified.
    spread = max(spread, 1e-3 * float(lengths(tables.targets).mean()))
    return ItemFactors(tables.sources / (length or 1), tables.targets / (spread or 1))


def joined(network: ItemFactors, graph_filter: ItemFactors, network_share: float) -> ItemFactors:
    """Side by side, so that scores add. Both are standardised."""
    return ItemFactors(
        np.hstack([network.sources, graph_filter.sources]),
        np.hstack([network.targets * network_share, graph_filter.targets * (1 - network_share)]),
    )


def reduce_dim(tables: ItemFactors, width: int, sample: Interactions, degree: Floats) -> ItemFactors:
    """The tables of this width whose scores for the sampled users are nearest, in least squares.

    The parts overlap, so little is lost. An item's errors are damped by its degree, or the
    best-sellers would take every column.
    """
    if tables.sources.shape[1] <= width:
        return tables
    users, items = tables.users(sample), tables.targets * power(degree, -0.25)[:, None]
    values, axes = np.linalg.eigh((items.T @ items).astype(np.float64))
    root = np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-30))
    best = np.linalg.eigh((axes * root).T @ (users.T @ users) @ (axes * root))[1][:, : -width - 1 : -1]
    # Orthonormal on the users' side, which keeps the lengths of their vectors comparable.
    kept, triangle = np.linalg.qr(axes * root @ best)
    undo = axes / root @ best @ triangle.T
    return ItemFactors(tables.sources @ kept.astype(np.float32), tables.targets @ undo.astype(np.float32))
