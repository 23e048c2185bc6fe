"""Reading a table's labels and groups."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Bools, Ints
from recsys.errors import InputError
from recsys.io.columns import quoted
from recsys.io.numbers import missing
from recsys.io.tables import Table
from recsys.progress import log

_USUAL_POSITIVES = ("1", "true", "yes", "y", "t")
_NAMES_OF_GROUPS = ("na", "none")
"""Missing in a column of numbers, but here they can be North America, or no religion."""


@dataclass(frozen=True)
class Target:
    """Where a table keeps its labels and groups. A saved model remembers this."""

    label: str
    positive: str
    sensitive: Sequence[str]


def same_value(text: str) -> str:
    """One spelling for `Yes` and `yes`, for `1` and `1.0`, and for `>50K` and `>50K.`."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", text).removesuffix(".") or text


def read_labels(table: Table, target: Target) -> tuple[Bools, Bools]:
    """Whether each row is positive, and whether it has a label at all."""
    codes, names = _values(table, target.label)
    positive = [same_value(name) == same_value(target.positive) for name in names]
    return np.array([*positive, False])[codes], codes >= 0


def read_groups(table: Table, columns: Sequence[str]) -> tuple[Ints, list[str]]:
    """Each row's group, or -1, and the groups' names. Several columns make one group of each combination."""
    each, names = zip(*(_values(table, column) for column in columns), strict=True)
    codes = np.stack(each)
    known = (codes >= 0).all(axis=0)
    shape = [max(len(one), 1) for one in names]
    present, place = np.unique(np.ravel_multi_index(tuple(codes[:, known]), shape), return_inverse=True)
    group = np.full(len(table), -1)
    group[known] = place
    combinations = zip(*np.unravel_index(present, shape), strict=True)
    return group, [", ".join(one[code] for one, code in zip(names, row, strict=True)) for row in combinations]


def read_split_keys(table: Table, column: str) -> Ints:
    """A number for each value of the `--split-by` column. Each empty cell gets a number of its own."""
    codes, values = table.codes(column)
    is_empty = np.array([not value for value in values])[codes]
    return np.where(is_empty, len(values) + np.arange(len(codes)), codes)


def _values(table: Table, column: str) -> tuple[Ints, list[str]]:
    """Each row's value, or -1 if it is missing, and each value's first spelling."""
    codes, found = table.codes(column)
    absent = missing(pa.array(found, pa.string())) & ~np.isin(
        np.char.lower(np.array(found, str)), _NAMES_OF_GROUPS
    )
    spellings: dict[str, str] = {}
    for value in np.array(found, object)[~absent]:
        spellings.setdefault(same_value(value), value)
    place = {key: index for index, key in enumerate(sorted(spellings))}
    numbers = np.array([place.get(same_value(value), -1) for value in found], int)
    return numbers[codes], [spellings[key] for key in place]


def positive_value(table: Table, column: str, asked: str | None) -> str:
    """The label's positive value: the one asked for, or else a usual one such as "yes"."""
    _, names = _values(table, column)
    where = f'{table.source}: the label "{table.heading(column)}"'
    if len(names) < 2:
        raise InputError(
            f"{where} has only one class ({quoted(names) or 'every cell is empty'}). "
            "A classifier needs positive and negative rows: check --label."
        )
    wanted = (same_value(asked),) if asked else _USUAL_POSITIVES * (len(names) == 2)
    if not (found := [name for name in names if same_value(name) in wanted]):
        complaint = f"is never {quoted([asked])}" if asked else "has no usual positive value"
        raise InputError(f"{where} {complaint}: it has {quoted(names)}. Choose one with --positive.")
    if len(names) > 2:
        others = quoted(name for name in names if name != found[0])
        log.warning("%s has %d values. All of %s count as negative.", where, len(names), others)
    return found[0]
