"""Fair-CDA on Adult: Figures 2 and 3 of the paper, and its checks of augmentation and imputation."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from jobs.studies.comparison import COMPARED, frontier_study
from jobs.studies.settings import StudySettings
from recsys.arrays import Ints
from recsys.classifier import examples_in
from recsys.classify.examples import Examples
from recsys.classify.frontier import train_validation_test
from recsys.classify.metrics import measure
from recsys.classify.networks import Outputs
from recsys.classify.settings import ExampleSettings, RowSettings
from recsys.classify.task import choose_plan, make_task
from recsys.fairness import losses
from recsys.fairness.frontier import Point, over_seeds
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.network import Network, classify, frozen_features
from recsys.fairness.settings import AdversarySettings
from recsys.io.numbers import missing
from recsys.report.curves import loss_plots
from recsys.report.document import Plot, Section, Series
from recsys.report.frontier import point_table
from recsys.tabular.adult import read_adult

_WATCHED_STRENGTH = 100
_EVERY = 10
_CHECKS = {
    "named": "the group head names the true group",
    "opposite": "it names the opposite group",
    "imputed": "twins given the opposite label",
    "twins": "twin rows",
}


def adult_examples(folder: Path, *, complete: bool = False) -> Examples:
    """adult.data's rows come first. Fair-CDA keeps only the 45,222 complete ones."""
    table = read_adult(folder)
    examples, _ = examples_in(table, "income", ExampleSettings(positive=">50K", sensitive=["sex"]))
    if not complete:
        return examples
    return examples.take(np.flatnonzero(~np.any([missing(table.text(name)) for name in table.names], axis=0)))


def frontiers(study: StudySettings) -> list[Section]:
    examples = adult_examples(study.source, complete=True)
    return frontier_study("Adult", examples, (*COMPARED, "adversarial"), study.seeds)


def stages(study: StudySettings) -> list[Section]:
    examples = adult_examples(study.source, complete=True)
    watched: list[Point] = []
    checks: list[Point] = []
    for seed in range(study.seeds):
        train, validation, test = train_validation_test(examples, seed)
        task = make_task(train, choose_plan(train, validation, seed), False, AdversarySettings())
        method = FairCdaPaper(task, "dp", seed)
        method.watch = functools.partial(_record, watched, test, task.stage_one.steps)
        curves = method.train(_WATCHED_STRENGTH).curves
        checks += _checks(method.stage_one.network, train)
    paper = (
        "The paper: the group head is right for 0.868 of 1,000 rows, and names the opposite group for all of "
        "them once they are augmented; 258 of 416 twins (0.62) are given the opposite label. Twins differ in "
        "sex and label and agree in every other column but the sampling weight. They look the same to the "
        "model, so 0.5 is what no augmentation gives."
    )
    return [
        Section(
            f"The two stages, at λ = {_WATCHED_STRENGTH}",
            _stage_parts(over_seeds(watched)) + loss_plots(curves),
        ),
        Section("Augmentation and imputation", [paper, point_table(over_seeds(checks), _CHECKS, "budget")]),
    ]


def _record(points: list[Point], test: Examples, first: int, stage: str, step: int, network: Network) -> None:
    if step % _EVERY == 0:
        logits = Outputs.of(network, *frozen_features(network, test.x)).logit
        done = step + (first if stage == "stage 2" else 0)
        figures = measure(logits, 0, test.label, test.group, len(test.group_names))
        points.append(Point(stage, f"step {done}", figures | {"step": done}))


def _stage_parts(points: list[Point]) -> list[Plot]:
    def line(key: str) -> Series:
        x, y = (np.array([one.figures[name] for one in points], float) for name in ("step", key))
        return Series(key, np.sort(x).tolist(), y[x.argsort()].tolist())

    second = ("stage 2", min(one.figures["step"] or 0 for one in points if one.series == "stage 2"))
    gaps = [line(f"{kind} {criterion}") for criterion in ("dp", "eo") for kind in ("raw", "decision")]
    return [
        Plot("AP on the test rows", "step", "AP", [line("AP")], second),
        Plot("Gaps on the test rows", "step", "gap", gaps, second),
    ]


@torch.no_grad()
def _checks(network: Network, train: Examples) -> Iterator[Point]:
    rows, twins = train.batch(), torch.from_numpy(twin_rows(train))
    z_y, z_a = frozen_features(network, rows.x)
    direction = losses.toward_other_group(network.g_a, z_a, rows.group)
    sample = torch.randperm(len(z_a))[:1000]
    for budget in (0, 1, 10, 100, 1000):
        moved = losses.augment(z_a, direction, budget)
        named = (network.g_a(moved).argmax(dim=1) == rows.group)[sample].float().mean().item()
        opposite = ((classify(network.g, z_y, moved) > 0) != rows.label)[twins].float().mean().item()
        figures = {"named": named, "opposite": 1 - named, "imputed": opposite, "twins": len(twins)}
        yield Point("λ", f"{budget:g}", figures)


def twin_rows(examples: Examples) -> Ints:
    """Both rows of every pair that differs in group and label alone. The sampling weight is ignored."""
    alike, names = defaultdict(list), [one.key for one in examples.inputs.columns(RowSettings())]
    for row, inputs in enumerate(np.delete(examples.x.numpy(), names.index("fnlwgt"), axis=1)):
        alike[inputs.tobytes()].append(row)
    group, label = examples.group, examples.label
    pairs = [
        (first, second)
        for rows in alike.values()
        for first in rows
        for second in rows
        if group[first] < group[second] and label[first] != label[second]
    ]
    return np.array(pairs, int).ravel()
