"""Settings of the store and of `faircda serve`."""

from typing import Annotated

from pydantic import Field, field_validator

from recsys.settings import HomeSettings, Secret

MB = 1 << 20


class StoreSettings(HomeSettings):
    redis_url: Annotated[str | None, Secret] = Field(
        default=None, repr=False, description="keep events in this Redis, not in a file in the home"
    )
    fresh_mb: float = Field(
        default=48, gt=0, le=400, description="each worker's memory for feedback that is not yet trained on"
    )

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("it must start with redis://, rediss:// or unix://")
        return url


class ServeSettings(StoreSettings):
    host: str = Field(default="127.0.0.1", description="any address but loopback needs FAIRCDA_API_KEY")
    port: int = Field(default=8000, ge=0, le=65535, description="0 picks a free one")
    workers: int = Field(default=1, ge=1, le=256, description="processes that answer requests")
    api_key: Annotated[str | None, Secret] = Field(default=None, repr=False, pattern=r"^[!-~]+$")
    admin_key: Annotated[str | None, Secret] = Field(default=None, repr=False, pattern=r"^[!-~]+$")
    ledger: bool = Field(default=True, description="run the ledger too, if this is the home of retrain")
    explore: float = Field(
        default=0.02, ge=0, le=1, description="the share of lists whose last place goes to a new item"
    )
    trial_impressions: int = Field(default=300, ge=1, description="how many such lists each new item gets")
    buffer_mb: float = Field(
        default=32, gt=0, description="each worker's memory for served lists while the store is down"
    )
    backlog_mb: float = Field(
        default=512, gt=0, description="the store's room for served lists while the ledger is down"
    )
