import json

from recsys.models.settings import BackboneConfig

FORMAT_1 = """{
  "network": {"width": 64, "layers": 3, "deep_weight": 10.0, "steps": 129, "rate": 0.1, "weight_decay": 0.6,
    "hidden": 0.3, "temperature": 0.07, "unit_users": false, "unit_items": true, "popularity": 0.1,
    "start_scale": 0.1},
  "filter": {"rank": 512, "damping": [0.1, 0.4], "ridge": 3.0, "shift": 0.7, "popularity": -0.1},
  "recency": {"half_life": 0.15, "trend": 0.5, "trend_half_life": 0.025, "forgetting": 2.0},
  "network_share": 0.35, "width": 192
}"""


def test_stored_settings_keep_their_keys_and_values():
    config = BackboneConfig.from_stored(json.loads(FORMAT_1))
    assert (config.lightgcn.layers, config.lightgcn_share, config.filter.damping) == (3, 0.35, (0.1, 0.4))
    assert config.encoder.shares == (0, 0)
    assert [config.predates_encoder(one) for one in (json.loads(FORMAT_1), config.stored())] == [True, False]
    assert json.loads(json.dumps(config.stored())).items() >= json.loads(FORMAT_1).items()


def test_every_setting_is_stored():
    def count(settings):
        return sum(count(value) if isinstance(value, dict) else 1 for value in settings.values())

    assert count(BackboneConfig().stored()) == count(BackboneConfig().model_dump())
