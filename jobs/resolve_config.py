"""What a night takes over from the live release. A running experiment freezes all of it."""

from jobs.commands.retrain import Options
from recsys.data.dataset import Dataset
from recsys.errors import ReleaseError
from recsys.models.settings import BackboneConfig
from recsys.progress import log
from recsys.release import folder
from recsys.release.budget import Budget
from recsys.release.model import FAIR, Release
from recsys.release.registry import Registry

_OUTGROWN = 2
"""Settings are searched for again once the log's size has changed by this factor since the last search."""


def last_release(registry: Registry) -> Release | None:
    """The live release or, if that is damaged, the newest sound one: retraining is how a home recovers."""
    live = registry.live_id()
    for one in dict.fromkeys([live, *reversed(registry.ids())] if live else []):
        try:
            return folder.read(registry.folder(one), extras=True)
        except ReleaseError as error:
            log.warning("Not continuing from %s", error)
    return None


def budget_for(options: Options, live: Release | None, experiment: str | None) -> Budget | None:
    if options.baseline_only:
        return None
    asked = Budget(**options.model_dump(include=set(Budget.model_fields)))
    if not (experiment and live and FAIR in live.manifest.budgets):
        return asked
    frozen = live.manifest.budgets[FAIR]
    for name, value in frozen:
        if name in options.model_fields_set and getattr(asked, name) != value:
            _warn_frozen(experiment, f"{name} stays {value}")
    return frozen


def recipe_for(
    options: Options, dataset: Dataset, live: Release | None, experiment: str | None
) -> BackboneConfig | None:
    """None calls for a search."""
    if live is None:
        return None
    growth = dataset.edges.demand.sum() / live.manifest.settings.tuned_at
    if options.tune or not 1 / _OUTGROWN < growth < _OUTGROWN:
        if not experiment:
            return None
        cause = (
            "--tune has no effect"
            if options.tune
            else f"the model keeps its settings for a log of {1 / growth:.2g} times this size"
        )
        _warn_frozen(experiment, cause)
    return BackboneConfig.from_stored(live.manifest.settings.backbone)


def _warn_frozen(experiment: str, consequence: str) -> None:
    log.warning(
        "Experiment %s is running, so %s. Run `faircda experiment stop` first.", experiment, consequence
    )
