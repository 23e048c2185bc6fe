"""LightGCN without free user vectors, so that a user is exactly the sum of their items.

Each training step hides some edges of a batch of users, and predicts them from the rest.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import LGConv

from recsys import distributed
from recsys.arrays import Bools, Floats, Ints, gather_rows
from recsys.data.interactions import Interactions
from recsys.device import choose_device, product_dtype
from recsys.fairness.loop import Curve, Terms, minimise
from recsys.models.base import ItemFactors
from recsys.models.graph import STRIP, Matrix, adjacency, degrees, power
from recsys.models.graph_filter import Spectrum
from recsys.models.settings import LightGCNConfig
from recsys.models.softmax import inclusion_chances, log_partition, ranking_loss, unit
from recsys.settings import Device

NEGATIVES = 4096
"""Each step draws about this many negatives from a larger catalogue, by the square root of demand."""
LAST_DAMPING = 0.2
"""The power of an item's degree in the last layer. LightGCN's 0.5 lets rare items drown a user's taste."""
EVENNESS = 0.75
"""At 1 every user would weigh the same in the loss, and at 0 every edge."""


class BipartiteConv(LGConv):  # type: ignore[misc]
    """PyG's convolution over one direction of a normalised graph, without a message for each edge."""

    def __init__(self) -> None:
        super().__init__(normalize=False)

    def propagate(self, edge_index: Matrix, x: Tensor, edge_weight: None = None) -> Tensor:
        return edge_index @ x


class LightGCN(nn.Module):
    """The weighted sum of layers 0 to L of x ← Â x, where layer 0 is `table` for items and zero for users.

    Even layers then live on items and odd ones on users. With A the normalised [users, items] matrix,
    layers 0 and 1 at weight 1, layers 2 and 3 at weight m, and a term for each layer up to L:

        items = E + m AᵀA E        users = A (E + m AᵀA E)
    """

    def __init__(self, table: Tensor, layers: int, deep_weight: float) -> None:
        super().__init__()
        self.table = nn.Parameter(table)
        self.layers, self.deep_weight = layers, deep_weight
        self.conv = BipartiteConv()

    def forward(self, graph: Matrix, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """(sources, the chosen items' vectors), where users = A · sources. A step needs only some users."""
        if self.layers == 2:
            return self.table, self._with_layer_2(graph, lambda rows: rows.index_select(0, chosen))
        sources = self.table if self.layers == 1 else self._with_layer_2(graph, lambda rows: rows)
        return sources, sources.index_select(0, chosen)

    def _with_layer_2(self, graph: Matrix, pick: Callable[[Tensor], Tensor]) -> Tensor:
        # A strip at a time, so that no [users, width] tensor exists.
        strips = self.table.to(graph.rows.values.dtype).split(STRIP, dim=1)
        layer_2 = torch.cat([pick(self.conv(self.conv(strip, graph), graph.T)) for strip in strips], dim=1)
        return pick(self.table).add(layer_2.float(), alpha=self.deep_weight)


@dataclass(frozen=True)
class Batch:
    """All the edges of some users, sorted by `row`, the user's place in the batch."""

    size: int
    row: Ints
    edge: Ints
    hidden: Bools


def batches(edges: Interactions, hidden_share: float, rng: np.random.Generator) -> Iterator[Batch]:
    """Endless passes over the users with two edges or more. Each has one hidden and one shown, at least."""
    counts = np.diff(edges.starts)
    eligible = np.flatnonzero(counts > 1)
    size = min(len(eligible), 1024 if len(eligible) < 16_384 else 2048)
    while True:
        for users in np.array_split(rng.permutation(eligible), round(len(eligible) / size)):
            row, edge = gather_rows(edges.starts, users)
            count = counts[users]
            hidden = rng.random(len(edge)) < hidden_share
            first, chosen = count.cumsum() - count, rng.integers(count)
            hidden[first + chosen] = True
            hidden[first + (chosen + rng.integers(1, count)) % count] = False
            yield Batch(len(users), row, edge, hidden)


@dataclass(frozen=True)
class TrainSpec:
    """All that one training needs."""

    edges: Interactions
    """Positives only."""
    table: Floats
    """[items, width]: layer 0 at the start."""
    config: LightGCNConfig
    seed: int
    device: Device


@dataclass(frozen=True)
class TrainedLightGCN:
    table: Floats
    """Layer 0. An item without edges is zero."""
    factors: ItemFactors
    curve: Curve


def initial_table(spectrum: Spectrum, config: LightGCNConfig) -> Floats:
    """Layer 0 for training from scratch: each item's direction among the graph's leading eigenvectors."""
    return spectrum.directions(config.width) * np.float32(config.start_scale * math.sqrt(config.width))


def train_lightgcn(spec: TrainSpec) -> TrainedLightGCN:
    """Under torchrun the ranks divide the columns, since propagation treats each column alone."""
    table, ranks = spec.table, distributed.size()
    # Columns of zeros stay zero, and make the parts equal.
    parts = np.hsplit(np.pad(table, ((0, 0), (0, -table.shape[1] % ranks))), ranks)
    return distributed.share(_train_part, [replace(spec, table=part) for part in parts])


def _train_part(spec: TrainSpec) -> TrainedLightGCN:
    trainer = Trainer(spec)
    return trainer.result(trainer.run())


class Trainer:
    """Every rank draws the same batches. It propagates its own columns, then scores its own users."""

    def __init__(self, spec: TrainSpec) -> None:
        self.edges, self.config, self.device = spec.edges, spec.config, choose_device(spec.device)
        table = torch.tensor(spec.table, device=self.device)
        self.model = LightGCN(table, self.config.layers, self.config.deep_weight)
        self._rng = np.random.default_rng(spec.seed)
        self._dtype = product_dtype(self.device)
        degree = degrees(self.edges)[1]
        self._damping = power(degree, -LAST_DAMPING)
        self._scales = self._tensor(power(degree / max(degree.mean(), 1), self.config.popularity))[:, None]
        self._chance = inclusion_chances(degree, NEGATIVES)
        self.graph = adjacency(self.edges, 0.5, 0.5, self.device, self._dtype)
        if self.config.layers > 1:
            self._values = self.graph.rows.values.clone()
            self._transposed_place = np.argsort(np.argsort(self.edges.item, kind="stable"))

    def run(self) -> Curve:
        if np.count_nonzero(np.diff(self.edges.starts) > 1) < distributed.size():
            return {}
        stream = batches(self.edges, self.config.hidden, self._rng)
        hidden: Ints = np.zeros(0, np.int64)

        def terms_at(_: int) -> Terms:
            nonlocal hidden
            batch = next(stream)
            # The last step's edges return only now: its backward pass needed the graph without them.
            self._show(hidden, True)
            self._show(hidden := batch.edge[batch.hidden], False)
            return {"ranking": self.loss(batch)}

        plan = self.config.model_dump(include={"steps", "rate", "weight_decay"})
        curve = minimise("LightGCN", [self.model.table], terms_at, betas=(0.9, 0.99), **plan)
        self._show(hidden, True)
        return curve

    def result(self, curve: Curve) -> TrainedLightGCN:
        known = self._damping[:, None] > 0
        every_item = torch.arange(len(known), device=self.device)
        with torch.no_grad():
            layer_0, sources, items = (
                distributed.joined(part.detach())[:, : self.config.width].cpu()
                for part in (self.model.table, *self.model(self.graph, every_item))
            )
        targets = self._targets(items, self._scales.cpu()).numpy()
        # A softmax leaves each user's mean score free. At zero, it can be scaled and added to others.
        targets -= known * (targets.sum(axis=0) / max(int(known.sum()), 1))
        return TrainedLightGCN(
            layer_0.numpy() * known, ItemFactors(sources.numpy() * self._damping[:, None], targets), curve
        )

    def loss(self, batch: Batch) -> Tensor:
        row, hidden = batch.row, batch.hidden
        item, weight = self.edges.item[batch.edge], self.edges.weight[batch.edge]
        # The step scores its negatives, which come first, and the hidden items that are not among them.
        drawn = self._rng.random(self.edges.n_items) < self._chance
        negatives = np.flatnonzero(drawn)
        wanted = np.bincount(item[hidden], minlength=len(drawn)) > 0
        scored = np.concatenate([negatives, np.flatnonzero(wanted & ~drawn)])
        column = np.zeros(len(drawn), np.int64)
        column[scored] = np.arange(len(scored))
        users, targets = distributed.joined(self._vectors(batch, scored)).split([batch.size, len(scored)])

        first, last = (
            batch.size * rank // distributed.size() for rank in (distributed.rank(), distributed.rank() + 1)
        )
        users, targets = self._queries(users[first:last]), self._targets(targets, self._scales[scored])
        mine = (first <= row) & (row < last)
        own, predicted = mine & drawn[item], mine & hidden
        offsets = self._tensor(-np.log(self._chance[negatives]))
        excluded = row[own] - first, column[item[own]]
        partition = log_partition(users, targets[: len(negatives)], offsets, excluded, self._dtype)

        shares = weight * hidden * (np.bincount(row[hidden]) ** -EVENNESS)[row]
        pairs = row[predicted] - first, column[item[predicted]]
        weights = self._tensor(shares[predicted] / shares.sum())
        return distributed.total(ranking_loss(users, targets, partition, pairs, weights))

    def _vectors(self, batch: Batch, scored: Ints) -> Tensor:
        """The batch's users, from the edges that are shown, then the scored items."""
        row, edge = batch.row[~batch.hidden], batch.edge[~batch.hidden]
        item, weight = self.edges.item[edge], self.edges.weight[edge]
        values = weight * self._damping[item] / np.sqrt(np.bincount(row, weight))[row]
        sources, chosen = self.model(self.graph, torch.tensor(scored, device=self.device))
        last_layer = Matrix.of(row, item, values, (batch.size, len(sources)), self.device)
        return torch.cat([self.model.conv(sources, last_layer), chosen])

    def _show(self, edge: Ints, shown: bool) -> None:
        """Deeper layers would carry a hidden edge back to its own user, so it leaves the graph too."""
        if self.config.layers > 1:
            values = self._values[edge] * shown
            self.graph.rows.values[edge] = values
            self.graph.transposed.values[self._transposed_place[edge]] = values

    def _queries(self, users: Tensor) -> Tensor:
        return (unit(users) if self.config.unit_users else users) / self.config.temperature

    def _targets(self, items: Tensor, scales: Tensor) -> Tensor:
        return (unit(items) if self.config.unit_items else items) * scales

    def _tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)
