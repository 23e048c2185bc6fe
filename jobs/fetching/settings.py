"""Settings of `faircda fetch`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from recsys.settings import Positional, Settings

Linked = Literal["ml-latest-small", "ml-20m", "ml-25m", "ml-32m", "ml-latest"]
_Prefixed = BeforeValidator(lambda name: "ml-" + str(name).lower().removeprefix("ml-"))


class FetchSettings(Settings):
    collection: Annotated[Literal["movielens"], Positional] = Field(description="the word movielens")
    edition: Annotated[Literal["ml-100k", "ml-1m", "ml-10m", Linked], _Prefixed, Positional] = Field(
        description="such as ml-100k, ml-1m or ml-latest-small"
    )
    into: Path = Field(default=Path(), description="the folder for the zip and the producers file")
    contact: str | None = Field(
        default=None,
        pattern=r"^[ -~]+$",
        description="your email or URL, which Wikidata asks of every program",
    )
    links_from: Annotated[Linked, _Prefixed] = Field(
        default="ml-latest-small", description="the edition whose IMDb ids serve one that has none"
    )
    grouplens_url: str = Field(
        default="https://files.grouplens.org/datasets/movielens", description="or a mirror"
    )
    wikidata_url: str = Field(default="https://query.wikidata.org/sparql", description="or a mirror")
