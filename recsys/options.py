"""The options of one training run: `Recommender`'s keywords, and `faircda retrain`'s flags but for paths.

This module loads no NumPy, so that `--help` is quick.
"""

from typing import TYPE_CHECKING

from pydantic import Field

from recsys.data.settings import ReadSettings
from recsys.errors import InputError
from recsys.models.settings import TrainingSettings
from recsys.release.variants import ArmSettings
from recsys.settings import KEEP

if TYPE_CHECKING:
    from recsys.data.catalogue import Catalogue


class RunOptions(ArmSettings, TrainingSettings, ReadSettings):
    force: bool = Field(default=False, description="publish a release that fails the gate")
    keep: int = Field(default=KEEP, ge=2, description="how many releases to keep")

    def require_items(self, given: bool) -> None:
        if not (given or self.items_query or self.baseline_only):
            raise InputError(
                "Training needs to know each item's supplier. Pass --items, a table with item_id and "
                "supplier, or --baseline-only to train without a fair arm."
            )

    def require_groups(self, catalogue: "Catalogue", source: object) -> None:
        if not self.baseline_only and len(set(catalogue.group[catalogue.group >= 0].tolist())) < 2:
            raise InputError(
                f"{source}: the suppliers make fewer than two groups, and fairness needs two. "
                "Check the supplier column, or pass --baseline-only."
            )
