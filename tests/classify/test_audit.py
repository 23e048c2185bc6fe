import re

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from tests.classify.planted import FIT, QUICK, applicants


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
    erm, fair, default = (
        [float(one) for one in re.search(rf"{name} +([\d. ]+)", text)[1].split()]
        for name in ("erm, strength 0", "fair-cda, max gap 0.02", "fair-cda, default gap")
    )
    assert fair[3] < erm[3] / 2
    assert fair[0] > erm[0] - 0.06
    assert f"Your settings (--method fair-cda) give accuracy {default[0]:.3f}" in text
    assert "--method fair-cda (current)" in text
    assert "<svg" in (tmp_path / "f.html").read_text()


def test_the_audit_holds_the_gap_on_a_table_against_the_models_limit(faircda, predict, fair_model, tmp_path):
    def audit(rows):
        decision = predict(fair_model, rows).decision
        return faircda("audit", fair_model, tmp_path / "new.csv"), decision

    rows = applicants(3000, seed=4)
    drifted = rows.assign(skill=rows.skill + (rows.sex == "m")).drop(columns="hired")
    text, decision = audit(drifted)
    gap = demographic_parity_difference(decision, decision, sensitive_features=drifted.sex)
    assert re.search(rf"is {gap:.3f} ± 0\.03\d, NOT within the 0\.028 allowed\. That is beyond noise", text)
    assert "beyond noise" not in audit(rows)[0]
    assert 'It needs the columns "sex"' in audit(rows.drop(columns="sex"))[0]


def test_a_group_that_the_model_cannot_tell_apart_is_hardly_pushed(faircda, fit, tmp_path):
    rows = applicants(4000)
    rows.loc[np.arange(4000) % 20 == 0, "sex"] = "x"
    model = fit(rows, *FIT, *QUICK, "--criterion", "dp")
    text = faircda("audit", model, tmp_path / "fit.csv", "--budget", 1)
    found = re.findall(r"(?m)^(\w) +1 +([\d.]+)% → ([\d.]+)% .* ([\d.]+)% *$", text)
    before, after, flipped = ({row[0]: float(row[column]) for row in found} for column in (1, 2, 3))
    assert before["f"] > 80 > 20 > after["f"]
    assert abs(before["x"] - after["x"]) < 1
    assert flipped["x"] < 3 < 10 < flipped["f"]


def test_a_wide_limit_does_not_hide_a_large_gap(faircda, fit, applications):
    model = fit(applicants(600), *FIT, *QUICK, "--criterion", "dp", "--max-gap", "0.9")
    text = faircda("audit", model, applications, "--budget", 1)
    assert "within the 0.900 allowed. Even so, a gap is above the usual limit of 0.02" in text
