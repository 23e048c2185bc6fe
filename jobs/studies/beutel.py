"""Beutel et al. on Adult: how the adversary's rows, by group, label and number, decide what becomes fair."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from jobs.studies.adult import adult_examples
from jobs.studies.settings import StudySettings
from recsys.classify.examples import Examples
from recsys.classify.frontier import train_validation_test
from recsys.classify.metrics import measure
from recsys.classify.settings import TrainSettings
from recsys.classify.task import choose_plan, make_task
from recsys.classify.training import make_objective
from recsys.fairness.frontier import Point, over_seeds
from recsys.fairness.method import Trained
from recsys.fairness.methods.adversarial import Adversarial
from recsys.fairness.methods.erm import Erm
from recsys.fairness.settings import AdversarySettings
from recsys.metrics.gaps import Cells
from recsys.report.document import Plot, Section, Series
from recsys.report.frontier import point_table

_STRENGTHS = (0.1, 0.3, 1, 3)
_GAPS = {"decision dp": "parity gap", "low": "equality gap, ≤50K", "high": "equality gap, >50K"}
_NAMES = {"accuracy": "accuracy", **_GAPS, "calibrated dp": "calibrated Δ_DP", "raw dp": "raw Δ_DP"}
_PAPER = Point(
    "the paper's baseline",
    "no adversary",
    dict.fromkeys(_NAMES) | {"accuracy": 0.8233, "decision dp": 0.1911, "low": 0.1076, "high": 0.0589},
)


def _streams() -> dict[str, dict[str, AdversarySettings]]:
    """Under each of the paper's three figures, the adversary's rows by name."""
    labels = {"low": "negative", "high": "positive", "both": "both"}

    def by_label(kind: str, balanced: bool) -> dict[str, AdversarySettings]:
        return {
            f"{kind} {name}": AdversarySettings.model_validate(
                {"adversary_labels": one, "adversary_balanced": balanced}
            )
            for name, one in labels.items()
        }

    sizes = {
        f"{rows:,} rows": AdversarySettings(adversary_rows=rows, adversary_labels="negative")
        for rows in (500, 1000, 2000, 4000)
    }
    return {
        "Balanced groups, 2,000 rows": by_label("balanced", True),
        "Unbalanced groups, 2,000 rows": by_label("unbalanced", False),
        "Balanced groups, low incomes": sizes,
    }


def streams(study: StudySettings) -> list[Section]:
    examples = adult_examples(study.source)
    points = over_seeds(point for seed in range(study.seeds) for point in _one_seed(examples, seed))
    sections = [Section("The baseline", [point_table([_PAPER, points[0]], _NAMES, "model")])]
    for title, named in _streams().items():
        plots = [_plot(points, list(named), key) for key in (*_GAPS, "accuracy")]
        table = point_table([one for one in points if one.series in named], _NAMES, "rows, strength")
        sections.append(Section(title, [*plots, table]))
    return sections


def _one_seed(examples: Examples, seed: int) -> Iterator[Point]:
    train, validation, test = train_validation_test(examples, seed)
    task = make_task(train, choose_plan(train, validation, seed), False, AdversarySettings())
    objective = make_objective(validation, TrainSettings(threshold="base-rate"), False)

    def figures(trained: Trained) -> dict[str, float | None]:
        rule = objective.fold(trained.network).rule
        logits = rule.logits(test.x)
        cells = Cells.of((logits > rule.threshold).astype(float), test.label, test.group, task.n_groups)
        low, high = np.abs(cells.terms("eo")[0]).tolist()
        return measure(logits, rule.threshold, test.label, test.group, task.n_groups) | {
            "low": low,
            "high": high,
        }

    yield Point("our baseline", "no adversary", figures(Erm(task, "dp", seed).train(0)))
    for named in _streams().values():
        for name, stream in named.items():
            method = Adversarial(replace(task, adversary=stream), "dp", seed)
            yield from (Point(name, f"λ {one:g}", figures(method.train(one))) for one in _STRENGTHS)


def _plot(points: Sequence[Point], names: Sequence[str], key: str) -> Plot:
    def values(name: str) -> list[float]:
        chosen = [points[0], *(one for one in points if one.series == name)]
        found: list[float] = np.array([one.figures[key] for one in chosen], float).tolist()
        return found

    series = [Series(name, np.sqrt([0, *_STRENGTHS]).tolist(), values(name), "both") for name in names]
    return Plot(_NAMES[key], "√λ", _NAMES[key], series)
