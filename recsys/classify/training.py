"""Training a classifier: one network for each fold, then one search over all their validation rows.

Cross-validation gives every row an out-of-fold score. A gap needs them all, because its noise depends on
the number of positives in the smallest group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from recsys.arrays import Floats
from recsys.classify.examples import Examples, check_examples, hold_out
from recsys.classify.labels import Target
from recsys.classify.model import Classifier
from recsys.classify.networks import DecisionRule
from recsys.classify.objective import DecisionObjective, ValidatedRule
from recsys.classify.settings import FitSettings, TrainSettings
from recsys.classify.task import REFIT, choose_plan, make_batch, make_task
from recsys.classify.thresholds import AcceptanceRange
from recsys.fairness.losses import group_loss
from recsys.fairness.method import Method
from recsys.fairness.methods.names import MethodName, method_class
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.network import Network, frozen_features
from recsys.fairness.search import Candidate, adjust, choose, scan
from recsys.progress import stage

_PARTS_OF_ONE_FOLD = 5
"""A single network is validated on a fifth of the rows."""
_SAMPLED_ROWS, _ROWS_PER_TIE = 2000, 20


@dataclass(frozen=True)
class FitResult:
    rule: DecisionRule
    """The rule that is saved: the chosen one, with its threshold set for the networks' average."""
    chosen: Candidate[ValidatedRule]
    scanned: Sequence[Candidate[ValidatedRule]]
    """Each strength, at its most accurate threshold whatever the gap."""
    candidates: Sequence[Candidate[ValidatedRule]]
    objective: DecisionObjective
    constrained: bool
    takes_group: bool

    def classifier(self, examples: Examples, target: Target, columns: Sequence[str] = ()) -> Classifier:
        return Classifier(
            inputs=examples.inputs,
            rule=self.rule,
            target=target,
            group_names=examples.group_names,
            criterion=self.objective.criterion,
            max_gaps=self.objective.limits.tolist() if self.constrained else None,
            takes_group=self.takes_group,
            shows_group=examples.shows_group,
            columns=columns,
        )


def needs_group_input(examples: Examples, methods: Sequence[MethodName]) -> bool:
    return examples.shows_group or "attribute-flip" in methods


def make_objective(
    validation: Examples, settings: TrainSettings, takes_group: bool, unconstrained_gap: float = 0
) -> DecisionObjective:
    x = make_batch(validation, takes_group).x
    return DecisionObjective(
        validation.label, validation.group, len(validation.group_names), settings, x, unconstrained_gap
    )


def train(examples: Examples, settings: FitSettings) -> FitResult:
    check_examples(examples, settings.criterion)
    takes_group = needs_group_input(examples, [settings.method])
    with torch.random.fork_rng():
        methods, objectives, scans = _train_folds(examples, settings, takes_group)
        objective = _pooled_objective(objectives, [one[0] for one in scans], settings)
        scanned = [_pooled(same_strength, objective) for same_strength in zip(*scans, strict=True)]
        explicit_limit = settings.max_gap is not None
        constrained = explicit_limit or settings.method != "erm"
        adjusts = methods[0].adjusts and settings.strength is None
        candidates = scanned + (
            _within_gap(scanned, objective, adjusts, explicit_limit) if constrained else []
        )
        chosen = choose(candidates)
        for method, network in zip(methods, chosen.model.rule.networks, strict=True):
            if not isinstance(method, FairCdaPaper):
                _train_group_head(method, network)
    rule = chosen.model.rule
    if settings.threshold != "accuracy" and len(rule.networks) > 1:
        by_network = rule.logits_by_network(make_batch(examples, takes_group).x)
        rule = replace(rule, threshold=_ensemble_threshold(chosen.model, by_network, objective, settings))
    return FitResult(rule, chosen, scanned, candidates, objective, constrained, takes_group)


def _ensemble_threshold(
    model: ValidatedRule, by_network: Floats, objective: DecisionObjective, settings: TrainSettings
) -> float:
    """The threshold was validated on single networks. Their average spreads less, so it accepts fewer rows.

    `by_network` are logits of training rows, on which a network may accept more than on new rows. The range
    of acceptance rates is scaled by that excess, so that it holds on new rows.
    """
    threshold, rates = model.rule.threshold, objective.acceptance
    if settings.threshold == "auto":
        validated, trained = ((logits > threshold).mean() for logits in (model.logits, by_network))
        if 0 < validated < 1:
            accepted = rates.low * trained / validated
            rejected = (1 - rates.high) * (1 - trained) / (1 - validated)
            rates = AcceptanceRange(accepted, 1 - rejected)
    return rates.clip(threshold, by_network.mean(axis=0))


def _train_folds(
    examples: Examples, settings: FitSettings, takes_group: bool
) -> tuple[list[Method], list[DecisionObjective], list[list[Candidate[ValidatedRule]]]]:
    folds = settings.folds or _default_folds(examples)
    strengths = None if settings.strength is None else [settings.strength]
    methods, objectives, scans, plan = [], [], [], None
    for fold in range(folds):
        rest, held = hold_out(examples, folds if folds > 1 else _PARTS_OF_ONE_FOLD, settings.seed, fold)
        with stage(f"trained {settings.method} on {len(rest):,} rows, network {fold + 1} of {folds}"):
            plan = plan or choose_plan(rest, held, settings.seed)
            task = make_task(rest, plan, takes_group, settings)
            methods.append(method_class(settings.method)(task, settings.criterion, settings.seed + fold))
            objectives.append(make_objective(held, settings, takes_group))
            scans.append(scan(methods[-1], objectives[-1], strengths))
    return methods, objectives, scans


def _default_folds(examples: Examples) -> int:
    if examples.inputs.plan(len(examples)) or len(examples) >= 300_000:
        return 1
    # With so few distinct inputs, large blocks of rows tie. Each network cuts them differently, so their
    # average would not decide as any of them did on validation.
    sample = examples.x[:: len(examples) // _SAMPLED_ROWS + 1]
    if len(sample.nan_to_num(-1).unique(dim=0)) <= len(sample) / _ROWS_PER_TIE:
        return 1
    return 3 if len(examples) >= 15_000 else 5


def _pooled_objective(
    objectives: Sequence[DecisionObjective],
    weakest: Sequence[Candidate[ValidatedRule]],
    settings: TrainSettings,
) -> DecisionObjective:
    label, group = (
        np.concatenate([one.label for one in objectives]),
        np.concatenate([one.group for one in objectives]),
    )
    objective = DecisionObjective(label, group, objectives[0].n_groups, settings)
    gap = _pooled(weakest, objective).trial.figures["gap"] if weakest[0].strength == 0 else None
    return DecisionObjective(label, group, objective.n_groups, settings, unconstrained_gap=gap or 0)


def _pooled(
    folds: Sequence[Candidate[ValidatedRule]], objective: DecisionObjective
) -> Candidate[ValidatedRule]:
    model = objective.pool([one.model for one in folds])
    return replace(folds[0], model=model, trial=objective.judge(model))


def _within_gap(
    scanned: list[Candidate[ValidatedRule]], objective: DecisionObjective, adjusts: bool, explicit_limit: bool
) -> list[Candidate[ValidatedRule]]:
    models = [objective.within_gap(one.model) for one in scanned]
    found = [
        replace(one, model=model, trial=objective.judge(model))
        for one, model in zip(scanned, models, strict=True)
    ]
    if not explicit_limit:
        # Under a default limit, a threshold must keep half of the accuracy that the model gains over chance.
        chance = objective.acceptance.chance_accuracy(float(objective.label.mean()))
        floor = (chance + max(one.trial.merit for one in scanned)) / 2
        found = [one for one in found if one.trial.merit >= floor]
    if adjusts:
        # Two starts: the fairest strength is nearest the limit, and the weakest estimates P(y | x) best.
        for start in {one.strength: one for one in (scanned[0], choose(scanned))}.values():
            found += adjust(start, objective)
    return found


def _train_group_head(method: Method, network: Network) -> None:
    """Only Fair-CDA trains the group head, and an audit needs one. No score depends on it."""
    rows = method.task.rows.draw(min(len(method.task.rows.label), 4000))
    rows = rows._replace(x=frozen_features(network, rows.x)[1])
    method.run(
        "group head",
        REFIT,
        network.g_a.parameters(),
        lambda batch: {"group": group_loss(network.g_a(batch.x), batch.group)},
        rows,
    )
