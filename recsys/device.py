"""Where tensors live, and in which precision the large products run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch
from threadpoolctl import threadpool_limits

from recsys.errors import InputError
from recsys.progress import log
from recsys.settings import Device


def choose_device(name: Device) -> torch.device:
    """All training starts here, so this also holds the threads to a container's CPU quota."""
    _limit_threads()
    if name == "cpu":
        return torch.device("cpu")
    fault = _gpu_fault() if torch.cuda.is_available() else "PyTorch finds no GPU"
    if name == "cuda" and fault:
        raise InputError(f"--device is 'cuda', and {fault}. Use --device auto or cpu.")
    return torch.device("cpu" if fault else "cuda")


@cache
def _gpu_fault() -> str | None:
    """PyTorch also finds a GPU that its build has no kernels for, or whose memory is full."""
    try:
        # Under torchrun, each rank has a GPU of its own.
        torch.ones(1, device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}").add(1).item()
    except RuntimeError as error:
        fault = f"PyTorch cannot run on the GPU ({str(error).splitlines()[0]})"
        log.warning("Not using the GPU: %s.", fault)
        return fault
    return None


@cache
def _limit_threads() -> None:
    """The libraries start a thread for each of the host's cores, and a quota then stalls them all."""
    if (cores := joblib.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(cores)
        threadpool_limits(cores)


def product_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 on a CPU with instructions for it. Emulated, it is slower than float32."""
    native = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32


@contextmanager
def without_denormals() -> Iterator[None]:
    """Round the tiniest floats to zero. A confident softmax makes many, and a CPU is slow on them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
