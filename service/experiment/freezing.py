"""What each experiment freezes, as one file in the home that is written once.

The ledger, `experiment`, `retrain` and `rollback` all call `follow`, the last two before they change the live
release. So the settings are copied from the release that was live when the experiment started.
"""

import hashlib
import time
from pathlib import Path

from recsys.errors import ReleaseError
from recsys.files import locked, replacing
from recsys.progress import log
from recsys.release.freeze import Freeze
from recsys.release.manifest import INCUMBENT
from recsys.release.model import Release
from recsys.release.registry import Registry
from service.experiment.control import change_plan
from service.experiment.plan import DEFAULT, Experiment, Plan
from service.records import pack, unpack
from service.store.contract import Store

FOLDER = "frozen"


def follow(home: Path, plan: Plan) -> Freeze | None:
    """What the running experiment freezes. None without one, or while no release has had its arms."""
    registry, running = Registry(home), plan.running
    if running is None or registry.live_id() is None:
        return None
    # Not the name itself, which may hold any character.
    digest = hashlib.sha256(f"{running.started} {running.name}".encode()).hexdigest()[:16]
    path = home / FOLDER / f"{digest}.json"
    with locked(home / FOLDER / "lock"):
        if stored := _read(path):
            return stored.model_copy(update={"automatic": running.automatic})
        arms = {*running.arms} - {INCUMBENT}
        releases = [one for one in registry.recent() if arms <= one.arms.keys()]
        if not releases:
            return None
        freeze = Freeze.of(releases, arms, name=running.name, automatic=running.automatic)
        with replacing(path) as draft:
            draft.write_bytes(pack(freeze.model_dump()))
        return freeze


def renew_automatic(home: Path, store: Store, plan: Plan) -> None:
    """If a release with new settings has gone live, end the automatic experiment and start the next."""
    freeze, running = follow(home, plan), plan.running
    if not (freeze and running and running.automatic):
        return
    registry = Registry(home)
    pointer = registry.require_pointer()
    kept = registry.ids()
    newer = kept[kept.index(freeze.release) + 1 :] if freeze.release in kept else kept
    # A rollback is no new setting.
    if pointer.held or pointer.release not in newer:
        return
    if not (changes := _new_settings(freeze, registry.live())):
        return

    def renew(stored: Plan) -> Plan:
        if stored.running != running:
            return stored
        return stored.start(Experiment(stored.unused_name(DEFAULT), time.time(), automatic=True))

    renewed = change_plan(store, renew)
    if renewed.running and renewed.running.automatic and renewed.running != running:
        log.info(
            "The automatic experiment %r ended and %r started, because %s.",
            running.name,
            renewed.running.name,
            "; ".join(changes),
        )
        follow(home, renewed)


def _new_settings(freeze: Freeze, live: Release) -> list[str]:
    manifest = live.manifest
    if not freeze.budgets.keys() <= manifest.budgets.keys():
        return []
    others = {
        "suppliers are grouped by another rule": manifest.data.grouping != freeze.grouping,
        "the model has new settings": manifest.settings.backbone != freeze.settings.backbone,
    }
    return freeze.differences(live) + [change for change, found in others.items() if found]


def _read(path: Path) -> Freeze | None:
    try:
        return Freeze.model_validate(unpack(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (KeyError, ValueError) as error:
        raise ReleaseError(
            f"{path}: the file is damaged. Restore it, or delete it to freeze the live release's settings."
        ) from error
