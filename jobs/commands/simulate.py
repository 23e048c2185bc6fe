"""`faircda simulate`"""

from jobs.simulation.settings import TrafficSettings


class Options(TrafficSettings):
    """Send simulated learners to a running service, with FAIRCDA_API_KEY if it needs one. What they do is
    logged and trained on like any traffic, and is no evidence of real CTR."""


def run(options: Options) -> None:
    from jobs.simulation.traffic import simulate

    simulate(options)
