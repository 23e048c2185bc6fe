"""Which study to run, and on what. The command imports this, so it loads nothing heavy."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from recsys.settings import HomeSettings, Positional

Study = Literal["adult", "stages", "beutel", "celeba", "makeup", "movielens", "lightgcn"]


class StudySettings(HomeSettings):
    study: Annotated[Study, Positional] = Field(description="which study")
    source: Path = Field(
        description="for adult, stages and beutel, the folder of adult.data and adult.test; for celeba and "
        "makeup, CelebA's folder; for movielens, a MovieLens edition; for lightgcn, a log of interactions"
    )
    items: Path | None = Field(default=None, description="for movielens and lightgcn: item_id and supplier")
    seeds: int = Field(default=3, ge=1, le=100, description="how many seeds to average")
