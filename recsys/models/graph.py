"""The log as a sparse matrix, with a product several times faster than `torch.sparse`'s."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from recsys.arrays import Floats, Ints, row_starts
from recsys.data.interactions import Interactions

STRIP = 64
"""Columns multiplied at a time. A strip of a table stays in the cache where the whole table would not."""


@dataclass(frozen=True)
class Rows:
    """A CSR matrix, in the form that `embedding_bag` takes."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, row: Ints, column: Ints, values: Floats, n_rows: int) -> Self:
        """On the CPU, from entries that are sorted by row."""
        starts, columns = (torch.tensor(one, dtype=torch.int32) for one in (row_starts(row, n_rows), column))
        return cls(starts, columns, torch.tensor(values, dtype=torch.float32))

    def __matmul__(self, table: Tensor) -> Tensor:
        table, n_rows = table.detach(), len(self.starts) - 1
        # Cutting and joining strips pays only if each row is read many times.
        if table.shape[1] <= STRIP or len(self.values) < 8 * (len(table) + n_rows):
            return self._bags(table)
        product = table.new_empty(n_rows, table.shape[1])
        for strip, place in zip(table.split(STRIP, dim=1), product.split(STRIP, dim=1), strict=True):
            place.copy_(self._bags(strip))
        return product

    def _bags(self, table: Tensor) -> Tensor:
        weights = self.values.to(table.dtype)
        return embedding_bag(
            self.columns,
            table.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )


@dataclass(frozen=True)
class Matrix:
    """A sparse matrix beside its transpose, which is the backward pass of a product."""

    rows: Rows
    transposed: Rows

    @classmethod
    def of(
        cls,
        row: Ints,
        column: Ints,
        values: Floats,
        shape: tuple[int, int],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> Self:
        """From entries that are sorted by row."""
        csr = scipy.sparse.csr_array((values.astype(np.float32), column, row_starts(row, shape[0])), shape)
        return cls(
            *(
                Rows(
                    torch.as_tensor(form.indptr, dtype=torch.int32, device=device),
                    torch.as_tensor(form.indices, dtype=torch.int32, device=device),
                    torch.as_tensor(form.data, dtype=dtype, device=device),
                )
                for form in (csr, csr.tocsc())
            )
        )

    @property
    def T(self) -> "Matrix":
        return Matrix(self.transposed, self.rows)

    def __matmul__(self, table: Tensor) -> Tensor:
        product: Tensor = _Product.apply(table, self)  # type: ignore[no-untyped-call]
        return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, matrix: Matrix) -> Tensor:
        context.matrix = matrix
        return matrix.rows @ table

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.matrix.transposed @ gradient, None


def degrees(edges: Interactions) -> tuple[Floats, Floats]:
    """The summed weights at each user and at each item."""
    return (
        np.bincount(edges.user, edges.weight, edges.n_users).astype(np.float32),
        np.bincount(edges.item, edges.weight, edges.n_items).astype(np.float32),
    )


def power(degree: Floats, exponent: float) -> Floats:
    """degree ** exponent, and 0 for a node without edges."""
    raised: Floats = np.power(degree, exponent, out=np.zeros_like(degree), where=degree > 0)
    return raised


def adjacency(
    edges: Interactions,
    user_damping: float,
    item_damping: float,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
) -> Matrix:
    """[users, items]: each weight over its two degrees, raised to the dampings. LightGCN's are both 0.5."""
    users, items = degrees(edges)
    values = edges.weight * power(users, -user_damping)[edges.user] * power(items, -item_damping)[edges.item]
    return Matrix.of(edges.user, edges.item, values, (edges.n_users, edges.n_items), device, dtype)
