"""A release's figures in words and in tables, from its manifest alone."""

from typing import Any

from recsys.metrics.criteria import GAP_KEYS, GAP_NAMES
from recsys.release.budget import Budget
from recsys.release.findings import Limit, Status
from recsys.release.model import BASELINE, FAIR, Manifest
from recsys.report.document import StyledText, Table, Tone, figure

_TONES: dict[Status, Tone] = {"met": "good", "too few to tell": "plain", "missed": "warn"}


def banner(manifest: Manifest) -> str:
    return "Simulated data. These figures say nothing about a real marketplace." if manifest.simulated else ""


def verdict(manifest: Manifest) -> tuple[str, Tone]:
    """For every fair arm. The tone is that of the arm that does worst."""
    if not manifest.metrics:
        return "The log is too small to hold events out, so nothing was measured.", "warn"
    if not manifest.budgets:
        recall = manifest.metrics[BASELINE]["recall"]
        return f"This release has the baseline alone. Its Recall@10 is {recall:.3f}.", "plain"
    texts, tones = zip(*(_arm_verdict(manifest, arm) for arm in manifest.budgets), strict=True)
    return " ".join(texts), max(tones, key=list(_TONES.values()).index)


def _arm_verdict(manifest: Manifest, arm: str) -> tuple[str, Tone]:
    budget, found = manifest.budgets[arm], manifest.fairness[arm]
    subject = "The fair arm" if arm == FAIR else f"The arm {arm}"
    if found.max_gap is None:
        return f"{subject} could not be checked: too few events are held out to compare the groups.", "warn"
    before, after, key = manifest.metrics[BASELINE], manifest.metrics[arm], GAP_KEYS[budget.criterion]
    effect = (
        f"Recall parity goes from {figure(before['parity'], 2)} to {figure(after['parity'], 2)} "
        f"and {GAP_NAMES[budget.criterion]} from {figure(before[key])} to {figure(after[key])}, "
        f"and Recall@10 changes by {after['recall'] / (before['recall'] or 1) - 1:+.1%}."
    )
    if floors := found.limits.get("min_supplier_share"):
        effect += f" {floors.value:.0%} of suppliers get their floor."
    if found.floor_part < 1:
        effect += f" Whole floors would cost too much, so each is at {found.floor_part:.0%} of its size."
    if found.budget_met:
        return f"{subject} meets the budget. {effect}", "good"
    names = _limit_names(budget)
    listed = ", ".join(
        names[option] for option, limit in found.limits.items() if limit.status == found.status
    )
    if found.budget_met is None:
        unsure = f"but too few events are held out to tell for {listed}"
        return f"{subject} misses no limit of the budget, {unsure}. {effect}", "plain"
    return f"{subject} does not meet the budget{f' for {listed}' * bool(listed)}. {effect}", "warn"


def _limit_names(budget: Budget) -> dict[str, str]:
    return {
        "max_recall_loss": "lost recall",
        "max_auc_loss": "lost AUC",
        "min_supplier_share": "suppliers at their floor",
        "min_parity": "recall parity",
        "max_gap_share": GAP_NAMES[budget.criterion],
        "min_exposure": "the smallest group's exposure",
    }


def limits_table(manifest: Manifest, arm: str) -> Table:
    """In the order in which the limits are kept when they conflict."""
    budget, found = manifest.budgets[arm], manifest.fairness[arm]
    set_by = {
        option: f"--{option.replace('_', '-')} {value:g}"
        for option, value in budget
        if option in found.limits
    }

    def row(option: str, name: str, limit: Limit) -> list[str]:
        return [
            name,
            f"{'at least' if limit.at_least else 'at most'} {limit.bound:.3g}",
            figure(limit.value, 3, limit.error or None),
            StyledText(limit.status, tone=_TONES[limit.status]),
            set_by.get(option, "fixed"),
        ]

    rows = [
        row(key, name, found.limits[key]) for key, name in _limit_names(budget).items() if key in found.limits
    ]
    title = f"The budget of {arm}, on {found.judged_users:,} held-out users whom the calibration never sees"
    return Table(["", "limit", "measured", "result", "set by"], rows, title)


def arms_table(manifest: Manifest) -> Table:
    """The arms side by side, on held-out events."""
    arms: list[dict[str, Any]] = list(manifest.metrics.values())
    groups, budget = arms[0]["groups"], manifest.budgets.get(FAIR)

    def row(name: str, key: str, digits: int = 3) -> list[str]:
        return [name, *(figure(arm[key], digits, arm.get(f"{key}_error")) for arm in arms)]

    rows = [row("Recall@10", "recall", 4), row("NDCG@10", "ndcg", 4), row("AUC", "auc", 4)]
    if len(groups) > 1:
        shown = ("eo", budget.criterion if budget else "eo")
        rows += [
            row(name, GAP_KEYS[criterion]) for criterion, name in GAP_NAMES.items() if criterion in shown
        ]
        rows.append(row("recall parity", "parity"))
        for name, group in groups.items():
            label = f"exposure of {name} (held-out demand {figure(group['demand'], 2)})"
            rows.append([label, *(figure(arm["groups"][name]["exposure"]) for arm in arms)])
        rows += [
            row("recall per supplier", "recall_per_supplier", 4),
            row("suppliers shown", "suppliers_shown", 0),
        ]
    title = f"On {arms[0]['pairs']:,} held-out events of {arms[0]['users']:,} users (± is a 95% interval)"
    return Table(["", *manifest.metrics], rows, title)
