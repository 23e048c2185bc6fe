"""A release on disk: one flat, immutable folder of .npy arrays and JSON, with no pickle."""

import dataclasses
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap
from recsys.errors import ReleaseError
from recsys.files import sync
from recsys.release.fold_in import FoldIn
from recsys.release.model import Arm, History, Manifest, Release

FORMAT = 1
MANIFEST, CATALOGUE, REPORT = "manifest.json", "catalogue.json", "report.html"
EXTRAS = "extras."
_CATALOGUE_TEXT = ("supplier", "title", "category", "group_names")


def arrays_of(release: Release) -> dict[str, Any]:
    """Every array, under the name of its file."""
    parts: dict[str, Mapping[str, Any]] = {
        "users": release.users.arrays | {"vectors": release.user_vectors},
        "items": release.catalogue.ids.arrays
        | {"on_sale": release.catalogue.on_sale, "group": release.catalogue.group, "demand": release.demand},
        "fold_in": vars(release.fold_in),
        "history": vars(release.history),
        "extras": release.extras,
        **{f"arm.{name}": vars(arm) for name, arm in release.arms.items()},
    }
    return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}


def write(release: Release, folder: Path, report: str | None = None) -> None:
    """Fill a new folder and flush it to the disk."""
    folder.mkdir(parents=True)
    for name, array in arrays_of(release).items():
        np.save(folder / f"{name}.npy", np.asarray(array, order="C"), allow_pickle=False)
    text = {name: getattr(release.catalogue, name) for name in _CATALOGUE_TEXT}
    (folder / CATALOGUE).write_bytes(orjson.dumps(text))
    files = {path.name: _describe(path) for path in sorted(folder.iterdir())}
    document = {"format": FORMAT, "arms": list(release.arms), **vars(release.manifest), "files": files}
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY
    (folder / MANIFEST).write_bytes(orjson.dumps(document, option=options))
    if report is not None:
        (folder / REPORT).write_text(report, encoding="utf-8")
    for path in (*folder.iterdir(), folder):
        sync(path)


def read_manifest(folder: Path) -> Manifest:
    return _manifest(_document(folder))


def serving_files(folder: Path) -> list[str]:
    """The names of the files that `read(folder)` opens: what a replica must copy."""
    return [MANIFEST, *(name for name in _document(folder)["files"] if not name.startswith(EXTRAS))]


def read(folder: Path, *, extras: bool = False) -> Release:
    """Verify each file against the manifest, then map it into memory."""
    document = _document(folder)
    names = [name for name in document["files"] if extras or not name.startswith(EXTRAS)]
    try:
        for name in names:
            if _describe(folder / name) != document["files"][name]:
                raise ValueError(f"{name} does not match its checksum")
        # A plain view: indexing the memmap subclass costs a microsecond more each time.
        arrays = {
            name.removesuffix(".npy"): np.asarray(np.load(folder / name, mmap_mode="r"))
            for name in names
            if name.endswith(".npy")
        }
        text = orjson.loads((folder / CATALOGUE).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, error) from error
    users, items = _part(arrays, "users"), _part(arrays, "items")
    vectors, demand, on_sale, group = users.pop("vectors"), *map(items.pop, ("demand", "on_sale", "group"))
    return Release(
        manifest=_manifest(document),
        users=IdMap(**users),
        catalogue=Catalogue(ids=IdMap(**items), on_sale=on_sale, group=group, **text),
        demand=demand,
        user_vectors=vectors,
        fold_in=FoldIn(**_part(arrays, "fold_in")),
        history=History(**_part(arrays, "history")),
        arms={name: Arm(**_part(arrays, f"arm.{name}")) for name in document["arms"]},
        extras=_part(arrays, "extras"),
    )


def _part(arrays: Mapping[str, Any], part: str) -> dict[str, Any]:
    prefix = f"{part}."
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _describe(path: Path) -> dict[str, int]:
    # CRC-32 finds damage at several GB a second, so a worker can verify a release at every start.
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
        return {"bytes": file.tell(), "crc32": checksum}


def _document(folder: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = orjson.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, error) from error
    if document.get("format") != FORMAT:
        raise ReleaseError(
            f"{folder}: release format {document.get('format')}, and this version reads {FORMAT}. "
            "Upgrade faircda."
        )
    return document


def _manifest(document: Mapping[str, Any]) -> Manifest:
    return Manifest(**{field.name: document[field.name] for field in dataclasses.fields(Manifest)})


def _damaged(folder: Path, error: Exception) -> ReleaseError:
    return ReleaseError(f"{folder}: the release is damaged ({error}). Run `faircda rollback`, or retrain.")
