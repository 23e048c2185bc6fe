"""The report that goes into every release."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from recsys.fairness.loop import Curve
from recsys.metrics.criteria import GAP_NAMES
from recsys.release.gate import Comparison
from recsys.release.model import BASELINE, Manifest, Release
from recsys.report.curves import loss_plots
from recsys.report.document import Bars, Report, Section, Table, figure
from recsys.report.gains import gains_section
from recsys.report.next_event import next_event_section
from recsys.report.verdict import arms_table, banner, limits_table, verdict


def release_report(
    release: Release, comparisons: Sequence[Comparison], curves: Mapping[str, Curve]
) -> Report:
    manifest = release.manifest
    compared = [arm for arm, found in manifest.fairness.items() if found.max_gap is not None]
    sections = [_budget(manifest, compared)] if compared else []
    if release.catalogue.supplier_names:
        sections += [gains_section(release, arm) for arm in manifest.budgets]
    if manifest.metrics:
        sections.append(_arms(manifest, comparisons))
    if manifest.validation.next_event:
        sections.append(next_event_section(manifest.validation.next_event))
    sections += [_steps(manifest, arm) for arm in compared if manifest.fairness[arm].steps]
    if compared:
        sections.append(_groups(manifest))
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


def _budget(manifest: Manifest, arms: Sequence[str]) -> Section:
    terms = (
        "Recall is the share of a user's held-out items that reach their top 10. Recall parity is the "
        "worst-served group's recall over the best-served group's: 1 is equal. Δ_EO is the gap between the "
        "groups' calibrated scores: 0 is equal. A supplier's floor is a part of its share of demand, in "
        "top-10 slots; it is checked on the lists that ship. A limit is met if the figure is inside it by "
        "a standard error, and missed if it is outside by two. ± is a 95% interval."
    )
    return Section("The budget", [*(limits_table(manifest, arm) for arm in arms), terms])


def _arms(manifest: Manifest, comparisons: Sequence[Comparison]) -> Section:
    rivals = "".join(
        f" On the same events, {one.rival} has a Recall@10 of {one.rival_recall:.4f}."
        for one in comparisons
        if one.arm == BASELINE
    )
    split = "the newest tenth of the log" if manifest.validation.by_time else "a random tenth of the log"
    note = (
        f"The held-out events are {split}. This table has all held-out users, so it differs a little from "
        f"the budget's. It leaves out {manifest.validation.left_out:,} events: those of items that training "
        "never saw or that most users have, and the excess of sudden surges and very busy accounts."
    )
    return Section("The arms", [arms_table(manifest), note + rivals])


def _steps(manifest: Manifest, arm: str) -> Section:
    found, gap = manifest.fairness[arm], GAP_NAMES[manifest.budgets[arm].criterion]
    first = found.steps["baseline"]["recall"] or 1
    rows = [
        [
            step,
            f"{(metrics['recall'] or 0) / first:.1%}",
            figure(metrics["parity"]),
            figure(metrics["gap"]),
            figure(metrics["auc"]),
            figure(metrics["suppliers_shown"], 0),
        ]
        for step, metrics in found.steps.items()
    ]
    note = (
        "The heads take each user's lean toward a group of suppliers out of the item vectors; in the end "
        f"they remove {found.erased_share:.0%} of it. The floors lift the suppliers that have too few "
        "slots. The calibration trims both toward the budget. These rows are on the half of the held-out "
        "users who fitted it."
    )
    header = ["after", "Recall@10 kept", "recall parity", gap, "AUC", "suppliers shown"]
    return Section(f"What each step of {arm} adds and costs", [Table(header, rows), note])


def _groups(manifest: Manifest) -> Section:
    arms = {arm: figures["groups"] for arm, figures in manifest.metrics.items()}
    groups = arms[BASELINE]

    def column(arm: str, key: str) -> list[float]:
        return [group[key] or 0 for group in arms[arm].values()]

    exposure = {f"{arm} exposure": column(arm, "exposure") for arm in arms}
    shares = exposure | {
        "held-out demand": column(BASELINE, "demand"),
        "items": column(BASELINE, "catalogue"),
    }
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
            Bars("Share of the held-out users' top-10 slots", list(groups), shares),
            Bars("Relevant items found", list(groups), {arm: column(arm, "recall") for arm in arms}),
            Table(header, rows),
            "These shares leave out items without a supplier. Scores are calibrated means; Δ_EO adds the "
            f"groups' differences in the last two columns. Before calibration it is {raw}, in units of the "
            "raw score.",
        ],
    )


def _data(manifest: Manifest) -> Section:
    data, settings = manifest.data, manifest.settings
    counts = [[phrase, f"{count:,}"] for phrase, count in data.counts.items()]
    groups = [
        [one.name, f"{one.suppliers:,}", f"{one.items:,}", f"{one.demand_share:.1%}"] for one in data.groups
    ]
    return Section(
        "What was read",
        [
            Table(["read, merged and dropped", "count"], counts),
            Table(["group", "suppliers", "items", "share of all positives"], groups),
            f"Seed {settings.seed}. Data fingerprint {data.fingerprint}. The model's settings are in "
            "manifest.json.",
        ],
    )
