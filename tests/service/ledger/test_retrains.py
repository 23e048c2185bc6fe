import errno
import re

import pytest

from service.ledger.exporter import ledger_metrics
from service.ledger.home import LedgerHome
from service.ledger.retrains import recording
from service.settings import StoreSettings
from service.store.opening import open_store


def test_a_retrain_that_can_write_nothing_shows_as_failed_without_the_ledger(tmp_path, monkeypatch):
    def failed():
        with open_store(StoreSettings(home=tmp_path)) as store:
            text = ledger_metrics(store, None, tmp_path).decode()
        times = dict(re.findall(r"^faircda_retrain_last_(\w+)_timestamp_seconds (.+)$", text, re.MULTILINE))
        return float(times["failure"]) > float(times["success"])

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with recording(tmp_path):
        assert not failed()
    with monkeypatch.context() as disk:
        disk.setattr(LedgerHome, "write", full)
        with pytest.raises(OSError, match="No space"), recording(tmp_path):
            pass
    assert failed()
    with recording(tmp_path):
        assert failed()
    assert not failed()
