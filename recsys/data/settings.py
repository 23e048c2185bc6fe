"""What to read and how. Importing this loads nothing heavy."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from recsys.io.settings import NO_COLUMN, EncodingName, TableSettings
from recsys.settings import Commas, Settings

MAX_GROUPS = 16


class PairSettings(TableSettings):
    user_column: str | None = Field(default=None, description="if its name is not a usual one")
    item_column: str | None = Field(default=None, description="if its name is not a usual one")


class ItemsTableSettings(TableSettings):
    encoding_option = "--items-encoding"
    query_hint = " For nested fields, filters and joins, use --items-query."


class ReadSettings(PairSettings):
    """How to read a log and its items, whether they are files or frames."""

    query_hint = " For nested fields, filters and joins, use --query."

    query: str | None = Field(
        default=None, description="DuckDB SQL that gives the log: SELECT … FROM interactions"
    )
    items_query: str | None = Field(
        default=None, description="DuckDB SQL that gives the items: SELECT … FROM items"
    )
    items_encoding: EncodingName = Field(
        default="utf-8", description="of the items file; --encoding is the log's"
    )

    timestamp_column: str | None = Field(default=None, description=f"in the log; {NO_COLUMN} to use none")
    event_column: str | None = Field(default=None, description=f"in the log; {NO_COLUMN} to use none")
    rating_column: str | None = Field(default=None, description=f"in the log; {NO_COLUMN} to use none")
    quantity_column: str | None = Field(default=None, description=f"in the log; {NO_COLUMN} to use none")
    items_id_column: str | None = Field(default=None, description="the id column of the items file")
    supplier_column: str | None = Field(default=None, description="in the items file")
    title_column: str | None = Field(default=None, description="in the items file")
    category_column: str | None = Field(default=None, description="in the items file")
    group_column: str | None = Field(default=None, description="in the items file")
    hidden_column: str | None = Field(default=None, description="in the items file")
    attribute: Annotated[list[str], Commas] = Field(
        default_factory=list,
        description="a column of the items file that requests can filter on",
    )
    ignore_column: Annotated[list[str], Commas] = Field(
        default_factory=list, description="a column, such as state, that does not change what a row means"
    )
    supplier_separator: str | None = Field(
        default=None,
        min_length=1,
        description=f"between an item's several suppliers; {NO_COLUMN} if it has one",
    )

    event: Annotated[list[str], Commas] = Field(
        default_factory=list,
        description="VALUE=MEANING, such as refund=unenroll; also enroll, click, dislike or ignore",
    )
    min_rating: float | None = Field(
        default=None, description="the lowest rating that is a positive; 4 on a five-point scale"
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="for dates such as 03/04/2026"
    )
    timezone: str = Field(default="UTC", description="of dates that name none, such as Europe/Berlin")

    group_by: Literal["items", "demand", "column"] | None = Field(
        default=None, description="what sets a supplier's group; unset, a group column, or else items"
    )
    tiers: Annotated[list[float], Commas] = Field(
        default=[0.05], description="the shares of suppliers at which groups end: 0.05,0.25 makes three"
    )

    @field_validator("event", mode="before")
    @classmethod
    def _table_of_events(cls, value: object) -> object:
        return [f"{name}={meaning}" for name, meaning in value.items()] if isinstance(value, dict) else value

    @field_validator("event")
    @classmethod
    def _known_meanings(cls, pairs: list[str]) -> list[str]:
        for pair in pairs:
            name, _, meaning = pair.rpartition("=")
            if not name or meaning.strip() not in ("enroll", "click", "dislike", "unenroll", "ignore"):
                raise ValueError("write VALUE=MEANING, with enroll, click, dislike, unenroll or ignore")
        return pairs

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError("no such time zone. Use a name such as Europe/Berlin") from None

    @field_validator("tiers")
    @classmethod
    def _rising_shares(cls, tiers: list[float]) -> list[float]:
        if not 0 < len(tiers) < MAX_GROUPS or any(low >= high for low, high in pairwise([0, *tiers, 1])):
            raise ValueError(f"give 1 to {MAX_GROUPS - 1} rising shares between 0 and 1, such as 0.05,0.25")
        return tiers


class _Paths(Settings):
    interactions: Path | None = Field(
        default=None,
        description="the log: a table with user_id and item_id, a folder or glob of them, or MovieLens",
    )
    items: Path | None = Field(default=None, description="what is on sale: a table with item_id and supplier")


class DataSettings(ReadSettings, _Paths):
    """The files, and how to read them."""

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not (self.interactions or self.query):
            raise ValueError("it needs --interactions, the log: a table with user_id and item_id")
        return self
