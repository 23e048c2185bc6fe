"""Numbering the distinct values of a column, which is most of the work of reading a large log."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints

_MANY_ROWS = 2_000_000
_SAMPLE, _MOSTLY_NEW = 50_000, 40_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distinct(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Each row's index into the column's distinct values, which are in no order."""
    is_large = column.type == pa.string() and len(column) > _MANY_ROWS and not column.null_count
    if is_large and len(column[:_SAMPLE].unique()) > _MOSTLY_NEW:
        return _by_slots(column)
    return _by_arrow(column)


def in_order(values: pa.Array) -> tuple[Ints, pa.Array]:
    """Each value's index into the same values, sorted and without repeats."""
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    example = np.empty(ranks.max(initial=-1) + 1, np.int32)
    example[ranks] = np.arange(len(ranks))
    return ranks, values.take(example)


def _by_arrow(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _by_slots(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Among a million ids, Arrow waits for memory at every row. NumPy's look-ups overlap, and take far less.

    Each slot of a hash table keeps one of the values that fall into it. Arrow numbers the few others.
    """
    bits = len(column).bit_length() - 1
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    codes, slots = np.empty(len(column), np.int32), np.full(1 << bits, -1, np.int32)
    shares = list(
        zip(chunks, np.split(codes, np.cumsum(list(map(len, chunks[:-1])), dtype=int)), strict=True)
    )
    found, total = [], 0
    for chunk, own in shares:
        slot = (_hashes(chunk) >> (64 - bits)).view(np.int64)
        own[:] = slots.take(slot)
        new = np.flatnonzero(own < 0)
        free, first, place = np.unique(slot[new], return_index=True, return_inverse=True)
        slots[free], own[new] = total + np.arange(len(free)), total + place
        found.append(chunk.take(new[first]))
        total += len(free)
    values = pa.concat_arrays(found)
    others = pa.chunked_array(pc.not_equal(chunk, values.take(own)) for chunk, own in shares)
    other_codes, other_values = _by_arrow(column.filter(others))
    codes[others.to_numpy()] = total + other_codes
    return codes, pa.concat_arrays([values, other_values])


def _hashes(chunk: pa.Array) -> Ints:
    """Of each text's first, middle and last eight bytes."""
    _, offsets, data = chunk.buffers()
    edges = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset).astype(np.int64)
    text = data[edges[0] : edges[-1]].to_pybytes() + bytes(8)
    words = np.ndarray(len(text) - 7, "<u8", text, strides=1)
    start, spare = edges[:-1] - edges[0], np.diff(edges) - 8
    unused_bits, spare = (np.maximum(-spare, 0) * 8).view(np.uint64), np.maximum(spare, 0)
    hashes = np.zeros(len(chunk), np.uint64)
    for at in (start, start + (spare >> 1), start + spare):
        hashes ^= (hashes >> 29) ^ (words[at] << unused_bits)
        hashes *= _MIXER
    return hashes
