import os

from pydantic import Field

from recsys.data.settings import DataSettings
from recsys.models.settings import TrainingSettings
from recsys.release.budget import Budget
from recsys.settings import KEEP
from service.settings import StoreSettings


class Options(Budget, TrainingSettings, DataSettings, StoreSettings):
    """Train the baseline and the fair arm, check them, and publish a release."""

    baseline_only: bool = Field(default=False, description="train no fair arm; needs no items file")
    force: bool = Field(default=False, description="publish a release that fails the gate")
    keep: int = Field(default=KEEP, ge=2, description="how many releases to keep")


def run(options: Options) -> None:
    from jobs.retrain import retrain

    # Huge pages for torch's large tensors, which the kernel would otherwise map page by page at every step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # torchrun sets it.
        # LightGCN too, or the other ranks would load PyG while rank 0 waits for their first step.
        from recsys import distributed
        from recsys.models import lightgcn  # noqa: F401

        distributed.run(lambda: retrain(options))
    else:
        retrain(options)
