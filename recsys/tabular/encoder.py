"""The first layer for tables: each column is expanded into bins and ramps, which a linear map turns into z.

A bin is 1 for one category, or between two cuts of a number, so it can follow a jump. A ramp rises from
0 to 1 between two quantiles, so it can follow a trend. Both are clamp((v − low)·slope, 0, 1)·[v ≤ high].
"""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.arrays import Floats
from recsys.classify.networks import WIDTH
from recsys.fairness.network import block_size
from recsys.tabular.features import Feature

_STEP = 1e20
_MAX_RAMPS, _RAMPS_IN_ALL = 8, 1000
_SAMPLE = 100_000
_MAX_CUTS = 24
_MAX_PLACES = 1024
_MIN_ROWS = 15


def fit_basis(features: Sequence[Feature], x: Tensor, label: Tensor) -> Tensor:
    """[5, functions]: each one's column, low, slope, high and mean over the training rows.

    Columns from len(features) on are 1 where the column that many places earlier is missing.
    """
    every = len(x) // _SAMPLE + 1
    x, labels = x[::every], label[::every].numpy()
    numeric = sum(feature.kind in ("number", "date") for feature in features)
    ramps = max(1, min(_MAX_RAMPS, _RAMPS_IN_ALL // max(numeric, 1)))
    functions: list[tuple[float, float, float, float]] = []
    for column, feature in enumerate(features):
        values = x[:, column].double().numpy()
        present = ~np.isnan(values)
        if feature.kind == "category":
            functions += [(column, code - 0.5, _STEP, code + 0.5) for code in range(len(feature.values))]
        elif feature.kind != "id" and present.any():
            functions += [
                (column, *one) for one in _numeric_functions(values[present], labels[present], ramps)
            ]
            if not present.all():
                functions.append((len(features) + column, 0, 1, np.inf))
    basis = torch.tensor([(*one, 0) for one in functions], dtype=torch.float32).reshape(-1, 5).T.contiguous()
    blocks = x[:: len(x) // 8000 + 1].split(block_size(x))
    basis[4] = torch.cat([_expand(block, basis) for block in blocks]).nanmean(dim=0).nan_to_num()
    return basis


def _numeric_functions(values: Floats, label: Floats, ramps: int) -> list[tuple[float, float, float]]:
    knots = np.unique(np.quantile(values, np.linspace(0, 1, ramps + 1)).astype(np.float32)).tolist()
    functions = [(low, min(1 / (high - low), _STEP), np.inf) for low, high in pairwise(knots)]
    if cuts := label_cuts(values, label).tolist():
        functions += [(low, _STEP, high) for low, high in pairwise([-np.inf, *cuts, np.inf])]
    return functions


def _expand(x: Tensor, basis: Tensor) -> Tensor:
    column, low, slope, high, mean = basis
    values = torch.cat([x, x.isnan()], dim=1).gather(1, column.long().expand(len(x), -1))
    inside = values <= high
    return values.sub_(low).mul_(slope).clamp_(0, 1).mul_(inside).sub_(mean)


class ColumnEncoder(nn.Module):
    """A missing number, an unseen category and an unseen id each add nothing: they count as the average."""

    basis: Tensor

    def __init__(self, features: Sequence[Feature], basis: Tensor) -> None:
        super().__init__()
        self.register_buffer("basis", basis.clone())
        self.weight = nn.Parameter(torch.randn(basis.shape[1], WIDTH) * (3 * basis.shape[1] + 1) ** -0.5)
        self.bias = nn.Parameter(0.05 * torch.randn(WIDTH))
        self.id_columns = [column for column, feature in enumerate(features) if feature.kind == "id"]
        self.embeddings = nn.ParameterList(
            torch.zeros(len(features[column].values) + 1, WIDTH) for column in self.id_columns
        )

    def forward(self, x: Tensor) -> Tensor:
        z = torch.addmm(self.bias, _expand(x, self.basis).nan_to_num_(0), self.weight)
        for column, vectors in zip(self.id_columns, self.embeddings, strict=True):
            z = z + F.embedding((x[:, column] + 1).nan_to_num(0).long(), vectors, padding_idx=0)
        return z


def _entropy(positives: Floats, rows: Floats) -> Floats:
    """In nats, summed over the rows."""
    share = np.clip(positives / rows, 1e-12, 1 - 1e-12)
    return -(positives * np.log(share) + (rows - positives) * np.log1p(-share))


def label_cuts(values: Floats, label: Floats) -> Floats:
    """Where the label changes along a numeric column, as a small decision tree would cut it. Ascending.

    A cut's information gain must beat a description-length penalty, so a column of noise gets almost none.
    """
    order = np.argsort(values)
    values = values[order]
    ends = np.flatnonzero(values[1:] > values[:-1]) + 1
    ends = np.concatenate([[0], ends[:: len(ends) // _MAX_PLACES + 1], [len(values)]])
    rows, positives = ends.astype(float), np.concatenate([[0], np.cumsum(label[order], dtype=float)])[ends]
    best: list[tuple[float, int, int, int]] = []

    def push_best_cut(low: int, high: int) -> None:
        places = np.arange(low + 1, high)
        places = places[np.minimum(rows[places] - rows[low], rows[high] - rows[places]) >= _MIN_ROWS]
        if len(places):
            left, right, whole = (
                _entropy(positives[end] - positives[start], rows[end] - rows[start])
                for start, end in ((low, places), (places, high), (low, high))
            )
            gain = whole - left - right
            if gain.max() > 2 + 0.5 * math.log(len(places)):
                heapq.heappush(best, (-float(gain.max()), low, int(places[gain.argmax()]), high))

    push_best_cut(0, len(ends) - 1)
    chosen: list[int] = []
    while best and len(chosen) < _MAX_CUTS:
        _, low, place, high = heapq.heappop(best)
        chosen.append(ends[place])
        push_best_cut(low, place)
        push_best_cut(place, high)
    after = np.array(sorted(chosen), int)
    cuts: Floats = (values[after - 1] + values[after]) / 2
    return cuts
