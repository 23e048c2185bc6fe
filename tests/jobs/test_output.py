"""What commands print."""

import pytest

from jobs.commands import releases
from recsys.errors import InputError
from recsys.progress import log

TITLE = "Art\x1b]0;renamed\x07\x9b2J\rof war"


@pytest.mark.parametrize("code", [0, 2])
def test_no_command_can_pass_an_escape_sequence_to_the_terminal(faircda, monkeypatch, code):
    def run(_):
        if code:
            raise InputError(TITLE)
        print(TITLE)
        log.warning("%s", TITLE)

    monkeypatch.setattr(releases, "run", run)
    monkeypatch.setattr("logging.root.handlers", [])
    assert faircda("releases", code=code).count("Art ]0;renamed  2J of war\n") == (1 if code else 2)
