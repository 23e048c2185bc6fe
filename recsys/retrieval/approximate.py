"""An approximate index of one arm's items, for catalogues too large to score in full for each request.

It is a faiss index over [item vector, bias]. It only proposes items: their scores are computed exactly.
Two kinds are tried in turn, and a release gets the first that finds nearly all of the exact lists:

- an inverted file (IVF) of the items that can score highest, at four bits a number;
- an HNSW graph of every item, in half precision. It takes ten times as long to build.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, lengths, pair_scores, row_starts
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import TOP
from recsys.progress import log
from recsys.release.fold_in import FoldIn
from recsys.release.model import CANDIDATES

MIN_ITEMS, MIN_CELLS = 10_000, 4_000_000
"""Below so many items on sale, or so many numbers in their vectors, scoring every item is about as quick."""
MIN_BULK_CELLS = 25_000_000
"""For many users at once, a matrix product is quicker up to this size."""
MIN_OVERLAP = 0.95
"""The share of exact top-10 items to find, for each kind of user and for each supplier group."""
DEPTHS = (64, 128, 256, 512)
"""The clusters to probe, or the width of a graph's search. The first that reaches the overlap is stored."""
SHORTLIST = 0.25
"""The share of the items in an inverted file. The rest hardly reach a list, and would blur its clusters."""
SAMPLED_USERS = 200
_GRAPH, _BUILD_DEPTH = "HNSW32,SQfp16", 100
"""A sparser graph builds sooner, but then needs four times the depth to find small suppliers' items."""
_LANES = 16
"""faiss is ten times as slow on vectors whose width is no multiple of its SIMD registers'."""
_MARGIN = 0.01
"""About two standard errors of the measured overlap."""
_MIN_GROUP_SLOTS = 100
_MIN_CLUSTERED = 16
"""Four bits are 16 levels, and each needs an item to train on."""
_TIE = 1e-5
_ITEMS_AT_ONCE, _USERS_AT_ONCE = 1 << 16, 1 << 12


def _faiss() -> Any:
    """Imported only for a catalogue that needs it. Its own types lack the classes that are used here."""
    import faiss

    return faiss


class ItemIndex:
    """faiss knows each item by its place among those on sale."""

    def __init__(self, index: Any, on_sale: Bools, stored: Ints | None = None) -> None:
        self._index, self._rows = index, np.flatnonzero(on_sale).astype(np.int32)
        self._stored = stored
        """The index reads this memory, and does not own it."""
        self._width = int(index.d)
        self.depth = int(index.hnsw.efSearch if hasattr(index, "hnsw") else index.nprobe)
        self.overlap = 0.0
        """With exact lists, once it has been measured."""

    @classmethod
    def inverted_file(cls, items: Floats, bias: Floats, on_sale: Bools, shortlist: Ints) -> Self:
        faiss, width = _faiss(), _padded_width(items)
        clusters = round(2 * math.sqrt(len(shortlist)))
        file = faiss.index_factory(width, f"IVF{clusters},PQ{width}x4fs", faiss.METRIC_INNER_PRODUCT)
        file.cp.niter, file.cp.max_points_per_centroid = 8, 64
        file.cp.min_points_per_centroid = file.pq.cp.min_points_per_centroid = 1
        index = cls(file, on_sale)
        vectors = index._padded(items[shortlist], bias[shortlist])
        file.train(vectors)
        file.add_with_ids(vectors, index._rows.searchsorted(shortlist))
        return index

    @classmethod
    def graph(cls, items: Floats, bias: Floats, on_sale: Bools) -> Self:
        graph = _faiss().index_factory(_padded_width(items), _GRAPH, _faiss().METRIC_INNER_PRODUCT)
        graph.hnsw.efConstruction = _BUILD_DEPTH
        index = cls(graph, on_sale)
        for rows in np.array_split(index._rows, 1 + len(index._rows) // _ITEMS_AT_ONCE):
            graph.add(index._padded(items[rows], bias[rows]))
        return index

    @classmethod
    def open(cls, stored: Ints, on_sale: Bools) -> Self:
        """A graph is not copied, so workers share the release's memory map. An inverted file is small."""
        faiss = _faiss()
        index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(stored), stored.size))
        return cls(index, on_sale, stored)

    def arrays(self) -> dict[str, Any]:
        """The fields of `Arm` that hold it."""
        return {"index": _faiss().serialize_index(self._index), "index_overlap": np.array([self.overlap])}

    def set_depth(self, depth: int) -> None:
        self.depth = depth
        if hasattr(self._index, "hnsw"):
            self._index.hnsw.efSearch = depth
        else:
            self._index.nprobe = depth

    def search(self, vectors: Floats, k: int, with_bias: bool = True) -> Ints:
        """[vectors, k] rows, about best first, padded with -1."""
        places = self._index.search(self._padded(vectors, with_bias), k)[1]
        return np.where(places < 0, np.int32(-1), self._rows.take(places))

    def nearest(self, vectors: Floats, taken: Sequence[Ints]) -> Iterator[Ints]:
        """For each user, up to CANDIDATES rows that they do not have, in rising order."""
        for vector, own, rows in zip(vectors, taken, self.search(vectors, self.depth), strict=True):
            if len(found := self._without(rows, own)) < CANDIDATES // 2:
                deeper = self.depth + min(len(own), DEPTHS[-1])
                found = self._without(self.search(vector[None], deeper)[0], own)
            yield np.sort(found[:CANDIDATES])

    def lists(
        self, users: Floats, items: Floats, bias: Floats, known: Interactions, user_index: Ints, k: int
    ) -> tuple[Ints, Floats]:
        """As `top_k`. A list is padded with -1 if the user has too many of the items that were found."""
        top, scores = np.empty((len(user_index), k), np.int32), np.empty((len(user_index), k), np.float32)
        # The index's own order is rough, so even a short list is the best of many proposals.
        taken, proposed = known.where(known.taken), max(k, CANDIDATES)
        for start in range(0, len(user_index), _USERS_AT_ONCE):
            block = user_index[start : start + _USERS_AT_ONCE]
            found = self.search(users[block], max(self.depth, 2 * proposed))
            found[taken.contains(block[:, None], found)] = -1
            found = np.take_along_axis(found, (found < 0).argsort(axis=1, kind="stable")[:, :proposed], 1)
            exact = pair_scores(users, items, block.repeat(proposed), found.ravel()).reshape(found.shape)
            exact = np.where(found < 0, -np.inf, exact + bias[found])
            order, filled = np.lexsort((found, -exact))[:, :k], slice(start, start + len(block))
            top[filled], scores[filled] = (np.take_along_axis(one, order, 1) for one in (found, exact))
        return top, scores

    @staticmethod
    def _without(rows: Ints, taken: Ints) -> Ints:
        """The rows, in their order, without the taken ones and without the padding of -1."""
        barred = np.sort(np.append(taken, np.int32(-1)))
        kept: Ints = rows[barred.take(barred.searchsorted(rows), mode="clip") != rows]
        return kept

    def _padded(self, vectors: Floats, bias: Floats | bool) -> Floats:
        padded, width = np.zeros((len(vectors), self._width), np.float32), vectors.shape[1]
        padded[:, :width], padded[:, width] = vectors, bias
        return padded


def _padded_width(items: Floats) -> int:
    return (int(items.shape[1]) // _LANES + 1) * _LANES


class _Query(NamedTuple):
    kind: int
    vector: Floats
    taken: Ints


def build_index(
    items: Floats, bias: Floats, catalogue: Catalogue, fold_in: FoldIn, known: Interactions
) -> ItemIndex | None:
    """None if the catalogue is too small for an index to pay, or if it would miss too much of exact lists."""
    n_items = int(catalogue.on_sale.sum())
    if n_items < MIN_ITEMS or n_items * items.shape[1] < MIN_CELLS:
        return None
    if not (queries := _sample_queries(fold_in, known)):
        return None
    exact = np.array(list(_exact_lists(items, bias, catalogue.on_sale, queries)))
    kinds = np.array([query.kind for query in queries])[:, None].repeat(TOP, axis=1)
    groups = catalogue.group[exact]
    parts = [kinds == kind for kind in np.unique(kinds)]
    parts += [own for group in np.unique(groups) if (own := groups == group).sum() >= _MIN_GROUP_SLOTS]
    # No item can score more than this, for a user's vector of the usual length.
    ceiling = lengths(items) * np.median([np.linalg.norm(query.vector) for query in queries]) + bias
    shortlist, best = _shortlist(ceiling, catalogue, known.demand == 0), 0.0
    for kind, index in _indexes(items, bias, catalogue.on_sale, shortlist):
        for depth in DEPTHS:
            index.set_depth(depth)
            found = _found(index, items, bias, queries, exact)
            index.overlap = min(float(found[part].mean()) for part in parts)
            if index.overlap >= MIN_OVERLAP + _MARGIN:
                percent = 100 * index.overlap
                log.info("An %s index of depth %d finds %.1f%% of exact lists.", kind, depth, percent)
                return index
            best = max(best, index.overlap)
    log.info("An approximate index found only %.1f%% of exact lists, so lists stay exact.", 100 * best)
    return None


def _indexes(items: Floats, bias: Floats, on_sale: Bools, shortlist: Ints) -> Iterator[tuple[str, ItemIndex]]:
    if len(shortlist) >= _MIN_CLUSTERED:
        yield "IVF", ItemIndex.inverted_file(items, bias, on_sale, shortlist)
    yield "HNSW", ItemIndex.graph(items, bias, on_sale)


def _shortlist(ceiling: Floats, catalogue: Catalogue, new: Bools) -> Ints:
    """The items with the highest ceilings: of all, of each supplier's, and of each supplier's new ones.

    So no supplier is left out, however few slots it has.
    """
    rows = np.flatnonzero(catalogue.on_sale)
    rows = rows[np.argsort(-ceiling[rows], kind="stable")]
    stratum = 2 * (catalogue.supplier_index[rows].astype(np.int64) + 1) + new[rows]
    order, starts = np.argsort(stratum, kind="stable"), row_starts(stratum, int(stratum.max()) + 1)
    place = np.arange(len(rows)) - starts[stratum[order]]
    of_strata = order[place < SHORTLIST * np.diff(starts)[stratum[order]]]
    return np.union1d(rows[: round(SHORTLIST * len(rows))], rows[of_strata])


def _found(index: ItemIndex, items: Floats, bias: Floats, queries: list[_Query], exact: Ints) -> Bools:
    """For each place of each exact list, whether the index proposes its item."""
    found = np.zeros(exact.shape, bool)
    vectors = np.stack([query.vector for query in queries])
    proposed = index.nearest(vectors, [query.taken for query in queries])
    for number, (vector, rows, wanted) in enumerate(zip(vectors, proposed, exact, strict=True)):
        last = np.sort(items[rows] @ vector + bias[rows])[-TOP] if len(rows) >= TOP else -np.inf
        # An item that only ties with the last one found is no loss. New items often share a vector.
        found[number] = np.isin(wanted, rows) | (items[wanted] @ vector + bias[wanted] <= last + _TIE)
    return found


def _sample_queries(fold_in: FoldIn, history: Interactions) -> list[_Query]:
    """Users as serving meets them: between visits, right after an event, and new with up to three items."""
    n_users, rng = history.n_users, np.random.default_rng(0)
    queries = []
    for user in rng.choice(n_users, min(n_users, SAMPLED_USERS), replace=False).tolist():
        own = np.arange(history.starts[user], history.starts[user + 1])
        if not len(liked := own[history.weight[own] > 0]):
            continue
        taken, few = history.item[own[history.taken[own]]], rng.permutation(liked)[: rng.integers(1, 4)]
        for kind, (edges, in_visit) in enumerate([(liked, False), (liked, True), (few, True)]):
            times = None if history.time is None else history.time[edges]
            at = float(times.max()) if in_visit and times is not None else None
            vector = fold_in.vector(history.item[edges], history.weight[edges], times, at)
            queries.append(_Query(kind, vector, taken if edges is liked else history.item[edges]))
    return queries


def _exact_lists(items: Floats, bias: Floats, on_sale: Bools, queries: list[_Query]) -> Iterator[Ints]:
    bias = np.where(on_sale, bias, np.float32(-np.inf))
    for start in range(0, len(queries), 32):
        block = queries[start : start + 32]
        for query, scores in zip(
            block, np.stack([one.vector for one in block]) @ items.T + bias, strict=True
        ):
            scores[query.taken] = -np.inf
            yield np.argpartition(scores, -TOP)[-TOP:]
