"""The releases of one home, and the pointer that says which is live."""

import shutil
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from recsys.errors import InputError, ReleaseError
from recsys.files import locked, replacing, sync
from recsys.release import folder
from recsys.release.findings import Stored
from recsys.release.manifest import Manifest
from recsys.release.model import Release
from recsys.settings import KEEP


class Pointer(Stored):
    """The schema of live.json."""

    release: str
    held: bool = False
    """Set by a rollback: new releases are stored, and do not go live until the hold is lifted."""
    earlier: list[str] = Field(default_factory=list)
    """Releases that were live before and were not rolled back from, oldest first."""


class Registry:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home / "releases"
        self._pointer = self.root / "live.json"
        self._lock = self.root / "lock"

    def folder(self, release_id: str) -> Path:
        return self.root / release_id

    def ids(self) -> list[str]:
        """The kept releases, oldest first."""
        return sorted(path.parent.name for path in self.root.glob(f"[!.]*/{folder.MANIFEST}"))

    def manifests(self) -> list[Manifest]:
        return [folder.read_manifest(self.folder(one)) for one in self.ids()]

    def pointer(self) -> Pointer | None:
        try:
            return Pointer.model_validate_json(self._pointer.read_bytes())
        except FileNotFoundError:
            return None

    def live_id(self) -> str | None:
        pointer = self.pointer()
        return pointer.release if pointer else None

    def require_pointer(self) -> Pointer:
        pointer = self.pointer()
        if pointer is None:
            raise ReleaseError(f"{self.home}: no release yet. Run `faircda retrain`, or check --home.")
        return pointer

    def live(self, *, extras: bool = False) -> Release:
        return folder.read(self.folder(self.require_pointer().release), extras=extras)

    def publish(self, release: Release, report: str | None = None, keep: int = KEEP) -> bool:
        """Store the release, and make it live unless a rollback holds. Says whether it went live."""
        with locked(self._lock):
            for abandoned in self.root.glob(".*/"):
                shutil.rmtree(abandoned)
            draft = self.folder(f".{release.id}")
            try:
                folder.write(release, draft, report)
                draft.rename(self.folder(release.id))
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            sync(self.root)
            pointer = self.pointer()
            if pointer is None or not pointer.held:
                earlier = [*pointer.earlier, pointer.release][-keep:] if pointer else []
                pointer = self._point(Pointer(release=release.id, earlier=earlier))
            self._prune(keep, {release.id, pointer.release, *pointer.earlier[-1:]})
            return pointer.release == release.id

    def rollback(
        self, release_id: str | None = None, check: Callable[[Release], None] | None = None
    ) -> Pointer:
        """Make a kept release live, by default the one that was live before, and hold it there."""
        self.require_pointer()
        with locked(self._lock):
            kept, pointer = self.ids(), self.require_pointer()
            earlier = [one for one in pointer.earlier if one in kept]
            if release_id is None and not earlier:
                raise InputError(
                    f"{self.home}: no kept release was live before. Name one from `faircda releases`."
                )
            target = earlier[-1] if release_id is None else release_id
            if target not in kept:
                raise InputError(f"{self.home}: no release {target!r}. See `faircda releases`.")
            release = folder.read(self.folder(target))
            if check:
                check(release)
            return self._point(
                Pointer(release=target, held=True, earlier=[one for one in earlier if one < target])
            )

    def lift(self) -> Pointer:
        """End a rollback's hold. The live release stays until the next one is published."""
        with locked(self._lock):
            pointer = self.pointer()
            if pointer is None or not pointer.held:
                raise InputError(f"{self.home}: no rollback is in force, so there is nothing to lift.")
            return self._point(pointer.model_copy(update={"held": False}))

    def _point(self, pointer: Pointer) -> Pointer:
        with replacing(self._pointer) as draft:
            draft.write_text(pointer.model_dump_json())
        return pointer

    def _prune(self, keep: int, needed: set[str]) -> None:
        others = [one for one in reversed(self.ids()) if one not in needed]
        for old in others[max(keep - len(needed), 0) :]:
            # Renamed first, so that a half-deleted folder is never listed.
            shutil.rmtree(self.folder(old).rename(self.folder(f".{old}")))
