import re

import numpy as np
import pytest

from jobs.studies.adult import adult_examples, twin_rows
from jobs.studies.comparison import fairest
from recsys.fairness.frontier import ABLATION, Point

ROW = "{}, {}, {}, 9th, 5, Divorced, Sales, {}, Other, {}, 0, 0, 30, Peru, {}\n"


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    """Simulated rows in Adult's layout. The first two are twins of an age that no other row has."""
    folder, rng = tmp_path_factory.mktemp("census"), np.random.default_rng(0)
    rows = [
        ROW.format(90, "Private", 1, "Wife", "Male", ">50K"),
        ROW.format(90, "Private", 2, "Wife", "Female", "<=50K"),
    ]
    for row in range(1200):
        male, age = rng.random() < 0.6, rng.integers(20, 60)
        role = "Husband" if male == (rng.random() < 0.9) else "Wife"
        income = ">50K" if age + 10 * male + 8 * rng.normal() > 50 else "<=50K"
        rows.append(
            ROW.format(age, "Private" if row % 12 else "?", row, role, "Male" if male else "Female", income)
        )
    (folder / "adult.data").write_text("".join(rows[:900]))
    (folder / "adult.test").write_text("|1x3 Cross validator\n" + "".join(rows[900:]).replace("K\n", "K.\n"))
    return folder


def test_both_files_are_read_and_twins_are_found(census):
    assert len(adult_examples(census)) == 1202
    examples = adult_examples(census, complete=True)
    assert len(examples) == 1102
    assert twin_rows(examples.take(np.arange(4))).tolist() == [1, 0]


def test_a_large_budget_flips_the_group(faircda, census, tmp_path):
    text = faircda("reproduce", "stages", "--source", census, "--seeds", 2, "--home", tmp_path)
    untouched, pushed = (float(re.search(rf"λ, {one} +([\d.]+) \(", text)[1]) for one in (0, 1000))
    assert untouched > 0.8
    assert pushed < 0.05
    assert (tmp_path / "stages.html").read_text(encoding="utf-8").count("<svg") == 4


def test_the_fairest_point_must_be_accurate():
    settings = {"weak": (0.89, 0.2), "strong": (0.86, 0.05), "useless": (0.6, 0.0), "undefined": (0.9, None)}
    points = [
        Point("m", name, {"accuracy": accuracy, "gap": gap}) for name, (accuracy, gap) in settings.items()
    ]
    baseline = Point(ABLATION, "baseline", {"accuracy": 0.9, "gap": 0.01})
    assert [one.setting for one in fairest([baseline, *points], "gap")] == ["strong"]


@pytest.mark.parametrize(("study", "message"), [("lightgcn", "needs --items"), ("celeba", "CelebA's folder")])
def test_a_study_names_what_it_lacks(faircda, tmp_path, study, message):
    assert message in faircda("reproduce", study, "--source", tmp_path, "--home", tmp_path, code=2)
