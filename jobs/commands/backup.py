"""`faircda backup`"""

from pathlib import Path

from pydantic import Field

from recsys.settings import HomeSettings


class Options(HomeSettings):
    """Copy a home into one file while the service runs: releases, events, results, edits and experiments.
    To restore it, unpack the file into an empty folder with `tar -xzf`, and serve that folder."""

    out: Path = Field(description="the file to write, such as backup.tgz")


def run(options: Options) -> None:
    from service.backup import back_up

    back_up(options.home, options.out)
    print(f"Wrote {options.out} ({options.out.stat().st_size / 1e6:,.1f} MB).")
