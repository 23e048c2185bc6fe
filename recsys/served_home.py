"""How `Recommender` loads from, and publishes to, a home that has served.

Such a home has forgotten users, item edits, feedback and perhaps an experiment. They are in the service's
store, which the library cannot read, so it asks `jobs.served_home` in a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import orjson

from recsys import errors
from recsys.progress import log


def has_served(home: Path) -> bool:
    return any((home / name).exists() for name in ("store.sqlite", "archive", "changes.jsonl"))


def needs_the_service(home: Path) -> bool:
    """Also with Redis, where replicas may have served while the home kept nothing."""
    return has_served(home) or bool(os.environ.get("FAIRCDA_REDIS_URL"))


def ask(action: str, home: Path, **arguments: Any) -> Any:
    """The answer of one of the functions in `jobs.served_home`. Its errors are raised here."""
    # The same installation as this one, even if it was found by a path that the child would lack.
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "jobs.served_home", action, str(home)],
        input=orjson.dumps(arguments),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    )
    if done.returncode:
        raise errors.FaircdaError(f"{home}: {action} failed.\n{done.stderr.decode(errors='replace')[-2000:]}")
    reply = orjson.loads(done.stdout)
    for warning in reply["warnings"]:
        log.warning("%s", warning)
    if "error" in reply:
        raise getattr(errors, reply["error"], errors.FaircdaError)(reply["message"])
    return reply["answer"]
