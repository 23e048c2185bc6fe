"""UCI Adult's own files, which have no header."""

import re
from pathlib import Path

from recsys.io.columns import plain
from recsys.io.settings import TableSettings
from recsys.io.sources import sources
from recsys.io.tables import Table, read_table

_INPUTS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country"
)
_ROW = re.compile(
    rb"(?m)^\d+,[^,]+, ?\d+,[^,]+, ?\d+(,[^,]+){4}, ?(Male|Female)(, ?\d+){3},[^,]+, ?(<=|>)50K"
)


def read_adult(folder: Path) -> Table:
    """adult.data and adult.test as one table of 48,842 rows, with the label in "income"."""
    settings = TableSettings(columns=[*_INPUTS.split(), "income"])
    tables = (read_table(folder / name, [], settings, others=True) for name in ("adult.data", "adult.test"))
    return Table(str(folder), [part for table in tables for part in table.parts], settings)


def adult_columns(path: Path, label: str | None) -> list[str]:
    """The columns' names if the rows are Adult's, else none. UCI gives the last no name, so `label` does."""
    if not any(_ROW.search(source.content, 0, 2000) for source in sources(path)):
        return []
    names = _INPUTS.split()
    return [*names, label if label and plain(label) not in map(plain, names) else "income"]
