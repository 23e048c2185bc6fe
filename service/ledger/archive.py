"""The archive's files: immutable Parquet segments. Only those that the database lists are part of it."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.errors import FaircdaError, check_format
from recsys.files import locked, replacing
from service.errors import FormatError
from service.experiment.wording import moment
from service.ledger.database import LedgerDb, Segment, database_path

FORMAT = 2
LISTS, FEEDBACK, LOSSES = "lists", "feedback", "losses"


def _schema(**columns: pa.DataType) -> pa.Schema:
    """`time` is when a worker logged the row, in Unix seconds. `experiment` is "" outside of any."""
    return pa.schema({"time": pa.float64(), "experiment": pa.string(), **columns}, {"format": str(FORMAT)})


_TEXT, _TEXTS, _FLAG = pa.string(), pa.list_(pa.string()), pa.bool_()
SCHEMAS = {
    LISTS: _schema(
        request_id=_TEXT,
        user_id=_TEXT,
        arm=_TEXT,
        release=_TEXT,
        source=_TEXT,
        explored=_FLAG,
        reported=_FLAG,
        majority=_TEXT,
        items=_TEXTS,
        suppliers=_TEXTS,
        groups=_TEXTS,
        # Format 2 added the rest, which are null in older rows.
        visitor=_TEXT,
        shelf=_TEXT,
        offset=pa.int32(),
        pinned=pa.int32(),
        underexposed=pa.list_(_FLAG),
        minority_demand=pa.float64(),
        minority_target=pa.float64(),
        underexposed_demand=pa.float64(),
    ),
    FEEDBACK: _schema(
        user_id=_TEXT,
        item_id=_TEXT,
        type=_TEXT,
        request_id=_TEXT,
        event_id=_TEXT,
        timestamp=pa.float64(),
        arm=_TEXT,
        traced=_FLAG,
        late=_FLAG,
        forgotten=_FLAG,
        # Format 2 added the rest, which are null in older rows.
        value=pa.float64(),
        visitor=_TEXT,
        running=_TEXT,
        in_window=_FLAG,
    ),
    LOSSES: _schema(id=_TEXT, lists=pa.int64()),
}


class Archive(NamedTuple):
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "archive"

    def write(self, kind: str, table: pa.Table) -> Segment:
        """On the disk when it returns."""
        span = pc.min_max(table["time"]).as_py()
        name = f"{kind}/{moment(span['min'], '%Y%m%d-%H%M%S')}-{secrets.token_hex(6)}.parquet"
        with replacing(self.root / name) as draft:
            pq.write_table(table, draft, compression="zstd", write_statistics=["time"])
        return Segment(name, kind, len(table), span["min"], span["max"], (self.root / name).stat().st_size)

    def read(self, segment: Segment, columns: list[str] | None = None) -> pa.Table:
        """In today's schema, whatever the file's format."""
        schema = SCHEMAS[segment.kind]
        schema = pa.schema(map(schema.field, columns)) if columns else schema
        with self._open(segment.name) as file:
            stored = file.read(schema.names, use_threads=False)
        for name in set(schema.names) - set(stored.column_names):
            stored = stored.append_column(name, pa.nulls(len(stored), schema.field(name).type))
        return stored.select(schema.names).cast(schema)

    def found(self) -> list[Segment]:
        """Every whole file, for when the database was lost."""
        segments = []
        for kind in SCHEMAS:
            for path in (self.root / kind).glob("[!.]*.parquet"):
                with self._open(name := f"{kind}/{path.name}") as file:
                    times = file.read(["time"])["time"]
                span = pc.min_max(times).as_py()
                segments.append(
                    Segment(name, kind, len(times), span["min"], span["max"], path.stat().st_size)
                )
        return segments

    def unlisted(self, listed: Collection[str]) -> list[str]:
        """What a crash left: drafts, and segments that were never committed or were replaced."""
        names = (f"{kind}/{path.name}" for kind in SCHEMAS for path in (self.root / kind).glob("*.parquet"))
        return [name for name in names if name not in listed]

    def delete(self, names: Collection[str]) -> bool:
        """Deletes nothing, and says so, while a job is reading."""
        try:
            with locked(self.root / "lock", wait=False):
                for name in names:
                    (self.root / name).unlink(missing_ok=True)
        except BlockingIOError:
            return False
        return True

    def reading(self) -> AbstractContextManager[None]:
        """Segments that are listed at any time in this block stay on the disk until it ends."""
        return locked(self.root / "lock", shared=True)

    @contextmanager
    def _open(self, name: str) -> Iterator[pq.ParquetFile]:
        path = self.root / name
        try:
            with pq.ParquetFile(path) as file:
                check_format(path, int(file.schema_arrow.metadata[b"format"]), FORMAT, FormatError)
                yield file
        except (OSError, pa.ArrowException) as error:
            raise FaircdaError(
                f"{path}: cannot read this part of the archive ({error}). Restore it from a backup, "
                "or delete it and run `faircda ledger --rebuild`."
            ) from error


@contextmanager
def archived(home: Path) -> Iterator[list[Segment]]:
    """For readers in other processes: the segments, oldest first. Their files stay until the block ends."""
    archive = Archive(home)
    if not archive.root.exists():
        yield []
        return
    with archive.reading():
        segments = None
        if database_path(home).exists():
            with closing(LedgerDb(home)) as db:
                segments = db.segments() if db.exists else None
        yield sorted(archive.found(), key=lambda one: one.first) if segments is None else segments
