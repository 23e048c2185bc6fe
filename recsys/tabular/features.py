"""What each column of a table holds, and its cells as numbers for the encoder."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from recsys.arrays import Floats
from recsys.classify.labels import same_value
from recsys.errors import InputError
from recsys.io.numbers import missing, numbers, numeric_share
from recsys.io.parts import flags
from recsys.io.tables import Table
from recsys.io.times import times

MAX_CATEGORIES = 100
"""A column with more values than this holds ids, and each value gets an embedding."""
MAX_IDS = 50_000
_MIN_REPEATS = 3
_FEW_VALUES = 20
_NEARLY_ALL = 0.95
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|guid|zip|zipcode|postcode)$|[a-z]I[dD]$|^(index|Unnamed: 0)$")
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})($|[ T]\d\d?:)"
)
_FORMATTED_NUMBER = r"^[-(]?[$€£¥]? ?\d[\d, ]*(\.\d+|[\d.]*,\d+)? ?[-)%€]?$"

Kind = Literal["number", "date", "category", "id"]


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    values: list[str] = field(default_factory=list)
    """Of a category or an id: those that were seen often enough to learn from."""
    centre: float = 0.0
    scale: float = 1.0
    """Numbers are centred and scaled first, so that single precision keeps their differences."""

    def read(self, table: Table, date_order: str | None = None) -> Floats:
        """NaN for a missing number, and for a value that is not among `values`."""
        if self.kind in ("number", "date"):
            values = _numbers(table, self.name, self.kind, date_order)
            return np.clip((values - self.centre) / self.scale, -1e12, 1e12)
        codes, found = table.codes(self.name)
        place = {value: index for index, value in enumerate(self.values)}
        return np.array([place.get(_spelling(one, self.kind), np.nan) for one in found], float)[codes]


def _spelling(text: str, kind: Kind) -> str:
    return text if kind == "id" else same_value(text)


def infer(
    table: Table, name: str, categorical: Collection[str] = (), date_order: str | None = None
) -> Feature | None:
    """None for a column with nothing to learn from: one value throughout, or none that repeats."""
    codes, found = table.codes(name)
    if len(found) < 2:
        return None
    is_code = name in categorical or (_ID_NAME.search(name) and len(found) > _FEW_VALUES)
    kind = None if is_code else _numeric_kind(table, name, len(found))
    if not (kind or is_code) and len(table) > _FEW_VALUES and (codes == codes[0]).sum() <= len(table.parts):
        # A units row under the header ("years") must be refused, not turn the numbers into categories.
        kind = _numeric_kind(table.where(codes != codes[0]), name, len(found) - 1)
    if kind:
        try:
            values = _numbers(table, name, kind, date_order)
        except InputError as error:
            raise InputError(f"{error} For a column of codes, use --categorical.") from None
        low, centre, high = np.nanquantile(values, [0.05, 0.5, 0.95])
        return Feature(name, kind, centre=float(centre), scale=float(high - low or np.nanstd(values) or 1))
    kind = "category" if len(found) <= MAX_CATEGORIES else "id"
    counts: Counter[str] = Counter()
    for value, count in zip(found, np.bincount(codes).tolist(), strict=True):
        counts[_spelling(value, kind)] += count
    repeated = sorted(value for value, count in counts.most_common(MAX_IDS) if count >= _MIN_REPEATS)
    return Feature(name, kind, repeated) if repeated else None


def _numeric_kind(table: Table, name: str, n_values: int) -> Kind | None:
    """A column of many numbers stays numeric despite a stray word or currency sign, so that cell is refused.

    A column of few values, such as 0, 1, 2 and "3+", is a category.
    """
    share = numeric_share(table, name)
    if share == 1 or (share >= _NEARLY_ALL and n_values > _FEW_VALUES):
        return "number"
    text = table.text(name).unique()
    text = text.filter(~missing(text))
    if (
        len(text) > _FEW_VALUES
        and flags(pc.match_substring_regex(text, _FORMATTED_NUMBER)).mean() >= _NEARLY_ALL
    ):
        return "number"
    return (
        "date" if len(text) and flags(pc.match_substring_regex(text, _DATE)).mean() >= _NEARLY_ALL else None
    )


def _numbers(table: Table, name: str, kind: Kind, date_order: str | None) -> Floats:
    return numbers(table, name) if kind == "number" else times(table, name, date_order, "UTC")
