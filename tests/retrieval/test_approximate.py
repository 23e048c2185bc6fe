"""Lists through the approximate index against exact ones."""

from dataclasses import replace

import numpy as np
import pytest

from recsys.release import folder
from recsys.release.model import BASELINE, CANDIDATES, FAIR
from recsys.retrieval import approximate
from recsys.retrieval.batch import edges_of
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import ListRequest, SimilarRequest
from recsys.retrieval.scorer import Scorer
from tests.service.planted import planted_release

EXACT = planted_release(n_users=60, n_items=3000, hidden=range(0, 3000, 7))


def index_of(arm):
    return approximate.build_index(arm.items, arm.bias, EXACT.catalogue, EXACT.fold_in, edges_of(EXACT))


@pytest.fixture(scope="module", autouse=True, params=["IVF", "HNSW"])
def kind(request):
    """Any catalogue is large enough, and only this kind of index is tried."""
    every = approximate._indexes
    with pytest.MonkeyPatch.context() as patch:
        assert index_of(EXACT.arms[FAIR]) is None
        patch.setattr(
            approximate, "_indexes", lambda *given: (one for one in every(*given) if one[0] == request.param)
        )
        for limit in ("MIN_ITEMS", "MIN_CELLS", "MIN_BULK_CELLS"):
            patch.setattr(approximate, limit, 0)
        yield


@pytest.fixture(scope="module")
def indexed(tmp_path_factory, kind):
    """As a worker has it: written, and mapped into memory."""
    arms = {name: replace(arm, **index_of(arm).arrays()) for name, arm in EXACT.arms.items()}
    folder.write(replace(EXACT, arms=arms), path := tmp_path_factory.mktemp("indexed") / "release")
    return folder.read(path)


def builder_of(release, edits=None):
    catalogue = LiveCatalogue(release)
    catalogue.apply(edits or {})
    return ListBuilder(catalogue)


def test_folded_in_lists_overlap_exact_ones_and_score_no_whole_catalogue(indexed, monkeypatch):
    quick, exact, shared = builder_of(indexed), builder_of(EXACT), []
    monkeypatch.setattr(quick.scores(FAIR), "_items", _OnlySomeRows(quick.scores(FAIR).items))
    for user in range(60):
        request = ListRequest(context=[f"i{user + 100}"])
        found, wanted = (one.recommend(f"u{user}", FAIR, request) for one in (quick, exact))
        shared.append(len(set(found.rows) & set(wanted.rows)) / 10)
        assert found.rows != wanted.rows or found.scores == pytest.approx(wanted.scores, abs=1e-6)
    assert min(np.mean(shared), indexed.arms[FAIR].index_overlap[0]) >= 0.95


class _OnlySomeRows:
    def __init__(self, items):
        self.take, self._size = items.take, len(items)

    def __len__(self):
        return self._size


@pytest.mark.parametrize("fields", [{"category": "c3"}, {"k": 300}, {"max_per_supplier": 1}, {"offset": 100}])
def test_a_request_that_the_index_cannot_fill_gets_the_exact_list(indexed, fields):
    request = ListRequest(context=["i100"], **fields)
    found, wanted = (builder_of(one).recommend("u0", FAIR, request) for one in (indexed, EXACT))
    assert found.rows == wanted.rows


def test_edits_since_the_index_was_built_apply(indexed):
    request = ListRequest(context=["i100"])
    first = builder_of(EXACT).recommend("u0", FAIR, request).rows[0]
    edits = {f"i{n}": {"hidden": False} for n in range(0, 3000, 7)} | {f"i{first}": {"hidden": True}}
    found, wanted = (builder_of(one, edits).recommend("u0", FAIR, request) for one in (indexed, EXACT))
    assert (found.rows, any(row % 7 == 0 for row in found.rows)) == (wanted.rows, True)


def test_similar_items_begin_with_those_of_shared_users_and_keep_the_items_taste(indexed):
    row, *others = EXACT.history.item[:3].tolist()
    rows, _ = builder_of(indexed).similar(row, SimilarRequest())
    on_sale = {one for one in others if one % 7}
    assert (set(rows[: len(on_sale)]), {one % 4 for one in rows}, len(rows)) == (on_sale, {0}, 10)


def test_stored_lists_from_the_index_overlap_exact_ones():
    arm, known = EXACT.arms[BASELINE], edges_of(EXACT)
    scorer, users = (
        Scorer(EXACT.user_vectors, arm.items, arm.bias, index=index_of(arm)),
        np.arange(known.n_users),
    )
    items, scores = scorer.top(known, CANDIDATES, EXACT.catalogue.on_sale, users)
    assert (items[:, :10, None] == arm.top_items[:, None, :10]).any(axis=2).mean() >= 0.95
    assert scores.ravel() == pytest.approx(scorer.scores(users.repeat(CANDIDATES), items.ravel()), abs=1e-6)
    assert (np.diff(scores) <= 0).all()
    assert not (known.contains(users[:, None], items) | (items % 7 == 0)).any()


def test_an_index_that_misses_one_groups_items_is_not_used(monkeypatch):
    nearest, rare = approximate.ItemIndex.nearest, np.flatnonzero(EXACT.catalogue.group == 1)[::12].tolist()
    monkeypatch.setattr(approximate, "DEPTHS", (64,))
    monkeypatch.setattr(
        approximate.ItemIndex,
        "nearest",
        lambda *given: (np.setdiff1d(rows, rare) for rows in nearest(*given)),
    )
    assert index_of(EXACT.arms[FAIR]) is None


def test_the_shortlist_has_each_suppliers_best_items_and_its_best_new_ones():
    # The ceilings fall with the row, so `big`, which has the first half, would fill the list alone.
    catalogue, rows = EXACT.catalogue, np.arange(3000)
    shortlist = approximate._shortlist(-rows, catalogue, new=rows >= 2990)
    assert {catalogue.supplier[row] for row in shortlist} == set(catalogue.supplier)
    assert {1, 2, 1500, 1501, 2990} <= set(shortlist.tolist())
    assert {0, 1401, 2900}.isdisjoint(shortlist.tolist())
