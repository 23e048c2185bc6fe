"""`faircda demo`"""

from jobs.simulation.settings import DemoSettings


class Options(DemoSettings):
    """Simulate a course marketplace, train both arms on it, and serve them under simulated traffic until
    Ctrl-C. It keeps to its own home, and never uses FAIRCDA_REDIS_URL."""


def run(options: Options) -> None:
    from jobs.simulation.demo import demo

    demo(options)
