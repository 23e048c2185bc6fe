"""The nightly job. `python jobs/retrain.py …` is the same as `faircda retrain …`."""

import sys
from dataclasses import replace
from functools import partial

from jobs.resolve_config import backbone_config_for, binding, budgets_for
from jobs.retrain_options import RetrainOptions
from recsys.data.dataset import Dataset
from recsys.data.reading import read_dataset
from recsys.data.summary import describe
from recsys.io.columns import quoted
from recsys.io.tables import Table
from recsys.progress import log, stage
from recsys.release.folder import REPORT
from recsys.release.freeze import Freeze
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report import terminal
from recsys.report.verdict import arms_table, limits_table, verdict
from service import serving_state
from service.experiment.freezing import follow


def retrain(options: RetrainOptions, *, simulated: bool = False) -> Release:
    registry = Registry(options.home)
    with registry.training_lock(), serving_state.recording_retrain(options):
        return _retrain(options, registry, simulated)


def _retrain(options: RetrainOptions, registry: Registry, simulated: bool) -> Release:
    live, state = next(registry.good(extras=True), None), serving_state.read_serving_state(options)
    freeze = binding(follow(options.home, state.plan), options)
    feedback = serving_state.feedback(options)
    dataset = read_log(options, freeze, state.after(live.catalogue) if live else state, feedback)
    budgets, config = budgets_for(options, freeze), backbone_config_for(options, dataset, live, freeze)

    # Only now, so that bad input is refused before torch has loaded.
    from recsys.pipeline import run_pipeline
    from recsys.publishing import publish_locked

    result = run_pipeline(
        dataset, options, budgets, config, live, partial(serving_state.top_impressions, options)
    )
    manifest = result.release.manifest.model_copy(update={"cursor": feedback.cursor, "simulated": simulated})
    result = replace(result, release=replace(result.release, manifest=manifest))
    if manifest.metrics:
        terminal.show(arms_table(manifest))
    for arm, found in manifest.fairness.items():
        if found.limits:
            terminal.show(limits_table(manifest, arm))
    print(f"\n{'Simulated data. ' if simulated else ''}{verdict(manifest)[0]}", flush=True)

    # Again, since an experiment may have started or stopped during the training.
    plan = serving_state.read_plan_or_copy(options)
    freeze = binding(follow(options.home, plan), options)
    if publish_locked(
        result, registry, force=options.force, keep=options.keep, needed_arms=plan.needed_arms, freeze=freeze
    ):
        serving_state.announce_release(options)
        print(f"Release {manifest.id} is live.")
    else:
        print(
            f"Release {manifest.id} is stored and not live: a rollback holds {registry.live_id()}. "
            "Run `faircda rollback --lift` to end the hold."
        )
    print(f"Report: {registry.folder(manifest.id) / REPORT}", flush=True)
    return result.release


def read_log(
    options: RetrainOptions,
    freeze: Freeze | None,
    state: serving_state.ServingState,
    feedback: serving_state.Feedback,
) -> Dataset:
    """The files, with what the service has learnt since."""
    options.require_items(options.items is not None)
    with stage("Read the log"):
        dataset = read_dataset(
            options,
            feedback=feedback.events,
            item_changes=state.item_changes,
            forgotten=state.forgotten,
            frozen=freeze.groups if freeze else None,
            on_table=_note_unused,
        )
    print(describe(dataset), flush=True)
    options.require_groups(dataset.catalogue, options.items or "--items-query")
    return dataset


def _note_unused(table: Table) -> None:
    if names := table.unused():
        log.info("%s: not using %s.", table.source, quoted(names))


if __name__ == "__main__":
    from jobs.cli import main

    raise SystemExit(main(["retrain", *sys.argv[1:]]))
