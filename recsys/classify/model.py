"""A trained classifier, and its folder: JSON and safetensors, with no pickle."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor

from recsys.arrays import Bools, Floats, Ints
from recsys.classify.examples import InputAdapter
from recsys.classify.labels import Target, read_groups, same_value
from recsys.classify.networks import DecisionRule, append_group, classifier_network, sigmoid
from recsys.classify.schema import (
    FORMAT,
    StoredClassifier,
    StoredImageInputs,
    StoredTableInputs,
    StoredTarget,
)
from recsys.classify.settings import RowSettings
from recsys.errors import InputError, check_format
from recsys.fairness.erasure import Erased
from recsys.fairness.network import Network
from recsys.files import replacing
from recsys.io.tables import Table
from recsys.metrics.criteria import Criterion

DOCUMENT, REPORT = "model.json", "report.html"
_WEIGHTS = "weights-*.safetensors"

RestoreInputs = Callable[[StoredTableInputs | StoredImageInputs, Mapping[str, Tensor]], InputAdapter]


@dataclass(frozen=True)
class Classifier:
    inputs: InputAdapter
    rule: DecisionRule
    target: Target
    group_names: Sequence[str]
    criterion: Criterion
    max_gaps: Sequence[float] | None = None
    """The gap that training allowed each pair of groups. None if it set no limit, or did not record it."""
    takes_group: bool = False
    """Whether the networks have an input for the group, which is x's last column."""
    shows_group: bool = False
    """Whether that input is the row's own group. Otherwise it is always "unknown"."""
    columns: Sequence[str] = ()
    """The names that were given to a file without a header."""

    def groups(self, table: Table) -> Ints:
        """-1 where the table gives none of the groups that the model was trained with."""
        if not all(column in table for column in self.target.sensitive):
            return np.full(len(table), -1)
        group, names = read_groups(table, self.target.sensitive)
        known = {same_value(name): number for number, name in enumerate(self.group_names)}
        return np.array([*(known.get(same_value(name), -1) for name in names), -1])[group]

    def encode(self, table: Table, settings: RowSettings) -> Tensor:
        x = self.inputs.encode(table, settings)
        if not self.takes_group:
            return x
        return append_group(x, torch.tensor(self.groups(table) if self.shows_group else np.full(len(x), -1)))

    def predict(self, table: Table, settings: RowSettings) -> tuple[Floats, Bools]:
        """Each row's score, from 0 to 1, and its decision."""
        logits = self.rule.logits(self.encode(table, settings)) if len(table) else np.empty(0)
        return sigmoid(logits), logits > self.rule.threshold

    def save(self, folder: Path, about: Mapping[str, Any], report: str) -> None:
        """model.json names the weights file and is written last, so a reader never finds half a model."""
        inputs, tensors = self.inputs.saved()
        tensors = {f"inputs.{name}": value for name, value in tensors.items()}
        tensors |= torch.nn.ModuleList(self.rule.networks).state_dict(prefix="networks.")
        content = safetensors.torch.save(
            {name: one.cpu().contiguous().clone() for name, one in tensors.items()}
        )
        weights = _weights_name(content)
        target = self.target
        document = StoredClassifier(
            weights=weights,
            target=StoredTarget(
                label=target.label, positive=target.positive, sensitive=list(target.sensitive)
            ),
            group_names=list(self.group_names),
            criterion=self.criterion,
            max_gaps=None if self.max_gaps is None else list(self.max_gaps),
            takes_group=self.takes_group,
            shows_group=self.shows_group,
            columns=list(self.columns),
            networks=len(self.rule.networks),
            erased=isinstance(self.rule.networks[0], Erased),
            offsets=self.rule.offsets.tolist(),
            threshold_logit=self.rule.threshold,
            about=dict(about),
            inputs=inputs,
        )
        text = orjson.dumps(document.model_dump(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        for name, payload in ((weights, content), (REPORT, report.encode()), (DOCUMENT, text)):
            with replacing(folder / name) as draft:
                draft.write_bytes(payload)
        for older in set(folder.glob(_WEIGHTS)) - {folder / weights}:
            older.unlink()

    @classmethod
    def load(cls, folder: Path, restore_inputs: RestoreInputs) -> Self:
        if not (folder / DOCUMENT).is_file():
            raise InputError(f"{folder}: no {DOCUMENT} here. Give the folder that `faircda fit` wrote.")
        try:
            stored = _read_document(folder)
            content = (folder / Path(stored.weights).name).read_bytes()
            if _weights_name(content) != stored.weights:
                raise ValueError(f"{stored.weights} does not match its checksum")
            tensors = safetensors.torch.load(content)
            inputs = restore_inputs(stored.inputs, _under(tensors, "inputs."))
            networks = [
                _restore_network(inputs, stored, _under(tensors, f"networks.{number}."))
                for number in range(stored.networks)
            ]
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder}: the model is damaged ({error}). Copy it again, or refit.") from error
        return cls(
            inputs=inputs,
            rule=DecisionRule(networks, np.array(stored.offsets), stored.threshold_logit),
            target=Target(stored.target.label, stored.target.positive, stored.target.sensitive),
            group_names=stored.group_names,
            criterion=stored.criterion,
            max_gaps=stored.max_gaps,
            takes_group=stored.takes_group,
            shows_group=stored.shows_group,
            columns=stored.columns,
        )


def check_destination(folder: Path) -> None:
    """Refuse, before any training, a place where saving would fail or overwrite another program's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give --out a folder.")
    if not any(folder.glob(_WEIGHTS)) and (
        taken := [one for one in (DOCUMENT, REPORT) if (folder / one).exists()]
    ):
        raise InputError(f"{folder}: holds a {taken[0]} that is no faircda model's. Choose another --out.")


def _weights_name(content: bytes) -> str:
    return _WEIGHTS.replace("*", f"{zlib.crc32(content):08x}")


def _under(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _read_document(folder: Path) -> StoredClassifier:
    document = orjson.loads((folder / DOCUMENT).read_bytes())
    check_format(folder, document["format"], FORMAT, InputError)
    # Format 1 recorded the limit only when --max-gap set it.
    if document["format"] == 1 and (max_gap := document["about"]["settings"]["max_gap"]):
        document["max_gaps"] = [max_gap] * math.comb(len(document["group_names"]), 2)
    try:
        return StoredClassifier.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{' '.join([DOCUMENT, *map(str, first['loc'])])}: {first['msg']}") from None


def _restore_network(
    inputs: InputAdapter, stored: StoredClassifier, weights: Mapping[str, Tensor]
) -> Network:
    network = classifier_network(inputs.blank_encoder(weights), len(stored.group_names), stored.takes_group)
    network = Erased(network) if stored.erased else network
    network.load_state_dict(weights)
    return network.to(inputs.device).eval()
