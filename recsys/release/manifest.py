"""The schema of manifest.json: what a release was trained on, with which settings, and how it measured."""

# Pydantic copies a mutable default.
# ruff: noqa: RUF012

import secrets
from datetime import UTC, datetime
from typing import Any, Self

from recsys.data.dataset import Dataset
from recsys.data.summary import fingerprint, group_shares
from recsys.release.budget import Budget
from recsys.release.findings import Findings, Stored

BASELINE, FAIR = "baseline", "fair_cda"
INCUMBENT = "incumbent"
"""The site's own list: an arm of experiments that no release holds."""


class GroupSummary(Stored):
    name: str
    suppliers: int
    items: int
    demand_share: float


class Grouping(Stored):
    """The options by which suppliers were grouped."""

    group_by: str | None = None
    tiers: list[float] = [0.05]


class DataSummary(Stored):
    fingerprint: str = ""
    users: int = 0
    items: int = 0
    on_sale: int = 0
    positives: int = 0
    log_pairs: int = 0
    """Distinct pairs of a user and an item in the log's files, without the service's feedback."""
    service_events: int = 0
    """The feedback that training read from the service."""
    counts: dict[str, int] = {}
    """What was read, merged and dropped, under phrases for people. Only for display."""
    groups: list[GroupSummary] = []
    grouping: Grouping = Grouping()

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(
            fingerprint=fingerprint(dataset),
            users=len(dataset.users),
            items=len(dataset.catalogue),
            on_sale=int(dataset.catalogue.on_sale.sum()),
            positives=int(dataset.edges.demand.sum()),
            log_pairs=dataset.log_pairs,
            grouping=Grouping(group_by=dataset.group_by, tiers=list(dataset.tiers)),
            service_events=dataset.service_events,
            counts=dataset.counts,
            groups=[
                GroupSummary(
                    name=one.name, suppliers=one.suppliers, items=one.items, demand_share=one.demand_share
                )
                for one in group_shares(dataset)
            ],
        )


class ModelSettings(Stored):
    seed: int = 0
    backbone: dict[str, Any] = {}
    """The backbone's settings, in the form that `BackboneConfig` stores."""
    cold_start: dict[str, Any] = {}
    """The fields of `ColdStartConfig`. Empty if no item had a title or a category."""
    tuned_at: int = 0
    """The number of positives when those settings were searched for."""


class NextEventRecall(Stored):
    """Recall@10 when each held-out event is predicted from all that its user did before it."""

    arm: str
    kind: str
    """`all`, `start_of_visit`, `new_users` or `new_items`."""
    recall: float
    events: int
    """How many were sampled."""


class Validation(Stored):
    by_time: bool | None = None
    """Whether the held-out events are the newest, and not a random draw. Format 1 does not say."""
    left_out: int = 0
    """Held-out events that the metrics leave out: see `Holdout.typical`."""
    next_event: list[NextEventRecall] = []
    """Empty for a log without times."""


class Refusal(Stored):
    """One reason why the gate refuses a release. Neither text ends in a full stop."""

    reason: str
    remedy: str


class Manifest(Stored):
    id: str
    """Sorts by the time of creation."""
    created: float
    """Unix seconds."""
    cursor: str | None = None
    """The place in the feedback log that training read through, if it read any."""
    simulated: bool = False
    data: DataSummary = DataSummary()
    settings: ModelSettings = ModelSettings()
    validation: Validation = Validation()
    budgets: dict[str, Budget] = {}
    """For each arm but the baseline, what the user asked of it."""
    metrics: dict[str, dict[str, Any]] = {}
    """For each arm, `recsys.metrics.summary.arm_metrics`. Empty if no events could be held out."""
    fairness: dict[str, Findings] = {}
    """For each arm in `budgets`."""
    overruled: list[Refusal] = []
    """The gate's refusals, if the release was published with --force."""


def new_release_id(created: float) -> str:
    """Ids sort by time, to the microsecond."""
    stamp = datetime.fromtimestamp(created, UTC).strftime("%Y%m%d-%H%M%S-%f")
    return f"{stamp[:-3]}-{stamp[-3:]}{secrets.token_hex(2)}"


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one fair arm at most, and kept two of the log's sizes only among the display counts."""
    counts, budget, found = document["data"]["counts"], document["settings"]["budget"], document["fairness"]
    # A lower bound, since the merged repeats include the feedback's.
    fewer = sum(
        count for phrase, count in counts.items() if phrase.startswith(("repeats ", "rows of", "rows with"))
    )
    pairs = max(counts.get("rows read", 0) - fewer, 0)
    sizes = {"log_pairs": pairs, "service_events": counts.get("events from the service", 0)}
    return document | {
        "data": document["data"] | sizes,
        "budgets": {FAIR: Budget.from_format_1(budget)} if budget else {},
        "fairness": {FAIR: found} if budget else {},
    }
