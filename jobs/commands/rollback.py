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
    force: bool = Field(
        default=False, description="go back to a release without the fair arm that users have"
    )

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if self.lift and self.release:
            raise ValueError("give a release or --lift, not both")
        return self


def run(options: Options) -> None:
    from recsys.errors import InputError
    from recsys.release.model import FAIR, Release
    from recsys.release.registry import Registry
    from service import serving_state

    def check(release: Release) -> None:
        if (
            FAIR not in release.arms
            and not options.force
            and serving_state.read_serving_state(options).fair_arm_served
        ):
            raise InputError(
                f"Release {release.id} has no fair arm, and users are assigned to one. Run "
                "`faircda experiment stop --rollout baseline` first, or pass --force."
            )

    registry = Registry(options.home)
    if options.lift:
        print(f"The hold is lifted. Release {registry.lift().release} stays live until the next retrain.")
        return
    pointer = registry.rollback(options.release, check)
    serving_state.announce_release(options)
    print(f"Release {pointer.release} is live, and held until `faircda rollback --lift`.")
