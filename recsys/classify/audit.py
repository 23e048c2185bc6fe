"""A classifier's audit: push each row's sensitive features toward another group, and watch its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from recsys.arrays import Floats, Ints
from recsys.classify.metrics import figure_names, measure
from recsys.classify.model import Classifier
from recsys.classify.reading import read_labels
from recsys.classify.report import group_table
from recsys.classify.rule import Outputs, Rule, sigmoid
from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.fairness.audit import BUDGETS, push
from recsys.fairness.network import frozen_features
from recsys.io.tables import Table as Rows
from recsys.report.document import Plot, Report, Section, Series, Table, figure
from recsys.tabular.inputs import TableInputs

_PICTURES = 6


@dataclass(frozen=True)
class Pushed:
    budgets: Sequence[float]
    """0 first."""
    group: Ints
    """The table's or, where it gives none, the one that the model guesses."""
    logits: Floats
    """[budget, row]."""
    flipped: Floats
    """[budget, row]: the share of the networks whose group head now names another group."""


def push_rows(rule: Rule, x: Tensor, group: Ints, budgets: Sequence[float]) -> Pushed:
    budgets = [0, *sorted(budgets)]
    features = [(network, *frozen_features(network, x)) for network in rule.networks]
    group = np.where(
        group >= 0, group, np.sum([Outputs.of(*one).chances for one in features], 0).argmax(axis=1)
    )
    logits, flipped = np.zeros((2, len(budgets), len(x)))
    for network, z_y, z_a in features:
        for place, budget in enumerate(budgets):
            moved = push(network.g_a, z_a, torch.tensor(group, device=x.device), budget)
            logits[place] += Outputs.of(network, z_y, z_a + moved.step).adjusted(rule.offsets)
            flipped[place] += moved.flipped.cpu().numpy()
    return Pushed(budgets, group, logits / len(features), flipped / len(features))


def classifier_audit(
    model: Path,
    table: Path,
    settings: RowSettings,
    budgets: Sequence[float] = BUDGETS,
    row: int | None = None,
) -> Report:
    """`row` counts from 1, as the lines of `predict`'s output do after its header."""
    classifier = Classifier.load(model)
    rows = classifier.open(table, settings)
    if not 1 <= (1 if row is None else row) <= len(rows):
        raise InputError(f"{table}: there is no row {row or 1:,} among its {len(rows):,}. Rows count from 1.")
    known = classifier.groups(rows)
    pushed = push_rows(classifier.rule, classifier.encode(rows, settings), known, budgets)
    if len(np.unique(pushed.group)) < 2:
        raise InputError(
            f"{table}: all of its rows are of one group, and a push needs the distance between groups. "
            "Audit a table that has both, and choose one row with --row."
        )
    sections = [_all_rows(classifier, pushed), *_figures(classifier, rows, pushed.logits[0], known)]
    if row is not None:
        sections.insert(0, _one_row(classifier, pushed, row - 1, rows.place(row - 1)))
    if not isinstance(classifier.inputs, TableInputs):
        from recsys.vision.saliency import saliency_section

        shown = range(0, len(rows), -(-len(rows) // _PICTURES)) if row is None else [row - 1]
        sections.append(saliency_section(classifier, rows, settings, shown))
    place = int(np.abs(np.array(pushed.budgets[1:]) - 1).argmin()) + 1
    decisions = pushed.logits > classifier.rule.threshold
    guessed = int((known < 0).sum())
    return Report(
        f"Audit of {model}",
        f"{table}: {len(rows):,} rows."
        + (f" {guessed:,} have no group, so the model guesses it." if guessed else ""),
        f"Pushed by {pushed.budgets[place]:g} of the distance between groups, "
        f"{(decisions[place] != decisions[0]).mean():.1%} of the decisions change.",
        "plain",
        sections,
    )


def _all_rows(classifier: Classifier, pushed: Pushed) -> Section:
    scores, decisions = sigmoid(pushed.logits), pushed.logits > classifier.rule.threshold
    members = {name: pushed.group == number for number, name in enumerate(classifier.group_names)}
    members = {name: rows for name, rows in members.items() if rows.any()}
    lines = [
        [
            name,
            f"{budget:g}",
            f"{pushed.flipped[place, rows].mean():.1%}",
            f"{(scores[place] - scores[0])[rows].mean():+.3f}",
            figure(np.abs(scores[place] - scores[0])[rows].mean()),
            f"{(decisions[place] != decisions[0])[rows].mean():.1%}",
        ]
        for name, rows in members.items()
        for place, budget in enumerate(pushed.budgets)
        if place
    ]
    header = [
        "group",
        "push",
        "now seen as another group",
        "mean score change",
        "its size",
        "decisions changed",
    ]
    series = [
        Series(name, pushed.budgets, scores[:, rows].mean(axis=1).tolist(), "both")
        for name, rows in members.items()
    ]
    how = (
        "Each row's sensitive features move toward another group while the rest stay as they are. At 1, a "
        "group's mean lands on the others'. A model that reads the group changes its scores. So does one "
        "that offsets a bias in its other features, and the direction tells the two apart."
    )
    plot = Plot("Mean score by group", "push, in distances between groups", "score", series)
    return Section("Pushing the sensitive features", [how, Table(header, lines), plot])


def _one_row(classifier: Classifier, pushed: Pushed, row: int, place: str) -> Section:
    lines = [
        [f"{budget:g}", figure(score), str(int(logit > classifier.rule.threshold))]
        for budget, logit, score in zip(
            pushed.budgets, pushed.logits[:, row], sigmoid(pushed.logits[:, row]), strict=True
        )
    ]
    title = f"{place}, pushed away from {classifier.group_names[pushed.group[row]]}"
    return Section(f"Row {row + 1:,}", [Table(["push", "score", "decision"], lines, title)])


def _figures(classifier: Classifier, rows: Rows, logits: Floats, group: Ints) -> list[Section]:
    if classifier.target.label not in rows:
        return []
    label, labelled = read_labels(rows, classifier.target)
    if not labelled.any():
        return []
    logits, label, group = logits[labelled], label[labelled], group[labelled]
    threshold, names = classifier.rule.threshold, figure_names(classifier.criterion)
    figures = measure(logits, threshold, label, group, len(classifier.group_names))
    summary = Table(
        ["rows", *names.values()], [[f"{len(label):,}", *(figure(figures[key]) for key in names)]]
    )
    return [
        Section(
            "On this table", [summary, group_table(logits > threshold, label, group, classifier.group_names)]
        )
    ]
