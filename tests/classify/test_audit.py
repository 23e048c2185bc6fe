import re

import pytest

from tests.classify.planted import FIT, applicants


def changed(text):
    return float(re.search(r"([\d.]+)% of the decisions change", text)[1])


def test_a_push_moves_a_biased_model_far_more_than_a_fair_one(
    faircda, fit, fair_model, applications, tmp_path
):
    biased = fit(applicants(5000), *FIT, "--strength", "0", "--max-gap", "1", "--folds", "1")
    before, after = (
        faircda("audit", model, applications, "--out", tmp_path / "a.html") for model in (biased, fair_model)
    )
    assert changed((tmp_path / "a.html").read_text()) == changed(after)
    assert changed(before) > 10
    assert changed(after) < changed(before) / 3


def test_one_row_starts_from_its_predicted_score(faircda, predict, fair_model, tmp_path):
    score = predict(fair_model, applicants(100, seed=3).drop(columns=["sex", "hired"])).score[6]
    text = faircda("audit", fair_model, tmp_path / "new.csv", "--row", 7)
    assert "line 8" in text
    assert float(re.search(r"(?m)^0 +([\d.]+)", text)[1]) == pytest.approx(score, abs=0.001)
    assert "no row 101" in faircda("audit", fair_model, tmp_path / "new.csv", "--row", 101, code=2)


def test_the_frontier_shows_fair_cda_fairer_than_erm(faircda, applications, tmp_path):
    options = ("--criterion", "dp", "--methods", "erm,fair-cda", "--seeds", 1, "--out", tmp_path / "f.html")
    text = faircda("frontier", applications, *FIT, *options)
    erm, fair = (
        [float(one) for one in re.search(rf"{name} +([\d. ]+)", text)[1].split()]
        for name in ("erm, strength 0", "fair-cda, max gap 0.02")
    )
    assert fair[3] < erm[3] / 2
    assert fair[0] > erm[0] - 0.06
    assert "<svg" in (tmp_path / "f.html").read_text()
