"""A run's settings, from its options, the live release and whatever a running experiment freezes."""

from jobs.retrain_options import RetrainOptions
from recsys.data.dataset import Dataset
from recsys.models.settings import BackboneConfig
from recsys.progress import log
from recsys.release.budget import Budget
from recsys.release.freeze import Freeze
from recsys.release.manifest import Grouping
from recsys.release.model import Release

_OUTGROWN = 2
"""Settings are searched for again once the log's size has changed by this factor since the last search."""


def binding(freeze: Freeze | None, options: RetrainOptions) -> Freeze | None:
    """None if the experiment is the automatic one and the options ask for something new."""
    if freeze is None or not freeze.automatic:
        return freeze
    asked = options.budgets()
    same_budgets = all(asked.get(arm, budget) == budget for arm, budget in freeze.budgets.items())
    same_grouping = Grouping(group_by=options.group_by, tiers=options.tiers) == freeze.grouping
    return freeze if same_budgets and same_grouping else None


def budgets_for(options: RetrainOptions, freeze: Freeze | None) -> dict[str, Budget]:
    asked = options.budgets()
    if not (asked and freeze):
        return asked
    for arm, frozen in freeze.budgets.items():
        for name, value in frozen:
            if getattr(asked.get(arm, frozen), name) != value:
                _warn_frozen(freeze, f"{arm}'s {name} stays {value}")
    return asked | freeze.budgets


def backbone_config_for(
    options: RetrainOptions, dataset: Dataset, live: Release | None, freeze: Freeze | None
) -> BackboneConfig | None:
    """None calls for a search."""
    if not (settings := freeze.settings if freeze else live and live.manifest.settings):
        return None
    held_by = freeze if freeze and not freeze.automatic else None
    if not held_by and dataset.edges.time is not None and BackboneConfig.predates_encoder(settings.backbone):
        return None
    growth = dataset.edges.demand.sum() / settings.tuned_at
    if options.tune or not 1 / _OUTGROWN < growth < _OUTGROWN:
        if not held_by:
            return None
        outgrown = f"the model keeps its settings for a log of {1 / growth:.2g} times this size"
        _warn_frozen(held_by, "--tune has no effect" if options.tune else outgrown)
    return BackboneConfig.from_stored(settings.backbone)


def _warn_frozen(freeze: Freeze, consequence: str) -> None:
    log.warning(
        "Experiment %s is running, so %s. Run `faircda experiment stop` first.",
        freeze.experiment,
        consequence,
    )
