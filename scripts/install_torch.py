"""Install PyTorch's CPU build into this Python, at the version that constraints.txt pins.

On Linux, pip's default build brings about 3 GB of CUDA libraries. Run this first, from the project's folder,
and a later `pip install -c constraints.txt .` keeps the small one. It reads two variables:

    TORCH        cpu, gpu, or auto (the default): the CPU build unless an NVIDIA GPU is present
    TORCH_INDEX  the URL of a mirror of PyTorch's CPU index
"""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PYTHONS = ((3, 11), (3, 14))
"""The oldest and the newest for which every pin in constraints.txt has a wheel."""
UV = "uv>=0.8,<1"


def main() -> None:
    if not PYTHONS[0] <= sys.version_info[:2] <= PYTHONS[1]:
        oldest, newest = (".".join(map(str, one)) for one in PYTHONS)
        sys.exit(
            f"This is Python {sys.version.split()[0]}, and the pinned packages need {oldest} to {newest}. "
            f"Remove .venv, and run `make install PYTHON=python{oldest}`."
        )
    if (wanted := os.environ.get("TORCH") or "auto") not in ("auto", "cpu", "gpu"):
        sys.exit(f"TORCH is {wanted!r}. Set it to cpu, gpu or auto.")
    [version] = re.findall(r"^torch==(\S+)", Path("constraints.txt").read_text(encoding="utf-8"), re.M)
    installed = next((one.version for one in importlib.metadata.distributions(name="torch")), "")

    if wanted == "auto" and installed.partition("+")[0] == version:
        return
    if wanted == "gpu" or (wanted == "auto" and has_gpu()):
        say("Taking PyTorch's GPU build, which is about 3 GB. TORCH=cpu takes the small one.")
        if installed.endswith("+cpu"):
            pip("uninstall", "--yes", "torch")
    elif sys.platform == "linux" and not install_cpu_build(f"torch=={version}+cpu"):
        say(
            "PyTorch's CPU build is out of reach, so pip will take its default build: about 3 GB. "
            "To avoid that, press Ctrl-C and set TORCH_INDEX to a mirror of PyTorch's CPU index."
        )


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return bool(tool and subprocess.run([tool, "-L"], capture_output=True).stdout.startswith(b"GPU"))


def install_cpu_build(requirement: str) -> bool:
    """Without its dependencies, which then come from the machine's usual source."""
    say(f"Installing {requirement}, PyTorch's CPU build. TORCH=gpu takes the GPU build.")
    install = ("install", "--no-deps", requirement)
    if index := os.environ.get("TORCH_INDEX"):
        if not pip(*install, "--index-url", index):
            sys.exit(f"TORCH_INDEX has no {requirement}. Check it, or leave it unset.")
        return True
    # The machine's own source first, since it may be the only one in reach. Most lack this build.
    if pip(*install, hide_errors=True):
        return True
    # uv knows where PyTorch publishes its builds. It is needed for this one command.
    with tempfile.TemporaryDirectory() as folder:
        uv = [f"{folder}/bin/uv", "pip", *install, "--python", sys.executable, "--torch-backend", "cpu"]
        return pip("install", "--quiet", "--target", folder, UV) and subprocess.run(uv).returncode == 0


def pip(*arguments: str, hide_errors: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", *arguments]
    return subprocess.run(command, stderr=subprocess.DEVNULL if hide_errors else None).returncode == 0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
