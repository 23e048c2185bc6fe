from typing import Annotated, Self

from pydantic import Field, model_validator

from recsys.settings import Positional
from service.settings import StoreSettings


class Options(StoreSettings):
    """Make an earlier release live. It stays live, whatever `retrain` publishes, until the hold is lifted."""

    release: Annotated[str | None, Positional] = Field(
        default=None, description="by default, the one that was live before"
    )
    lift: bool = Field(default=False, description="end the hold, so that the next retrain goes live")
    force: bool = Field(default=False, description="go back to a release that lacks an arm that users have")

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if self.lift and self.release:
            raise ValueError("give a release or --lift, not both")
        return self


def run(options: Options) -> None:
    from recsys.errors import InputError
    from recsys.progress import log
    from recsys.release.gate import missing_arms
    from recsys.release.model import Release
    from recsys.release.registry import Registry
    from service import serving_state
    from service.experiment.freezing import follow

    registry = Registry(options.home)
    if options.lift:
        print(f"The hold is lifted. Release {registry.lift().release} stays live until the next retrain.")
        return
    plan = serving_state.read_plan_or_copy(options)
    freeze = follow(options.home, plan)

    def check(release: Release) -> None:
        for refusal in () if options.force else missing_arms(release, plan.needed_arms):
            raise InputError(f"Release {release.id}: {refusal.reason}. {refusal.remedy}, or pass --force.")
        if freeze and (differences := freeze.differences(release)):
            log.warning(
                "Release %s departs from the experiment %r while it is live: %s.",
                release.id,
                freeze.experiment,
                "; ".join(differences),
            )

    pointer = registry.rollback(options.release, check)
    serving_state.announce_release(options)
    print(f"Release {pointer.release} is live, and held until `faircda rollback --lift`.")
