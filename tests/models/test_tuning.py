import numpy as np

from recsys.data.split import split
from recsys.models import tuning, validation
from recsys.models.backbone import train_backbone
from recsys.models.settings import BackboneConfig, RecencyConfig, TrainingSettings
from recsys.models.tuning import RANKS, Search, from_shape, tune
from tests.models.logs import dataset_from, edges_from, recall, tastes

SETTINGS = TrainingSettings()


def test_a_climb_stops_where_validation_stops_improving():
    heights, tried = {16: 9, 32: 1, 64: 5, 128: 4, 256: 3, 512: 2}, set()

    def score(config):
        tried.add(config.filter.rank)
        return np.full(3, heights[config.filter.rank])

    search = Search(score, BackboneConfig())
    search.climb({"filter.rank": RANKS})
    assert search.best == BackboneConfig().updated({"filter.rank": 64})
    assert 16 not in tried


def test_a_gain_too_small_to_trust_is_not_taken():
    scores = {256: np.array([0.5, 0.5]), 384: np.array([0.1, 1.0]), 512: np.array([0.51, 0.51])}
    search = Search(lambda config: scores[config.width], BackboneConfig())
    assert not search.attempt({"width": 384})
    assert not search.attempt({"width": 512}, gain=0.05)
    assert search.attempt({"width": 512})


def test_a_log_too_small_to_search_takes_its_shapes_config():
    train, held_out = split(dataset_from(tastes(40)), 0)
    assert tune(train, held_out, SETTINGS) == from_shape(train)


def test_a_huge_catalogue_is_searched_only_when_asked(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(tuning, "MAX_SEARCHED_ITEMS", 100)
    monkeypatch.setattr(tuning, "_tune_linear", lambda *_: BackboneConfig(width=7))
    train, held_out = split(dataset_from(tastes(400)), 0)
    assert tune(train, held_out, SETTINGS) == from_shape(train)
    assert "--tune" in caplog.text
    assert tune(train, held_out, TrainingSettings(tune=True)).width == 7


def test_the_search_finds_a_planted_trend_and_beats_its_start():
    rng = np.random.default_rng(0)
    # Each item is in fashion for a short while.
    time = np.arange(360) + rng.normal(0, 60, (420, 360))
    train, held_out = split(dataset_from(tastes(420, 360) * (rng.random((420, 360)) < 0.6), time), 0)
    config = tune(train, held_out, SETTINGS)
    found, start = (train_backbone(train, one, SETTINGS).embeddings for one in (config, from_shape(train)))
    assert config.recency != RecencyConfig()
    assert recall(found, train, held_out) > 2 * recall(start, train, held_out)


def test_a_large_catalogue_is_searched_on_its_best_sellers_only_if_validation_lies_among_them(monkeypatch):
    monkeypatch.setattr(validation, "SEARCHED_ITEMS", 2)
    train = edges_from([[1, 1, 0, 1], [0, 1, 1, 1]])
    kept = validation.best_sellers(train, edges_from([[0, 1, 1, 1]]))
    assert kept.tolist() == [False, True, False, True]
    assert validation.only_items(train, kept).item.tolist() == [0, 1, 0, 1]
    assert validation.best_sellers(train, edges_from([[1, 0, 1, 1]])) is None


def test_the_best_sellers_grow_to_cover_validation_up_to_a_quarter_of_the_catalogue(monkeypatch):
    monkeypatch.setattr(validation, "SEARCHED_ITEMS", 2)
    train, wanted = edges_from(np.tri(16)), np.eye(16)
    kept = validation.best_sellers(train, edges_from(wanted[[0, 3, 15]]))
    assert np.flatnonzero(kept).tolist() == [0, 1, 2, 3]
    assert validation.best_sellers(train, edges_from(wanted[[0, 4, 15]])) is None
