import pytest
import torch

from recsys import device
from recsys.errors import InputError


def test_a_gpu_that_runs_no_kernel_is_not_taken(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available\nCUDA kernel errors might be reported later")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(device, "_gpu_fault", device._gpu_fault.__wrapped__)
    assert device.choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"cannot run on the GPU \(no kernel image is available\)"):
        device.choose_device("cuda")


@pytest.mark.parametrize(("quota", "limits"), [(2, [2, 2]), (64, [])])
def test_threads_are_held_to_the_cpu_quota(monkeypatch, quota, limits):
    found = []
    monkeypatch.setattr(device.joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 32)
    monkeypatch.setattr(torch, "set_num_threads", found.append)
    monkeypatch.setattr(device, "threadpool_limits", found.append)
    monkeypatch.setattr(device, "_limit_threads", device._limit_threads.__wrapped__)
    device.choose_device("cpu")
    assert found == limits
