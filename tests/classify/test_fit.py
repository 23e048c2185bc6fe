import json
import re

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from sklearn.metrics import average_precision_score

from tests.classify.planted import FIT, QUICK, applicants

NEW = applicants(20_000, seed=1)
GAPS = {
    "dp": demographic_parity_difference,
    "opportunity": equal_opportunity_difference,
    "eo": lambda *both, **groups: 2 * equalized_odds_difference(*both, **groups, agg="mean"),
}


def gap_and_accuracy(scores, rows=NEW, criterion="dp"):
    label = (rows.hired == "yes").to_numpy(int)
    return GAPS[criterion](label, scores.decision, sensitive_features=rows.sex), (
        scores.decision == label
    ).mean()


def test_the_planted_bias_is_learnt_by_erm_and_removed_by_default(fit, predict, fair_model):
    plain_gap, plain_accuracy = gap_and_accuracy(predict(fit(applicants(5000), *FIT, "--method", "erm"), NEW))
    gap, accuracy = gap_and_accuracy(predict(fair_model, NEW))
    assert plain_gap > 0.22
    assert plain_accuracy > 0.83
    assert gap < 0.05
    assert accuracy > 0.795


@pytest.mark.parametrize("criterion", ["eo", "opportunity"])
def test_the_other_criteria_hold_on_new_rows(fit, predict, criterion):
    model = fit(applicants(6000), *FIT, "--criterion", criterion, "--max-gap", "0.04", "--folds", "2")
    gap, accuracy = gap_and_accuracy(predict(model, NEW), criterion=criterion)
    assert gap < 0.07
    assert accuracy > 0.81


def test_three_groups_known_for_half_of_the_rows(fit, predict):
    rows, new = (applicants(n, seed, ("a", "b", "c")) for n, seed in ((8000, 0), (15_000, 1)))
    rows.loc[::2, "sex"] = ""
    gap, accuracy = gap_and_accuracy(predict(fit(rows, *FIT, "--criterion", "dp", "--folds", "2"), new), new)
    assert gap < 0.08
    assert accuracy > 0.8


def test_a_looser_gap_is_spent_on_accuracy(fit, predict, fair_model):
    loose = fit(applicants(5000), *FIT, "--criterion", "dp", "--max-gap", "0.15", "--folds", "2")
    gap, accuracy = gap_and_accuracy(predict(loose, NEW))
    assert 0.09 < gap < 0.17
    assert accuracy > gap_and_accuracy(predict(fair_model, NEW))[1] + 0.01


def test_a_gap_is_met_by_refusing_nearly_everyone_only_when_that_is_asked_for(fit, predict):
    options = (*FIT, *QUICK, "--criterion", "dp", "--method", "gap-reg", "--max-gap", "0.02")
    model = fit(applicants(5000), *options)
    assert "NOT within" in (model / "report.html").read_text()
    assert gap_and_accuracy(predict(model, NEW))[1] > 0.82
    model = fit(applicants(5000), *options, "--threshold", "accuracy")
    assert "nearly the same decision for everyone" in (model / "report.html").read_text()
    assert gap_and_accuracy(predict(model, NEW))[0] < 0.03


@pytest.mark.parametrize("rare", ["yes", "no"])
def test_a_rare_class_is_predicted_though_ignoring_it_is_more_accurate(fit, predict, rare):
    def weak_signal(n, seed):
        rows, common = applicants(n, seed), {"yes": "no", "no": "yes"}[rare]
        noise = np.random.default_rng([seed, 1]).logistic(size=n)
        return rows.assign(
            hired=np.where(0.9 * rows.skill + 0.5 * (rows.sex == "m") + noise > 3.5, rare, common)
        )

    new = weak_signal(20_000, 1)
    scores = predict(fit(weak_signal(5000, 0), *FIT, "--criterion", "dp", "--folds", "2"), new)
    predicted, actual = scores.decision == (rare == "yes"), new.hired == rare
    assert 0.5 < predicted.mean() / actual.mean() < 1
    assert actual[predicted].mean() > 3 * actual.mean()
    assert gap_and_accuracy(scores, new)[0] < 0.03


def test_a_table_of_few_distinct_rows_gets_the_gap_that_was_validated(fit, predict):
    def few_kinds(n, seed):
        rows, chance = applicants(n, seed).drop(columns="skill"), np.random.default_rng([seed, 1]).random(n)
        hired = chance < 0.04 + 0.1 * (rows.town == "Bern") + 0.02 * (rows.sex == "m")
        return rows.assign(hired=np.where(hired, "yes", "no"))

    new = few_kinds(10_000, 1)
    model = fit(few_kinds(6000, 0), *FIT, "--criterion", "dp")
    validated = json.loads((model / "model.json").read_text())["about"]["validation"]["decision dp"]
    scores = predict(model, new)
    assert scores.decision.mean() > 0.05
    assert gap_and_accuracy(scores, new)[0] == pytest.approx(validated, abs=0.06)


def test_with_several_groups_the_verdict_names_the_pair_that_breaks_its_own_limit(faircda, tmp_path):
    rows = applicants(4000)
    rows["hired"] = rows.hired.mask((rows.sex == "f") & (rows.index % 2 == 0) & (rows.skill > -0.3), "yes")
    # So small a group is allowed a gap larger than the one between the two large groups.
    rows.loc[:9, "sex"] = "x"
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    options = (
        "--criterion",
        "dp",
        "--method",
        "gap-reg",
        "--threshold",
        "base-rate",
        *QUICK[2:],
        "--folds",
        2,
    )
    text = faircda("fit", path, *FIT, *options, "--out", tmp_path / "model")
    found = re.search(r'between "f" and "m" is ([\d.]+) ± [\d.]+, NOT within the ([\d.]+) allowed for', text)
    limits = json.loads((tmp_path / "model" / "model.json").read_text())["max_gaps"]
    assert float(found[2]) == pytest.approx(limits[0], abs=0.001)
    assert limits[0] < float(found[1]) < max(limits)


def test_the_threshold_can_match_the_base_rate(fit, predict):
    rows = applicants(6000)
    rows = rows[(rows.hired == "no") | (rows.index % 6 == 0)]
    scores = predict(fit(rows, *FIT, "--criterion", "dp", "--threshold", "base-rate", "--folds", "2"), rows)
    assert scores.decision.mean() == pytest.approx((rows.hired == "yes").mean(), abs=0.003)
    assert gap_and_accuracy(scores, rows)[0] < 0.04


@pytest.mark.parametrize("method", ["fair-cda", "attribute-flip"])
def test_the_sensitive_column_is_no_input(fit, predict, method):
    model, new = fit(applicants(600), *FIT, *QUICK, "--method", method), NEW[:200]
    scores = predict(model, new)
    assert scores.equals(predict(model, new.assign(sex=new.sex.map({"f": "m", "m": "f"}))))
    assert scores.equals(predict(model, new.drop(columns=["sex", "hired"])))


def test_when_asked_for_it_is_an_input_and_still_not_needed(fit, predict):
    model = fit(applicants(2000), *FIT, *QUICK, "--method", "erm", "--use-sensitive", "--drop", "hobby")
    new = NEW[:200].drop(columns=["hobby", "sex"])
    women, unknown, men = (
        predict(model, one).score.mean() for one in (new.assign(sex="f"), new, new.assign(sex="M"))
    )
    assert women + 0.05 < unknown < men - 0.05


def test_the_same_seed_gives_the_same_model(fit, predict):
    first, second, third = (
        predict(fit(applicants(400), *FIT, *QUICK, "--seed", seed), NEW[:50]) for seed in (1, 1, 2)
    )
    assert first.equals(second)
    assert not first.equals(third)


def test_spellings_of_a_label_or_group_are_one_value_and_unlabelled_rows_are_left_out(fit, predict):
    rows = applicants(400)
    clean = predict(fit(rows, *FIT, *QUICK), NEW[:50])
    rows.loc[::3, "hired"] = rows.hired[::3].str.upper() + "."
    rows.loc[::5, "sex"] = rows.sex[::5].str.upper()
    assert clean.equals(predict(fit(rows, *FIT, *QUICK), NEW[:50]))
    rows.loc[:99, "hired"] = "?"
    assert "300 rows" in (fit(rows, *FIT, *QUICK) / "report.html").read_text()


def test_two_sensitive_columns_make_their_intersections(fit):
    model = fit(applicants(900), *FIT, "--sensitive", "town", *QUICK)
    names = json.loads((model / "model.json").read_text())["group_names"]
    assert names == ["f, Aš", "f, Bern", "f, Cork", "m, Aš", "m, Bern", "m, Cork"]


def test_a_gap_that_cannot_be_met_is_said_and_names_stay_text(fit):
    rows = applicants(1500).replace({"sex": {"f": "<script>"}})
    model = fit(
        rows, *FIT, "--method", "erm", "--criterion", "dp", "--max-gap", "0.02", "--threshold", "base-rate"
    )
    report = (model / "report.html").read_text()
    assert "NOT within the 0.020 allowed" in report
    assert "<script>" not in report
    assert "&lt;script&gt;" in report


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.assign(hired="yes"), (), 'the label "hired" has only one class ("yes")'),
        (lambda rows: rows, ("--positive", "maybe"), 'is never "maybe": it has "no", "yes"'),
        (lambda rows: rows.assign(sex="f"), (), 'there are 1: "f"'),
        (lambda rows: rows.assign(sex=""), (), "every cell is empty"),
        (lambda rows: rows.assign(sex=rows.index % 40), (), "there are 40"),
        (lambda rows: rows.assign(sex=rows.sex.mask(rows.index < 4, "x")), (), '"x" is too small to measure'),
        (lambda rows: rows[(rows.sex == "m") | (rows.hired == "no")], (), "it has 0 positive rows"),
        (lambda rows: rows[:12], (), "each class needs 10"),
        (lambda rows: rows[:0], (), "has no rows"),
        (lambda rows: rows[["sex", "hired"]], (), "no column is left"),
        (lambda rows: rows, ("--drop", "skil"), 'no "skil" column'),
        (lambda rows: rows, ("--label", "sex"), "different columns"),
        (
            lambda rows: rows.assign(skill=rows.skill.astype(str).mask(rows.index == 7, "12kg")),
            (),
            'line 9: "12kg"',
        ),
        (lambda rows: rows, ("--split-by", "town"), "5 folds need 5 values"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(fit, tmp_path, change, options, message):
    assert message in fit(change(applicants(300)), *FIT, *options, code=2)
    assert not (tmp_path / "model").exists()


def test_adults_own_files(faircda, real_data, tmp_path):
    folder, model = real_data / "tabular", tmp_path / "model"
    options = ("--label", "income", "--positive", ">50K", "--sensitive", "sex", "--method", "erm")
    faircda("fit", folder / "adult.data", *options, "--out", model)
    faircda("predict", model, folder / "adult.test", "--out", tmp_path / "scores.csv")
    label = np.array(
        [">50K" in line for line in (folder / "adult.test").read_text().splitlines()[1:] if line]
    )
    assert average_precision_score(label, pd.read_csv(tmp_path / "scores.csv").score) > 0.815
