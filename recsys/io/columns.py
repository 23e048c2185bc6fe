"""Finding a table's header, and the wanted columns in it, by their usual names."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache

from recsys.errors import InputError
from recsys.io.settings import NO_COLUMN

MAX_COLUMNS = 2_000
CHECKED = "\0"
"""Starts the key of a column that was read only to be checked."""


@lru_cache(maxsize=4 * MAX_COLUMNS)
def plain(name: str) -> str:
    """The same text for `UserID`, `user_id` and `User ID`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def quoted(values: Iterable[object], most: int = 12) -> str:
    """For a message: shortened, and with control characters escaped."""
    texts = (text[:40] + "…" * (len(text) > 40) for text in map(str, values))
    shown = [json.dumps(text, ensure_ascii=False) for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


@dataclass(frozen=True)
class Column:
    key: str
    """The column's name in the table that is read, and the name that is tried first."""
    option: str | None = None
    """The flag with which a user names it."""
    usual: tuple[str, ...] = ()
    """Other names, in ranks, with spaces between those of one rank. Matches in one rank are ambiguous."""
    named: str | None = None
    """The flag's value. It replaces every other name."""
    required: bool = True
    max_length: int | None = None
    shared: bool = False
    """Whether another key may read the same column."""

    @cached_property
    def ranks(self) -> list[list[str]]:
        if self.named:
            return [] if self.named == NO_COLUMN else [[plain(self.named)]]
        return [[plain(self.key)], *([plain(name) for name in rank.split()] for rank in self.usual)]

    def among(self, plain_names: Set[str]) -> bool:
        return any(name in plain_names for rank in self.ranks for name in rank)

    def places(self, header: Sequence[str]) -> list[int]:
        """Where the best-ranked of its names occur. Of `seller` and `seller_id`, only the first listed."""
        names = list(map(plain, header))
        found = next(filter(None, ([name for name in rank if name in names] for rank in self.ranks)), [])
        if len({re.sub("(id|name)$", "", name) for name in found}) == 1:
            found = found[:1]
        places = [place for place, name in enumerate(names) if name in found]
        return [place for place in places if header[place] == (self.named or self.key)] or places


def suffixed(nouns: str, *suffixes: str) -> str:
    return " ".join(noun + suffix for noun in nouns.split() for suffix in suffixes)


@dataclass(frozen=True)
class Selection:
    """The columns that a caller asks for."""

    wanted: Sequence[Column]
    others: bool = False
    check: Callable[[str], object] | None = None
    """Picks more columns by their headings."""
    hint: str = ""
    """Ends the message about a missing column."""
    elsewhere: Set[str] = frozenset()
    """The plain names of columns that the header may lack, because the file's folders give them."""

    def fit(self, header: Sequence[str]) -> int:
        """How many wanted columns a candidate header names."""
        names = set(map(plain, header))
        return sum(column.among(names) for column in self.wanted)

    def complete(self, header: Sequence[str]) -> bool:
        names = {*map(plain, header), *self.elsewhere}
        return self.fit(header) > 0 and all(one.among(names) for one in self.wanted if one.required)

    def rank(self, header: Sequence[str]) -> tuple[bool, int, int]:
        """Highest for the likeliest header among a file's first rows. A title fills few of a row's cells."""
        is_filled = sum(map(bool, header)) * 2 > len(header)
        return self.complete(header), self.fit(header), is_filled * len(header)

    def choose(self, header: Sequence[str], source: str) -> dict[str, int]:
        """Each key's place in the header, in the header's order."""
        check_columns(source, len(header))
        chosen: dict[str, int] = {}
        taken: set[int] = set()
        # Named columns come first, so that no other column takes one for its usual name.
        for column in sorted(self.wanted, key=lambda column: column.named is None):
            free = ["" if at in taken and not column.shared else name for at, name in enumerate(header)]
            places = column.places(free)
            if len(places) > 1:
                raise _ambiguous(column, [header[place] for place in places], source)
            if places:
                chosen[column.key] = places[0]
                taken.update([] if column.shared else places)
            elif (column.required or (column.named and column.ranks)) and not column.among(self.elsewhere):
                raise InputError(_missing(column, header, source) + self.hint)
        rest = [(name, at) for at, name in enumerate(header) if name and at not in taken]
        for name, at in rest:
            if self.check and self.check(name):
                key = CHECKED + plain(name)
                chosen[f"{key} {at}" if key in chosen else key] = at
        if self.others:
            for name, count in Counter([*chosen, *(name for name, _ in rest)]).items():
                if count > 1:
                    raise InputError(f'{source}: {count} columns are called "{name}". Rename all but one.')
            chosen.update(rest)
        return dict(sorted(chosen.items(), key=lambda entry: entry[1]))


def check_columns(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source}: too many columns, as the limit is {MAX_COLUMNS:,}. Export fewer.")


def _role(column: Column) -> str:
    return column.key.removesuffix("_id") if column.usual else quoted([column.key])


def _ambiguous(column: Column, names: list[str], source: str) -> InputError:
    remedy = f"Choose with {column.option}" if column.option and len(set(names)) > 1 else "Rename all but one"
    return InputError(f"{source}: each of {quoted(names)} could be the {_role(column)} column. {remedy}.")


def _missing(column: Column, header: Sequence[str], source: str) -> str:
    what = quoted([column.named]) if column.named else _role(column)
    remedy = f"Name it with {column.option}" if column.option else "Add it"
    if any(re.fullmatch(r"-?[\d.]+", name) for name in header):
        remedy += ", or use --columns if the file has no header"
    return f"{source}: no {what} column among {quoted(filter(None, header), 24)}. {remedy}."
