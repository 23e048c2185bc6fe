"""The base of every group of settings. A field is a flag, a FAIRCDA_* variable and a faircda.toml key."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Device = Literal["auto", "cpu", "cuda"]

KEEP = 5
"""The releases that a home keeps by default."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class HomeSettings(Settings):
    home: Path = Field(default=Path("faircda-home"), description="the folder that holds all state")


class Positional:
    """`Annotated[T, Positional]`: the command line takes this field without a flag."""


class Secret:
    """`Annotated[T, Secret]`: no flag, because command lines are visible to other users of a host."""


class FileOnly:
    """`Annotated[T, FileOnly]`: a table of faircda.toml, which no flag or variable can hold."""


def _split(value: object) -> object:
    parts = value if isinstance(value, list) else [value]
    return [
        one
        for part in parts
        for one in (map(str.strip, part.split(",")) if isinstance(part, str) else [part])
    ]


Commas = BeforeValidator(_split)
"""`Annotated[list[T], Commas]`: `--flag a,b` is the same as `--flag a --flag b`."""
