"""What a list is asked for. The service, `export` and `Recommender` all validate with these models."""

import difflib
import reprlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from numbers import Integral
from typing import Annotated, Any, Self, TypeVar

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictFloat,
    StrictStr,
    Tag,
    ValidationError,
    model_validator,
)

from recsys.errors import InputError

M = TypeVar("M", bound=BaseModel)

MAX_K = 500
MAX_OFFSET = 1000
MAX_EXCLUDE = MAX_CANDIDATES = 1000
MAX_CONTEXT = MAX_PINS = MAX_CATEGORIES = 100
MAX_CONDITIONS, MAX_VALUES = 20, 1000
MAX_TEXT = 1000


def id_texts(value: object) -> list[Any]:
    """One value or several. A whole number has one spelling; 7.0 and true have several, and are refused."""
    if type(value) is list and set(map(type, value)) <= {str}:
        return value
    values = (
        value if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
    )
    return [one if type(one) in (str, bool) or not isinstance(one, Integral) else str(one) for one in values]


def _decoded(value: object) -> object:
    """A URL or a command line gives a filter as JSON text."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        raise ValueError('write it as JSON, such as {"language": "de", "price": {"max": 20}}') from None


def seconds(moment: datetime) -> float:
    """Unix seconds. A moment without a zone is in UTC."""
    return max((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), 0)


class Range(BaseModel):
    """Numbers from `min` to `max`, both included."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min: StrictFloat | None = None
    max: StrictFloat | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        return self


def _value_type(value: object) -> str | None:
    kinds = ((bool, "flag"), (str, "text"), (int | float, "number"))
    return next((name for kind, name in kinds if isinstance(value, kind)), None)


def _condition_type(value: object) -> str:
    return "range" if isinstance(value, dict | Range) else "any" if isinstance(value, list | tuple) else "is"


Value = Annotated[
    Annotated[StrictBool, Tag("flag")]
    | Annotated[StrictStr, Field(max_length=MAX_TEXT), Tag("text")]
    | Annotated[StrictFloat, Field(allow_inf_nan=False), Tag("number")],
    Discriminator(
        _value_type,
        custom_error_type="value_type",
        custom_error_message="Input should be text, a number, true or false",
    ),
]
Condition = Annotated[
    Annotated[Value, Tag("is")]
    | Annotated[list[Value], Field(max_length=MAX_VALUES), Tag("any")]
    | Annotated[Range, Tag("range")],
    Discriminator(_condition_type),
]
Filter = Annotated[dict[str, Condition], Field(max_length=MAX_CONDITIONS), BeforeValidator(_decoded)]
ItemIds = Annotated[list[str], BeforeValidator(id_texts)]
Categories = Annotated[
    list[Annotated[str, Field(max_length=MAX_TEXT)]],
    Field(max_length=MAX_CATEGORIES),
    BeforeValidator(id_texts),
]
Moment = Annotated[
    datetime | None,
    Field(
        strict=False,
        json_schema_extra={
            "anyOf": [{"type": "string", "format": "date-time"}, {"type": ["number", "null"]}]
        },
    ),
]


class SimilarRequest(BaseModel):
    """The fields that every kind of list has."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    k: int = Field(default=10, ge=1, le=MAX_K, description="The number of items wanted.")
    exclude: ItemIds = Field(
        default_factory=list,
        max_length=MAX_EXCLUDE,
        description="Items to leave out. In a URL, repeat the parameter or put commas between ids.",
    )
    category: Categories = Field(
        default_factory=list, description="Only items in any of these categories. Case does not matter."
    )
    filter: Filter = Field(
        default_factory=dict,
        description="Only items whose attributes match: for each, a value, a list of values, or min and max.",
    )
    max_per_supplier: int | None = Field(
        default=None, ge=1, description="At most so many items of one supplier."
    )

    @cached_property
    def selection(self) -> bytes:
        """The same for requests whose `category` and `filter` are, and empty if there is neither."""
        if not (self.filter or any(self.category)):
            return b""
        return orjson.dumps([self.category, self.filter], default=vars)


class ListRequest(SimilarRequest):
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="Skip so many places, for a later page.")
    at: Moment = Field(
        default=None, description="The moment that the list is for, written as a timestamp is. Default: now."
    )
    candidates: Annotated[ItemIds, Field(max_length=MAX_CANDIDATES)] | None = Field(
        default=None, description="Rank only these items."
    )
    context: ItemIds = Field(
        default_factory=list,
        max_length=MAX_CONTEXT,
        description="Items to treat as the user's newest, for this list only. They are left out of it.",
    )
    pin: ItemIds = Field(
        default_factory=list,
        max_length=MAX_PINS,
        description="Items that go first, in this order. They count in no fairness figure.",
    )
    explain: bool = Field(default=False, description="Give each item `because`.")

    @cached_property
    def plain(self) -> bool:
        """Whether the list is simply the user's k best items."""
        return not (self.exclude or self.selection or self.max_per_supplier or self.for_one_user)

    @cached_property
    def for_one_user(self) -> bool:
        """Whether it has a field that lists in blocks do not take."""
        return bool(self.offset or self.context or self.pin or self.explain or self.candidates is not None)

    @cached_property
    def needs_every_score(self) -> bool:
        """Whether the list ranks the whole catalogue for the user as they are now."""
        return not (self.selection or self.context or self.at or self.candidates is not None)

    @cached_property
    def moment(self) -> float | None:
        return None if self.at is None else seconds(self.at)

    def at_moment(self, moment: float) -> Self:
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(None, **fields | {"at": datetime.fromtimestamp(moment, UTC)})


def validated(model: type[M], fields: Mapping[str, object]) -> M:
    """A model from keywords or options. An error names the first that is wrong."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place, reason = (
            ".".join(map(str, first["loc"])),
            first["msg"].removeprefix("Value error, ").rstrip("."),
        )
        if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
            close = difflib.get_close_matches(place, list(model.model_fields), n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(model.model_fields)}."
            raise InputError(f"{place}: no such option. {remedy}") from None
        value = f"{place} is {reprlib.repr(first['input'])}: " if place else ""
        raise InputError(f"{value}{reason[0].lower()}{reason[1:]}.") from None
