"""The nightly job. `python jobs/retrain.py …` is the same as `faircda retrain …`."""

import sys
from contextlib import ExitStack
from dataclasses import replace

from jobs.cli import main
from jobs.commands.retrain import Options
from jobs.resolve_config import budget_for, last_release, recipe_for
from recsys.data.dataset import Dataset
from recsys.data.reading import read_dataset
from recsys.data.summary import describe
from recsys.errors import FaircdaError, GateError, InputError
from recsys.files import locked
from recsys.io.columns import quoted
from recsys.io.tables import Table
from recsys.progress import log, stage
from recsys.release import gate
from recsys.release.folder import REPORT
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report import html, terminal
from recsys.report.document import Report
from recsys.report.verdict import arms_table, verdict
from service import serving_state

REJECTED = "rejected.html"


def retrain(options: Options, *, simulated: bool = False) -> Release:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(options.home / "retrain.lock", wait=False))
        except BlockingIOError:
            raise FaircdaError(f"{options.home}: another retrain is running. Wait for it to end.") from None
        stack.enter_context(serving_state.recording_retrain(options))
        return _retrain(options, simulated)


def _retrain(options: Options, simulated: bool) -> Release:
    registry = Registry(options.home)
    live, state = last_release(registry), serving_state.read_serving_state(options)
    dataset, cursor = _read(options, live, state)
    frozen = state.experiment.name if state.experiment else None
    budget, recipe = budget_for(options, live, frozen), recipe_for(options, dataset, live, frozen)

    # Only now, so that bad input is refused before torch has loaded.
    from recsys.pipeline import run_pipeline
    from recsys.report.release import release_report

    night = run_pipeline(dataset, options, budget, recipe, live)
    manifest = night.release.manifest.model_copy(update={"cursor": cursor, "simulated": simulated})
    release = replace(night.release, manifest=manifest)
    report = release_report(replace(night, release=release))
    if manifest.metrics:
        terminal.show(arms_table(manifest))
    print(f"\n{'Simulated data. ' if simulated else ''}{verdict(manifest)[0]}", flush=True)

    try:
        gate.check(
            release,
            night.comparisons,
            live=live.manifest if live else None,
            fair_arm_served=state.fair_arm_served,
        )
    except GateError as refusal:
        _overrule_or_stop(refusal, report, options)
    _publish(registry, release, report, options)
    return release


def _read(
    options: Options, live: Release | None, state: serving_state.ServingState
) -> tuple[Dataset, str | None]:
    """The files, with what the service has learnt since, and the cursor that its feedback reaches."""
    if options.items is None and not options.baseline_only:
        raise InputError(
            "faircda retrain needs to know each item's supplier. Pass --items FILE, a table with item_id and "
            "supplier, or --baseline-only to train without a fair arm."
        )
    with stage("Read the log"):
        feedback = serving_state.feedback(options)
        dataset = read_dataset(
            options,
            feedback=feedback.events,
            item_changes=state.item_changes,
            forgotten=state.forgotten,
            frozen=live.catalogue if live and state.experiment else None,
            on_table=_note_unused,
        )
    print(describe(dataset), flush=True)
    if not options.baseline_only and len(set(dataset.catalogue.group.tolist()) - {-1}) < 2:
        raise InputError(
            f"{options.items}: the suppliers make fewer than two groups, and fairness needs two. "
            "Check the supplier column, or pass --baseline-only."
        )
    return dataset, feedback.cursor


def _note_unused(table: Table) -> None:
    if names := table.unused():
        log.info("%s: not using %s.", table.source, quoted(names))


def _overrule_or_stop(refusal: GateError, report: Report, options: Options) -> None:
    if options.force:
        log.warning("Publishing because of --force, although:%s", refusal)
        return
    html.write(report, options.home / REJECTED)
    raise GateError(
        f"The new release did not go live:{refusal}\n"
        f"Its report is {options.home / REJECTED}. To publish it anyway, pass --force."
    ) from None


def _publish(registry: Registry, release: Release, report: Report, options: Options) -> None:
    if registry.publish(release, html.render(report), options.keep):
        serving_state.announce_release(options)
        print(f"Release {release.id} is live.")
    else:
        print(
            f"Release {release.id} is stored and not live: a rollback holds {registry.live_id()}. "
            "Run `faircda rollback --lift` to end the hold."
        )
    (options.home / REJECTED).unlink(missing_ok=True)
    print(f"Report: {registry.folder(release.id) / REPORT}", flush=True)


if __name__ == "__main__":
    raise SystemExit(main(["retrain", *sys.argv[1:]]))
