"""`faircda ledger`."""

from pydantic import Field

from recsys.errors import FaircdaError, InputError
from recsys.progress import log
from service.ledger.settings import LedgerSettings


class Options(LedgerSettings):
    """Count the event log, archive it, and keep /experiment and /metrics current."""

    once: bool = Field(default=False, description="count what is waiting, then exit")
    healthy: bool = Field(default=False, description="only check that the figures are fresh: a health check")
    rebuild: bool = Field(default=False, description="count the whole archive again, then exit")
    takeover: bool = Field(default=False, description="make this home the owner of a Redis's ledger, and run")


def run(options: Options) -> None:
    (_check if options.healthy else _count)(options)


def _count(options: Options) -> None:
    from service.ledger import running

    if not options.redis_url and not options.home.is_dir():
        raise InputError(f"{options.home}: no such home. Check --home, or run `faircda retrain` first.")
    if options.rebuild or options.once or options.takeover:
        running.count_once(options, rebuild=options.rebuild, takeover=options.takeover)
        log.info("The figures are up to date.")
    if not (options.rebuild or options.once):
        running.count_until_stopped(options)


def _check(options: Options) -> None:
    from service.experiment.snapshot import read_status
    from service.store.opening import open_store

    with open_store(options) as store:
        if (status := read_status(store)) and status.stale:
            raise FaircdaError(status.warnings[-1])
