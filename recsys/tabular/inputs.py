"""A table's columns as the inputs of a classifier."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from recsys.classify.schema import StoredFeature, StoredTableInputs
from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.fairness.task import Batch
from recsys.io.columns import Column, quoted
from recsys.io.tables import Table
from recsys.progress import log
from recsys.tabular.encoder import ColumnEncoder, fit_basis
from recsys.tabular.features import Feature, infer


@dataclass(frozen=True)
class TableInputs:
    features: Sequence[Feature]

    @classmethod
    def inferred(
        cls,
        table: Table,
        names: Sequence[str],
        categorical: Collection[str] = (),
        date_order: str | None = None,
    ) -> Self:
        """Features are sorted by name, so that the order of a file's columns changes no result."""
        found = {name: infer(table, name, categorical, date_order) for name in sorted(names)}
        features = [feature for feature in found.values() if feature]
        for kind in dict.fromkeys(feature.kind for feature in features):
            log.info("%s columns: %s", kind, quoted(one.name for one in features if one.kind == kind))
        if unused := [name for name, feature in found.items() if not feature]:
            log.info("not used, since their values never change or never repeat: %s", quoted(unused))
        if not features:
            raise InputError(
                f"{table.source}: no column is left to predict from. Add one, or give --images for a "
                "table that names images."
            )
        return cls(features)

    @classmethod
    def restored(cls, stored: StoredTableInputs) -> Self:
        return cls(
            [Feature(one.name, one.kind, one.values, one.centre, one.scale) for one in stored.features]
        )

    def saved(self) -> tuple[StoredTableInputs, dict[str, Tensor]]:
        features = [
            StoredFeature(name=one.name, kind=one.kind, values=one.values, centre=one.centre, scale=one.scale)
            for one in self.features
        ]
        return StoredTableInputs(features=features), {}

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def columns(self, settings: RowSettings) -> list[Column]:
        return [Column(feature.name) for feature in self.features]

    def encode(self, table: Table, settings: RowSettings) -> Tensor:
        x = np.empty((len(table), len(self.features)), np.float32)
        for column, feature in enumerate(self.features):
            x[:, column] = feature.read(table, settings.date_order)
            if feature.kind == "category" and (unseen := np.isnan(x[:, column])).sum() > len(x) / 2:
                log.warning(
                    "%s",
                    table.error(
                        int(unseen.argmax()),
                        feature.name,
                        f"was rare or absent in training, as in {unseen.mean():.0%} of the rows.",
                    ),
                )
        return torch.from_numpy(x)

    def encoders(self, rows: Batch) -> Callable[[], nn.Sequential]:
        basis = fit_basis(self.features, rows.x, rows.label)
        return lambda: nn.Sequential(ColumnEncoder(self.features, basis))

    def blank_encoder(self, weights: Mapping[str, Tensor]) -> nn.Sequential:
        basis = next(value for name, value in weights.items() if name.endswith(".basis"))
        return nn.Sequential(ColumnEncoder(self.features, basis))

    def plan(self, n_rows: int) -> None:
        return None
