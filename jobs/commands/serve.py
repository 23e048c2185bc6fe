"""`faircda serve`"""

from service.runtime.supervisor import SupervisorSettings, serve


class Options(SupervisorSettings):
    """Run the HTTP service. Keys come from FAIRCDA_API_KEY and FAIRCDA_ADMIN_KEY, and Redis from
    FAIRCDA_REDIS_URL; with Redis, a home without releases is a replica."""


def run(options: Options) -> None:
    serve(options)
