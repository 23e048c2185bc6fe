"""From a path, a folder or a glob to the bytes of each file, unpacked."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from recsys.errors import InputError
from recsys.progress import log

MAX_FILE_BYTES = 2 << 30
MAX_FILES = 20_000
_CHUNK_BYTES, _TRUSTED_CHUNKS = 1 << 20, 400
ZIP = b"PK\x03\x04"
_NO_TABLE = re.compile(
    r"(readme|license)(\..*)?|.*\.(md|pdf|html|png|jpg|py|sh|sql|toml|ya?ml|names|crc|md5|sha256|tmp|part)",
    re.IGNORECASE,
)
_VERSIONED = ("_delta_log", ".hoodie", "metadata/*.metadata.json")
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


@dataclass(frozen=True)
class Source:
    name: str
    content: bytes


def sources(path: Path, but: Path | None = None) -> Iterator[Source]:
    """One for each file, or for each member of a zip. `but` is another table that may lie among them."""
    for file in _files(path):
        if but and file != path and file.resolve() == but.resolve():
            continue
        with unpacking(file), file.open("rb") as stream:
            _check_size(str(file), file.stat().st_size)
            # A pipe or a device shows its size only as it is read.
            source = _unpack(
                Source(str(file), stream.read()) if file.is_file() else read_source(str(file), stream)
            )
            if source.content.startswith(ZIP):
                yield from _members(source)
            else:
                yield source


def partitions(name: str, root: Path) -> dict[str, str]:
    """The columns that folders such as `event=click` give a file, counting only folders below `root`."""
    folders = [one for one in PurePath(name).parts[:-1] if "=" in one[1:] and one not in root.parts]
    if not folders:
        return {}
    from pyarrow import dataset

    keys = {one.partition("=")[0]: pa.string() for one in folders}
    found = dataset.partitioning(pa.schema(keys), flavor="hive").parse("/".join([*folders, ""]))
    values = {key: value or "" for key, value in dataset.get_partition_keys(found).items()}
    if values.get("day", "").isdigit() and len(values["day"]) < 3 and "year" in values and "month" in values:
        values["day"] = f"{values['year']}-{values['month']:0>2}-{values['day']:0>2}"
    return values


def read_source(name: str, stream: IO[bytes]) -> Source:
    content = io.BytesIO()
    content.writelines(_chunks(name, stream))
    return Source(name, content.getvalue())


@contextmanager
def unpacking(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"{path}: cannot be read ({reason}). Check the file, or export it again.") from None


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        # Unlike a glob, this walk does not pass over a folder that is linked or cannot be read.
        walk = os.walk(path, onerror=_refuse_folder, followlinks=True)
        inside = (Path(folder, name) for folder, _, names in walk for name in names)
        found = [one for one in inside if _is_table(one.relative_to(path))]
    elif path.exists():
        return [path]
    elif glob.has_magic(str(path)):
        matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207  The pattern may be absolute.
        found = [one for one in matches if one.is_file() and _is_table(PurePath(one.name))]
    else:
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not found:
        raise InputError(f"{path}: holds or matches no table file. Check the path.")
    _check_count(str(path), len(found))
    folders = {folder for one in {one.parent for one in found} for folder in (one, *one.absolute().parents)}
    _refuse_versioned(str(one) for folder in folders for mark in _VERSIONED for one in folder.glob(mark))
    return sorted(found)


def _refuse_versioned(names: Iterable[str]) -> None:
    for name in names:
        if any(fnmatch(f"/{name}/", f"*/{mark}/*") for mark in _VERSIONED):
            raise InputError(
                f"{name}: this marks a Delta Lake, Hudi or Iceberg table, whose files still hold deleted "
                "rows. Export its current version to another folder."
            )


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be listed ({error.strerror}). Check its permissions.")


def _is_table(path: PurePath) -> bool:
    # Dot files, Spark's _SUCCESS, Excel's ~$ locks and macOS's __MACOSX hold no rows.
    if any(part.startswith((".", "_", "~$")) for part in path.parts):
        return False
    if _NO_TABLE.fullmatch(path.name):
        log.warning("%s: skipped, since its name is not a table's.", path)
        return False
    return True


def _unpack(source: Source) -> Source:
    for magic, unpacker in _UNPACKERS.items():
        if source.content.startswith(magic):
            chunks = _chunks(source.name, unpacker(io.BytesIO(source.content)))
            content = io.BytesIO()
            content.writelines(islice(chunks, _TRUSTED_CHUNKS))
            # Only unpacking tells the size, so the rest is measured first, without being kept.
            if sum(map(len, chunks)):
                content.close()
                return read_source(source.name, unpacker(io.BytesIO(source.content)))
            return Source(source.name, content.getvalue())
    return source


def _chunks(name: str, stream: IO[bytes]) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        _check_size(name, size := size + len(chunk))
        yield chunk


def _members(source: Source) -> Iterator[Source]:
    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        _check_size(source.name, sum(member.file_size for member in archive.infolist()))
        names = sorted(name for name in archive.namelist() if not name.endswith("/"))
        if "[Content_Types].xml" in names or "mimetype" in names:
            yield source  # A workbook.
            return
        _refuse_versioned(f"{source.name}/{name}" for name in names)
        names = [name for name in names if _is_table(PurePath(name))]
        _check_count(source.name, len(names))
        for name in names:
            yield _unpack(Source(f"{source.name}/{name}", archive.read(name)))


def _check_count(name: str, files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"{name}: {files:,} files, and the limit is {MAX_FILES:,}. Merge them.")


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name}: more than {MAX_FILE_BYTES >> 30} GiB once unpacked, the limit for one file. "
            "Split it into a folder of files."
        )
