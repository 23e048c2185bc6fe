"""Scoring a block of users, and keeping a few more than k cells of each row: all that can be in its top k.

A screen takes the users' vectors and the (row, column) cells that are barred. It gives the flat places
of the cells that it keeps, in order, and their float32 scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recsys.arrays import Floats, Ints, lengths, pair_scores
from recsys.device import product_dtype

Cells = tuple[Ints, Ints]
Screen = Callable[[Floats, Cells], tuple[Ints, Floats]]

LOWEST = float(np.finfo(np.float32).min)
ROUNDING = 1.05 * 2**-7
"""Rounding both vectors to bfloat16 moves their product by less than this share of their lengths' product."""
MIN_BOUNDED_WIDTH = 64


def screen_for(table: Floats, k: int, device: torch.device) -> Screen:
    k = min(k, len(table))
    if device.type != "cpu":
        return GpuScreen(table, k, device)
    # Scoring one cell again costs as much as bfloat16 saves on 25, and a row keeps about 2 k + 10.
    large = len(table) >= 64 * (k + 8) and table.shape[1] >= MIN_BOUNDED_WIDTH
    return (BoundedScreen if large and product_dtype(device) == torch.bfloat16 else PlainScreen)(table, k)


def floors(scores: NDArray[Any], k: int) -> NDArray[Any]:
    """[rows, 1]: a value that k cells of the row reach, and not many more.

    Selecting from whole rows would cost more than scoring them, so each is first folded onto itself.
    """
    folds = max(1, scores.shape[1] // max(256, 6 * k))
    length = scores.shape[1] // folds
    peaks = scores[:, : folds * length].reshape(len(scores), folds, length).max(axis=1)
    return np.partition(peaks, -k, axis=1)[:, -k, None]


class PlainScreen:
    """In NumPy, whose float32 product is twice as fast as torch's on AMD processors."""

    def __init__(self, table: Floats, k: int) -> None:
        self.table, self.k = table, k

    def __call__(self, vectors: Floats, barred: Cells) -> tuple[Ints, Floats]:
        scores = vectors @ self.table.T
        scores[barred] = -np.inf
        cell = np.flatnonzero(scores >= np.maximum(floors(scores, self.k), LOWEST))
        return cell, scores.ravel()[cell]


class BoundedScreen:
    """Upper bounds in bfloat16, then exact scores for the highest: the same lists, sooner.

    A row is settled once k exact scores reach a floor that every other bound is under. Any other row
    goes through the plain screen.
    """

    def __init__(self, table: Floats, k: int) -> None:
        self.table, self.k, self.plain = table, k, PlainScreen(table, k)
        self.rough = _with_lengths(table, ROUNDING)

    def __call__(self, vectors: Floats, barred: Cells) -> tuple[Ints, Floats]:
        n_rows, n_columns = len(vectors), len(self.table)
        # Positive floats are ordered as their bits are, and NumPy is quick with integers.
        bounds = (_with_lengths(vectors, 1) @ self.rough.T).view(torch.int16).numpy()
        bounds[barred] = -1
        floor = np.maximum(floors(bounds, self.k + self.k // 2 + 8), 1)
        cell = np.flatnonzero(bounds >= floor)
        row, column = np.divmod(cell, n_columns)
        score = pair_scores(vectors, self.table, row, column)
        reached = score >= (floor[:, 0].astype(np.int32) << 16).view(np.float32)[row]
        settled = np.bincount(row[reached], minlength=n_rows) >= self.k
        kept = reached & settled[row]
        if settled.all():
            return cell[kept], score[kept]

        unsettled, still_barred = np.flatnonzero(~settled), ~settled[barred[0]]
        renumbered = unsettled.searchsorted(barred[0][still_barred]), barred[1][still_barred]
        more, more_scores = self.plain(vectors[unsettled], renumbered)
        cell = np.concatenate([cell[kept], unsettled[more // n_columns] * n_columns + more % n_columns])
        order = np.argsort(cell, kind="stable")
        return cell[order], np.concatenate([score[kept], more_scores])[order]


class GpuScreen:
    def __init__(self, table: Floats, k: int, device: torch.device) -> None:
        self.table, self.k = torch.from_numpy(table).to(device), k

    def __call__(self, vectors: Floats, barred: Cells) -> tuple[Ints, Floats]:
        scores = torch.from_numpy(vectors).to(self.table.device) @ self.table.T
        scores[barred] = -torch.inf
        floor = scores.topk(self.k).values[:, -1:].clamp(min=LOWEST)
        cell = (scores >= floor).ravel().nonzero()[:, 0]
        return cell.cpu().numpy(), scores.ravel()[cell].cpu().numpy()


def _with_lengths(vectors: Floats, factor: float) -> torch.Tensor:
    return torch.from_numpy(np.column_stack([vectors, factor * lengths(vectors)])).bfloat16()
