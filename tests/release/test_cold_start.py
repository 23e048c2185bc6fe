import numpy as np
import pytest

from recsys.data.catalogue import NO_GROUP, Catalogue
from recsys.data.ids import IdMap
from recsys.release.cold_start import ContentModel, features, with_new_items

KNOWN = [("big", "art", 0), ("big", "law", 0), ("small", "law", 1)]
VALUES = [6.0, 12.0, 36.0]


def estimate(supplier, category, group, *, vector):
    suppliers, categories, groups = map(list, zip(*KNOWN, (supplier, category, group), strict=True))
    catalogue = Catalogue(
        IdMap.of("abcd"),
        suppliers,
        [""] * 4,
        categories,
        np.ones(4, bool),
        np.array(groups),
        ["large", "small"],
    )
    values = np.array([*VALUES, np.nan], np.float32)
    filled = with_new_items(values[:, None] if vector else values, catalogue, np.array([5, 1, 2, 0]))
    assert filled.dtype == np.float32
    assert filled.ravel()[:3].tolist() == VALUES
    return filled.ravel()[3]


@pytest.mark.parametrize(
    ("item", "vector", "bias"),
    [
        (("big", "law", 0), (9 + 24 + 12) / 3, 9),
        (("small", "art", 1), (36 + 6) / 2, 36),
        (("big", "", 0), 9, 9),
        (("newcomer", "art", 1), 6, 36),
        (("newcomer", "maths", 1), 36, 36),
        (("", "", NO_GROUP), 18, 18),
    ],
)
def test_a_new_item_borrows_from_its_closest_peers(item, vector, bias):
    assert estimate(*item, vector=True) == pytest.approx(vector / 2)
    assert estimate(*item, vector=False) == pytest.approx(bias)


def test_the_features_of_an_item_keep_their_stored_names():
    assert features("Ｃ++ Programming, 入门课", "Art | Design", "Ash") == pytest.approx(
        {"": 0.2, "supplier Ash": 0.5}
        | {f"title {term}": 6**-0.5 for term in ("c++", "programming", "progr", "-mming", "入门", "门课")}
        | dict.fromkeys(["category art", "category design", "both art|Ash", "both design|Ash"], 0.125**0.5)
    )
    assert features("", " | ", "") == {"": 0.2}
    assert "title हिंदी" in features("हिंदी!", "", "")


def test_a_content_model_sums_the_features_that_it_knows():
    table = np.array([[5, 0], [3, 4], [0, 8]], np.float16)
    model = ContentModel(IdMap.of(["", "title art", "category law"]), table, power=0.5, scale=2)
    model = ContentModel.from_arrays(model.arrays())
    assert model.vector("Art", "Law", "unknown") == pytest.approx(2 * np.array([4, 8]) / 80**0.25)
    assert model.vector("", "", "") == pytest.approx([2, 0])
