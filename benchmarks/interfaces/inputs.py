"""The two sizes, and the simulated table that classifiers are timed on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SEED = 8
LABEL, GROUP = "hired", "sex"


class Size(NamedTuple):
    name: str
    users: int
    items: int
    events: int
    lists: int
    """Served before the routes and the ledger's commands are timed, at least."""
    rows: int
    """Of the classifier's table."""

    def __str__(self) -> str:
        return (
            f"The {self.name} input has {self.users:,} users, {self.items:,} items and "
            f"{self.events:,} events, at least {self.lists:,} served lists, "
            f"and a table of {self.rows:,} rows."
        )


SMALL = Size("small", 2_000, 400, 25_000, 2_000, 2_000)
LARGE = Size("large", 100_000, 12_000, 1_000_000, 200_000, 400_000)


def applicants(rows: int) -> pd.DataFrame:
    """Numbers with gaps, categories, ids and dates. The label follows some of them, and the group."""
    random = np.random.default_rng(SEED)
    group, tests = random.integers(2, size=rows), random.normal(size=(rows, 6)).round(2)
    town, school = random.integers(30, size=rows), random.zipf(1.3, rows) % 5000
    hobby = np.where(random.random(rows) < 0.7, group, random.integers(8, size=rows))
    merit = tests[:, :3].sum(axis=1) + np.sin(town) + 0.3 * np.sin(school) + group - 1
    tests[random.random(tests.shape) < 0.02] = np.nan
    return pd.DataFrame(
        {
            **{f"test_{number}": column for number, column in enumerate(tests.T)},
            "town": np.char.add("town-", town.astype(str)),
            "hobby": np.char.add("hobby-", hobby.astype(str)),
            "school": np.char.add("school-", school.astype(str)),
            "applied": (np.datetime64("2024-01-01") + random.integers(700, size=rows)).astype(str),
            GROUP: np.array(["f", "m"])[group],
            LABEL: (merit + random.logistic(size=rows) > 0).astype(int),
        }
    )
