"""The options of `faircda retrain`. This module loads no NumPy, so that `--help` is quick."""

from pydantic import Field

from recsys.data.settings import DataSettings
from recsys.models.settings import TrainingSettings
from recsys.release.budget import Budget
from recsys.settings import KEEP
from service.settings import StoreSettings


class RetrainOptions(Budget, TrainingSettings, DataSettings, StoreSettings):
    """Train the baseline and the fair arm, check them, and publish a release."""

    baseline_only: bool = Field(default=False, description="train no fair arm; needs no items file")
    force: bool = Field(default=False, description="publish a release that fails the gate")
    keep: int = Field(default=KEEP, ge=2, description="how many releases to keep")

    def budgets(self) -> dict[str, Budget]:
        """For each arm but the baseline."""
        if self.baseline_only:
            return {}
        return {"fair_cda": Budget(**self.model_dump(include=set(Budget.model_fields)))}
