import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.docker.compose import DOCKER, ROOT, SECRETS, mounts, read_compose

VARIABLES = SECRETS | {"INPUT_DIR": str(ROOT / "docs")}
COMPOSE = read_compose(VARIABLES)


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose 2 or later is not on the PATH")
@pytest.mark.parametrize("unset", [None, *VARIABLES])
def test_compose_accepts_the_file_only_with_every_secret_set(unset):
    variables = {name: value for name, value in VARIABLES.items() if name != unset}
    command = ["docker-compose", "--env-file", "docker/env.example", "config", "--quiet"]
    done = run(*command, env={"PATH": os.environ["PATH"], **variables})
    assert (done.returncode == 0, done.stderr == "") == (unset is None, unset is None), done.stderr
    assert (unset or "") in done.stderr


def test_every_service_is_confined_and_checked_and_few_ports_are_open():
    services = COMPOSE["services"]
    assert set(services) == {"api", "ledger", "retrain", "redis", "prometheus", "grafana"}
    for service in services.values():
        assert service["user"].split(":")[0] not in ("0", "root")
        assert service["healthcheck"]["test"]
        assert set(mounts(service).values()) & set(COMPOSE["volumes"])
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert ports == ["127.0.0.1:8000:8000", "127.0.0.1:3000:3000"]


def test_every_path_that_the_files_name_exists():
    dockerfile = (DOCKER / "Dockerfile").read_text()
    for service in COMPOSE["services"].values():
        for source in set(mounts(service).values()) - set(COMPOSE["volumes"]):
            assert (ROOT / source).exists()
        if build := service.get("build"):
            assert f" AS {build['target']}\n" in (ROOT / build["context"] / build["dockerfile"]).read_text()
    sent = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M)
    for line in re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.M):
        for source in line.split():
            assert (ROOT / source).exists()
            assert source in sent


def test_grafana_is_given_the_dashboards_and_the_data_source_that_they_name():
    def provisioned(name):
        return yaml.safe_load((DOCKER / "grafana" / "provisioning" / name).read_text())

    (provider,) = provisioned("dashboards/faircda.yml")["providers"]
    (source,) = provisioned("datasources/prometheus.yml")["datasources"]
    boards = list((ROOT / mounts(COMPOSE["services"]["grafana"])[provider["options"]["path"]]).glob("*.json"))
    assert len(boards) == 2
    for board in boards:
        assert {one["datasource"]["uid"] for one in yaml.safe_load(board.read_text())["panels"]} == {
            source["uid"]
        }


def test_the_dashboards_are_what_their_script_builds(tmp_path):
    assert run(sys.executable, "docker/grafana/build.py", tmp_path).returncode == 0
    for kept in (DOCKER / "grafana" / "dashboards").iterdir():
        assert kept.read_text() == (tmp_path / kept.name).read_text()


def test_each_alert_fires_on_its_fault_and_not_before():
    cases = Path(__file__).with_name("alert_cases.yml")
    done = run("promtool", "test", "rules", cases)
    assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (DOCKER / "prometheus" / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r'ALERTS\{alertname="(\w+)"', cases.read_text()))


def nightly(tmp_path, now, faircda, sleeps):
    """The words that the loop passes to `faircda` and to `sleep`, until that many sleeps have ended."""
    fakes = {
        "faircda": f'echo "$@"; {faircda}',
        "sleep": f'echo "$@"; echo >> {tmp_path}/slept; [ $(wc -l < {tmp_path}/slept) -le {sleeps} ]',
        "date": f'[ "$1" = +%s ] && set -- -u -d "2030-05-05 {now}" +%s; exec {shutil.which("date")} "$@"',
    }
    for name, body in fakes.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "FAIRCDA_HOME": str(tmp_path),
        "RETRAIN_AT": "02:30",
    }
    return run("sh", "docker/nightly.sh", env=variables).stdout.split()


@pytest.mark.parametrize(("now", "wait"), [("02:00:00", 1800), ("02:30:00", 86_400), ("09:08:00", 62_520)])
def test_the_nightly_loop_sleeps_until_its_hour_and_outlives_a_failure(tmp_path, now, wait):
    (tmp_path / "releases").mkdir()
    (tmp_path / "releases" / "live.json").touch()
    assert nightly(tmp_path, now, "exit 4", sleeps=1) == [str(wait), "retrain", str(wait)]


def test_a_first_retrain_that_fails_is_tried_again_within_minutes(tmp_path):
    third_works = f"[ $(cat {tmp_path}/slept | wc -l) -ge 2 ]"
    words = nightly(tmp_path, "02:00:00", third_works, sleeps=2)
    assert words == ["retrain", "60", "retrain", "120", "retrain", "1800"]
