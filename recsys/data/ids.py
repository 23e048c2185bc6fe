"""Text ids and their row numbers, in arrays that processes can share through a memory map."""

import io
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Self
from zlib import crc32

import numpy as np

from recsys.arrays import Ints, row_starts

if TYPE_CHECKING:
    import pyarrow as pa

MAX_ID_LENGTH = 256


class IdMap:
    """Distinct ids. Row r is the UTF-8 in `text[starts[r]:starts[r + 1]]`.

    The index is a hash table with one bucket for each id: bucket b, the CRC-32 of the text modulo
    their number, holds `rows[buckets[b]:buckets[b + 1]]`. A dict would cost every worker 100 MB
    and a second of start-up for each million ids.
    """

    def __init__(self, text: Ints, starts: Ints, buckets: Ints, rows: Ints) -> None:
        self.arrays = {"text": text, "starts": starts, "buckets": buckets, "rows": rows}
        # Indexing a memoryview gives a Python int several times faster than indexing an array.
        self._text, self._starts, self._buckets, self._rows = (a.data for a in self.arrays.values())
        self._size = len(rows)

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        encoded = list(map(str.encode, ids))
        size = len(encoded)
        bucket = np.fromiter(map(crc32, encoded), np.int64, size) % max(size, 1)
        text = io.BytesIO()  # Joining would take 80 bytes more for each id.
        text.writelines(encoded)
        return cls(
            text=np.frombuffer(text.getvalue(), np.uint8),
            starts=np.concatenate([[0], np.fromiter(map(len, encoded), np.int64, size).cumsum()]),
            buckets=row_starts(bucket, size).astype(np.int32),
            rows=np.sort(bucket << 32 | np.arange(size)).astype(np.int32),
        )

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> str:
        return str(self._text[self._starts[index] : self._starts[index + 1]], "utf-8")

    def index(self, one: str) -> int | None:
        if not self._size:
            return None
        wanted = one.encode()
        bucket = crc32(wanted) % self._size
        for row in self._rows[self._buckets[bucket] : self._buckets[bucket + 1]]:
            if self._text[self._starts[row] : self._starts[row + 1]] == wanted:
                return row
        return None

    def indexes(self, ids: Iterable[str]) -> Ints:
        """Each id's row, or -1 for one that is not here."""
        return np.fromiter((-1 if row is None else row for row in map(self.index, ids)), np.int64)

    def to_arrow(self) -> "pa.Array":
        """The ids as an Arrow array over the same memory."""
        import pyarrow as pa

        starts, text = (pa.py_buffer(self.arrays[name]) for name in ("starts", "text"))
        return pa.LargeStringArray.from_buffers(len(self), starts, text)

    def tolist(self) -> list[str]:
        text, starts = self._text.tobytes(), self._starts.tolist()
        return [text[start:end].decode() for start, end in pairwise(starts)]
