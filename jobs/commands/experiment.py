"""`faircda experiment start NAME | status [NAME] | stop --rollout ARM`."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from recsys.errors import InputError
from recsys.settings import Commas, Positional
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
    arms: Annotated[list[str] | None, Commas] = Field(
        default=None,
        description="start: 2 to 5 of baseline, fair_cda, the variants and incumbent; "
        "the first is the control (default: baseline,fair_cda)",
    )
    weights: str | None = Field(
        default=None, description="start: one for each arm, as in 90,10 (default: equal)"
    )
    coverage: float | None = Field(
        default=None, gt=0, le=1, description="start: the share of users who take part (default: 1)"
    )
    margin: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="start: the share of a figure that an arm may lose (default: 0.05)",
    )
    decide_on: Literal["ctr", "enrolments", "revenue"] | None = Field(
        default=None, description="start: the figure that decides; the others are guardrails (default: ctr)"
    )
    planned_users: int | None = Field(
        default=None, ge=1, le=10**10, description="start: users in all arms together (default: 20000)"
    )
    rollout: str | None = Field(default=None, min_length=1, description="stop: everyone's arm")
    holdback: float = Field(
        default=0, ge=0, le=0.5, description="stop: a share of users who keep the control, and are compared"
    )

    @field_validator("name")
    @classmethod
    def _is_one_line(cls, name: str) -> str:
        if not name.isprintable():
            raise ValueError("use printable characters only")
        return name

    @field_validator("weights")
    @classmethod
    def _are_weights(cls, text: str) -> str:
        _shares(text)
        return text

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action == "start" and self.name is None:
            raise ValueError("start needs a NAME, as in `faircda experiment start spring`")
        if self.action == "stop" and self.rollout is None:
            raise ValueError("stop needs --rollout ARM, the arm that everyone gets, such as fair_cda")
        return self


def _shares(text: str) -> tuple[float, ...]:
    try:
        weights = [float(one) for one in text.split(",")]
    except ValueError:
        weights = []
    if len(weights) < 2 or not all(0 < one < 1e9 for one in weights):
        raise ValueError("give at least two positive numbers, one for each arm, as in 90,10")
    return tuple(one / sum(weights) for one in weights)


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
    from service.experiment.plan import ARMS, Experiment
    from service.experiment.report import Design
    from service.experiment.snapshot import read_status
    from service.experiment.text import describe_power

    given = options.model_dump(
        include={"coverage", "margin", "decide_on", "planned_users"}, exclude_none=True
    )
    if options.arms:
        given["arms"] = tuple(options.arms)
    if options.weights:
        given["weights"] = _shares(options.weights)

    def begin(plan: "Plan") -> "Plan":
        if plan.running and plan.running.name == options.name:
            return _servable(options, store, plan.amend(replace(plan.running, **given)))
        count = len(given.get("arms", ARMS))
        design: dict[str, Any] = {"weights": (1 / count,) * count, **given}
        return _servable(options, store, plan.start(Experiment(options.name or "", time.time(), **design)))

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
    plan = change_plan(
        store, lambda old: _servable(options, store, old.roll_out(arm, options.holdback, time.time()))
    )
    if running:
        print(f"Stopped {running.name!r}. Its results are kept.")
    if plan.running:
        print(
            f"{100 * (1 - options.holdback):g}% of users get {arm}. "
            f"The experiment {plan.running.name!r} compares them with the rest."
        )
    else:
        print(f"Everyone gets {arm}.")


def _servable(options: Options, store: "Store", plan: "Plan") -> "Plan":
    """The plan, if the live release holds every arm that it gives to users."""
    from recsys.release.registry import Registry
    from service.experiment.plan import ARMS
    from service.state.release_cache import cached_arms

    if plan.needed_arms in ([], ["baseline"]):
        return plan
    registry = Registry(options.home)
    held = list(registry.last_good().arms) if registry.live_id() else cached_arms(store) or ARMS
    for arm in plan.needed_arms:
        if arm not in held:
            remedy = (
                "Retrain with --items and without --baseline-only"
                if arm in ARMS
                else f"Name one of {', '.join(held)} and incumbent, "
                f"or add [variants.{arm}] to faircda.toml and retrain"
            )
            raise InputError(f"{options.home}: the live release has no {arm} arm. {remedy}.")
    return plan
