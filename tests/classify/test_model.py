import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.classify.planted import FIT, QUICK, applicants

FIXTURES = Path(__file__).parent.parent / "fixtures"
NEW = applicants(300, seed=2)


@pytest.mark.parametrize("name", ["classifier-1", "classifier-2"])
def test_a_stored_model_still_predicts_what_it_did(predict, name):
    expected = pd.read_csv(FIXTURES / name / "expected.csv")
    scores = predict(FIXTURES / name, expected.drop(columns=["score", "decision"]))
    np.testing.assert_allclose(scores.score, expected.score, atol=1e-5)
    assert scores.decision.tolist() == expected.decision.tolist()


def test_scores_keep_the_order_of_rows_whatever_the_order_of_columns(predict, fair_model):
    scores = predict(fair_model, NEW)
    assert list(scores.columns) == ["score", "decision"]
    assert scores.score[scores.decision == 1].min() > scores.score[scores.decision == 0].max()
    turned = predict(fair_model, NEW.iloc[::-1, ::-1].rename(columns=str.upper).assign(note="x"))
    np.testing.assert_allclose(turned.score[::-1], scores.score, atol=1e-6)


def test_missing_and_unseen_values_count_as_the_average(predict, fair_model):
    rows = pd.DataFrame({"skill": [-2, None, 2, 1e30], "town": "Oslo", "hobby": None})
    low, missing, high, huge = predict(fair_model, rows).score
    assert low < 0.15 < missing < 0.85 < high <= huge


def test_no_rows_give_a_header(predict, fair_model):
    assert predict(fair_model, NEW[:0]).shape == (0, 2)


def test_a_missing_column_is_named(predict, fair_model):
    assert 'no "skill" column' in predict(fair_model, NEW.drop(columns="skill"), code=2)


def test_the_names_of_a_headerless_file_are_remembered(faircda, predict, tmp_path):
    NEW.to_csv(bare := tmp_path / "bare.csv", index=False, header=False)
    faircda("fit", bare, "--columns", ",".join(NEW.columns), *FIT, *QUICK, "--out", tmp_path / "model")
    faircda("predict", tmp_path / "model", bare, "--out", tmp_path / "bare-scores.csv")
    assert pd.read_csv(tmp_path / "bare-scores.csv").equals(predict(tmp_path / "model", NEW))


def test_a_refit_leaves_one_model_and_no_pickle(fit):
    fit(NEW, *FIT, *QUICK)
    model = fit(NEW, *FIT, *QUICK, "--seed", "1")
    assert sorted(one.suffix for one in model.iterdir()) == [".html", ".json", ".safetensors"]


def test_other_files_are_never_replaced(faircda, fit, fair_model, applications, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.json").write_text("{}")
    assert "no faircda model's" in fit(NEW, *FIT, code=2)
    assert "would replace the table" in faircda(
        "predict", fair_model, applications, "--out", applications, code=2
    )


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("weights-*", lambda content: content[:-9], "does not match its checksum"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: json.dumps(json.loads(content) | {"format": 3}).encode(), "Upgrade"),
        ("model.json", lambda content: content.replace(b'"offsets"', b'"other"'), "offsets: Field required"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(predict, fair_model, tmp_path, file, change, message):
    (path,) = shutil.copytree(fair_model, tmp_path / "copy").glob(file)
    path.write_bytes(change(path.read_bytes()))
    assert message in predict(tmp_path / "copy", NEW, code=2)
