"""LightGCN without free user vectors, so that a user is exactly the sum of their items."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_geometric.nn import LGConv

from recsys.models.graph import STRIP, Matrix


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
        """(sources, the chosen items), where users = A · sources. The caller needs few of those too."""
        if self.layers == 2:
            return self.table, self._with_layer_2(graph, lambda rows: rows.index_select(0, chosen))
        sources = self.table if self.layers == 1 else self._with_layer_2(graph, lambda rows: rows)
        return sources, sources.index_select(0, chosen)

    def _with_layer_2(self, graph: Matrix, pick: Callable[[Tensor], Tensor]) -> Tensor:
        # A strip at a time, so that no [users, width] tensor exists.
        strips = self.table.to(graph.rows.values.dtype).split(STRIP, dim=1)
        layer_2 = torch.cat([pick(self.conv(self.conv(strip, graph), graph.T)) for strip in strips], dim=1)
        return pick(self.table).add(layer_2.float(), alpha=self.deep_weight)
