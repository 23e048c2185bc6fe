"""Ordinary nights of a simulated shop, each through `retrain`. The gate should refuse none.

The shop grows, its demand swings with a season, courses are launched, and after two thirds of the nights the
courses that nobody has taken for a month leave the items file. The export is the last 90 days.

    python -m benchmarks.gate [--nights 60]
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jobs.retrain import retrain
from jobs.retrain_options import RetrainOptions
from recsys.data.marketplace import write_marketplace
from recsys.errors import GateError

DAY, FIRST_NIGHT, WINDOW = 86_400, 100, 90


def shop(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The log with each row's `day`, and the items with the day of their `launch`."""
    log, items = map(pd.read_csv, write_marketplace(folder, users=1500, items=240, events=40_000))
    random = np.random.default_rng(0)
    log["day"] = day = (log.timestamp - log.timestamp.min()) // DAY
    items["launch"] = np.where(items.index % 4 == 0, random.integers(FIRST_NIGHT, 160, len(items)), 0)
    items["end"] = np.where(items.index % 4 == 1, FIRST_NIGHT, np.inf)
    life = items.set_index("item_id").loc[log.item_id]
    offered = (life.launch.to_numpy() <= day) & (day < life.end.to_numpy())
    busy = (0.4 + day / 300) * (2 + np.sin(day / 10)) / 3
    return log[offered & (random.random(len(log)) < busy)], items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=60)
    nights, refused = parser.parse_args().nights, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, items = shop(folder)
        options = RetrainOptions(
            home=folder / "home", interactions=folder / "log.csv", items=folder / "items.csv"
        )
        for night in range(nights):
            today = FIRST_NIGHT + night
            window = log[log.day.between(today - WINDOW, today)]
            cleared = (night >= nights * 2 // 3) & (items.end < today - 30)
            window.drop(columns="day").to_csv(folder / "log.csv", index=False)
            listed = items[(items.launch <= today) & ~cleared].drop(columns=["launch", "end"])
            listed.to_csv(folder / "items.csv", index=False)
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    retrain(options, simulated=True)
            except GateError as refusal:
                refused += 1
                print(refusal)
            print(f"night {night + 1}: {len(window):,} rows, {len(listed)} items on sale", flush=True)
    print(f"The gate refused {refused} of {nights} nights.")


if __name__ == "__main__":
    main()
