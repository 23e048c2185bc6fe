"""Running the real commands, and the peers, on one split."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.release.model import BASELINE, FAIR, Release
from recsys.release.registry import Registry

Figures = dict[str, Any]

PEER_PACKAGES = ["lenskit==2025.8.1", "implicit==0.7.3"]
LENSKIT_EPOCHS = {"ml-100k": 20, "ml-1m": 20}
"""On the other splits, twenty epochs would take up to half an hour."""
FAIRCDA = [sys.executable, "-m", "jobs"]
STRICT = {"ml-1m", "mooccubex"}
"""Splits that get a warm night with a stricter budget."""
HEADS = {"ml-1m"}
"""Splits that get a warm night with the heads alone."""
SHARDED = {"ml-1m"}
"""Splits that are also trained under torchrun, with one thread in each process."""
TORCHRUN = [
    *("env", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo"),
    *(sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"),
]


def nights(log: Path, items: Path | None, home: Path, ranks: Iterable[int]) -> dict[str, list[object]]:
    """The commands of a first run on 99% of the log, then of a warm and a cold one on all of it."""
    earlier = home.with_name(f"{home.name}-earlier.parquet")
    _without_newest(log).to_parquet(earlier)
    arms: list[object] = ["--items", items] if items else ["--baseline-only"]
    retrain: list[object] = ["retrain", "--home", home, *arms, "--interactions"]
    return {
        "first": [*FAIRCDA, *retrain, earlier],
        "warm": [*FAIRCDA, *retrain, log],
        "cold": [*FAIRCDA, *retrain, log, "--cold"],
    } | {
        f"ranks {n}": [*TORCHRUN, f"--nproc-per-node={n}", "-m", "jobs", *retrain, log, "--cold"]
        for n in ranks
    }


def ours(split: Path, scratch: Path, scorer: Path) -> Figures:
    home, items = scratch / "home", split / "items.csv" if (split / "items.csv").exists() else None
    commands = nights(split / "train.csv.gz", items, home, [2] if split.name in SHARDED else [])
    if items:
        # In a copy of the home, so that it too is a warm night after the first run.
        commands = {"first": commands["first"], "one arm": _in_copy(commands["warm"], home)} | commands
    if split.name in HEADS:
        commands["heads"] = [*commands["warm"], "--strength", 1, "--min-supplier-share", 0]
    if split.name in STRICT:
        commands["strict"] = [*commands["warm"], "--min-parity", 0.95]
    figures: Figures = {}
    for name, command in commands.items():
        figures[name] = measured(command)
        if name == "first":
            shutil.copytree(home, home.with_name("copy"))
        elif name != "one arm":
            both = bool(items) and name in ("cold", "strict", "heads")
            for arm in (BASELINE, FAIR) if both else (BASELINE,):
                figures[name][arm] = _arm_figures(home, arm, split, scorer, pairs=both)
    return figures | {"recipe": Registry(home).manifests()[-1].settings.backbone}


def release_of(split: Path, home: Path | None, scratch: Path) -> Release:
    """The live release of a home that was trained on the split. Without a home, one is trained."""
    if home is None:
        files = ["--interactions", split / "train.csv.gz", "--items", split / "items.csv"]
        output([*FAIRCDA, "retrain", "--home", home := scratch / "home", *files])
    return Registry(home).live(extras=True)


def _in_copy(command: list[object], home: Path) -> list[object]:
    """The same night without a fair arm."""
    return [*(home.with_name("copy") if word == home else word for word in command), "--baseline-only"]


def peer(name: str, split: Path, scratch: Path, scorer: Path) -> Figures:
    lists, epochs = scratch / "lists.csv", LENSKIT_EPOCHS.get(split.name, 0)
    script = Path(__file__).with_name("peers.py")
    figures = _last_json(
        output([peers_python("lenskit", PEER_PACKAGES), script, name, split / "train.csv.gz", lists, epochs])
    )
    return figures | (_last_json(output([sys.executable, scorer, split, lists])) if lists.exists() else {})


def _without_newest(log: Path) -> pd.DataFrame:
    frame = pd.read_csv(log, dtype=str, keep_default_na=False)
    if "timestamp" in frame:
        age = frame.timestamp.str.zfill(32).rank(pct=True).to_numpy()
    else:
        age = np.random.default_rng(0).random(len(frame))
    return frame[age <= 0.99]


def _arm_figures(home: Path, arm: str, split: Path, scorer: Path, *, pairs: bool) -> Figures:
    files = [home / "lists.csv"]
    output([*FAIRCDA, "export", "--home", home, "--arm", arm, "--k", 20, "--out", files[0]])
    if pairs:
        files.append(home / "scores.csv")
        output([*FAIRCDA, "score", split / "pairs.csv.gz", "--home", home, "--arm", arm, "--out", files[1]])
    return _last_json(output([sys.executable, scorer, split, *files]))


def measured(command: list[object]) -> Figures:
    """Wall time, peak memory, and what the job's log says of the backbone's parts and training time."""
    start = time.perf_counter()
    # A child's peak starts from its parent's size, so a bare interpreter stands in between.
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stderr=sys.stdout); "
    text = output([sys.executable, "-c", peak + "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)", *command])
    return {
        "seconds": time.perf_counter() - start,
        "gigabytes": int(text.split()[-1]) * 1024 / 1e9,
        "parts": " / ".join(re.findall(r"(?:alone|together) (\d\.\d+)", text)),
        "training": sum(map(float, re.findall(r"Trained .*\(([\d.]+) s\)", text))),
        "ranking": sum(map(float, re.findall(r"[Rr]anked .*\(([\d.]+) s\)", text))),
    }


def peers_python(name: str, wanted: Iterable[str]) -> Path:
    """An environment for the package `name`, on top of ours so that it runs on the same torch."""
    environment = (
        Path(os.environ.get("FAIRCDA_PEERS") or Path(tempfile.gettempdir()) / "faircda-peers") / name
    )
    python = environment / "bin" / "python"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    if not (packages / name).exists():
        output([sys.executable, "-m", "venv", environment])
        (packages / "faircda.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
        output([python, "-m", "pip", "install", *wanted])
    return python


def output(command: list[object]) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def _last_json(text: str) -> Figures:
    figures: Figures = json.loads(text.splitlines()[-1])
    return figures
