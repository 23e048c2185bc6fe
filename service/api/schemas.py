"""What callers send and get. These models validate every request and fill /docs."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StringConstraints,
    Tag,
)

from recsys.data.ids import MAX_ID_LENGTH

MAX_K = 500
MAX_EXCLUDE = 1000
MAX_TEXT = 1000
MAX_BATCH = 5000
MAX_BODY = 2 << 20


def _digits(value: object) -> object:
    """A whole number has one spelling. 7.0 and true have several, and are refused."""
    return str(value) if type(value) is int else value


_TextId = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[_TextId, BeforeValidator(_digits, json_schema_input_type=_TextId | int)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT, strip_whitespace=True)]


class ListQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    k: int = Field(default=10, ge=1, le=MAX_K, description="The number of items wanted.")
    exclude: list[str] = Field(
        default=[],
        max_length=MAX_EXCLUDE,
        description="Items to leave out. Repeat the parameter, or put commas between ids.",
    )
    category: str = Field(default="", max_length=MAX_TEXT, description="Only items of this category.")


class RecommendQuery(ListQuery):
    track: bool = Field(default=True, description="If false, the list is not logged and explores nothing.")


class Described(BaseModel):
    item_id: str
    supplier: str | None
    group: str = Field(description="The supplier's group, or `unknown` without a supplier.")
    title: str | None


class ListedItem(Described):
    score: float


class Recommendations(BaseModel):
    request_id: str = Field(description="Send it with a click on one of these items.")
    user_id: str
    arm: Literal["baseline", "fair_cda"]
    experiment: str | None = Field(description="Null for a user who is in none.")
    release: str
    source: Literal["model", "fold_in", "popular"]
    items: list[ListedItem]


class SimilarItems(BaseModel):
    release: str
    items: list[ListedItem]


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: Id
    item_id: Id
    type: Literal["click", "enroll", "purchase", "unenroll", "impression"] = Field(
        description="`purchase` is another word for `enroll`."
    )
    request_id: Id | None = Field(default=None, description="Of the list that showed the item.")
    event_id: Id | None = Field(default=None, description="Makes a retry safe: a user's repeats count once.")
    timestamp: datetime | None = Field(
        default=None,
        description="ISO 8601 (UTC if it has no zone), or Unix seconds or milliseconds. Default: now.",
        json_schema_extra={
            "anyOf": [{"type": "string", "format": "date-time"}, {"type": ["number", "null"]}]
        },
    )


HARMLESS_EVENT = {"user_id": "example-user", "item_id": "example-item", "type": "impression"}
"""An impression that names no list is neither counted nor trained on."""


def _one_or_many(body: Any) -> str:
    return "events" if isinstance(body, list) else "event"


FeedbackBody = Annotated[
    Annotated[Feedback, Tag("event")] | Annotated[list[Feedback], Field(max_length=MAX_BATCH), Tag("events")],
    Discriminator(_one_or_many),
]


class Accepted(BaseModel):
    accepted: int = Field(description="The number of events stored.")
    forgotten: int = Field(default=0, description="If any: forgotten users' events, which are dropped.")


class ItemEdit(BaseModel):
    """An absent or null field stays as it is. Empty text clears it.

    For example: `{"supplier": "Small School", "title": "Bookbinding"}`, or `{"hidden": true}`.
    """

    model_config = ConfigDict(extra="forbid")

    supplier: Text | None = None
    title: Text | None = None
    category: Text | None = None
    hidden: StrictBool | None = None


HARMLESS_EDIT: dict[str, Any] = {}


class Item(Described):
    category: str | None
    hidden: bool


class Forgotten(BaseModel):
    forgotten: Literal[True] = True


class Alive(BaseModel):
    status: Literal["alive"] = "alive"


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    release: str
    store: Literal["up", "down"] = Field(
        description="`up` if it takes reads and writes. Lists are served either way."
    )


class Failure(BaseModel):
    error: str = Field(description="The status in words, such as `not_found`.")
    detail: str = Field(description="What is wrong, and what to do.")
