"""The end of the pipeline: gate ─► publish. `faircda retrain` and `Recommender.publish` both call it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from recsys.errors import GateError
from recsys.pipeline import TrainResult
from recsys.progress import log
from recsys.release import gate
from recsys.release.freeze import Freeze
from recsys.release.registry import Registry
from recsys.report import html
from recsys.report.refusal import forced_report, listed, refused_report
from recsys.report.release import release_report
from recsys.settings import KEEP

REJECTED = "rejected.html"


def publish(result: TrainResult, home: Path, *, force: bool = False, keep: int = KEEP) -> bool:
    """Store the release, or raise the gate's GateError. False if a rollback keeps it from going live."""
    registry = Registry(home)
    with registry.training_lock():
        return publish_locked(result, registry, force=force, keep=keep)


def publish_locked(
    result: TrainResult,
    registry: Registry,
    *,
    force: bool,
    keep: int,
    needed_arms: Collection[str] = (),
    freeze: Freeze | None = None,
) -> bool:
    """As `publish`, for a caller that holds the training lock and knows what the service needs."""
    release, page = result.release, registry.home / REJECTED
    report = release_report(release, result.comparisons, result.curves)
    refusals = gate.check(release, result.comparisons, registry.recent(), needed_arms, freeze)
    if refusals and not force:
        live = registry.live_id()
        html.write(refused_report(report, refusals, live), page)
        raise GateError(
            f"The new release did not go live:{listed(refusals)}\n"
            f"{f'Release {live} stays live. ' if live else ''}The report is {page}. "
            "If the change is intended, pass --force."
        )
    if refusals:
        log.warning("Publishing because of --force, although:%s", listed(refusals))
        release = replace(release, manifest=release.manifest.model_copy(update={"overruled": refusals}))
        report = forced_report(report, refusals, registry.live_id())
    went_live = registry.publish(release, html.render(report), keep)
    page.unlink(missing_ok=True)
    return went_live
