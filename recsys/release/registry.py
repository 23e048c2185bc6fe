"""The releases of one home, and the pointer that says which is live."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from pydantic import Field

from recsys.errors import FaircdaError, InputError, ReleaseError
from recsys.files import locked, replacing, sync
from recsys.progress import log
from recsys.release import folder
from recsys.release.findings import Stored
from recsys.release.manifest import Manifest
from recsys.release.model import Release
from recsys.settings import KEEP

RECENT = 5
"""The most releases that the gate compares a new one with."""
_MODEL_FILES = ("users.vectors.", "arm.", "fold_in.", "extras.backbone.")


class Pointer(Stored):
    """The schema of live.json."""

    release: str
    held: bool = False
    """Set by a rollback: new releases are stored, and do not go live until the hold is lifted."""
    earlier: list[str] = Field(default_factory=list)
    """Releases that were live before and were not rolled back from, oldest first."""
    stored: list[str] = Field(default_factory=list)
    """The kept releases in the order of publishing, which a clock that jumps cannot change."""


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
        pointer = self.pointer()
        place = {one: at for at, one in enumerate(pointer.stored if pointer else [])}
        found = (path.parent.name for path in self.root.glob(f"[!.]*/{folder.MANIFEST}"))
        return sorted(found, key=lambda one: (place.get(one, -1), one))

    def manifests(self) -> list[Manifest]:
        return [folder.read_manifest(self.folder(one)) for one in self.ids()]

    def pointer(self) -> Pointer | None:
        try:
            return Pointer.model_validate_json(self._pointer.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise ReleaseError(
                f"{self._pointer}: the file is damaged. Restore it, or delete it and retrain."
            ) from None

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

    def good(self, *, extras: bool = False, unverified: tuple[str, ...] = ()) -> Iterator[Release]:
        """The live release, then those that were live before it and not rolled back from. None is damaged."""
        pointer = self.pointer()
        ids = [pointer.release, *reversed(pointer.earlier)] if pointer else []
        return self._whole(ids, extras, unverified)

    def last_good(self) -> Release:
        """What to serve: the first of `good`. Without one, it raises the live release's error."""
        return next(self.good(), None) or self.live()

    def recent(self) -> list[Release]:
        """For comparing their data and settings. Their models, most of their size, are not verified."""
        return list(islice(self.good(extras=True, unverified=_MODEL_FILES), RECENT))

    def _whole(
        self, ids: list[str], extras: bool = False, unverified: tuple[str, ...] = ()
    ) -> Iterator[Release]:
        for one in ids:
            if self.folder(one).is_dir():
                try:
                    yield folder.read(self.folder(one), extras=extras, unverified=unverified)
                except ReleaseError as error:
                    log.warning("Passing over %s", error)

    @contextmanager
    def training_lock(self) -> Iterator[None]:
        """One run at a time builds on the live release and replaces it."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.home / "retrain.lock", wait=False))
            except BlockingIOError:
                raise FaircdaError(f"{self.home}: another retrain is running. Wait for it to end.") from None
            yield

    def publish(self, release: Release, report: str | None = None, keep: int = KEEP) -> bool:
        """Store the release, and make it live unless a rollback holds. Says whether it went live."""
        with locked(self._lock):
            for abandoned in self.root.glob(".*/"):
                shutil.rmtree(abandoned)
            stored, draft = [*self.ids(), release.id], self.folder(f".{release.id}")
            try:
                folder.write(release, draft, report)
                draft.rename(self.folder(release.id))
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            sync(self.root)
            pointer = self.pointer()
            if pointer and pointer.held:
                pointer = self._point(pointer.model_copy(update={"stored": stored}))
            else:
                earlier = [*pointer.earlier, pointer.release][-keep:] if pointer else []
                pointer = self._point(Pointer(release=release.id, earlier=earlier, stored=stored))
            self._prune(keep, {release.id, pointer.release, *pointer.earlier[-1:]}, pointer.earlier)
            return pointer.release == release.id

    def rollback(
        self, release_id: str | None = None, check: Callable[[Release], None] | None = None
    ) -> Pointer:
        """Make a kept release live, by default the last good one before the live one, and hold it there."""
        self.require_pointer()
        with locked(self._lock):
            kept, pointer = self.ids(), self.require_pointer()
            earlier = [one for one in pointer.earlier if one in kept]
            if release_id is None:
                release = next(self._whole(earlier[::-1]), None)
            elif release_id in kept:
                release = folder.read(self.folder(release_id))
            else:
                raise InputError(f"{self.home}: no release {release_id!r}. See `faircda releases`.")
            if release is None:
                raise InputError(
                    f"{self.home}: no kept release was live before and is whole. "
                    "Name one from `faircda releases`."
                )
            if check:
                check(release)
            older = [one for one in earlier if kept.index(one) < kept.index(release.id)]
            return self._point(Pointer(release=release.id, held=True, earlier=older, stored=kept))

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

    def _prune(self, keep: int, needed: set[str], good: list[str]) -> None:
        """Good releases are kept before those that were rolled back from or never served."""
        others = sorted(
            (one for one in self.ids()[::-1] if one not in needed), key=lambda one: one not in good
        )
        for old in others[max(keep - len(needed), 0) :]:
            # Renamed first, so that a half-deleted folder is never listed.
            shutil.rmtree(self.folder(old).rename(self.folder(f".{old}")))
