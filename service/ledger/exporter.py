"""The part of /metrics that is the same on every replica: the ledger's snapshot and the live release."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from recsys.release.model import Release
from service.errors import StoreError
from service.experiment.control import read_plan
from service.experiment.report import ExperimentReport, Verdict
from service.experiment.snapshot import Retrains, Snapshot, latest_report, read_snapshot
from service.ledger.retrains import read_retrains
from service.records import SERVED
from service.store.contract import Store
from service.suppliers.report import LiveExposure, read_exposure

HELP = {
    "impressions_total": "Items shown.",
    "clicks_total": "Clicks that matched a list.",
    "enrolments_total": "Enrolments of the experiment's users.",
    "users": "Users served in the experiment.",
    "ctr": "Clicks for each impression, since the experiment began.",
    "delta_eo": "The equalized-odds gap: online from clicks and positions, offline from held-out events.",
    "minority_exposure": "The share of impressions with a known supplier that went to smaller suppliers.",
    "suppliers_reached": "Suppliers with at least one impression.",
    "minority_demand": "Smaller suppliers' share of demand, which a fair arm's exposure should approach.",
    "revenue_total": "The value of the enrolments of the experiment's users.",
    "ctr_lift": "The leading arm's CTR over the control's, less one, with its 95% interval.",
    "ctr_margin": "The share of the control's CTR, enrolments or revenue that another arm may lose.",
    "enrolment_lift": "The leading arm's relative change in enrolments per user, with its 95% interval.",
    "revenue_lift": "The leading arm's relative change in revenue per user, with its 95% interval.",
    "minority_exposure_change": "The leading arm's change in minority exposure, with its 95% interval.",
    "delta_eo_change": "The leading arm's online gap less the control's, with its 95% interval.",
    "arm_change": "An arm's change against the control in one metric, with its 95% interval.",
    "arm_verdict": "1 for an arm's verdict against the control, and 0 for the others.",
    "arm_identical": "1 if the live release serves this arm as it serves the control.",
    "arm_missing": "1 if the live release lacks this arm of the running experiment.",
    "outlier_users": "Users who are over a limit, and have less than their full weight in the intervals.",
    "verdict": "1 for the current verdict, and 0 for the others.",
    "experiment_running": "1 until the experiment is stopped.",
    "sample_ratio_mismatch": "1 if the arms' shares of users are not those of the design.",
    "live_minority_exposure": "Minority exposure in the last 7 days, in and outside experiments.",
    "suppliers_due": "Suppliers whose demand is worth four of the last 7 days' top-10 slots.",
    "suppliers_served": "The share of the suppliers who are due that got their floor.",
    "exposure_slipped": "1 if minority exposure in the last two days is well below that of the weeks before.",
    "floors_slipped": "1 if over a tenth of the suppliers who are due are clearly under their floor.",
    "posted_clicks_total": "Clicks received, without repeats, by whether they had a request id.",
    "matched_clicks_total": "Clicks received that counted for a list.",
    "dropped_lists_total": "Lists that were served and never counted.",
    "ledger_lag_seconds": "The age of the figures.",
    "ledger_backlog_bytes": "Served lists in the store that are not yet archived.",
    "archive_bytes": "The size of the Parquet archive.",
    "retrain_last_success_timestamp_seconds": "When retrain last succeeded; 0 if never.",
    "retrain_last_failure_timestamp_seconds": "When retrain last failed; 0 if never.",
    "release_created_timestamp_seconds": "When the live release was trained.",
    "release_simulated": "1 if the live release was trained on simulated data.",
    "offline_recall": "The live release's Recall@10 on held-out events.",
    "offline_ndcg": "The live release's NDCG@10 on held-out events.",
    "offline_auc": "The live release's AUC on held-out events.",
    "offline_parity": "The live release's recall parity between groups.",
    "offline_delta_eo_budget": "The largest offline gap that the fairness budget allows.",
    "offline_budget_met": "1 if the live release meets its fairness budget.",
    "offline_limit_missed": "1 if an arm of the live release misses a limit of its budget beyond noise.",
}
_CHANGES = ("ctr_lift", "enrolment_lift", "revenue_lift", "minority_exposure_change", "delta_eo_change")


class _Samples:
    def __init__(self) -> None:
        self._families: dict[str, Metric] = {}

    def add(self, name: str, value: float | None, **labels: str) -> None:
        """An undefined figure has no sample, so that nothing reads it as zero."""
        if value is None:
            return
        if name not in self._families:
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self._families[name] = family(f"faircda_{name}", HELP[name])
        self._families[name].add_sample(f"faircda_{name}", labels, float(value))

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def ledger_metrics(store: Store, release: Release | None, home: Path | None = None) -> bytes:
    """Prometheus text. While the store is down it has only the figures of the release and the home."""
    samples, experiment = _Samples(), ""
    # From the home too, since a ledger whose disk is full can publish no snapshot.
    retrains = [read_retrains(home) if home else Retrains()]
    with suppress(StoreError):
        snapshot = read_snapshot(store)
        report = latest_report(read_plan(store), snapshot)
        groups = release.catalogue.group_names if release else []
        if report.experiment is not None:
            experiment = report.experiment
            _add_counts(samples, report, groups)
            _add_comparison(samples, report, experiment)
        if snapshot:
            _add_ledger(samples, snapshot)
            retrains.append(snapshot.retrains)
        if exposure := read_exposure(store):
            _add_exposure(samples, exposure)
        samples.add("ledger_backlog_bytes", store.span(SERVED).size)
    _add_retrains(samples, retrains)
    if release:
        _add_release(samples, release, experiment)
    return generate_latest(samples)


def _add_counts(samples: _Samples, report: ExperimentReport, groups: list[str]) -> None:
    """Each of `groups` has its counters from the start, so that rate() sees their first rise."""
    experiment = report.experiment or ""
    for arm, counts in report.arms.items():
        labels = {"experiment": experiment, "arm": arm}
        for group in dict.fromkeys([*groups, *counts.groups]):
            found = counts.groups.get(group)
            samples.add("impressions_total", found.impressions if found else 0, **labels, group=group)
            samples.add("clicks_total", found.clicks if found else 0, **labels, group=group)
        samples.add("ctr", counts.ctr, **labels)
        samples.add("delta_eo", counts.delta_eo, **labels, source="online")
        samples.add("minority_exposure", counts.minority_exposure, **labels)
        samples.add("suppliers_reached", counts.suppliers_reached, **labels)
    samples.add("minority_demand", report.minority_demand, experiment=experiment)
    clicks = report.posted_clicks
    traced = clicks.matched + clicks.late + clicks.unmatched
    samples.add("posted_clicks_total", traced, experiment=experiment, request_id="given")
    samples.add("posted_clicks_total", clicks.without_request_id, experiment=experiment, request_id="none")
    samples.add("matched_clicks_total", clicks.matched, experiment=experiment)
    samples.add("dropped_lists_total", report.dropped_lists, experiment=experiment)


def _add_comparison(samples: _Samples, report: ExperimentReport, experiment: str) -> None:
    for arm, counts in report.arms.items():
        samples.add("users", counts.users, experiment=experiment, arm=arm)
        samples.add("enrolments_total", counts.enrolments, experiment=experiment, arm=arm)
        samples.add("revenue_total", counts.revenue, experiment=experiment, arm=arm)
        samples.add("arm_missing", arm in report.missing_arms, experiment=experiment, arm=arm)
    for one in report.outliers:
        samples.add("outlier_users", one.users, experiment=experiment, arm=one.arm, count=one.count)
    for arm, comparison in report.comparisons.items():
        labels = {"experiment": experiment, "arm": arm}
        for name in (*_CHANGES, "demand_gap_change", "underexposed_gap_change"):
            for bound, value in getattr(comparison, name):
                samples.add("arm_change", value, **labels, metric=name, bound=bound)
        for verdict in get_args(Verdict):
            samples.add("arm_verdict", verdict == comparison.verdict, **labels, verdict=verdict)
        samples.add("arm_identical", arm in report.identical_arms, **labels)
    for name in _CHANGES:
        for bound, value in getattr(report, name):
            samples.add(name, value, experiment=experiment, bound=bound)
    for verdict in get_args(Verdict):
        samples.add("verdict", verdict == report.verdict, experiment=experiment, verdict=verdict)
    samples.add("sample_ratio_mismatch", report.sample_ratio.mismatch, experiment=experiment)
    if report.design:
        samples.add("ctr_margin", report.design.margin, experiment=experiment)
        samples.add("experiment_running", report.design.stopped is None, experiment=experiment)


def _add_ledger(samples: _Samples, snapshot: Snapshot) -> None:
    outside = snapshot.outside
    if outside.dropped_lists or outside.unmatched_share or any(one.groups for one in outside.arms.values()):
        _add_counts(samples, outside, [])
    samples.add("ledger_lag_seconds", max(time.time() - snapshot.as_of, 0))
    samples.add("archive_bytes", snapshot.archive_bytes)


def _add_exposure(samples: _Samples, exposure: LiveExposure) -> None:
    for arm, found in exposure.arms.items():
        samples.add("live_minority_exposure", found.minority_exposure, arm=arm)
        samples.add("suppliers_due", found.suppliers_due, arm=arm)
        samples.add("suppliers_served", found.suppliers_served, arm=arm)
        samples.add("exposure_slipped", found.exposure_slipped, arm=arm)
        samples.add("floors_slipped", found.floors_slipped, arm=arm)


def _add_retrains(samples: _Samples, known: list[Retrains]) -> None:
    samples.add("retrain_last_success_timestamp_seconds", max(one.succeeded or 0 for one in known))
    samples.add("retrain_last_failure_timestamp_seconds", max(one.failed or 0 for one in known))


def _add_release(samples: _Samples, release: Release, experiment: str) -> None:
    manifest = release.manifest
    samples.add("release_created_timestamp_seconds", manifest.created)
    samples.add("release_simulated", manifest.simulated)
    if found := manifest.fairness.get("fair_cda"):
        samples.add("offline_delta_eo_budget", found.max_delta_eo)
        samples.add("offline_budget_met", found.budget_met)
    for arm, findings in manifest.fairness.items():
        for option, limit in findings.limits.items():
            samples.add("offline_limit_missed", limit.status == "missed", arm=arm, limit=option)
    for arm, figures in manifest.metrics.items():
        samples.add("delta_eo", figures.get("delta_eo"), experiment=experiment, arm=arm, source="offline")
        for name in ("recall", "ndcg", "auc", "parity"):
            samples.add(f"offline_{name}", figures.get(name), arm=arm)
