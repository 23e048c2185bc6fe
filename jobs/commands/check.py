"""`faircda check`: what `retrain` would read, without training."""

from typing import TYPE_CHECKING

from recsys.data.settings import DataSettings
from recsys.settings import HomeSettings

if TYPE_CHECKING:
    from recsys.io.tables import Table


class Options(DataSettings, HomeSettings):
    """Show what retrain would read from the files, and the supplier groups, without training.

    Of the home, it reads only faircda.toml.
    """


def run(options: Options) -> None:
    from datetime import UTC, datetime

    from recsys.data.reading import read_dataset
    from recsys.data.summary import describe, fingerprint

    dataset = read_dataset(options, on_table=_show_columns)
    print(describe(dataset), end="\n\n")
    if (time := dataset.edges.time) is None:
        print("no timestamps")
    else:
        first, last = (datetime.fromtimestamp(one, UTC) for one in (time.min(), time.max()))
        print(f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC")
    print(f"fingerprint {fingerprint(dataset)}")


def _show_columns(table: "Table") -> None:
    from recsys.io.columns import quoted

    print(f"{table.source}: {len(table):,} rows" + (f" in {len(table.parts)} files" * (len(table.parts) > 1)))
    for name in table.names:
        if name not in table.checked:
            print(f"  {name:<10} from {quoted([table.heading(name)])}")
    if table.checked:
        print(f"  checked:   {quoted(map(table.heading, table.checked))}")
    if names := table.unused():
        print(f"  not used:  {quoted(names)}")
    print()
