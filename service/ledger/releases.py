"""What the ledger needs to know of its home's releases, and the job of keeping Redis's copy current."""

from functools import lru_cache
from pathlib import Path

from recsys.data.catalogue import MAJORITY
from recsys.errors import ReleaseError
from recsys.progress import log
from recsys.release import folder
from recsys.release.model import Manifest
from recsys.release.registry import Registry
from service.experiment.control import start_default
from service.experiment.freezing import renew_automatic
from service.experiment.plan import Plan
from service.state.release_cache import cache_live
from service.store.contract import Store


class ReleaseFacts:
    """A release that is damaged or was pruned must not stop the counting."""

    def __init__(self, home: Path) -> None:
        self._registry = Registry(home)
        self._facts = lru_cache(maxsize=32)(self._read)
        self._complaint = ""
        self._followed: tuple[Plan, str | None] | None = None

    def majority(self, release_id: str) -> str:
        """The name of the largest suppliers' group."""
        groups, _ = self._facts(release_id) or self._facts(self._registry.live_id()) or ([], [])
        return next(iter(groups), MAJORITY)

    def oldest(self) -> Manifest | None:
        try:
            return next(iter(self._registry.manifests()), None)
        except ReleaseError:
            return None

    def follow_experiments(self, store: Store, plan: Plan) -> None:
        live = self._registry.live_id()
        if plan == Plan():
            # The service may have begun on a release with one arm, and since been given both.
            if facts := self._facts(live):
                start_default(store, facts[1])
        elif self._followed != (plan, live):
            try:
                renew_automatic(self._registry.home, store, plan)
            except ReleaseError as error:
                log.warning("%s", error)
            self._followed = plan, live

    def cache(self, store: Store) -> None:
        try:
            cache_live(store, self._registry)
        except ReleaseError as error:
            if self._complaint != str(error):
                log.warning("%s", error)
            self._complaint = str(error)

    def _read(self, release_id: str | None) -> tuple[list[str], list[str]] | None:
        try:
            release = folder.read(self._registry.folder(release_id or ""))
        except ReleaseError:
            return None
        return release.catalogue.group_names, list(release.arms)
