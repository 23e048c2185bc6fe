"""The ledger's process under `faircda serve`."""

from typing import Any

from service.ledger.running import count_until_stopped
from service.ledger.settings import LedgerSettings
from service.runtime.child import run_child


def main(settings: dict[str, Any], restarted: bool) -> None:
    count_until_stopped(LedgerSettings(**settings), standby=True)


if __name__ == "__main__":
    run_child(main)
