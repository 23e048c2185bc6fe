"""What `fit` says of its model: a verdict, figures by group, and the search behind them."""

from collections.abc import Sequence

import numpy as np

from recsys.arrays import Bools, Ints
from recsys.classify.examples import Examples
from recsys.classify.metrics import figure_names, measure
from recsys.classify.objective import Validated
from recsys.classify.rule import sigmoid
from recsys.classify.settings import FitSettings
from recsys.classify.training import Fitted
from recsys.fairness.search import Candidate
from recsys.metrics.criteria import GAP_NAMES
from recsys.metrics.gaps import Cells
from recsys.report.curves import loss_plots
from recsys.report.document import Plot, Report, Section, Series, Table, figure

_TOO_NOISY = 0.1
_NEXT_TO_NONE = 0.1
"""The share of a class's size below which a model has all but stopped choosing that class."""


def validation_figures(fitted: Fitted, model: Validated) -> dict[str, float | None]:
    judge = fitted.judge
    return measure(model.logits, model.rule.threshold, judge.label, judge.group, judge.n_groups)


def verdict(fitted: Fitted) -> tuple[str, bool]:
    """A few sentences, and whether the model is fit for use."""
    judge, model = fitted.judge, fitted.chosen.model
    decision = model.logits > model.rule.threshold
    cells = Cells.of(decision.astype(float), judge.label, judge.group, judge.n_groups)
    gap = figure(cells.gap(judge.criterion), error=cells.gap_error(judge.criterion))
    text = (
        f"On validation rows, accuracy is {(decision == judge.label).mean():.3f}, and the "
        f"{GAP_NAMES[judge.criterion]} of decisions is {gap}"
    )
    if not fitted.constrained:
        return f"{text}. No limit was set on it.", True
    met = bool((np.abs(cells.terms(judge.criterion)).sum(axis=1) <= judge.limits).all())
    text += f", {'within' if met else 'NOT within'} the {judge.limits.max():.3f} allowed."
    if not met:
        text += " This is the fairest model found: try another --method, or a larger --max-gap."
    if (2 * judge.noise >= judge.limits).any():
        text += (
            f" The smallest groups measure a gap only to about ±{2 * judge.noise.max():.3f}, so new rows "
            "may show a larger one."
        )
    share, base_rate = decision.mean(), judge.label.mean()
    if lopsided := min(share / base_rate, (1 - share) / (1 - base_rate)) < _NEXT_TO_NONE:
        text += (
            f" It accepts {share:.1%} of rows, where {base_rate:.1%} are positive: for a model that decides "
            "more, use --threshold base-rate or a larger --max-gap."
        )
    return text, bool(met and not lopsided and judge.noise.max() < _TOO_NOISY)


def summary_table(fitted: Fitted) -> Table:
    names, first = figure_names(fitted.judge.criterion), fitted.scanned[0]
    models = {"this model": fitted.chosen.model}
    if first.strength == 0 and first is not fitted.chosen:
        models = {"unconstrained": first.model} | models
    figures = {name: validation_figures(fitted, model) for name, model in models.items()}
    rows = [[name, *(figure(one[key]) for key in names)] for name, one in figures.items()]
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


def fit_report(fitted: Fitted, examples: Examples, settings: FitSettings) -> Report:
    judge, chosen = fitted.judge, fitted.chosen
    text, good = verdict(fitted)
    threshold = chosen.model.rule.threshold
    groups = group_table(chosen.model.logits > threshold, judge.label, judge.group, examples.group_names)
    how = (
        f"Each of {len(judge.label):,} rows was scored by a network that did not train on it. The strength "
        "and the threshold were chosen on those scores, so test the model on other rows as well. "
        "Raw gaps fall when scores are merely squashed; calibrated and decision gaps do not."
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
            Section("Figures", [summary_table(fitted), groups, how]),
            Section("The search", [choice, _search_plot(fitted)]),
            Section("Training", loss_plots(chosen.curves)),
        ],
    )


def _search_plot(fitted: Fitted) -> Plot:
    def marks(candidates: Sequence[Candidate[Validated]]) -> tuple[list[float], list[float]]:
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
    limit = ("allowed", float(fitted.judge.limits.max())) if fitted.constrained else None
    gap = f"decision {GAP_NAMES[fitted.judge.criterion]}"
    return Plot(f"Accuracy against {gap}", gap, "accuracy", [one for one in series if one.x], limit)
