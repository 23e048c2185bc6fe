"""The `faircda` command. It imports only the subcommand that was asked for."""

import atexit
import functools
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from recsys.errors import FaircdaError, InputError
from recsys.progress import CONTROL, filtered_output, start_logging

COMMANDS = {
    "demo": "simulate a marketplace, train on it, and serve it under traffic",
    "check": "show what retrain would read, and the supplier groups",
    "fetch": "download MovieLens and build its producers file",
    "retrain": "train the baseline and the fair arm, and publish a release",
    "backtest": "replay the log's last days, with a retrain each night",
    "releases": "list the kept releases",
    "rollback": "make an earlier release live, and hold it there",
    "export": "write each user's top items",
    "score": "score (user, item) pairs",
    "serve": "run the HTTP service",
    "ledger": "count the event log (serve starts it on its own home)",
    "backup": "copy a home into one file, while it serves",
    "experiment": "start, inspect or stop an A/B test",
    "supplier": "what each supplier gets, against its demand and floor",
    "simulate": "send traffic from simulated learners",
    "frontier": "accuracy against fairness for several methods",
    "audit": "how far scores move when sensitive features are pushed",
    "fit": "train a fair classifier on a table or on images",
    "predict": "score rows with a classifier",
    "reproduce": "rerun a study from the papers",
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        _dispatch(command, rest)
    except FaircdaError as error:
        print(CONTROL.sub(" ", str(error)), file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:
        return 141
    except OSError as error:
        message = f"{error.filename or 'faircda ' + command}: {error.strerror or error}."
        print(CONTROL.sub(" ", message), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _dispatch(command: str, arguments: list[str]) -> None:
    if command in ("-h", "--help"):
        print("usage: faircda COMMAND [options]    (each command has its own --help)\n")
        print("\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()))
    elif command == "--version":
        from importlib.metadata import version

        print(f"faircda {version('faircda')}")
    elif command in COMMANDS:
        _collect_less()
        _spin_less()
        from jobs.options import read_options

        module = _module(command)
        options = read_options(module.Options, command, arguments, all_keys)
        with filtered_output():
            start_logging()
            module.run(options)
    else:
        raise InputError(f"faircda: no command {command!r}. See `faircda --help`.")


@functools.cache
def _collect_less() -> None:
    """A full collection walks all that torch has imported: those during imports and at exit took two seconds.

    Young objects are collected as usual, so a loop's garbage does not hold on to its tensors.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _spin_less() -> None:
    """Idle threads of OpenMP and OpenBLAS spin for milliseconds. Beside a busy service, that starves the
    thread that they wait for. Both read these variables as they load."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # A power of two, in cycles.


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"jobs.commands.{command}")


@functools.cache
def all_keys() -> set[str]:
    return {key for command in COMMANDS for key in _module(command).Options.model_fields}
