"""Run as a module, this file is also the night that the test measures."""

import re
import subprocess
import sys
from pathlib import Path

from recsys.data.marketplace import write_marketplace
from recsys.release.registry import Registry

USERS, ITEMS = 100_000, 12_000


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_no_users_by_items_array_exists_at_any_time_of_a_night(tmp_path, monkeypatch):
    log, items = write_marketplace(tmp_path, USERS, ITEMS, 250_000)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    done = subprocess.run([sys.executable, "-m", __name__, tmp_path, log, items], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert Registry(tmp_path).live().arms["fair_cda"].top_items.shape[0] == USERS
    assert int(done.stdout.split()[-1]) < USERS * ITEMS / 2, "half of what such an array of bytes takes"


if __name__ == "__main__":
    import recsys.publishing  # noqa: F401
    from jobs import retrain
    from recsys.models.settings import BackboneConfig, FilterConfig, LightGCNConfig

    before = peak_bytes()
    retrain.backbone_config_for = lambda *_: BackboneConfig(
        lightgcn=LightGCNConfig(width=8, steps=5), filter=FilterConfig(rank=8), width=8
    )
    home, log, items = sys.argv[1:]
    retrain.retrain(retrain.RetrainOptions(home=home, interactions=log, items=items, force=True))
    print(peak_bytes() - before)
