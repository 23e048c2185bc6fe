"""Where tensors live, and in which precision the large products run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recsys.errors import InputError
from recsys.settings import Device


def choose_device(name: Device) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device is 'cuda', and PyTorch finds no GPU. Use --device auto or cpu.")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
