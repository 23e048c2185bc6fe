"""Our side of the replay: `faircda retrain` with default settings, then requests to `faircda serve`."""

import resource
from pathlib import Path
from urllib.parse import quote

from benchmarks.ranking.runs import FAIRCDA, output
from benchmarks.replay.protocol import K, Moment, moments, read_log, recalls
from benchmarks.serving.processes import Server


def served(split: Path, home: Path) -> dict[str, float]:
    files = ["--interactions", split / "train.csv.gz", "--items", split / "items.csv"]
    retrain = [*FAIRCDA, "retrain", "--home", home, "--baseline-only", *files]
    seconds = {"first_cpu_seconds": _cpu_seconds(retrain), "cpu_seconds": _cpu_seconds([*retrain, "--cold"])}
    played = moments(read_log(split / "train.csv.gz"), read_log(split / "test.csv.gz"))
    with Server(home, ledger=False) as server:
        return seconds | recalls(played, [_play(server, one) for one in played])


def _play(server: Server, moment: Moment) -> list[str]:
    query = {"k": K, "track": False, "at": moment.time}
    page = server.client.get(f"/recommend/{quote(moment.user, safe='')}", params=query).raise_for_status()
    event = {"user_id": moment.user, "type": "enroll", "timestamp": moment.time}
    server.client.post(
        "/feedback", json=[event | {"item_id": one} for one in moment.items]
    ).raise_for_status()
    return [one["item_id"] for one in page.json()["items"]]


def _cpu_seconds(command: list[object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output(["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", *command])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
