"""Settings of `faircda demo` and `faircda simulate`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from recsys.settings import Secret, Settings
from service.settings import ServeSettings


class DemoSettings(ServeSettings):
    home: Path = Field(default=Path("faircda-demo"), description="a new folder, or an earlier demo's")
    rate: float = Field(default=40, ge=0, description="simulated visits a second; 0 for none")


class TrafficSettings(Settings):
    url: str = Field(default="http://127.0.0.1:8000", pattern=r"^https?://", description="the service's")
    api_key: Annotated[str | None, Secret] = Field(default=None, repr=False, pattern=r"^[!-~]+$")
    visits: int = Field(default=2_000, ge=1, description="the number of lists to ask for")
    rate: float = Field(default=500, gt=0, description="visits a second, at most")
    seed: int = Field(default=0, ge=0, description="the same seed brings the same learners")
    allow_real: bool = Field(default=False, description="go on even if the release was trained on real data")
