"""What `fit` says of its model: a verdict, metrics by group, and the search behind them."""

from collections.abc import Sequence

import numpy as np

from recsys.arrays import Bools, Ints
from recsys.classify.examples import Examples
from recsys.classify.metrics import (
    GAP_MEANINGS,
    METRIC_MEANINGS,
    PairGap,
    measure,
    metric_headings,
    pair_gaps,
)
from recsys.classify.networks import sigmoid
from recsys.classify.objective import ValidatedRule
from recsys.classify.settings import FitSettings
from recsys.classify.training import FitResult
from recsys.fairness.search import Candidate
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.metrics.gaps import Cells
from recsys.report.curves import loss_plots
from recsys.report.document import Plot, Report, Section, Series, Table, figure

_TOO_NOISY = 0.1
_NEXT_TO_NONE = 0.5
"""A model that predicts a class less than half as often as it occurs gets a warning."""
_PAIRS_SHOWN = 10


def validation_metrics(fitted: FitResult, model: ValidatedRule) -> dict[str, float | None]:
    objective = fitted.objective
    return measure(model.logits, model.rule.threshold, objective.label, objective.group, objective.n_groups)


def verdict(fitted: FitResult, group_names: Sequence[str]) -> tuple[str, bool]:
    """A few sentences, and whether the model is fit for use."""
    objective, decision = fitted.objective, fitted.chosen.model.decisions
    pairs = _validation_pairs(fitted, group_names)
    text = f"On validation rows, accuracy is {(decision == objective.label).mean():.3f}"
    if len(pairs) < len(objective.limits):
        return (
            f"{text}. A group has too few rows there to measure a gap: add rows, or use more --folds.",
            False,
        )
    text += f", and {worst_pair_text(pairs, objective.criterion)}"
    met = not fitted.constrained or pairs[0].excess <= 0
    if not met:
        text += " This is the fairest model found: try another --method, or a larger --max-gap."
    if fitted.constrained and (2 * objective.noise >= objective.limits).any():
        text += (
            f" The smallest groups measure a gap only to about ±{2 * objective.noise.max():.3f}, so new rows "
            "may show a larger one."
        )
    share, base_rate = decision.mean(), objective.label.mean()
    text += (
        f" It accepts {share:.1%} of rows, where {base_rate:.1%} are positive, and finds "
        f"{decision[objective.label].mean():.1%} of the positives."
    )
    if lopsided := min(share / base_rate, (1 - share) / (1 - base_rate)) < _NEXT_TO_NONE:
        text += " That is nearly the same decision for everyone: use --threshold auto, or add better columns."
    noisy = fitted.constrained and objective.noise.max() >= _TOO_NOISY
    return text, not (lopsided or noisy) and met


def worst_pair_text(pairs: Sequence[PairGap], criterion: Criterion) -> str:
    """The end of a sentence: the gap of the pair that is worst against its own limit."""
    worst, several = pairs[0], len(pairs) > 1
    between = ' between "{}" and "{}"'.format(*worst.groups) if several else ""
    text = f"the {GAP_NAMES[criterion]} of decisions{between} is {figure(worst.gap, error=worst.error)}"
    if worst.limit is None:
        return f"{text}{', the largest of any pair' * several}. No limit was set on it."
    text += f", {'within' if worst.excess <= 0 else 'NOT within'} the {worst.limit:.3f} allowed"
    if not several:
        return f"{text}."
    over = sum(pair.excess > 0 for pair in pairs)
    others = f"Pairs above their limit: {over} of {len(pairs)}." if over else "No pair is nearer its limit."
    return f"{text} for that pair. {others}"


def pair_parts(pairs: Sequence[PairGap], criterion: Criterion) -> list[str | Table]:
    rows = [
        [
            " and ".join(pair.groups),
            figure(pair.gap, error=pair.error),
            "none" if pair.limit is None else figure(pair.limit),
            "" if pair.limit is None else "yes" if pair.excess <= 0 else "no",
        ]
        for pair in pairs[:_PAIRS_SHOWN]
    ]
    title = "The gap in decisions" + (f": the worst {len(rows)} pairs" if len(pairs) > len(rows) else "")
    table = Table(["groups", GAP_NAMES[criterion], "allowed", "within"], rows, title)
    return [table, f"{GAP_MEANINGS[criterion]} 0 is no gap, and ± is the 95% interval."]


def _validation_pairs(fitted: FitResult, group_names: Sequence[str]) -> list[PairGap]:
    objective = fitted.objective
    cells = Cells.of(
        fitted.chosen.model.decisions.astype(float), objective.label, objective.group, objective.n_groups
    )
    limits = objective.limits.tolist() if fitted.constrained else None
    return pair_gaps(cells, objective.criterion, group_names, limits)


def summary_table(fitted: FitResult) -> Table:
    names, first = metric_headings(fitted.objective.criterion), fitted.scanned[0]
    models = {"this model": fitted.chosen.model}
    if first.strength == 0 and first is not fitted.chosen:
        models = {"unconstrained": first.model} | models
    metrics = {name: validation_metrics(fitted, model) for name, model in models.items()}
    rows = [[name, *(figure(one[key]) for key in names)] for name, one in metrics.items()]
    return Table(["validation", *names.values()], rows)


def group_table(decision: Bools, label: Bools, group: Ints, names: Sequence[str]) -> Table:
    cells = Cells.of(decision.astype(float), label, group, len(names))
    rates = np.hstack([cells.means("dp"), cells.means("eo")[:, ::-1]])
    rows = [
        [
            name,
            f"{count.sum():,.0f}",
            f"{count[1]:,.0f}",
            *(figure(None if np.isnan(one) else one) for one in rate),
        ]
        for name, count, rate in zip(names, cells.count, rates, strict=True)
    ]
    header = ["group", "rows", "positive", "accepted", "of positives", "of negatives"]
    return Table(header, rows, "The share of each group that is accepted")


def fit_report(fitted: FitResult, examples: Examples, settings: FitSettings) -> Report:
    objective, chosen = fitted.objective, fitted.chosen
    text, good = verdict(fitted, examples.group_names)
    groups = group_table(chosen.model.decisions, objective.label, objective.group, examples.group_names)
    gaps = pair_parts(_validation_pairs(fitted, examples.group_names), objective.criterion)
    how = (
        f"Each of {len(objective.label):,} rows was scored by a network that did not train on it. The "
        "strength and the threshold were chosen on those scores, so test the model on other rows as well."
    )
    choice = (
        f"Chosen: strength {chosen.strength:g}{', then adjusted' * chosen.adjusted}. "
        f"A score above {float(sigmoid(np.array(fitted.rule.threshold))):.4f} is accepted."
    )
    return Report(
        title=f"Classifier: {settings.method}",
        subtitle=f"{examples.source}: {len(examples):,} rows, {(examples.group >= 0).sum():,} with a group",
        verdict=text,
        tone=("good" if fitted.constrained else "plain") if good else "warn",
        sections=[
            Section("On validation rows", [summary_table(fitted), METRIC_MEANINGS, *gaps, groups, how]),
            Section("The search", [choice, _search_plot(fitted)]),
            Section("Training", loss_plots(chosen.curves)),
        ],
    )


def _search_plot(fitted: FitResult) -> Plot:
    def marks(candidates: Sequence[Candidate[ValidatedRule]]) -> tuple[list[float], list[float]]:
        gaps, accuracies = (
            np.array([one.trial.figures[key] for one in candidates], float) for key in ("gap", "accuracy")
        )
        return gaps.tolist(), accuracies.tolist()

    others = fitted.candidates[len(fitted.scanned) :]
    strengths = [f"strength {one.strength:g}" for one in fitted.scanned]
    series = [
        Series("other thresholds and offsets", *marks(others), "points"),
        Series("each strength", *marks(fitted.scanned), "both", strengths),
        Series("chosen", *marks([fitted.chosen]), "star"),
    ]
    # Where each pair of groups has a limit of its own, no single line says what is allowed.
    limits = np.unique(fitted.objective.limits)
    limit = ("allowed", float(limits[0])) if fitted.constrained and len(limits) == 1 else None
    gap = f"decision {GAP_NAMES[fitted.objective.criterion]}"
    return Plot(f"Accuracy against {gap}", gap, "accuracy", [one for one in series if one.x], limit)
