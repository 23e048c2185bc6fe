"""A classifier's audit: its gap on a table, and how its scores move when the sensitive features do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recsys.arrays import Floats, Ints
from recsys.classify.examples import MIN_ROWS
from recsys.classify.labels import read_labels
from recsys.classify.metrics import METRIC_MEANINGS, measure, metric_headings, pair_gaps
from recsys.classify.model import Classifier
from recsys.classify.networks import DecisionRule, Outputs, sigmoid
from recsys.classify.objective import DEFAULT_GAPS, DecisionObjective
from recsys.classify.report import group_table, pair_parts, worst_pair_text
from recsys.classify.settings import RowSettings, TrainSettings
from recsys.errors import InputError
from recsys.fairness.network import Network, frozen_features
from recsys.io.columns import quoted
from recsys.io.tables import Table as Rows
from recsys.metrics.criteria import GAP_NAMES
from recsys.metrics.gaps import Cells
from recsys.report.document import Plot, Report, Section, Series, Table, Tone, figure

_PUSH_MEANING = (
    "A push moves the part of each row's features that reveals its group, and leaves the rest alone. At 1, "
    'a group\'s mean lands on the mean of all other rows. "Own group" is the probability that the model '
    "gives to the row's group, before and after. A model that uses the group changes its scores. So does "
    "one that offsets a bias in other features: the push then lowers the scores of the group that it helps."
)


@dataclass(frozen=True)
class PushResult:
    budgets: Sequence[float]
    """0 first."""
    group: Ints
    """Each row's group: the table's or, where it gives none, the one that the model guesses."""
    logits: Floats
    """[budget, row]."""
    own_group: Floats
    """[budget, row]: the probability that the group head gives to the row's own group."""


def audit_report(
    classifier: Classifier,
    title: str,
    rows: Rows,
    settings: RowSettings,
    budgets: Sequence[float],
    row: int | None,
) -> Report:
    if not 1 <= (1 if row is None else row) <= len(rows):
        raise InputError(
            f"{rows.source}: there is no row {row or 1:,} among its {len(rows):,}. Rows count from 1."
        )
    known = classifier.groups(rows)
    pushed = push_rows(classifier.rule, classifier.encode(rows, settings), known, budgets)
    if len(np.unique(pushed.group)) < 2:
        raise InputError(
            f"{rows.source}: all of its rows are of one group, and a push needs the distance between groups. "
            "Audit a table that has both, and choose one row with --row."
        )
    verdict, tone, sections = _gap_on_table(classifier, rows, pushed.logits[0], known)
    sections.append(_all_rows(classifier, pushed))
    if row is not None:
        sections.insert(0, _one_row(classifier, pushed, row - 1, rows.place(row - 1)))
    nearest_one = int(np.abs(np.array(pushed.budgets[1:]) - 1).argmin()) + 1
    decisions = pushed.logits > classifier.rule.threshold
    guessed = int((known < 0).sum())
    return Report(
        title,
        f"{rows.source}: {len(rows):,} rows."
        + (f" {guessed:,} have no group, so the push uses the model's guess." if guessed else ""),
        f"{verdict} With the sensitive features pushed by {pushed.budgets[nearest_one]:g} of the distance "
        f"between groups, {(decisions[nearest_one] != decisions[0]).mean():.1%} of the decisions change.",
        tone,
        sections,
    )


def push_rows(rule: DecisionRule, x: Tensor, group: Ints, budgets: Sequence[float]) -> PushResult:
    budgets = [0, *sorted(budgets)]
    features = [(network, *frozen_features(network, x)) for network in rule.networks]
    guess = np.sum([Outputs.of(*one).group_probabilities for one in features], 0).argmax(axis=1)
    group = np.where(group >= 0, group, guess)
    logits, own_group = np.zeros((2, len(budgets), len(x)))
    for network, z_y, z_a in features:
        step = _steps_to_other_rows(network, z_a, torch.tensor(group, device=x.device))
        for place, budget in enumerate(budgets):
            outputs = Outputs.of(network, z_y, z_a + budget * step)
            logits[place] += outputs.adjusted(rule.offsets)
            own_group[place] += outputs.group_probabilities[np.arange(len(x)), group].clip(0, 1)
    return PushResult(budgets, group, logits / len(features), own_group / len(features))


@torch.no_grad()
def _steps_to_other_rows(network: Network, z_a: Tensor, group: Tensor) -> Tensor:
    """[n, width_a]: from the mean of a row's group to that of the other rows, where the group head reads.

    Each group moves by its own distance. A shared one would throw a group that the model can hardly tell
    apart far outside the data. With two groups this is the paper's push along the group head's gradient.
    """
    weights = network.g_a.weight - network.g_a.weight.mean(dim=0)
    projection = torch.linalg.pinv(weights, rtol=1e-4) @ weights
    steps = torch.zeros_like(z_a)
    for member in (group == one for one in group.unique()):
        if not member.all():
            steps[member] = (z_a[~member].mean(dim=0) - z_a[member].mean(dim=0)) @ projection
    return steps


def _gap_on_table(
    classifier: Classifier, rows: Rows, logits: Floats, group: Ints
) -> tuple[str, Tone, list[Section]]:
    """The verdict on the gap in decisions, its tone, and the tables behind it."""
    target, criterion, names = classifier.target, classifier.criterion, classifier.group_names
    label, labelled = read_labels(rows, target) if target.label in rows else np.zeros((2, len(rows)), bool)
    decision = logits > classifier.rule.threshold
    # Demographic parity needs no labels.
    compared = np.where(labelled | (criterion == "dp"), group, -1)
    limits, remark = classifier.max_gaps, ""
    if limits is None:
        rate_of = label if labelled.any() else decision
        objective = DecisionObjective(rate_of, compared, len(names), TrainSettings(criterion=criterion))
        limits, remark = objective.limits.tolist(), " The model records no limit, so that is the default one."
    cells = Cells.of(decision.astype(float), label, compared, len(names))
    pairs = pair_gaps(cells, criterion, names, limits, MIN_ROWS)
    parts = pair_parts(pairs, criterion) if pairs else []
    if labelled.any():
        logits, label, group = logits[labelled], label[labelled], group[labelled]
        metrics = measure(logits, classifier.rule.threshold, label, group, len(names))
        headings = metric_headings(criterion)
        summary = [f"{len(label):,} rows", *(figure(metrics[key]) for key in headings)]
        parts += [Table(["labelled", *headings.values()], [summary]), METRIC_MEANINGS]
        parts.append(group_table(decision[labelled], label, group, names))
    sections = [Section("On this table", parts)] if parts else []
    if not pairs:
        needed = quoted([*target.sensitive, *[target.label] * (criterion != "dp")])
        text = (
            f"{GAP_NAMES[criterion]} cannot be measured on this table. It needs the columns {needed}, and "
            f"two groups with {MIN_ROWS} of the rows that it compares."
        )
        return text, "plain", sections
    text = f"On this table, {worst_pair_text(pairs, criterion)}{remark}"
    if pairs[0].excess <= 0:
        # A group that was small in training got a wide limit, which a larger table can show to be lax.
        usual = DEFAULT_GAPS[criterion]
        if any(pair.gap - 1.96 * pair.error > usual for pair in pairs):
            return (
                f"{text} Even so, a gap is above the usual limit of {usual:g}, beyond noise.",
                "plain",
                sections,
            )
        return text, "good", sections
    if all(pair.excess <= 1.96 * pair.error for pair in pairs):
        return (
            f"{text} The excess is within the noise of so few rows, so it proves no breach.",
            "plain",
            sections,
        )
    return f"{text} That is beyond noise: refit on rows like these.", "warn", sections


def _all_rows(classifier: Classifier, pushed: PushResult) -> Section:
    scores, decisions = sigmoid(pushed.logits), pushed.logits > classifier.rule.threshold
    members = {name: pushed.group == number for number, name in enumerate(classifier.group_names)}
    members = {name: rows for name, rows in members.items() if rows.any()}
    lines = [
        [
            name,
            f"{budget:g}",
            f"{pushed.own_group[0, rows].mean():.1%} → {pushed.own_group[place, rows].mean():.1%}",
            f"{(scores[place] - scores[0])[rows].mean():+.3f}",
            figure(np.abs(scores[place] - scores[0])[rows].mean()),
            f"{(decisions[place] != decisions[0])[rows].mean():.1%}",
        ]
        for name, rows in members.items()
        for place, budget in enumerate(pushed.budgets)
        if place
    ]
    header = ["group", "push", "own group", "mean score change", "mean size of change", "decisions changed"]
    series = [
        Series(name, pushed.budgets, scores[:, rows].mean(axis=1).tolist(), "both")
        for name, rows in members.items()
    ]
    plot = Plot("Mean score by group", "push, in distances between groups", "score", series)
    return Section("Pushing the sensitive features", [_PUSH_MEANING, Table(header, lines), plot])


def _one_row(classifier: Classifier, pushed: PushResult, row: int, place: str) -> Section:
    lines = [
        [f"{budget:g}", figure(score), str(int(logit > classifier.rule.threshold))]
        for budget, logit, score in zip(
            pushed.budgets, pushed.logits[:, row], sigmoid(pushed.logits[:, row]), strict=True
        )
    ]
    title = f"{place}, pushed away from {classifier.group_names[pushed.group[row]]}"
    return Section(f"Row {row + 1:,}", [Table(["push", "score", "decision"], lines, title)])
