"""A release on disk: one flat, immutable folder of .npy arrays and JSON, with no pickle."""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap
from recsys.errors import ReleaseError, check_format
from recsys.files import sync
from recsys.release.cold_start import ContentModel, Treatment
from recsys.release.fold_in import FoldIn
from recsys.release.manifest import Manifest, from_format_1
from recsys.release.model import Arm, History, Release

FORMAT = 3
MANIFEST, CATALOGUE, REPORT = "manifest.json", "catalogue.json", "report.html"
EXTRAS = "extras."

# The schema. Each table maps a stored name to the attribute that holds it in memory: `history.item.npy` is
# `History.item`. An attribute that is None is not stored, and one that a folder lacks gets its default, so an
# optional array or column takes one line here.
_RELEASE_ARRAYS = {
    "users.vectors": "user_vectors",
    "items.demand": "demand",
    "items.new_since": "new_since",
    "suppliers.demand": "supplier_demand",
}
_CATALOGUE_ARRAYS = {"items.on_sale": "on_sale", "items.group": "group"}
_CATALOGUE_TEXT = {
    "supplier": "supplier",
    "title": "title",
    "category": "category",
    "group_names": "group_names",
    "attributes": "attributes",
}
_HISTORY_ARRAYS = {
    "history.starts": "starts",
    "history.item": "item",
    "history.weight": "weight",
    "history.taken": "taken",
    "history.time": "time",
    "history.mixed_keys": "mixed_keys",
    "history.mixed_states": "mixed_states",
}
_ARM_ARRAYS = {
    "items": "items",
    "bias": "bias",
    "popular": "popular",
    "top_items": "top_items",
    "top_scores": "top_scores",
    "index": "index",
    "index_overlap": "index_overlap",
    "supplier_slots": "supplier_slots",
}
"""Stored as `arm.NAME.items.npy`, and so on."""
_ID_ARRAYS = ("text", "starts", "buckets", "rows")
"""An `IdMap`'s arguments, in order. Stored after `users.` and `items.`."""


def arrays_of(release: Release) -> dict[str, Any]:
    """Every array, under the name of its file."""
    arrays = {
        **_stored(release, _RELEASE_ARRAYS),
        **_stored(release.catalogue, _CATALOGUE_ARRAYS),
        **_stored(release.history, _HISTORY_ARRAYS),
    }
    parts = {
        "users.": release.users.arrays,
        "items.": release.catalogue.ids.arrays,
        "fold_in.": release.fold_in.arrays(),
        "content.": release.content.arrays() if release.content else {},
        EXTRAS: release.extras,
        **{f"arm.{name}.": _arm_arrays(arm) for name, arm in release.arms.items()},
    }
    return arrays | {prefix + name: array for prefix, part in parts.items() for name, array in part.items()}


def write(release: Release, folder: Path, report: str | None = None) -> None:
    """Fill a new folder and flush it to the disk."""
    folder.mkdir(parents=True)
    for name, array in arrays_of(release).items():
        np.save(folder / f"{name}.npy", np.asarray(array, order="C"), allow_pickle=False)
    (folder / CATALOGUE).write_bytes(orjson.dumps(_stored(release.catalogue, _CATALOGUE_TEXT)))
    files = {path.name: _describe(path) for path in sorted(folder.iterdir())}
    document = {"format": FORMAT, "arms": list(release.arms), **release.manifest.model_dump(), "files": files}
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY
    (folder / MANIFEST).write_bytes(orjson.dumps(document, option=options))
    if report is not None:
        (folder / REPORT).write_text(report, encoding="utf-8")
    for path in (*folder.iterdir(), folder):
        sync(path)


def read_manifest(folder: Path) -> Manifest:
    return _manifest(folder, _document(folder))


def serving_files(folder: Path) -> list[str]:
    """The names of the files that `read(folder)` opens: what a replica must copy."""
    return [MANIFEST, *(name for name in _document(folder)["files"] if not name.startswith(EXTRAS))]


def arms_among(file_names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.split(".")[1] for name in file_names if name.startswith("arm.")))


def read(folder: Path, *, extras: bool = False, unverified: tuple[str, ...] = ()) -> Release:
    """Verify each file against the manifest, then map it into memory.

    Files whose names start as in `unverified` are only mapped, for a caller that will not use them.
    """
    document = _document(folder)
    names = [name for name in document["files"] if extras or not name.startswith(EXTRAS)]
    try:
        for name in names:
            if not name.startswith(unverified) and _describe(folder / name) != document["files"][name]:
                raise ValueError(f"{name} does not match its checksum")
        # A plain view: indexing the memmap subclass costs a microsecond more each time.
        arrays = {
            name.removesuffix(".npy"): np.asarray(np.load(folder / name, mmap_mode="r"))
            for name in names
            if name.endswith(".npy")
        }
        text = orjson.loads((folder / CATALOGUE).read_bytes())
    except (OSError, ValueError, EOFError) as error:
        raise _damaged(folder, error) from error
    users, items = (IdMap(*(arrays[f"{part}.{name}"] for name in _ID_ARRAYS)) for part in ("users", "items"))
    return Release(
        manifest=_manifest(folder, document),
        users=users,
        catalogue=Catalogue(
            ids=items, **_loaded(arrays, _CATALOGUE_ARRAYS), **_loaded(text, _CATALOGUE_TEXT)
        ),
        fold_in=FoldIn.from_arrays(_part(arrays, "fold_in.")),
        history=History(**_loaded(arrays, _HISTORY_ARRAYS)),
        arms={name: _arm(_part(arrays, f"arm.{name}.")) for name in document["arms"]},
        extras=_part(arrays, EXTRAS),
        content=ContentModel.from_arrays(content) if (content := _part(arrays, "content.")) else None,
        **_loaded(arrays, _RELEASE_ARRAYS),
    )


def _arm_arrays(arm: Arm) -> dict[str, Any]:
    treatment = arm.treatment.arrays() if arm.treatment else {}
    return _stored(arm, _ARM_ARRAYS) | {f"treatment.{name}": array for name, array in treatment.items()}


def _arm(arrays: Mapping[str, Any]) -> Arm:
    treatment = _part(arrays, "treatment.")
    return Arm(
        **_loaded(arrays, _ARM_ARRAYS), treatment=Treatment.from_arrays(treatment) if treatment else None
    )


def _stored(holder: object, schema: Mapping[str, str]) -> dict[str, Any]:
    values = {key: getattr(holder, attribute) for key, attribute in schema.items()}
    return {key: value for key, value in values.items() if value is not None}


def _loaded(stored: Mapping[str, Any], schema: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: stored[key] for key, attribute in schema.items() if key in stored}


def _part(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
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
    check_format(folder, document.get("format"), FORMAT, ReleaseError)
    return document


def _manifest(folder: Path, document: dict[str, Any]) -> Manifest:
    try:
        return Manifest.model_validate(from_format_1(document) if document["format"] == 1 else document)
    except (KeyError, ValueError) as error:
        raise _damaged(folder, f"{MANIFEST} does not follow its format") from error


def _damaged(folder: Path, error: Exception | str) -> ReleaseError:
    return ReleaseError(f"{folder}: the release is damaged ({error}). Run `faircda rollback`, or retrain.")
