import subprocess
import sys

import pytest

from jobs.cli import COMMANDS, all_keys
from jobs.commands import retrain, serve
from jobs.options import read_options
from recsys.errors import InputError


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(*arguments):
    return read_options(retrain.Options, "retrain", ["--interactions", "log.csv", *arguments], all_keys)


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "faircda.toml").write_text("seed = 1\nkeep = 3\nmin-parity = 0.9\nport = 9000\ncold = true")
    monkeypatch.setenv("FAIRCDA_SEED", "2")
    monkeypatch.setenv("FAIRCDA_KEEP", "4")
    read = options("--seed", "3")
    assert (read.seed, read.keep, read.min_parity, read.cold) == (3, 4, 0.9, True)


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/faircda.toml").write_text('\ufeffitems = "items.csv"', encoding="utf-8")
    assert options("--home", "home").items.resolve() == tmp_path / "home/items.csv"
    assert options("--config", "home/faircda.toml").items.resolve() == tmp_path / "home/items.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_party = 0.9", "faircda.toml: unknown key 'min_party'. Did you mean 'min_parity'"),
        ("min_parity = 85", "faircda.toml: min_parity is 85: input should be less than or equal to 1"),
        ("min_parity = ", "faircda.toml: cannot read the settings"),
    ],
)
def test_a_bad_file_names_the_place_and_the_value(tmp_path, text, message):
    (tmp_path / "faircda.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        options()


def test_bad_flags_get_one_line(faircda):
    assert "--min-parity is 'nan'" in faircda("retrain", "--interactions", "x", "--min-parity", "nan", code=2)
    assert "needs --interactions" in faircda("retrain", code=2)
    assert "--colour" in faircda("retrain", "--colour", code=2)
    assert "no command 'train'" in faircda("train", code=2)


def test_a_secret_has_no_flag():
    with pytest.raises(InputError, match="unrecognized"):
        read_options(serve.Options, "serve", ["--api-key", "x"], all_keys)


def test_help_for_every_command_loads_no_heavy_library():
    script = f"""
import contextlib, sys
from jobs.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print(sorted({{"numpy", "pandas", "pyarrow", "torch", "fastapi"}} & set(sys.modules)))
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count("usage: faircda") == len(COMMANDS)
    assert printed.endswith("[]\n")
