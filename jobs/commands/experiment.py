"""`faircda experiment start NAME | status [NAME] | stop --rollout ARM`."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from recsys.errors import InputError
from recsys.settings import Positional
from service.settings import StoreSettings

if TYPE_CHECKING:
    from service.experiment.plan import Plan
    from service.store.contract import Store


class Options(StoreSettings):
    """Start an A/B test (or ramp up the running one), show its verdict, or stop it and roll an arm out."""

    action: Annotated[Literal["start", "status", "stop"], Positional] = Field(
        description="start, status or stop"
    )
    name: Annotated[str | None, Positional] = Field(
        default=None, min_length=1, max_length=100, description="the experiment; also the seed of its hash"
    )
    weights: str | None = Field(
        default=None, description="start: baseline's, then fair_cda's (default: 50,50)"
    )
    coverage: float | None = Field(
        default=None, gt=0, le=1, description="start: the share of users who take part (default: 1)"
    )
    margin: float | None = Field(
        default=None, gt=0, lt=1, description="start: the share of CTR that fairness may cost (default: 0.05)"
    )
    planned_users: int | None = Field(
        default=None, ge=1, le=10**10, description="start: users in both arms together (default: 20000)"
    )
    rollout: Literal["baseline", "fair_cda"] | None = Field(default=None, description="stop: everyone's arm")
    holdback: float = Field(
        default=0, ge=0, le=0.5, description="stop: a share of users who get the other arm, and are compared"
    )

    @field_validator("name")
    @classmethod
    def _is_one_line(cls, name: str) -> str:
        if not name.isprintable():
            raise ValueError("use printable characters only")
        return name

    @field_validator("weights")
    @classmethod
    def _is_two_weights(cls, text: str) -> str:
        _shares(text)
        return text

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action == "start" and self.name is None:
            raise ValueError("start needs a NAME, as in `faircda experiment start spring`")
        if self.action == "stop" and self.rollout is None:
            raise ValueError(
                "stop needs --rollout baseline or --rollout fair_cda, the arm that everyone gets"
            )
        return self


def _shares(text: str) -> tuple[float, float]:
    try:
        baseline, fair = map(float, text.split(","))
    except ValueError:
        baseline = fair = 0
    if not (0 < baseline < 1e9 and 0 < fair < 1e9):
        raise ValueError("give two positive numbers, as in 90,10")
    return baseline / (baseline + fair), fair / (baseline + fair)


def run(options: Options) -> None:
    from service.experiment.control import read_plan
    from service.experiment.freezing import follow
    from service.store.opening import open_store

    if not options.redis_url and not options.home.is_dir():
        raise InputError(f"{options.home}: no such home. Check --home, or run `faircda retrain` first.")
    with open_store(options) as store:
        _require_the_services_store(options, store)
        {"start": _start, "status": _status, "stop": _stop}[options.action](options, store)
        if options.action != "status":
            follow(options.home, read_plan(store))


def _require_the_services_store(options: Options, store: "Store") -> None:
    """In a shell without FAIRCDA_REDIS_URL, `stop` would report success and change nothing for users."""
    from service.experiment.control import read_plan, restored
    from service.ledger.home import LedgerHome

    kept = LedgerHome(options.home).kept_plan()
    if restored(stored := read_plan(store), kept) != stored:
        raise InputError(
            f"{options.home}: {'this Redis' if store.shared else 'the embedded store'} lacks the home's "
            "experiments. Set FAIRCDA_REDIS_URL as it is for the service; or, if the store is new or was "
            "emptied, run `faircda ledger --once`."
        )


def _start(options: Options, store: "Store") -> None:
    from service.experiment import wording
    from service.experiment.control import change_plan, read_plan
    from service.experiment.plan import Experiment
    from service.experiment.report import Design
    from service.experiment.snapshot import read_status
    from service.experiment.text import describe_power

    _require_fair_arm(options)
    given = options.model_dump(include={"coverage", "margin", "planned_users"}, exclude_none=True)
    if options.weights:
        given["weights"] = _shares(options.weights)

    def begin(plan: "Plan") -> "Plan":
        if plan.running and plan.running.name == options.name:
            return plan.amend(replace(plan.running, **given))
        return plan.start(Experiment(options.name or "", time.time(), **given))

    before = read_plan(store).running
    experiments = change_plan(store, begin).experiments
    experiment = experiments[-1]
    amended = before and before.name == experiment.name
    if before and not amended:
        print(f"Stopped {before.name!r}. Its results are kept.")
    design = wording.design(Design.model_validate(experiment, from_attributes=True))
    print(f"{'Continuing' if amended else 'Started'} {experiment.name!r}: {design}")
    results = (read_status(store, one.name) for one in reversed(experiments))
    print(describe_power(experiment, filter(None, results)))


def _status(options: Options, store: "Store") -> None:
    from service.experiment.snapshot import read_status
    from service.experiment.text import print_status

    if (status := read_status(store, options.name)) is None:
        raise InputError(f"No results for an experiment {options.name!r}. See `faircda experiment status`.")
    print_status(status)


def _stop(options: Options, store: "Store") -> None:
    from service.experiment.control import change_plan, read_plan

    arm, running = options.rollout or "", read_plan(store).running
    if options.name and not (running and running.name == options.name):
        raise InputError(f"The experiment {options.name!r} is not running. See `faircda experiment status`.")
    if arm == "fair_cda" or options.holdback:
        _require_fair_arm(options)
    plan = change_plan(store, lambda plan: plan.roll_out(arm, options.holdback, time.time()))
    if running:
        print(f"Stopped {running.name!r}. Its results are kept.")
    if plan.running:
        print(
            f"{100 * (1 - options.holdback):g}% of users get {arm}. "
            f"The experiment {plan.running.name!r} compares them with the rest."
        )
    else:
        print(f"Everyone gets {arm}.")


def _require_fair_arm(options: Options) -> None:
    from recsys.release.registry import Registry

    registry = Registry(options.home)
    if registry.live_id() and "fair_cda" not in registry.live().arms:
        raise InputError(
            f"{options.home}: the live release has no fair_cda arm. Retrain with --items and without "
            "--baseline-only."
        )
