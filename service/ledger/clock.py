"""The time by which the ledger deletes things. It does not follow a wall clock that jumps forward."""

import time
from contextlib import suppress

from service.ledger.home import LedgerHome
from service.records import pack, unpack

CATCH_UP = 1.25
"""Its top speed. After a day that it did not see pass, as on a host that was off, it is right in four."""
SAVE_SECONDS = 300
_FILE = "clock.json"


class SteadyClock:
    """The wall clock, held to the pace of the host's uptime. Running late only makes deletions later."""

    def __init__(self, home: LedgerHome) -> None:
        self._home, self._save_at = home, 0.0
        saved = unpack(stored) if (stored := home.read(_FILE)) else {}
        self._time: float = saved.get("time", time.time())
        self._uptime: float = saved.get("uptime", time.monotonic())

    def now(self) -> float:
        wall, uptime = time.time(), time.monotonic()
        # All processes of a host share the uptime. After a reboot it shows less than has passed.
        elapsed, self._uptime = max(uptime - self._uptime, 0), uptime
        self._time = max(self._time, min(wall, self._time + CATCH_UP * elapsed))
        if uptime >= self._save_at:
            self._save_at = uptime + SAVE_SECONDS
            with suppress(OSError):
                self._home.write(_FILE, pack({"time": self._time, "uptime": uptime}))
        return min(wall, self._time)
