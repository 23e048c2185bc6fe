"""What callers send and get. These models validate every request and fill /docs."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StringConstraints,
    Tag,
    model_validator,
)

from recsys.data.catalogue import MAX_ATTRIBUTES
from recsys.data.ids import MAX_ID_LENGTH
from recsys.retrieval.request import MAX_K, MAX_TEXT, ListRequest, Moment, Value
from service.records import MAX_VALUE

MAX_LABEL = 64
MAX_BATCH = 5000
MAX_BODY = 2 << 20


def _digits(value: object) -> object:
    """A whole number has one spelling. 7.0 and true have several, and are refused."""
    return str(value) if type(value) is int else value


_TextId = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[_TextId, BeforeValidator(_digits, json_schema_input_type=_TextId | int)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT, strip_whitespace=True)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL, pattern=r"^[^\p{C}]+$")]
Attributes = dict[Label, Value | Annotated[list[Value], Field(max_length=100)] | None]


class RecommendQuery(ListRequest):
    track: bool = Field(default=True, description="If false, the list is not logged and explores nothing.")
    visitor: Id | None = Field(
        default=None, description="The id that is bucketed and counted, so that logging in changes no arm."
    )
    shelf: Label | None = Field(default=None, description="Where the list is shown. Results split by it.")


class RecommendBody(RecommendQuery):
    model_config = ConfigDict(strict=True)

    incumbent: list[Id] | None = Field(
        default=None,
        max_length=MAX_K,
        description="The site's own list. In the arm `incumbent` it is returned as it is, and logged.",
    )


HARMLESS_LIST = {"k": 5, "max_per_supplier": 2, "explain": True, "track": False}


class Described(BaseModel):
    item_id: str
    supplier: str | None
    group: str = Field(description="The supplier's group, or `unknown` without a supplier.")
    title: str | None


class ListedItem(Described):
    score: float | None = Field(description="Null only in the site's own list.")
    because: list[str] | Literal["popular", "new", "pinned", "incumbent"] | None = Field(
        default=None, description="With `explain`: the user's items that raised this one most, or a word."
    )


class Recommendations(BaseModel):
    request_id: str = Field(description="Send it with a click on one of these items.")
    user_id: str
    arm: str = Field(description="`baseline`, `fair_cda`, a variant's name, or `incumbent`.")
    experiment: str | None = Field(description="Null for a user who is in none.")
    release: str
    source: Literal["model", "fold_in", "popular", "incumbent"]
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
    timestamp: Moment = Field(
        default=None,
        description="ISO 8601 (UTC if it has no zone), or Unix seconds or milliseconds. Default: now.",
    )
    value: float | None = Field(
        default=None, ge=0, le=MAX_VALUE, strict=True, description="The revenue of an enrolment."
    )
    visitor: Id | None = Field(default=None, description="As in the request for the list.")

    @model_validator(mode="after")
    def _only_an_enrolment_has_a_value(self) -> Self:
        if self.value is not None and self.type not in ("enroll", "purchase"):
            raise ValueError(f"only an enrolment has a `value`, and this is a {self.type}. Leave it out")
        return self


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
    attributes: Annotated[Attributes, Field(max_length=MAX_ATTRIBUTES)] | None = Field(
        default=None, description="Values for filters. Null removes one, and those not named stay."
    )


HARMLESS_EDIT: dict[str, Any] = {}


class Item(Described):
    category: str | None
    hidden: bool
    attributes: Attributes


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
