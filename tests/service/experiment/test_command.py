import numpy as np
import pytest

from jobs.cli import main
from recsys.release.registry import Registry
from service.experiment.control import read_plan, start_default
from service.experiment.plan import ARMS, Experiment
from service.settings import StoreSettings
from service.store.opening import open_store
from tests.service.ledger.site import Site
from tests.service.planted import planted_release


@pytest.fixture
def store(home):
    with open_store(StoreSettings(home=home)) as store:
        yield store


@pytest.fixture
def command(home, capsys):
    def command(line, code=0):
        assert main(["experiment", *line.split(), "--home", str(home)]) == code
        return " ".join(capsys.readouterr()[bool(code)].split())

    return command


def test_start_ramp_up_and_stop(command, store):
    said = command("start spring --weights 9,1 --coverage 0.2 --planned-users 100000 --margin 0.1")
    # Four times the variance of one user over 0.9 · 0.1, at 3.035 + 0.842 standard errors.
    assert "With 100,000 users it can detect a change in CTR of 8.2%" in said
    assert command("start spring --coverage 1").startswith("Continuing")
    running = read_plan(store).running
    assert (running.weights, running.coverage, running.margin) == ((0.9, 0.1), 1, 0.1)
    assert "too_early" in command("status")
    assert "90% of users get fair_cda" in command("stop --rollout fair_cda --holdback 0.1")
    assert read_plan(store).running.weights == (0.1, 0.9)


def test_any_arms_can_be_tested_rolled_out_and_held_back(command, store, home):
    Registry(home).publish(planted_release(arms=["baseline", "fair_cda", "strict"]))
    command("start spring --arms incumbent,baseline,strict --coverage 0.5 --decide-on revenue")
    command("start spring --arms incumbent,baseline,strict --coverage 1")
    running = read_plan(store).running
    assert (running.control, running.weights, running.coverage) == ("incumbent", (1 / 3,) * 3, 1)
    assert running.decide_on == "revenue"
    assert "strict" in command("status")
    assert "90% of users get strict" in command("stop --rollout strict --holdback 0.1")
    assert read_plan(store).running.arms == ("incumbent", "strict")
    assert "Everyone gets incumbent" in command("stop --rollout incumbent")


def test_a_ramp_up_promises_what_the_start_did(command, store, home):
    site = Site(store, home, days_ago=1, experiment=Experiment("winter", 0))
    site.busy_day(np.random.default_rng(0), users=1500, lists=1000, ctr=0.1, lift=0)
    site.status()
    started = command("start spring --coverage 0.1")
    site.status()
    assert "rests on the control of 'winter'" in started
    assert command("start spring --coverage 1").endswith(started[started.index("With ") :])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("start", "needs a NAME"),
        ("start first", "Choose a new name"),
        ("start second --coverage 0.5", "under a new name"),
        ("start third --weights 1", "two positive numbers"),
        ("start third --weights nan,1", "two positive numbers"),
        ("start third --weights 1,1,1", "one for each arm"),
        ("start third --arms baseline", "2 to 5 different arms"),
        ("start third --arms baseline,baseline", "2 to 5 different arms"),
        ("start third --arms a,b,c,d,e,f", "2 to 5 different arms"),
        ("start third --arms baseline,strict", "add [variants.strict]"),
        ("start second --arms fair_cda,baseline", "under a new name"),
        ("stop --rollout fair", "no fair arm"),
        ("start third --coverage 0.0001", "the least is 0.1%"),
        ("start third --margin 5", "--margin"),
        ("stop", "needs --rollout"),
        ("stop first --rollout baseline", "is not running"),
        ("status third", "No results"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(command, store, line, words):
    command("start first")
    assert "Stopped 'first'" in command("start second")
    before = read_plan(store)
    assert words in command(line, code=2)
    assert read_plan(store) == before


def test_the_fair_arm_must_be_live_to_be_tested_or_rolled_out(command, home):
    Registry(home).publish(planted_release(arms=["baseline"]))
    for line in ("start spring", "stop --rollout fair_cda"):
        assert "no fair_cda arm" in command(line, code=2)


@pytest.mark.parametrize("was_embedded", [False, True])
def test_a_home_that_runs_on_redis_is_not_changed_without_its_url(
    command, home, redis_server, monkeypatch, was_embedded
):
    count = ["ledger", "--once", "--home", str(home)]
    if was_embedded:
        command("start spring")
        assert main(count) == 0
    with monkeypatch.context() as shell:
        shell.setenv("FAIRCDA_REDIS_URL", redis_server.url)
        assert main(count) == 0
        command("start spring")
        assert main(count) == 0
    for line in ("stop --rollout baseline", "start summer", "status"):
        assert "Set FAIRCDA_REDIS_URL" in command(line, code=2)
    assert main(count) == 0
    assert "Stopped 'spring'" in command("stop --rollout baseline")


def test_serving_does_not_undo_a_choice(command, store):
    command("stop --rollout baseline")
    start_default(store, ARMS)
    assert read_plan(store).running is None
