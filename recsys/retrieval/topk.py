"""Each user's best items, a block of users at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from recsys.arrays import Bools, Floats, Ints, gather_rows, row_starts
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.retrieval.backends import screen_for
from recsys.settings import Device

BLOCK_SCORES = 1 << 23
MIN_BLOCK_USERS = 64
"""With fewer, reading a large catalogue's vectors takes longer than multiplying them."""
MAX_BLOCK_USERS = 256
"""Their bits, with a score's 32, fill the sorting key in `_best_first`."""


def top_k(
    users: Floats,
    items: Floats,
    k: int,
    *,
    exclude: Interactions,
    user_index: Ints | None = None,
    bias: Floats | None = None,
    allowed: Bools | None = None,
    device: Device = "auto",
) -> tuple[Ints, Floats]:
    """The k best `allowed` items by users · items + bias, without each user's `taken` edges in `exclude`.

    Row r is for `user_index[r]`, by default user r. The lower item index wins a tie. A short list is
    padded with item -1 and score -inf.
    """
    wanted = np.arange(len(users)) if user_index is None else user_index
    offered = np.arange(len(items)) if allowed is None else np.flatnonzero(allowed)
    offsets = np.zeros(len(items), np.float32) if bias is None else bias
    if not items.shape[1]:
        # Everybody has the same order, and nobody goes further down it than their own items push them.
        depth = k + int(np.diff(exclude.starts)[wanted].max(initial=0))
        offered = np.sort(offered[np.argsort(-offsets[offered], kind="stable")[:depth]])
    top_items = np.full((len(wanted), k), -1, np.int32)
    top_scores = np.full((len(wanted), k), -np.inf, np.float32)
    if not (len(offered) and k):
        return top_items, top_scores
    column_of = np.full(len(items), -1)
    column_of[offered] = np.arange(len(offered))
    table = np.column_stack([items[offered], offsets[offered]]).astype(np.float32, copy=False)
    screen = screen_for(table, k, choose_device(device))
    size = min(MAX_BLOCK_USERS, max(MIN_BLOCK_USERS, BLOCK_SCORES // len(offered)))

    def fill(first: int) -> None:
        block = wanted[first : first + size]
        owner, edge = gather_rows(exclude.starts, block)
        columns = column_of[exclude.item[edge]]
        barred = exclude.taken[edge] & (columns >= 0)
        vectors = np.column_stack([users[block], np.ones(len(block), np.float32)]).astype(
            np.float32, copy=False
        )
        cell, score = screen(vectors, (owner[barred], columns[barred]))
        row, column = np.divmod(cell, len(offered))
        order = _best_first(row, score)
        rank = np.arange(len(row)) - row_starts(row, len(block))[row]
        kept = rank < k
        slots = first + row[kept], rank[kept]
        top_items[slots], top_scores[slots] = offered[column[order[kept]]], score[order[kept]]

    with workers() as pool:
        list(pool.map(fill, range(0, len(wanted), size)))
    return top_items, top_scores


def _best_first(row: Ints, score: Floats) -> Ints:
    """The stable order by row, then by falling score. One sort of integers is ten times a lexsort's speed."""
    bits = (score + np.float32(0)).view(np.int32).astype(np.int64)
    rising = np.where(bits < 0, ~bits, bits + 2**31)
    keys = ((row << 32) + (2**32 - 1 - rising)) * len(row) + np.arange(len(row))
    order: Ints = np.sort(keys) % max(len(row), 1)
    return order


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """A block to each core. Left to the libraries, only the products would run in parallel."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(cores) as pool:
            yield pool
    finally:
        torch.set_num_threads(cores)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
