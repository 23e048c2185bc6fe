"""Labelled rows, whatever they were read from, and their division into folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from recsys.arrays import Bools, Ints
from recsys.classify.schema import StoredImageInputs, StoredTableInputs
from recsys.classify.settings import RowSettings
from recsys.data.settings import MAX_GROUPS
from recsys.errors import InputError
from recsys.fairness.task import Batch, Plan
from recsys.io.columns import Column, quoted
from recsys.io.tables import Table
from recsys.metrics.criteria import Criterion

MIN_ROWS = 10
"""The fewest rows from which a rate is measured."""


class InputAdapter(Protocol):
    """How a table's rows become the tensor x, and the encoder that reads x."""

    @property
    def device(self) -> torch.device:
        """Where x and the networks are."""

    def columns(self, settings: RowSettings) -> list[Column]: ...

    def encode(self, table: Table, settings: RowSettings) -> Tensor: ...

    def encoders(self, rows: Batch) -> Callable[[], nn.Sequential]:
        """Makes untrained encoders for these training rows. The first layer is linear in the inputs."""

    def blank_encoder(self, weights: Mapping[str, Tensor]) -> nn.Sequential:
        """An encoder of the shape that the saved weights need."""

    def plan(self, n_rows: int) -> Plan | None:
        """A fixed training schedule, or None to choose one by short trial runs."""

    def saved(self) -> tuple[StoredTableInputs | StoredImageInputs, dict[str, Tensor]]:
        """What model.json and the weights file must hold to restore this adapter."""


@dataclass(frozen=True)
class Examples:
    source: str
    inputs: InputAdapter
    x: Tensor
    label: Bools
    group: Ints
    """-1 where it is not known."""
    group_names: Sequence[str]
    split_key: Ints | None = None
    """Rows with the same key, such as one person's, always fall in the same fold."""
    shows_group: bool = False
    """Whether the model may see the group when it predicts."""

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: Ints) -> Self:
        split_key = None if self.split_key is None else self.split_key[rows]
        x = self.x[torch.from_numpy(rows)]
        return replace(self, x=x, label=self.label[rows], group=self.group[rows], split_key=split_key)

    def batch(self) -> Batch:
        label, group = (torch.tensor(one, device=self.x.device) for one in (self.label, self.group))
        return Batch(self.x, label.float(), group.long())


def check_examples(examples: Examples, criterion: Criterion) -> None:
    """Refuse rows from which no classifier can be learnt, or no gap measured."""
    source, label, names = examples.source, examples.label, examples.group_names
    for kind, count in (("positive", label.sum()), ("negative", (~label).sum())):
        if count < MIN_ROWS:
            raise InputError(
                f"{source}: {count} of the {len(label):,} rows are {kind}, and each class needs {MIN_ROWS}. "
                "Add rows, or check the label."
            )
    if not 2 <= len(names) <= MAX_GROUPS:
        remedy = "Merge them into fewer, such as bands" if len(names) > 1 else "Check the sensitive column"
        raise InputError(
            f"{source}: a gap needs from 2 to {MAX_GROUPS} groups, and there are {len(names):,}: "
            f"{quoted(names) or 'every cell is empty'}. {remedy}."
        )
    needed = {
        "dp": {"rows": label | ~label},
        "opportunity": {"positive rows": label},
        "eo": {"positive rows": label, "negative rows": ~label},
    }[criterion]
    for kind, chosen in needed.items():
        counts = np.bincount(examples.group[chosen] + 1, minlength=len(names) + 1)[1:]
        if counts.min() < MIN_ROWS:
            raise InputError(
                f"{source}: the group {quoted([names[int(counts.argmin())]])} is too small to measure: "
                f"it has {counts.min()} {kind}, and {criterion} needs {MIN_ROWS}. Merge it with another "
                "group, or leave its cells empty."
            )


def fold_numbers(examples: Examples, folds: int, seed: int) -> Ints:
    """Each row's fold. Stratified by group and label, so that a small group reaches every fold."""
    rng = np.random.default_rng(seed)
    cell = 2 * examples.group + examples.label
    key = (
        np.arange(len(cell))
        if examples.split_key is None
        else np.unique(examples.split_key, return_inverse=True)[1]
    )
    n_keys = int(key.max()) + 1
    if n_keys < folds:
        raise InputError(
            f"{examples.source}: {folds} folds need {folds} values to split by, and there are {n_keys}. "
            "Check --split-by."
        )
    key_cell = np.empty(n_keys, int)
    key_cell[key] = cell
    fold = np.empty(n_keys, int)
    fold[np.lexsort((rng.random(n_keys), key_cell))] = np.arange(n_keys) % folds
    return fold[key]


def hold_out(examples: Examples, folds: int, seed: int, fold: int = 0) -> tuple[Examples, Examples]:
    """The other folds, and the one that is held out."""
    held = fold_numbers(examples, folds, seed) == fold
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))
