import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.fairness.task import Batch
from recsys.io.tables import table_of
from recsys.tabular.adult import adult_columns
from recsys.tabular.encoder import label_cuts
from recsys.tabular.features import infer
from recsys.tabular.inputs import TableInputs


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("pay", ["1.5", "?", "", "2e3"] * 5, "number"),
        ("children", ["0", "1", "2", "3+"] * 5, "category"),
        ("joined", ["2026-01-31", "", "2025-07-01 12:30"] * 5, "date"),
        ("born", ["31/01/1990", "2/3/1985"] * 5, "date"),
        ("shop", [f"s{n % 150}" for n in range(600)], "id"),
        ("userId", [n % 150 for n in range(600)], "id"),
        ("paid", [n % 150 for n in range(600)], "number"),
        ("row_id", list(range(600)), None),
        ("Unnamed: 0", list(range(600)), None),
        ("note", [f"text {n}" for n in range(600)], None),
        ("country", ["NZ"] * 9, None),
    ],
)
def test_kinds(name, values, kind):
    assert getattr(infer(table_of("", {name: values}), name), "kind", None) == kind


@pytest.mark.parametrize("pattern", ["${}.50", "({})", "{}%"])
def test_dressed_numbers_are_refused_and_not_dropped(pattern):
    table = table_of("t.csv", {"pay": [pattern.format(n % 40) for n in range(200)]})
    with pytest.raises(InputError, match=r"row 1: .* is not a number.*--categorical"):
        infer(table, "pay")
    assert infer(table, "pay", ["pay"]).kind == "category"


@pytest.mark.parametrize("values", [["1", "2", "3"] * 9, range(500), ["2026-01-31", "2026-02-28"] * 20])
def test_a_unit_under_the_header_is_refused_in_training_and_in_scoring(values):
    values = list(map(str, values))
    with_unit, refusal = (
        table_of("t.csv", {"a": ["years", *values]}),
        r'row 1: "years" in column "a" is not a',
    )
    with pytest.raises(InputError, match=refusal):
        infer(with_unit, "a")
    with pytest.raises(InputError, match=refusal):
        infer(table_of("", {"a": values}), "a").read(with_unit)


def test_a_date_that_leaves_day_and_month_open_needs_the_option():
    table = table_of("", {"day": ["03/04/2026", "04/03/2026"]})
    with pytest.raises(InputError, match="--date-order"):
        infer(table, "day")
    assert np.diff(infer(table, "day", (), "dmy").read(table, "dmy")) < 0


def test_ids_are_exact_and_categories_are_not():
    ids = table_of("", {"a": ["007", "7", "NA"] * 3 + [f"u{n}" for n in range(200)]})
    assert infer(ids, "a").values == ["007", "7", "NA"]
    feature = infer(table_of("", {"a": ["Red", "red ", "RED", "blue", "blue", "blue"]}), "a")
    np.testing.assert_array_equal(feature.read(table_of("", {"a": ["ｒED", "Blue", "pink"]})), [1, 0, np.nan])


def test_cuts_find_a_planted_spike_and_leave_noise_alone():
    rng = np.random.default_rng(0)
    values = rng.integers(100, size=5000).astype(float)
    label = rng.random(5000) < np.where((values >= 40) & (values < 45), 0.9, 0.1)
    assert {39.5, 44.5} <= set(label_cuts(values, label))
    assert len(label_cuts(values, rng.permutation(label))) <= 1


@given(st.lists(st.none() | st.floats(-1e15, 1e15), min_size=2, max_size=60))
def test_any_numbers_are_encoded_finitely(values):
    table = table_of("", {"a": [*values, 0.0, 1.0]})
    inputs = TableInputs.inferred(table, ["a"])
    x = inputs.encode(table, RowSettings())
    label = (torch.arange(len(x)) % 2).float()
    assert inputs.encoders(Batch(x, label, label.long()))()(x).isfinite().all()


def test_adults_layout_is_known_by_its_rows(tmp_path):
    row = "44, Private, 1234, 9th, 5, Divorced, Sales, Unmarried, Other, Female, 0, 0, 30, ?, >50K.\n"
    (path := tmp_path / "any.txt").write_text("|1x3 Cross validator\n" + row)
    names = adult_columns(path, "class")
    assert (len(names), names[9], names[-1]) == (15, "sex", "class")
    path.write_text(row.replace("Female", "F"))
    assert adult_columns(path, "class") == []
