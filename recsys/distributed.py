"""Training across processes under torchrun. Each holds some columns of the embeddings.

Rank 0 runs the whole job, and hands out each training and the users to rank. The others need neither
the log nor the home. In a single process, everything here does nothing.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

# The optimiser imports this, and its default arguments capture the process group if there is one by then.
# The group's threads would outlive `destroy_process_group`, and abort the process as it exits.
import torch.distributed.nn
from torch import Tensor

T = TypeVar("T")

PATIENCE = timedelta(hours=24)
"""The others wait while rank 0 reads, ranks and publishes. If it dies, they learn at once."""


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def run(job: Callable[[], object], device: torch.device) -> None:
    """Run `job` on rank 0, and serve its calls of `share` on the others until it ends."""
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE
    )
    if rank() == 0:
        job()
        _scatter([None] * size())
    else:
        while order := _scatter(None):
            order[0](order[1])
    distributed.destroy_process_group()


def share(work: Callable[[Any], T], parts: Sequence[object]) -> T:
    """Call `work(parts[r])` on each rank r, and give rank 0's result."""
    if size() > 1:
        _scatter([None, *((work, part) for part in parts[1:])])
    return work(parts[0])


def each(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The results of tasks that divide evenly among the ranks, in order. Each rank has one at a time."""
    for batch in zip(*[iter(tasks)] * size(), strict=True):
        yield from share(_gathered, batch)


def joined(columns: Tensor) -> Tensor:
    """Every rank's columns, side by side. Backward, each gets the ranks' summed gradient for its own."""
    whole: Tensor = _Join.apply(columns) if size() > 1 else columns  # type: ignore[no-untyped-call]
    return whole


def total(term: Tensor) -> Tensor:
    """The sum over ranks in value, and this rank's term in gradient. So a divergence stops them all."""
    if size() == 1:
        return term
    value = term.detach().clone()
    distributed.all_reduce(value)
    return value + (term - term.detach())


def _gathered(task: Callable[[], Any]) -> list[Any]:
    results = [task()] * size()
    if size() > 1:
        distributed.gather_object(results[0], results if rank() == 0 else None, dst=0)
    return results


def _scatter(orders: list[Any] | None) -> Any:
    received: list[Any] = [None]
    distributed.scatter_object_list(received, orders, src=0)
    return received[0]


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, columns: Tensor) -> Tensor:
        parts = [columns.new_empty(columns.shape) for _ in range(size())]
        distributed.all_gather(parts, columns.contiguous())
        return torch.cat(parts, dim=1)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        summed = gradient.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(summed)
        return summed.chunk(size(), dim=1)[rank()]
