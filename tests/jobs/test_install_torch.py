"""Which build of PyTorch an install takes. The real pip runs, on a folder of tiny wheels."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pip
import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "install_torch.py"


def write_wheel(folder, name, version, script=None):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
        if script:
            entry = zipfile.ZipInfo(f"{name}-{version}.data/scripts/{name}")
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, f"#!/bin/sh\n{script}\n")


@pytest.fixture
def install(tmp_path):
    """Runs the script in a new environment. Gives the builds that it installed, and what it printed."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (tmp_path / "constraints.txt").write_text("torch==9.1.0\n")
    for folder in ("bin", "source", "path"):
        (tmp_path / folder).mkdir()
    (tmp_path / "path" / "pip").symlink_to(Path(pip.__file__).parent)

    def run(**variables):
        variables |= {
            "PATH": str(tmp_path / "bin"),
            "PYTHONPATH": str(tmp_path / "path"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": (tmp_path / "source").as_uri(),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        command = [tmp_path / "venv/bin/python", SCRIPT]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [one.name for one in tmp_path.glob("venv/lib/*/site-packages/torch-*")], done.stderr

    return run


def publish(index, name, version, script=None):
    write_wheel(index / name, name, version, script)
    links = (f'<a href="{one.name}">{one.name}</a>' for one in (index / name).glob("*.whl"))
    (index / name / "index.html").write_text("".join(links))


CPU = ["torch-9.1.0+cpu.dist-info"]


def test_the_cpu_build_comes_from_the_machines_own_source_unless_a_gpu_is_there(install, tmp_path):
    for version in ("9.1.0", "9.1.0+cpu"):
        publish(tmp_path / "source", "torch", version)
    (tmp_path / "bin" / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: a card\n")
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    assert install()[0] == []
    assert install(TORCH="cpu")[0] == CPU


def test_a_mirror_is_used_when_named(install, tmp_path):
    publish(tmp_path / "mirror", "torch", "9.1.0+cpu")
    assert install(TORCH_INDEX=(tmp_path / "mirror").as_uri())[0] == CPU


@pytest.mark.parametrize("in_reach", [True, False])
def test_otherwise_it_asks_pytorch_and_says_so_if_the_large_build_must_do(install, tmp_path, in_reach):
    publish(tmp_path / "source", "uv", "0.9", script=f'echo "uv $*" >&2; exit {int(not in_reach)}')
    _, said = install()
    assert "uv pip install --no-deps torch==9.1.0+cpu" in said
    assert "--torch-backend cpu" in said
    assert ("out of reach" in said) != in_reach
