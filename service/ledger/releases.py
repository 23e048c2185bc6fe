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
from service.state.release_cache import cache_live
from service.store.contract import Store


class ReleaseFacts:
    """A release that is damaged or was pruned must not stop the counting."""

    def __init__(self, home: Path) -> None:
        self._registry = Registry(home)
        self._facts = lru_cache(maxsize=32)(self._read)
        self._complaint = ""

    def majority(self, release_id: str) -> str:
        """The name of the largest suppliers' group."""
        groups, _ = self._facts(release_id) or self._facts(self._registry.live_id()) or ([], [])
        return next(iter(groups), MAJORITY)

    def oldest(self) -> Manifest | None:
        try:
            return next(iter(self._registry.manifests()), None)
        except ReleaseError:
            return None

    def start_default(self, store: Store) -> None:
        if facts := self._facts(self._registry.live_id()):
            start_default(store, facts[1])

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
