"""The report that goes into every release."""

from datetime import UTC, datetime

import numpy as np

from recsys.data.catalogue import UNKNOWN
from recsys.metrics.criteria import GAP_NAMES
from recsys.metrics.evaluation import ratio
from recsys.pipeline import TrainResult
from recsys.release.model import BASELINE, FAIR, Manifest
from recsys.report.curves import loss_plots
from recsys.report.document import Bars, Plot, Report, Section, Series, Style, Table, figure
from recsys.report.verdict import arms_table, banner, verdict
from recsys.reranking.arm import FairFit
from recsys.reranking.evaluation import Evidence

_SUPPLIER_ROWS = 15
_SUPPLIER_POINTS = 300


def release_report(night: TrainResult) -> Report:
    manifest, evidence = night.release.manifest, night.evidence
    sections = [_arms(night)] if evidence.metrics else []
    if evidence.fit:
        sections += [_search(evidence.fit, manifest), _groups(manifest)]
        sections += [_suppliers(evidence)] if any(night.release.catalogue.supplier) else []
    curves = {"backbone": night.curve} | (evidence.fit.curves if evidence.fit else {})
    sections += [Section("Training", loss_plots(curves)), _data(manifest)]
    data, created = manifest.data, datetime.fromtimestamp(manifest.created, UTC)
    return Report(
        f"Release {manifest.id}",
        f"{created:%Y-%m-%d %H:%M} UTC · {data.users:,} users · {data.items:,} items · "
        f"{data.positives:,} positives",
        *verdict(manifest),
        sections,
        banner(manifest),
    )


def _arms(night: TrainResult) -> Section:
    rivals = " ".join(
        f"On the same events, {one.rival} has a Recall@10 of {one.rival_recall:.4f}."
        for one in night.comparisons
        if one.arm == BASELINE
    )
    note = (
        "Recall parity is the smallest group's recall over the largest's: 1 is equal. Δ_EO is the gap "
        "between the groups' calibrated scores: 0 is equal. The fair arm was chosen on these events, so its "
        "figures are a little optimistic; the search stays inside each limit to allow for that."
    )
    return Section(
        "The arms", [arms_table(night.release.manifest), rivals, *([note] if night.evidence.fit else [])]
    )


def _search(fit: FairFit, manifest: Manifest) -> Section:
    budget = manifest.budgets[FAIR]
    gap = GAP_NAMES[budget.criterion]
    floor = fit.chosen.trial.figures["recall"] or 0
    tried = {
        "baseline": [fit.steps["baseline"]],
        # Wild guesses of the optimiser would squeeze the rest into a corner.
        "adjusted": [
            one for one in fit.candidates if one.adjusted and (one.trial.figures["recall"] or 0) > 0.9 * floor
        ],
        "erased and augmented, by λ": [
            one for one in fit.candidates if one.strength is not None and not one.adjusted
        ],
        "chosen": [fit.chosen],
    }

    def plot(key: str, name: str, limit: float) -> Plot:
        series = []
        for label, candidates in tried.items():
            x, y = (
                np.array([one.trial.figures[k] for one in candidates], float).tolist()
                for k in (key, "recall")
            )
            style: Style = (
                "star" if label in ("baseline", "chosen") else "points" if label == "adjusted" else "both"
            )
            series.append(
                Series(label, x, y, style, [f"{label}: {a:.3f}, {b:.4f}" for a, b in zip(x, y, strict=True)])
            )
        return Plot(f"Recall@10 against {name}", name, "Recall@10", series, ("budget", limit))

    rows = [
        [step, figure(figures["recall"], 4), figure(figures["gap"]), figure(figures["parity"])]
        for step, figures in manifest.fairness[FAIR].steps.items()
    ]
    return Section(
        "The search",
        [
            plot("gap", gap, manifest.fairness[FAIR].max_gap or 0),
            plot("parity", "recall parity", budget.min_parity),
            Table(["after", "Recall@10", gap, "recall parity"], rows, "What each step adds"),
            "In ranking, erasure and augmentation together amount to one score offset for each group. "
            "Whatever the last row gains over them comes from the adjustment, which also sets each group's "
            "scale and its slope on popularity. The frontier command shows the adjustment alone, on events "
            "that no choice has seen.",
        ],
    )


def _groups(manifest: Manifest) -> Section:
    arms = {arm: figures["groups"] for arm, figures in manifest.metrics.items()}
    groups = arms[BASELINE]

    def column(arm: str, key: str) -> list[float]:
        return [group[key] or 0 for group in arms[arm].values()]

    exposure = {f"{arm} exposure": column(arm, "exposure") for arm in arms}
    shares = exposure | {key: column(BASELINE, key) for key in ("demand", "catalogue")}
    keys = ("recall", "exposure", "weighted_exposure", "positive_score", "negative_score")
    rows = [
        [f"{name}, {arm}", f"{group['pairs']:,.0f}", *(figure(arms[arm][name][key]) for key in keys)]
        for name, group in groups.items()
        for arm in arms
    ]
    header = [
        "group, arm",
        "held-out pairs",
        "recall",
        "exposure",
        "weighted by position",
        "score of positives",
        "of negatives",
    ]
    raw = " and ".join(
        f"{figure(figures['delta_eo_raw'])} ({arm})" for arm, figures in manifest.metrics.items()
    )
    return Section(
        "Groups",
        [
            Bars("Share of top-10 slots, beside demand", list(groups), shares),
            Bars("Relevant items found", list(groups), {arm: column(arm, "recall") for arm in arms}),
            Table(header, rows),
            "Scores are calibrated means; Δ_EO adds the groups' differences in the last two columns. "
            f"Before calibration it is {raw}, in units of the raw score.",
        ],
    )


def _suppliers(evidence: Evidence) -> Section:
    holdout = evidence.outcomes[BASELINE].holdout
    names, supplier = holdout.catalogue.supplier_names, holdout.catalogue.supplier_index
    group = dict(zip(supplier.tolist(), holdout.catalogue.group.tolist(), strict=True))
    demand = ratio(holdout.catalogue.by_supplier(holdout.relevant.demand), len(holdout.relevant))
    outcomes = evidence.outcomes
    exposure = {
        arm: ratio(holdout.catalogue.by_supplier(one.slots), float(one.slots.sum()))
        for arm, one in outcomes.items()
    }
    order = np.argsort(-demand, kind="stable")
    sides = holdout.catalogue.group_names

    def plot(arm: str) -> Plot:
        top = 100 * float(max(demand.max(), *(shares.max() for shares in exposure.values())))
        series = [Series("exposure equals demand", [0, top], [0, top])]
        for index, side in enumerate(sides):
            rows = [row for row in order[:_SUPPLIER_POINTS] if group[row] == index]
            x, y = ((100 * shares[rows]).tolist() for shares in (demand, exposure[arm]))
            series.append(Series(side, x, y, "points", [names[row] for row in rows]))
        return Plot(f"Each supplier, in {arm}", "% of demand", "% of top-10 slots", series)

    rows = [
        [
            names[row],
            [*sides, UNKNOWN][group[row]],
            f"{demand[row]:.1%}",
            *(f"{shares[row]:.1%}" for shares in exposure.values()),
        ]
        for row in order[:_SUPPLIER_ROWS]
    ]
    header = ["supplier", "group", "demand", *(f"exposure, {arm}" for arm in exposure)]
    return Section("Suppliers", [*map(plot, exposure), Table(header, rows, "The suppliers most in demand")])


def _data(manifest: Manifest) -> Section:
    data, settings = manifest.data, manifest.settings
    counts = [[phrase, f"{count:,}"] for phrase, count in data.counts.items()]
    groups = [
        [one.name, f"{one.suppliers:,}", f"{one.items:,}", f"{one.demand_share:.1%}"] for one in data.groups
    ]
    parts = {"backbone": settings.backbone}
    parts |= {f"budget of {arm}": budget.model_dump() for arm, budget in manifest.budgets.items()}
    listed = {
        part: ", ".join(f"{key} {value}" for key, value in values.items() if value is not None)
        for part, values in parts.items()
    }
    return Section(
        "What was read",
        [
            Table(["read, merged and dropped", "count"], counts),
            Table(["group", "suppliers", "items", "demand"], groups),
            *(f"{part.capitalize()}: {text}." for part, text in listed.items()),
            f"Seed {settings.seed}. Data fingerprint {data.fingerprint}.",
        ],
    )
