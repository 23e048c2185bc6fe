"""Drawn pictures in CelebA's layout: the label lights the top left corner, the group the bottom right."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

pytest.importorskip("transformers")

from PIL import Image
from transformers import ResNetConfig, ResNetModel

from recsys.classifier import load_classifier, read_examples, read_rows
from recsys.classify.settings import ExampleSettings, RowSettings
from recsys.io.tables import table_of
from recsys.vision.backbone import ResNetFeatures
from recsys.vision.images import ImageFiles
from recsys.vision.saliency import saliency

N, SIDE = 240, 64
GROUP = np.arange(N) // 4 % 2 == 0
LABEL = np.random.default_rng(0).random(N) < 0.5


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("faces"), np.random.default_rng(1)
    (folder / "img_align_celeba").mkdir()
    for row in range(N):
        pixels = rng.integers(90, 130, (SIDE, SIDE, 3), np.uint8)
        pixels[4:24, 4:24] += np.uint8(100 * LABEL[row])
        pixels[40:60, 40:60] += np.uint8(100 * GROUP[row])
        Image.fromarray(pixels).save(folder / "img_align_celeba" / f"{row:06}.jpg")
    lines = (f"{row:06}.jpg {2 * LABEL[row] - 1:2} {2 * GROUP[row] - 1:2}\n" for row in range(N))
    (folder / "list_attr_celeba.txt").write_text(f"{N}\nSmiling Male \n{''.join(lines)}")
    (folder / "identity_CelebA.txt").write_text("".join(f"{row:06}.jpg {row // 4}\n" for row in range(N)))
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16], depths=[1, 1, 1], layer_type="basic")
    ResNetModel(config).save_pretrained(folder / "resnet")
    return folder


@pytest.fixture
def fit(faircda, faces, tmp_path):
    def run(*options, folder=faces, code=0):
        fixed = ("--label", "Smiling", "--sensitive", "Male", "--image-size", SIDE, "--folds", 1)
        places = ("--images", folder, "--backbone", folder / "resnet", "--home", tmp_path)
        table = folder / "list_attr_celeba.txt"
        return faircda("fit", table, *fixed, *places, *options, "--out", tmp_path / "model", code=code)

    return run


@pytest.fixture
def accuracy(faircda, faces, tmp_path):
    def run():
        pd.DataFrame({"file": [f"{row:06}.jpg" for row in range(N)]}).to_csv(
            tmp_path / "new.csv", index=False
        )
        where = ("--images", faces / "img_align_celeba", "--out", tmp_path / "scores.csv")
        faircda("predict", tmp_path / "model", tmp_path / "new.csv", *where)
        return (pd.read_csv(tmp_path / "scores.csv").decision == LABEL).mean()

    return run


def test_frozen_features_are_cached_and_the_model_holds_its_backbone(
    fit, accuracy, faces, tmp_path, monkeypatch
):
    folder = shutil.copytree(faces, tmp_path / "copy")
    fit(folder=folder)
    first = next((tmp_path / "model").glob("weights-*")).name
    with monkeypatch.context() as patch:
        patch.delattr(ResNetFeatures, "forward")
        fit(folder=folder)
    assert (tmp_path / "model" / first).exists()
    shutil.rmtree(folder)
    assert accuracy() > 0.95


def test_predict_reads_the_cache_for_the_same_scores_and_makes_none(
    fit, faircda, faces, tmp_path, monkeypatch
):
    def scores(home):
        where = ("--images", faces, "--home", home, "--out", tmp_path / "scores.csv")
        faircda("predict", tmp_path / "model", faces / "list_attr_celeba.txt", *where)
        return (tmp_path / "scores.csv").read_text()

    fit("--strength", 0)
    computed = scores(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    monkeypatch.delattr(ResNetFeatures, "forward")
    assert scores(tmp_path) == computed


def test_a_changed_image_is_not_served_from_the_cache_and_people_are_read(faces, tmp_path):
    folder = shutil.copytree(faces, tmp_path / "copy")
    settings = ExampleSettings(
        label="Smiling",
        sensitive=["Male"],
        images=folder,
        backbone=str(folder / "resnet"),
        image_size=SIDE,
        home=tmp_path,
    )
    before, _ = read_examples(folder / "list_attr_celeba.txt", settings)
    shutil.copy(folder / "img_align_celeba" / "000009.jpg", folder / "img_align_celeba" / "000000.jpg")
    after, _ = read_examples(folder / "list_attr_celeba.txt", settings)
    assert torch.equal(after.x[0], before.x[9])
    assert (before.split_key[::4] == before.split_key.reshape(-1, 4).T).all()
    assert len(set(before.split_key)) == N // 4


def test_fine_tuning_changes_the_backbone(fit, accuracy, faces, tmp_path):
    fit("--fine-tune", "--fine-tune-epochs", 12)
    assert accuracy() > 0.9
    tuned = load_classifier(tmp_path / "model").rule.networks[0].h[1]
    assert not torch.equal(
        next(tuned.parameters()), next(ResNetFeatures.pretrained(str(faces / "resnet")).parameters())
    )


def test_saliency_finds_each_corner_and_the_reports_show_it(fit, faircda, faces, tmp_path, browser):
    fit()
    classifier, settings = load_classifier(tmp_path / "model"), RowSettings(images=faces)
    table = read_rows(classifier, faces / "list_attr_celeba.txt", settings)
    sensitive, other = saliency(classifier, ImageFiles(table, settings, SIDE).pixels(range(16)))
    assert sensitive[:, 32:, 32:].mean() > 1.2 * sensitive[:, :32, :32].mean()
    assert other[:, :32, :32].mean() > 1.2 * other[:, 32:, 32:].mean()
    page = tmp_path / "audit.html"
    faircda("audit", tmp_path / "model", faces / "list_attr_celeba.txt", "--images", faces, "--out", page)
    browser.show(page.as_uri(), 390)
    assert (
        browser.execute_script("return [...document.images].map((one) => one.naturalWidth)") == [3 * SIDE] * 6
    )
    assert browser.text(".verdict").startswith("On this table, the Δ_EO of decisions is")
    assert browser.hidden_cells() == []
    browser.show((tmp_path / "model" / "report.html").as_uri(), 390)
    assert browser.text(".verdict").startswith("On validation rows, accuracy is")
    assert (browser.hidden_cells(), browser.get_log("browser")) == ([], [])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("<html>"), "is not a readable image"),
        (lambda path: path.write_bytes(path.read_bytes()[:-300]), "is not a readable image"),
        (lambda path: path.unlink(), "is no file in"),
    ],
)
def test_a_bad_image_is_named_with_its_line(fit, faces, tmp_path, spoil, message):
    folder = shutil.copytree(faces, tmp_path / "copy")
    spoil(folder / "img_align_celeba" / "000005.jpg")
    text = fit(folder=folder, code=2)
    assert 'line 8: "000005.jpg"' in text
    assert message in text


def test_a_format_1_model_still_predicts_what_it_did(faircda, tmp_path):
    model = Path(__file__).parent.parent / "fixtures" / "image-classifier-1"
    where = ("--images", model, "--home", tmp_path, "--out", tmp_path / "scores.csv")
    faircda("predict", model, model / "expected.csv", *where)
    expected, scores = pd.read_csv(model / "expected.csv"), pd.read_csv(tmp_path / "scores.csv")
    np.testing.assert_allclose(scores.score, expected.score, atol=2e-3)
    assert scores.decision.tolist() == expected.decision.tolist()


def test_a_folder_without_a_resnet_is_refused(fit, tmp_path):
    assert "no ResNet in that folder" in fit("--backbone", tmp_path, code=2)


def test_images_of_any_kind_come_out_upright_and_in_colour(tmp_path):
    pixels = np.zeros((32, 32), np.uint8)
    pixels[:16] = 200
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "a.png")
    Image.fromarray(pixels.astype(np.uint16) << 8).save(tmp_path / "b.png")
    (exif := Image.Exif())[0x0112] = 3
    Image.fromarray(pixels[::-1]).save(tmp_path / "c.png", exif=exif)
    table = table_of("", {"image": ["a.png", "b.png", "c.png"]})
    assert (ImageFiles(table, RowSettings(images=tmp_path), 32).pixels(range(3)).numpy() == pixels).all()
