"""The trainer core's task for a classifier, and its schedule, which a few short trial runs choose."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import torch

from recsys.classify.examples import Examples
from recsys.classify.networks import append_group, classifier_network, replace_group
from recsys.errors import InputError
from recsys.fairness.losses import label_loss
from recsys.fairness.methods.erm import Erm
from recsys.fairness.network import Network, classify, frozen_features
from recsys.fairness.settings import AdversarySettings
from recsys.fairness.task import Batch, Plan, Task

_RATE = 0.012
_SCHEDULES = ((0.5, 10.0), (0.7, 2.5), (1.0, 0.5), (2.0, 0.12), (6.0, 0.03), (18.0, 0.01))
"""From the most regularised to the least: a multiple of the default number of steps, and the weight decay."""
_DEFAULT = 2
_IMPROVEMENT = 0.99
"""A schedule replaces its neighbour only if it lowers the validation loss by 1%."""
REFIT = Plan(steps=40, rate=0.2, batch_size=1024)
"""For refitting the label head g. The rate is high because g's weight on the group must move by several
units. It is short because in hundreds of steps g learns to read the group from what erasure leaves."""


def _plan(n_rows: int, schedule: int) -> Plan:
    """Steps and batches both grow with √n, which makes about seven passes on the default schedule."""
    length, decay = _SCHEDULES[schedule]
    root = math.sqrt(n_rows)
    return Plan(round(length * max(100, 2.1 * root)), _RATE, max(64, min(2048, round(3 * root))), decay)


def make_batch(examples: Examples, takes_group: bool) -> Batch:
    """The rows as a batch. An input for the group holds "unknown" unless --use-sensitive was given."""
    rows = examples.batch()
    if not takes_group:
        return rows
    if rows.x.dim() > 2:
        raise InputError(
            "A fine-tuned backbone takes pixels only, so the group cannot be an input. "
            "Leave out --fine-tune, or else --use-sensitive and attribute-flip."
        )
    shown = rows.group if examples.shows_group else torch.full_like(rows.group, -1)
    return rows._replace(x=append_group(rows.x, shown))


def make_task(examples: Examples, plan: Plan, takes_group: bool, adversary: AdversarySettings) -> Task:
    encoder, n_groups = examples.inputs.encoders(examples.batch()), len(examples.group_names)

    def network() -> Network:
        return classifier_network(encoder(), n_groups, takes_group).to(examples.x.device)

    second = replace(plan, steps=max(1, plan.steps // 2), rate=plan.rate / 3)
    with_group = replace_group if takes_group else None
    rows = make_batch(examples, takes_group)
    return Task(rows, n_groups, network, plan, second, REFIT, with_group, adversary)


def choose_plan(train: Examples, validation: Examples, seed: int) -> Plan:
    """The schedule with the lowest validation loss for an unconstrained model."""
    if fixed := train.inputs.plan(len(train)):
        return fixed
    task = make_task(train, _plan(len(train), _DEFAULT), train.shows_group, AdversarySettings())
    held = make_batch(validation, train.shows_group)

    @torch.no_grad()
    def loss_of(network: Network) -> float:
        return float(label_loss(classify(network.g, *frozen_features(network, held.x)), held.label))

    def loss_at(schedule: int) -> float:
        return loss_of(Erm(replace(task, stage_one=_plan(len(train), schedule)), "dp", seed).train(0).network)

    return _plan(len(train), best_schedule(loss_at))


def best_schedule(loss_at: Callable[[int], float]) -> int:
    """Hill climbing from the default schedule. The shorter neighbour is tried first, and a tie ends it."""
    loss = functools.cache(loss_at)
    if loss(_DEFAULT - 1) < _IMPROVEMENT * loss(_DEFAULT):
        step = -1
    elif loss(_DEFAULT) < _IMPROVEMENT * loss(_DEFAULT - 1):
        step = 1
    else:
        return _DEFAULT
    schedule = _DEFAULT
    while 0 <= schedule + step < len(_SCHEDULES) and loss(schedule + step) < _IMPROVEMENT * loss(schedule):
        schedule += step
    return schedule
