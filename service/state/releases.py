"""Where a worker finds the live release: in the home's registry, or else, on a replica, in Redis."""

import time
from collections.abc import Callable
from pathlib import Path

from recsys.errors import ReleaseError
from recsys.progress import log
from recsys.release.model import Release
from recsys.release.registry import Registry
from service.state.release_cache import cached_id, fetch_live
from service.store.contract import Store

RETRY_SECONDS = 5


class ReleaseLoader:
    def __init__(self, home: Path, store: Store, on_damage: Callable[[], None]) -> None:
        self._on_damage = on_damage
        self._home, self._registry, self._store = home, Registry(home), store
        self._refused: tuple[str | None, float] = (None, 0)

    def first(self) -> Release | None:
        """The last good release. None on a replica that must wait."""
        if self._registry.live_id() is None and self._store.shared:
            return self.other_than(None)
        # If the live one is damaged, `other_than` meets it again and reports it.
        return self._registry.last_good()

    def other_than(self, serving: str | None) -> Release | None:
        """The live release, if it is another than the one being served, and whole."""
        local = self._registry.live_id()
        live, (refused, retry) = local or cached_id(self._store), self._refused
        if live in (None, serving) or (live == refused and time.monotonic() < retry):
            return None
        try:
            return self._registry.live() if local else fetch_live(self._store, self._home)
        except ReleaseError as error:
            # A publish that overtook this load may have deleted the files, which is no damage.
            if live != refused and live == (self._registry.live_id() or cached_id(self._store)):
                log.error("%s", error)
                self._on_damage()
            self._refused = live, time.monotonic() + RETRY_SECONDS
            return None
