"""Installed copies run the demo with nothing of the checkout in reach."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from benchmarks.serving.processes import Process, eventually

ROOT = Path(__file__).parents[2]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder):
    run("git", "clone", "--quiet", ROOT, folder / "source")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, folder / "source")
    return next(folder.glob("*.whl"))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_install_runs_the_demo(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # It borrows our libraries by path. That runs none of their .pth files, so the editable install stays out.
    (Path(sysconfig.get_path("purelib", vars={"base": venv})) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    run(
        venv / "bin/python",
        "-m",
        "pip",
        "install",
        "--constraint",
        ROOT / "constraints.txt",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        source(tmp_path),
    )

    with Process([str(venv / "bin/faircda"), "demo", "--port", "0"], tmp_path / "demo.log") as demo:
        eventually(lambda: "/dashboard" in demo.output or demo.process.poll() is not None, 300)
        assert demo.process.poll() is None, demo.output
        assert len(httpx.get(re.search(r"curl (\S+)", demo.output)[1], trust_env=False).json()["items"]) == 10
        dashboard = re.search(r"\S+/dashboard", demo.output)[0]
        eventually(lambda: "Simulated" in httpx.get(dashboard, trust_env=False).text)
        assert demo.stop() == 0
