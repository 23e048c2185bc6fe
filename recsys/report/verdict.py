"""A release's figures in words and in one table, from its manifest alone."""

from typing import Any

from recsys.metrics.criteria import GAP_KEYS, GAP_NAMES
from recsys.release.model import BASELINE, FAIR, Manifest
from recsys.report.document import Table, Tone, figure


def banner(manifest: Manifest) -> str:
    return "Simulated data. These figures say nothing about a real marketplace." if manifest.simulated else ""


def verdict(manifest: Manifest) -> tuple[str, Tone]:
    budget = manifest.budgets.get(FAIR)
    if not manifest.metrics:
        return "The log is too small to hold events out, so nothing was measured.", "warn"
    baseline = manifest.metrics[BASELINE]
    if not budget:
        return f"This release has the baseline alone. Its Recall@10 is {baseline['recall']:.3f}.", "plain"
    standing = manifest.fairness[FAIR]
    if standing.max_gap is None:
        return (
            "Too few held-out events to compare the groups: the fair arm ranks as the baseline does.",
            "warn",
        )
    fair, key, gap = manifest.metrics[FAIR], GAP_KEYS[budget.criterion], GAP_NAMES[budget.criterion]
    change, error = (
        (one or 0) / (baseline["recall"] or 1)
        for one in (standing.recall_change, standing.recall_change_error)
    )
    effect = (
        f"Recall parity goes from {figure(baseline['parity'], 2)} to {figure(fair['parity'], 2)} "
        f"and {gap} from {figure(baseline[key])} to {figure(fair[key])}, "
        f"and Recall@10 changes by {change:+.1%} (± {1.96 * error:.1%})."
    )
    if standing.budget_met and not standing.changed:
        return "The baseline already meets the budget, so the fair arm changes only the popular list.", "good"
    if standing.budget_met:
        return f"The fair arm meets the budget. {effect}", "good"
    why = (
        "This is the fairest model found within the limit on lost accuracy."
        if budget.strength is None
        else "The strength was fixed, so nothing else was tried."
    )
    return (
        f"The fair arm does not meet the budget: {'; '.join(_misses(manifest, change))}. {why} {effect}",
        "warn",
    )


def _misses(manifest: Manifest, recall_change: float) -> list[str]:
    budget, fair, max_gap = manifest.budgets[FAIR], manifest.metrics[FAIR], manifest.fairness[FAIR].max_gap
    gap, groups = fair[GAP_KEYS[budget.criterion]], fair["groups"].items()
    misses = [f"{name} has no held-out positives" for name, group in groups if not group["pairs"]]
    if fair["parity"] is not None and fair["parity"] < budget.min_parity:
        misses.append(f"recall parity is below {budget.min_parity:g}")
    if gap is not None and gap > max_gap:
        misses.append(f"{GAP_NAMES[budget.criterion]} is above {max_gap:.3f}")
    floor = budget.min_exposure
    misses += [
        f"{name} has under {floor:.0%} of slots" for name, one in groups if (one["exposure"] or 0) < floor
    ]
    if -recall_change > budget.max_recall_loss:
        misses.append(f"more than {budget.max_recall_loss:.0%} of Recall@10 is lost")
    return misses or ["AUC falls by more than 0.01" if gap is not None else "the gap is undefined"]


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
            label = f"exposure of {name} (demand {figure(group['demand'], 2)})"
            rows.append([label, *(figure(arm["groups"][name]["exposure"]) for arm in arms)])
        rows += [
            row("recall per supplier", "recall_per_supplier", 4),
            row("suppliers shown", "suppliers_shown", 0),
        ]
    title = f"On {arms[0]['pairs']:,} held-out events of {arms[0]['users']:,} users (± is a 95% interval)"
    return Table(["", *manifest.metrics], rows, title)
