"""`python -m jobs.served_home ACTION HOME`: what `Recommender` needs of a home that has served.

The action's arguments come as JSON on standard input, and the reply goes to standard output. The store is
found as every command finds it.
"""

import logging
import sys
from contextlib import redirect_stdout
from logging.handlers import BufferingHandler
from typing import Any

import orjson

from jobs.cli import all_keys
from jobs.options import read_options
from recsys.errors import FaircdaError
from recsys.progress import log
from recsys.release.registry import Registry
from service import serving_state
from service.settings import StoreSettings


def load(settings: StoreSettings) -> dict[str, Any]:
    """The live release's id, and all that has come since. Forgotten users are given by their index."""
    release, state = Registry(settings.home).live(), serving_state.read_serving_state(settings)
    recent, forgotten = serving_state.recent_events(settings, release.manifest), state.forgotten
    users = release.users.tolist() if forgotten else []
    events = {one: recent.untrained(one) for one in recent.users if not (forgotten and forgotten(one))}
    return {
        "release": release.id,
        "edits": state.item_changes,
        "forgotten": [index for index, user_id in enumerate(users) if forgotten and forgotten(user_id)],
        "events": {user_id: untrained for user_id, untrained in events.items() if untrained},
    }


def publish(settings: StoreSettings, **options: Any) -> dict[str, Any]:
    """`faircda retrain` with these options."""
    from jobs.retrain import retrain
    from jobs.retrain_options import RetrainOptions

    release = retrain(RetrainOptions(**dict(settings), **options))
    return {"release": release.id, "live": Registry(settings.home).live_id() == release.id}


def main(action: str, home: str) -> None:
    warnings = BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    reply: dict[str, Any]
    try:
        settings = read_options(StoreSettings, action, [f"--home={home}"], all_keys)
        with redirect_stdout(sys.stderr):
            arguments = orjson.loads(sys.stdin.buffer.read())
            reply = {"answer": load(settings) if action == "load" else publish(settings, **arguments)}
    except FaircdaError as error:
        reply = {"error": type(error).__name__, "message": str(error)}
    reply["warnings"] = [record.getMessage() for record in warnings.buffer]
    sys.stdout.buffer.write(orjson.dumps(reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
