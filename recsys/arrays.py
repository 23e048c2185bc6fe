"""Array types, and the few operations on ragged rows that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_BLOCK_FLOATS = 2**16


def row_starts(rows: Ints, n_rows: int) -> Ints:
    """The CSR offsets of entries that are sorted by row."""
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=n_rows))])


def gather_rows(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For the entries of the given CSR rows: each one's place in `rows`, and its place among all entries."""
    lengths = starts[rows + 1] - starts[rows]
    owner = np.repeat(np.arange(len(rows)), lengths)
    return owner, np.arange(len(owner)) + (starts[rows] - (np.cumsum(lengths) - lengths))[owner]


def lengths(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return norms


def pair_scores(users: Floats, items: Floats, user_index: Ints, item_index: Ints) -> Floats:
    """users[u] · items[i] for each pair, in blocks that stay in the cache."""
    scores = np.empty(len(user_index), np.float32)
    size = _BLOCK_FLOATS // max(users.shape[1], 16)
    for start in range(0, len(scores), size):
        block = slice(start, start + size)
        np.vecdot(users.take(user_index[block], 0), items.take(item_index[block], 0), out=scores[block])
    return scores


def sums_by(index: Ints, values: Floats | Ints | Bools, size: int) -> Floats:
    """[size]: the sum of the values that have each index. Those with index -1 are left out."""
    return np.bincount(index.astype(np.int64) + 1, values, size + 1)[1:].astype(float)
