"""A random tenth of the items lose their events. The items that each user lost are sought among those."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.metrics.ranking import TOP, evaluated_users, recall_and_ndcg
from recsys.models.cold_start import ColdStartConfig
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.pipeline import run_pipeline
from recsys.release.model import BASELINE, Release
from recsys.retrieval.topk import top_k

NEW_SHARE = 0.1


def new_item_recalls(split: Path) -> dict[str, float]:
    """Recall@10 with default settings, and with the means by supplier and category on the same backbone."""
    dataset = read_dataset(DataSettings(interactions=split / "train.csv.gz", items=split / "items.csv"))
    new = np.random.default_rng(0).random(len(dataset.catalogue)) < NEW_SHARE
    kept = dataset.edges.where(~new[dataset.edges.item])
    lost = dataset.edges.where(new[dataset.edges.item] & kept.has_positives[dataset.edges.user])
    dataset, users = replace(dataset, edges=kept, mixed=None), evaluated_users(lost)

    def recall(release: Release) -> float:
        arm = release.arms[BASELINE]
        lists, _ = top_k(
            release.user_vectors, arm.items, TOP, exclude=kept, user_index=users, bias=arm.bias, allowed=new
        )
        return float(recall_and_ndcg(lists, users, lost)[0].mean())

    ours = run_pipeline(dataset, TrainingSettings(), {}).release
    # A cold night reuses the live release's settings, and the same seed gives the same backbone.
    settings = ours.manifest.settings.model_copy(
        update={"cold_start": ColdStartConfig(method="means").model_dump()}
    )
    live = replace(ours, manifest=ours.manifest.model_copy(update={"settings": settings}))
    config = BackboneConfig.from_stored(settings.backbone)
    means = run_pipeline(dataset, TrainingSettings(cold=True), {}, config, live).release
    return {"items": int(new.sum()), "ours": recall(ours), "means": recall(means)}
