"""Columns whose names say that they can change what a row means, such as `order_status` or `is_active`.

Such a column is used, or stops the job if its values differ. Its name decides, because no list of bad values
is ever complete.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from recsys.arrays import Bools
from recsys.io.columns import plain
from recsys.io.tables import NULLS, Table

ON_SALE = "visible|active|enabled|published|available|listed|in ?stock|for ?sale"
OFF_SALE = (
    "hidden|hide|invisible|inactive|disabled|unpublished|unavailable|unlisted|draft|deleted|removed|archived|"
    "discontinued|retired|suspended|expired|out ?of ?stock|sold ?out"
)
"""Both as the name of a yes-or-no column and as the value of a status."""
YES, NO = ("1", "1.0", "true", "t", "yes", "y", "x"), ("0", "0.0", "false", "f", "no", "n")

_STATUS = (
    rf"status|visibility|availability|\bstate( code| id)?$|\b(is|was|time|date)?({ON_SALE}|{OFF_SALE})\b"
)
_STATUS += r"|^(is ?)?(live|public|private|show|approved|valid)$"
_UNDONE = r"\b(is|was|time|date)?(cancel|refund|revoke|void|withdraw|unenrol|fraud|chargeback)\w*"
_UNDONE += (
    r"|\b(is|was)?(returns?|returned|dropped|drop ?out|failed)\b|^(is ?)?(paid|success|confirmed|test|bot)$"
)
_ACTS = "event|action|activity|interaction|feedback|behaviou?r|engagement|reaction|operation"
_KIND = rf"({_ACTS}|transaction|order|record) ?(type|kind)( id)?$|({_ACTS}) ?(name|code|value)?$"
_KIND += r"|^(type|kind|verb|op|vote|(is ?)?(dis)?liked?|thumbs?( up| down)?|recommended|sentiment)$"
STATUS = re.compile(_STATUS)
RATING = re.compile(r"ratings?\b|\b(stars?|score)\b")
EVENT = re.compile("|".join([_STATUS, _UNDONE, _KIND]))
QUANTITY = re.compile(r"quantity|qty|\b(units|stock|inventory)\b")
AMOUNT = re.compile(r"\b(amount|total|price|revenue|value|count)\b")
_DETAIL = re.compile(r"\b(at|on|by|date|time|timestamp|year|from|until|reason)$|^(date|time)")


def words(heading: str) -> str:
    """`order status` for `OrderStatus` and for `ORDER_STATUS`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold()))


def named_like(patterns: Sequence[re.Pattern[str]], ignored: Sequence[str]) -> Callable[[str], bool]:
    """A test of a heading, for `read_table`'s `check`."""
    skip = set(map(plain, ignored))
    return lambda heading: plain(heading) not in skip and any(one.search(words(heading)) for one in patterns)


def differs(table: Table, name: str) -> bool:
    """In a column such as `cancelled_at`, all that matters is whether a cell is filled."""
    _, values = table.codes(name)
    if _DETAIL.search(words(table.heading(name))):
        return len({one in ("", "0", *NULLS) or one.startswith("0000-") for one in values}) > 1
    return len({"" if one in NULLS else one.casefold() for one in values}) > 1


def not_positive(table: Table, name: str, *, zero: bool) -> Bools:
    """The rows with a negative number, or with `zero` also a 0, whatever its currency or decimal mark."""
    codes, values = table.codes(name)
    pattern = re.compile(r"\W*[-−(]\W*[\d.,]*[1-9]|[\d.,]+-$" + r"|0[0.,]*$" * zero)
    return np.array([bool(pattern.match(one)) for one in values])[codes]
