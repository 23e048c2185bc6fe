import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("FAIRCDA_DATA")


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("FAIRCDA_DATA is not set")
    return Path(REAL_DATA)


@pytest.fixture
def faircda(capsys):
    """Runs the command in this process, which spares each call torch's import."""
    from jobs.cli import main

    def run(*arguments, code=0):
        capsys.readouterr()
        status = main([str(one) for one in arguments])
        out, err = capsys.readouterr()
        assert status == code, out + err
        return out + err

    return run


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A small simulated marketplace: its log and its items file."""
    from recsys.data.marketplace import write_marketplace

    return write_marketplace(tmp_path_factory.mktemp("market"), users=3000, items=300, events=45_000)


@pytest.fixture(scope="session")
def trained(market, tmp_path_factory):
    """A home with one release of `market`. Tests that change a home use `trained_copy`."""
    from jobs.commands.retrain import Options
    from jobs.retrain import retrain

    home = tmp_path_factory.mktemp("trained")
    retrain(Options(home=home, interactions=market[0], items=market[1]), simulated=True)
    return home


@pytest.fixture
def trained_copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "home")


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """A dataset from the text, or the paths, of a log and an items file."""
    from recsys.data.reading import read_dataset
    from recsys.data.settings import DataSettings

    def read(log, items=None, *, live=None, **settings):
        log, items = (
            write(name, one) if isinstance(one, str | bytes) else one
            for name, one in (("log.csv", log), ("items.csv", items))
        )
        return read_dataset(DataSettings(interactions=log, items=items, **settings), **(live or {}))

    return read


@pytest.fixture(scope="session")
def chromium():
    from tests.browser import Browser

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        started = Browser()
    with started:
        yield started


@pytest.fixture
def browser(chromium):
    """Starting Chromium takes seconds, so the tests share one."""
    yield chromium
    chromium.show("about:blank")
    chromium.get_log("browser")
