"""From a table, and perhaps its images, to labelled examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.arrays import Bools, Ints
from recsys.classify.examples import Examples, Inputs
from recsys.classify.settings import ExampleSettings, RowSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted
from recsys.io.numbers import missing
from recsys.io.tables import Table, read_table
from recsys.progress import log
from recsys.tabular.adult import adult_columns
from recsys.tabular.inputs import TableInputs
from recsys.tabular.schema import same_value
from recsys.vision.layout import image_column, people

_USUAL_POSITIVES = ("1", "true", "yes", "y", "t")
_NAMES_OF_GROUPS = ("na", "none")
"""Missing in a column of numbers, but here they can be North America, or no religion."""


@dataclass(frozen=True)
class Target:
    """Where a table keeps its labels and groups. A saved model remembers this."""

    label: str
    positive: str
    sensitive: Sequence[str]


def open_table(path: Path, wanted: Sequence[Column], settings: RowSettings, label: str | None) -> Table:
    """Every column is read, so that a row is skipped only if the whole line is blank."""
    try:
        table = read_table(path, wanted, settings, others=True)
    except InputError:
        # A pipe cannot be read again.
        if settings.columns or path.is_fifo() or not (names := adult_columns(path, label)):
            raise
        table = read_table(path, wanted, settings.model_copy(update={"columns": names}), others=True)
    for phrase, count in table.counts.items():
        log.info("%s: %s: %d", path, phrase, count)
    return table


def read_examples(path: Path, settings: ExampleSettings) -> tuple[Examples, Target]:
    if not settings.label or not settings.sensitive:
        raise InputError(
            f"{path}: name the column to predict with --label, and the groups' with --sensitive."
        )
    roles = [Column(settings.label, "--label"), *(Column(one, "--sensitive") for one in settings.sensitive)]
    roles += [Column(settings.split_by, "--split-by")] if settings.split_by else []
    if len({plain(one.key) for one in roles}) < len(roles):
        raise InputError(f"{path}: --label, --sensitive and --split-by must name different columns.")
    table = open_table(
        path, roles + [image_column(settings)] * bool(settings.images), settings, settings.label
    )
    return examples_in(table, settings.label, settings)


def examples_in(table: Table, label_column: str, settings: ExampleSettings) -> tuple[Examples, Target]:
    if not len(table):
        raise InputError(f"{table.source}: the table has no rows. Check the export that wrote it.")
    target = Target(label_column, _positive(table, label_column, settings.positive), settings.sensitive)
    label, labelled = read_labels(table, target)
    group, names = read_groups(table, target.sensitive)
    unit = read_units(table, settings.split_by) if settings.split_by else None
    inputs: Inputs
    if settings.images:
        from recsys.vision.inputs import ImageInputs

        inputs = ImageInputs.opened(settings)
        unit = people(table) if unit is None else unit
    else:
        left_out = {
            label_column,
            settings.split_by,
            *settings.sensitive,
            *_named(table, settings.drop, "--drop"),
        }
        used = [name for name in table.names if name not in left_out]
        categorical = _named(table, settings.categorical, "--categorical")
        inputs = TableInputs.inferred(table, used, categorical, settings.date_order)
    x = inputs.encode(table, settings)
    examples = Examples(table.source, inputs, x, label, group, names, unit, settings.use_sensitive)
    if not labelled.all():
        log.warning("%s: %d rows have no label, and are left out.", table.source, (~labelled).sum())
        examples = examples.take(np.flatnonzero(labelled))
    return examples, target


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


def read_units(table: Table, column: str) -> Ints:
    """A row with an empty cell is a unit of its own."""
    codes, values = table.ids(column)
    return np.where((codes == 0) & (values[0] == ""), len(values) + np.arange(len(codes)), codes)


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


def _positive(table: Table, column: str, asked: str | None) -> str:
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


def _named(table: Table, asked: Sequence[str], option: str) -> set[str]:
    """`a,b` names two columns, unless one column is called that."""
    found = set()
    for given in asked:
        for name in [given] if given in table else given.split(","):
            matches = [name] if name in table else [one for one in table.names if plain(one) == plain(name)]
            if not matches:
                raise InputError(
                    f"{table.source}: no {quoted([name])} column among {quoted(table.names, 24)}. "
                    f"Check {option}."
                )
            found.update(matches)
    return found
