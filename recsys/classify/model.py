"""A trained classifier, and its folder: JSON and safetensors, with no pickle."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import orjson
import safetensors.torch
import torch
from torch import Tensor

from recsys.arrays import Bools, Floats, Ints
from recsys.classify.examples import Examples, Inputs
from recsys.classify.networks import append_group, classifier_network
from recsys.classify.reading import Target, open_table, read_groups
from recsys.classify.rule import Rule, sigmoid
from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.fairness.erasure import Erased
from recsys.fairness.network import Network
from recsys.files import replacing
from recsys.io.columns import Column
from recsys.io.tables import Table
from recsys.metrics.criteria import Criterion
from recsys.tabular.inputs import TableInputs
from recsys.tabular.schema import same_value

if TYPE_CHECKING:
    from recsys.classify.training import Fitted  # It loads SciPy, which predicting does not need.

FORMAT = 1
DOCUMENT, REPORT = "model.json", "report.html"
_WEIGHTS = "weights-*.safetensors"


@dataclass(frozen=True)
class Classifier:
    inputs: Inputs
    rule: Rule
    target: Target
    group_names: Sequence[str]
    criterion: Criterion
    takes_group: bool = False
    """Whether x ends in the group's number."""
    shows_group: bool = False
    """Whether that is the table's, where it has one. Otherwise it is always "unknown"."""
    columns: Sequence[str] = ()
    """The names that were given to a file without a header."""

    @classmethod
    def of(cls, fitted: "Fitted", examples: Examples, target: Target, columns: Sequence[str] = ()) -> Self:
        return cls(
            inputs=examples.inputs,
            rule=fitted.rule,
            target=target,
            group_names=examples.group_names,
            criterion=fitted.judge.criterion,
            takes_group=fitted.takes_group,
            shows_group=examples.shows_group,
            columns=columns,
        )

    def open(self, path: Path, settings: RowSettings) -> Table:
        """The label and the group are read if they are there."""
        optional = [Column(one, required=False) for one in (self.target.label, *self.target.sensitive)]
        settings = settings.model_copy(update={"columns": settings.columns or list(self.columns)})
        return open_table(path, self.inputs.columns(settings) + optional, settings, self.target.label)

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
        """The document names its weights and is written last, so a reader finds one whole model."""
        inputs, tensors = self.inputs.saved()
        tensors = {f"inputs.{name}": value for name, value in tensors.items()}
        tensors |= torch.nn.ModuleList(self.rule.networks).state_dict(prefix="networks.")
        content = safetensors.torch.save(
            {name: one.cpu().contiguous().clone() for name, one in tensors.items()}
        )
        weights = _weights_name(content)
        document = {
            "format": FORMAT,
            "weights": weights,
            "target": asdict(self.target),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "networks": len(self.rule.networks),
            "erased": isinstance(self.rule.networks[0], Erased),
            "offsets": self.rule.offsets.tolist(),
            "threshold_logit": self.rule.threshold,
            "about": about,
            "inputs": inputs,
        }
        text = orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        for name, payload in ((weights, content), (REPORT, report.encode()), (DOCUMENT, text)):
            with replacing(folder / name) as draft:
                draft.write_bytes(payload)
        for older in set(folder.glob(_WEIGHTS)) - {folder / weights}:
            older.unlink()

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / DOCUMENT).is_file():
            raise InputError(f"{folder}: no {DOCUMENT} here. Give the folder that `faircda fit` wrote.")
        try:
            document = orjson.loads((folder / DOCUMENT).read_bytes())
            if document["format"] != FORMAT:
                raise InputError(
                    f"{folder}: model format {document['format']}, and this version reads {FORMAT}. "
                    "Upgrade faircda."
                )
            content = (folder / Path(document["weights"]).name).read_bytes()
            if _weights_name(content) != document["weights"]:
                raise ValueError(f"{document['weights']} does not match its checksum")
            tensors = safetensors.torch.load(content)
            inputs = _restored_inputs(document["inputs"], _under(tensors, "inputs."))
            networks = [
                _restored_network(inputs, document, _under(tensors, f"networks.{number}."))
                for number in range(document["networks"])
            ]
            rule = Rule(networks, np.array(document["offsets"], float), float(document["threshold_logit"]))
            return cls(inputs, rule, Target(**document["target"]), *(document[one] for one in _PLAIN_FIELDS))
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder}: the model is damaged ({error}). Copy it again, or refit.") from error


_PLAIN_FIELDS = ("group_names", "criterion", "takes_group", "shows_group", "columns")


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


def _restored_inputs(document: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Inputs:
    if document["kind"] == "table":
        return TableInputs.restored(document)
    from recsys.vision.inputs import ImageInputs

    return ImageInputs.restored(document, tensors)


def _restored_network(inputs: Inputs, document: Mapping[str, Any], weights: Mapping[str, Tensor]) -> Network:
    encoder = inputs.blank_encoder(weights)
    network = classifier_network(encoder, len(document["group_names"]), document["takes_group"])
    network = Erased(network) if document["erased"] else network
    network.load_state_dict(weights)
    return network.to(inputs.device).eval()
