"""Progress bars on a terminal, plain log lines anywhere else, and no control characters in either."""

import logging
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, TypeVar, cast

T = TypeVar("T")

log = logging.getLogger("faircda")


CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""What a terminal would obey and not show: every control character but the tab and the line feed."""


class _FilteredStream:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        return self.unfiltered.write(CONTROL.sub(" ", text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def filtered_output() -> Iterator[None]:
    """In this block, no title or id that is printed or logged can send the terminal an escape sequence."""
    out, err = (cast(TextIO, _FilteredStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def unfiltered(stream: TextIO) -> TextIO:
    """For Rich, which writes escape sequences of its own."""
    return getattr(stream, "unfiltered", stream)


def start_logging() -> None:
    logging.basicConfig(format="%(message)s" if sys.stderr.isatty() else "%(asctime)s %(message)s")
    log.setLevel(logging.INFO)


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Yield `steps`, under a bar if someone is watching."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield from steps
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(file=unfiltered(sys.stderr)), transient=True) as progress:
        yield from progress.track(steps, description=description)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Log one line, with the time taken, when the block ends."""
    start = time.perf_counter()
    yield
    log.info("%s (%.1f s)", description, time.perf_counter() - start)
