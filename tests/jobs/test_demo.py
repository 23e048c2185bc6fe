"""The real `faircda demo`, trained once, and `faircda simulate` against it."""

import re
import shutil
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace

import httpx
import psutil
import pytest

from benchmarks.serving.processes import Process, Server, eventually
from jobs.cli import main
from recsys.release.registry import Registry
from tests.service.planted import planted_release


@contextmanager
def running(home, *flags, **env):
    log = home.with_suffix(".log")
    log.unlink(missing_ok=True)
    with Process(
        [sys.executable, "-m", "jobs", "demo", "--home", str(home), "--port", "0", *flags], log, env
    ) as demo:
        eventually(lambda: "Ctrl-C" in demo.output or demo.process.poll() is not None, 300)
        assert demo.process.poll() is None, demo.output
        demo.url = re.search(r"Dashboard +(\S+)/dashboard", demo.output)[1]
        demo.client = httpx.Client(base_url=demo.url, trust_env=False, timeout=30)
        yield demo


def ends_cleanly(demo, number):
    children = psutil.Process(demo.process.pid).children(recursive=True)
    demo.process.send_signal(number)
    assert demo.process.wait(60) == 0
    assert "Traceback" not in demo.output
    assert not psutil.wait_procs(children, 30)[1]


def counted(demo, figure):
    return {arm: figures[figure] for arm, figures in demo.client.get("/experiment").json()["arms"].items()}


def test_the_demo_serves_under_traffic_stops_cleanly_and_goes_on_later(tmp_path, capsys):
    home = tmp_path / "demo"
    with running(home, FAIRCDA_REDIS_URL=f"unix://{tmp_path}/no-redis") as demo:
        assert len(demo.client.get(re.search(r"curl (\S+)", demo.output)[1]).json()["items"]) == 10
        eventually(lambda: min(counted(demo, "clicks").values(), default=0) > 0)
        assert "Simulated" in demo.client.get("/dashboard").text
        suppliers = re.search(r"Suppliers +(\S+)", demo.output)[1]
        eventually(lambda: "suppliers get at least their floor" in demo.client.get(suppliers).text)
        ends_cleanly(demo, signal.SIGINT)
    (manifest,) = Registry(home).manifests()
    assert manifest.simulated
    assert manifest.metrics["baseline"]["parity"] < 0.75 < manifest.metrics["fair_cda"]["parity"]

    assert main(["experiment", "start", "second", "--home", str(home)]) == 0
    with running(home, "--rate", "0") as demo:
        capsys.readouterr()
        assert main(["simulate", "--url", demo.url, "--visits", "90"]) == 0
        _, *rows, _ = (line.replace(",", "").split() for line in capsys.readouterr().out.splitlines())
        assert sum(int(row[1]) for row in rows) == 90
        for place, figure in enumerate(("impressions", "clicks", "enrolments"), 2):
            sent = {row[0]: int(row[place]) for row in rows}
            eventually(lambda figure=figure, sent=sent: counted(demo, figure) == sent)
        ends_cleanly(demo, signal.SIGTERM)
    assert Registry(home).ids() == [manifest.id]


@pytest.fixture
def real_home(tmp_path):
    release = planted_release()
    Registry(tmp_path / "home").publish(
        replace(release, manifest=release.manifest.model_copy(update={"simulated": False}))
    )
    return tmp_path / "home"


def test_the_demo_leaves_any_other_home_alone(real_home, capsys, monkeypatch):
    monkeypatch.setattr("jobs.simulation.demo.serve", lambda *_, **__: pytest.fail("the demo went on"))

    def refused():
        before = sorted(real_home.rglob("*"))
        assert main(["demo", "--home", str(real_home), "--port", "0"]) == 2
        assert "not a demo's" in capsys.readouterr().err
        assert sorted(real_home.rglob("*")) == before

    refused()
    (real_home / "simulated").mkdir()  # Once a demo's, and since retrained on real data.
    refused()
    shutil.rmtree(real_home / "releases")
    (real_home / "simulated").rename(real_home / "photos")
    refused()


def test_simulate_needs_the_key_and_leave_to_touch_a_real_release(real_home, capsys, monkeypatch):
    with Server(real_home, api_key="key", ledger=False) as server:
        command = ["simulate", "--url", server.url, "--visits", "5"]
        assert main(command) == 1
        assert "Set FAIRCDA_API_KEY" in capsys.readouterr().err
        monkeypatch.setenv("FAIRCDA_API_KEY", "key")
        assert main(command) == 2
        assert "--allow-real" in capsys.readouterr().err
        assert main([*command, "--allow-real"]) == 0
    assert main(command) == 1
    assert "no answer" in capsys.readouterr().err
