"""Training a classifier: one network for each fold, then one search over all their validation rows.

Every row is then both trained on and validated on, by different networks. A gap needs that many: it is
only as exact as the smallest group's positives allow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from recsys.classify.examples import Examples, check, hold_out
from recsys.classify.objective import DecisionObjective, Validated
from recsys.classify.plans import REFIT, choose_plan, make_task, rows_of
from recsys.classify.rule import Rule
from recsys.classify.settings import FitSettings, TrainSettings
from recsys.fairness.losses import group_loss
from recsys.fairness.method import Method
from recsys.fairness.methods.names import MethodName, method_class
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.network import Network, frozen_features
from recsys.fairness.search import Candidate, adjust, choose, scan
from recsys.progress import stage

_PARTS_OF_ONE_FOLD = 5
"""A single network is validated on a fifth of the rows."""


@dataclass(frozen=True)
class Fitted:
    rule: Rule
    """The chosen one, as it is saved."""
    chosen: Candidate[Validated]
    scanned: Sequence[Candidate[Validated]]
    """Each strength, at its most accurate threshold whatever the gap."""
    candidates: Sequence[Candidate[Validated]]
    judge: DecisionObjective
    constrained: bool
    takes_group: bool


def needs_group_input(examples: Examples, methods: Sequence[MethodName]) -> bool:
    return examples.shows_group or "attribute-flip" in methods


def judge_of(validation: Examples, settings: TrainSettings, takes_group: bool) -> DecisionObjective:
    x = rows_of(validation, takes_group).x
    return DecisionObjective(validation.label, validation.group, len(validation.group_names), settings, x)


def train(examples: Examples, settings: FitSettings) -> Fitted:
    check(examples, settings.criterion)
    takes_group = needs_group_input(examples, [settings.method])
    with torch.random.fork_rng():
        methods, judges, scans = _train_folds(examples, settings, takes_group)
        judge = _judge_of_all(judges, [one[0] for one in scans], settings)
        scanned = [_pooled(same_strength, judge) for same_strength in zip(*scans, strict=True)]
        insisted = settings.max_gap is not None
        constrained = insisted or settings.method != "erm"
        adjusts = methods[0].adjusts and settings.strength is None
        candidates = scanned + (_within_gap(scanned, judge, adjusts, insisted) if constrained else [])
        chosen = choose(candidates)
        for method, network in zip(methods, chosen.model.rule.networks, strict=True):
            if not isinstance(method, FairCdaPaper):
                _train_group_head(method, network)
    rule = chosen.model.rule
    if settings.threshold == "base-rate":
        # The networks' average spreads less than each of them, so the same share needs its own threshold.
        logits = rule.logits(rows_of(examples, takes_group).x)
        rule = replace(rule, threshold=judge.base_rate_threshold(logits))
    return Fitted(rule, chosen, scanned, candidates, judge, constrained, takes_group)


def _train_folds(
    examples: Examples, settings: FitSettings, takes_group: bool
) -> tuple[list[Method], list[DecisionObjective], list[list[Candidate[Validated]]]]:
    folds = settings.folds or _usual_folds(examples)
    strengths = None if settings.strength is None else [settings.strength]
    methods, judges, scans, plan = [], [], [], None
    for fold in range(folds):
        rest, held = hold_out(examples, folds if folds > 1 else _PARTS_OF_ONE_FOLD, settings.seed, fold)
        with stage(f"trained {settings.method} on {len(rest):,} rows, network {fold + 1} of {folds}"):
            plan = plan or choose_plan(rest, held, settings.seed)
            task = make_task(rest, plan, takes_group, settings)
            methods.append(method_class(settings.method)(task, settings.criterion, settings.seed + fold))
            judges.append(judge_of(held, settings, takes_group))
            scans.append(scan(methods[-1], judges[-1], strengths))
    return methods, judges, scans


def _usual_folds(examples: Examples) -> int:
    if examples.inputs.plan(len(examples)) or len(examples) >= 300_000:
        return 1
    return 3 if len(examples) >= 15_000 else 5


def _judge_of_all(
    judges: Sequence[DecisionObjective], weakest: Sequence[Candidate[Validated]], settings: TrainSettings
) -> DecisionObjective:
    label, group = (
        np.concatenate([one.label for one in judges]),
        np.concatenate([one.group for one in judges]),
    )
    judge = DecisionObjective(label, group, judges[0].n_groups, settings)
    gap = _pooled(weakest, judge).trial.figures["gap"] if weakest[0].strength == 0 else None
    return DecisionObjective(label, group, judge.n_groups, settings, unconstrained_gap=gap or 0)


def _pooled(folds: Sequence[Candidate[Validated]], judge: DecisionObjective) -> Candidate[Validated]:
    model = judge.pool([one.model for one in folds])
    return replace(folds[0], model=model, trial=judge.judge(model))


def _within_gap(
    scanned: list[Candidate[Validated]], judge: DecisionObjective, adjusts: bool, insisted: bool
) -> list[Candidate[Validated]]:
    models = [judge.within_gap(one.model) for one in scanned]
    found = [
        replace(one, model=model, trial=judge.judge(model))
        for one, model in zip(scanned, models, strict=True)
    ]
    if not insisted:
        # Any model meets any gap by refusing everyone. Only a user's own limit justifies going near that.
        guessing = max(judge.label.mean(), 1 - judge.label.mean())
        floor = (guessing + max(one.trial.merit for one in scanned)) / 2
        found = [one for one in found if one.trial.merit >= floor]
    if adjusts:
        # The fairest strength is the shortest way to the budget, but the weakest has the truest P(y | x).
        for start in {one.strength: one for one in (scanned[0], choose(scanned))}.values():
            found += adjust(start, judge)
    return found


def _train_group_head(method: Method, network: Network) -> None:
    """A rival never trains g_a, which an audit needs. No score depends on it."""
    rows = method.task.rows.draw(min(len(method.task.rows.label), 4000))
    rows = rows._replace(x=frozen_features(network, rows.x)[1])
    method.run(
        "group head",
        REFIT,
        network.g_a.parameters(),
        lambda batch: {"group": group_loss(network.g_a(batch.x), batch.group)},
        rows,
    )
