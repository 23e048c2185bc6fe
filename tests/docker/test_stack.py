"""The compose file's commands and health checks, run as plain processes on loopback."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from benchmarks.serving.processes import Process, eventually, free_port
from recsys.data.marketplace import write_marketplace
from recsys.release.registry import Registry
from tests.docker.compose import DOCKER, ROOT, SECRETS, mounts, read_compose

RUN = ("redis", "retrain", "ledger", "api", "prometheus")


class Stack:
    def __init__(self, folder):
        self.folder, self.ports = folder, {port: free_port() for port in (8000, 6379, 9090)}
        log, items = write_marketplace(folder / "input", users=400, items=80, events=5000)
        files = {
            "INPUT_DIR": str(log.parent),
            "INTERACTIONS": log.name,
            "ITEMS": items.name,
            "API_WORKERS": "1",
        }
        self.services = read_compose(SECRETS | files)["services"]
        (folder / "api_key").write_text(SECRETS["FAIRCDA_API_KEY"])
        # Stands for the API image: what its requirements leave out cannot be imported.
        (folder / "lean").mkdir()
        (folder / "lean" / "sitecustomize.py").write_text(
            "import sys\nsys.modules.update(torch=None, torch_geometric=None, sklearn=None)\n"
        )
        self.processes = {name: self._process(name) for name in RUN}
        headers = {"Authorization": f"Bearer {SECRETS['FAIRCDA_API_KEY']}"}
        self.api = httpx.Client(
            base_url=f"http://127.0.0.1:{self.ports[8000]}", headers=headers, trust_env=False, timeout=30
        )
        self.prometheus = httpx.Client(
            base_url=f"http://127.0.0.1:{self.ports[9090]}/api/v1", trust_env=False, timeout=30
        )

    def here(self, name, text):
        """The text, with a container's paths, hosts and ports replaced by this machine's."""
        places = {"/opt/faircda": DOCKER, "/run/secrets": self.folder, "0.0.0.0": "127.0.0.1"}
        places |= {"@redis:": "@127.0.0.1:", '"api:': '"127.0.0.1:', "15s": "250ms", **self.ports}
        for target, source in mounts(self.services[name]).items():
            places[target] = (
                self.folder / source if source.startswith("./") else self.folder / "volumes" / source
            )
        places = {str(old): str(new) for old, new in places.items()}
        pattern = "|".join(r"(?<!\w)" * old.startswith("/") + re.escape(old) for old in places)
        return re.sub(pattern, lambda found: places[found[0]], str(text))

    def _process(self, name):
        service = self.services[name]
        for source in mounts(service).values():
            if not source.startswith("./"):
                (self.folder / "volumes" / source).mkdir(parents=True, exist_ok=True)
                continue
            for path in (ROOT / source).iterdir() if (ROOT / source).is_dir() else [ROOT / source]:
                (copy := self.folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(self.here(name, path.read_text()) + "bind 127.0.0.1\n" * (name == "redis"))
        variables = {"FAIRCDA_HOME": "/var/lib/faircda", **service.get("environment", {})}
        variables = {key: self.here(name, value) for key, value in variables.items()}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        if service.get("build", {}).get("target") == "api":
            variables["PYTHONPATH"] = f"{self.folder / 'lean'}:{ROOT}"
        command = [self.here(name, word) for word in service["command"]]
        if name == "prometheus":
            command = ["prometheus", *command, f"--web.listen-address=127.0.0.1:{self.ports[9090]}"]
        return Process(command, self.folder / f"{name}.log", variables)

    def healthy(self, name):
        kind, *words = (self.here(name, word) for word in self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        variables = self.processes[name].env | {"no_proxy": "127.0.0.1"}
        return subprocess.run(command, env=variables, capture_output=True).returncode == 0

    def visit(self, users):
        events = []
        for user in users:
            served = self.api.get(f"/recommend/visitor-{user}", params={"k": 30}).json()
            for item in served["items"][user % 3 :: 7]:
                event = {
                    "user_id": served["user_id"],
                    "item_id": item["item_id"],
                    "request_id": served["request_id"],
                }
                events += [event | {"type": "click"}, event | {"type": "enroll", "value": 10}]
        self.api.post("/feedback", json=events).raise_for_status()

    def query(self, expression):
        answer = self.prometheus.get("/query", params={"query": expression}).json()
        assert answer["status"] == "success", (expression, answer)
        return [float(one["value"][1]) for one in answer["data"]["result"]]


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path)
    with ExitStack() as running:
        assert not any(map(stack.healthy, ("redis", "retrain", "api", "prometheus")))
        for name in RUN:
            running.enter_context(stack.processes[name])
            if name == "redis":
                eventually(lambda: stack.healthy("redis"))
        eventually(Registry(tmp_path / "volumes" / "home").live_id, 300)
        yield stack


def test_the_stack_trains_serves_counts_and_fills_every_panel(stack):
    for name in RUN:
        eventually(lambda name=name: stack.healthy(name))
    lean = subprocess.run(
        [sys.executable, "-c", "import torch"], env=stack.processes["api"].env, capture_output=True
    )
    assert b"ModuleNotFoundError" in lean.stderr
    anonymous = ["redis-cli", "-p", str(stack.ports[6379]), "ping"]
    assert "NOAUTH" in subprocess.run(anonymous, capture_output=True, text=True).stdout

    eventually(lambda: stack.query("faircda_users"))
    for start in (0, 150):
        stack.visit(range(start, start + 150))
        eventually(lambda start=start: stack.query("sum(faircda_users)") == [start + 150])
    assert stack.api.get("/dashboard").status_code == 200
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=stack.api.get("/metrics").content, capture_output=True
    )
    assert checked.returncode == 0, checked.stderr

    for path in (DOCKER / "grafana" / "dashboards").iterdir():
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                expression = target["expr"].replace("$__rate_interval", "5m")

                def has_numbers(expression=expression):
                    values = stack.query(expression)
                    assert values and all(value == value for value in values), expression
                    return True

                eventually(has_numbers)

    rules = [
        rule for group in stack.prometheus.get("/rules").json()["data"]["groups"] for rule in group["rules"]
    ]
    assert {rule["health"] for rule in rules} == {"ok"}
    for metric in {name for rule in rules for name in re.findall(r"faircda_\w+", rule["query"])}:
        assert stack.query(metric), f"an alert reads {metric}, which the service does not export"
