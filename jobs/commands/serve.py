"""`faircda serve`"""

from contextlib import nullcontext

from service.ledger.settings import LedgerSettings
from service.settings import ServeSettings


class Options(ServeSettings, LedgerSettings):
    """Run the HTTP service. Keys come from FAIRCDA_API_KEY and FAIRCDA_ADMIN_KEY, and Redis from
    FAIRCDA_REDIS_URL; with Redis, a home without releases is a replica."""


def run(options: Options) -> None:
    from service.runtime.ledger_process import supervised
    from service.runtime.supervisor import serve

    serve(options, beside=supervised(options) if options.ledger else nullcontext())
