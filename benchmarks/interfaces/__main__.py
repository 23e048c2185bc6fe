"""python -m benchmarks.interfaces [--print] [--small] [--trained HOME]"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.interfaces import commands
from benchmarks.interfaces.calls import python_calls
from benchmarks.interfaces.clock import Costs
from benchmarks.interfaces.inputs import LARGE, SMALL, Size
from benchmarks.interfaces.routes import serving
from benchmarks.tables import table, write_section
from jobs.cli import COMMANDS

NOT_TIMED = {"fetch"}
"""Its time is the network's."""
TABLES = (("command", "s", 1), ("route", "ms", 1000), ("Python call", "ms", 1000))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces")
    parser.add_argument("--print", action="store_true", help="leave the docs as they are")
    parser.add_argument("--small", action="store_true", help="the small input alone; only prints")
    parser.add_argument(
        "--trained", type=Path, metavar="HOME", help="a home trained on the large input; only prints"
    )
    arguments = parser.parse_args()
    results = {SMALL: measure(SMALL, None)}
    if untimed := set(COMMANDS) - NOT_TIMED - {name.split("`")[1].split()[0] for name in results[SMALL][0]}:
        raise SystemExit(f"Not timed: {', '.join(untimed)}. Add them to benchmarks/interfaces/commands.py.")
    if not arguments.small:
        results[LARGE] = measure(LARGE, arguments.trained)
    tables = (
        side_by_side(*heading, {size: parts[at] for size, parts in results.items()})
        for at, heading in enumerate(TABLES)
    )
    text = "\n\n".join(["\n".join(map(str, results)), *tables])
    if arguments.print or arguments.small or arguments.trained:
        print(text)
    else:
        write_section("interfaces", text)


def measure(size: Size, trained: Path | None) -> tuple[Costs, Costs, Costs]:
    """The costs for each of TABLES."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        costs = commands.without_input(folder) if size == SMALL else {}
        costs |= commands.first_night(folder, size, trained)
        of_serving, routes = serving(folder, size)
        costs |= of_serving | commands.after_traffic(folder) | commands.classifiers(folder)
        if size == SMALL:
            costs |= commands.studies(folder)
        return costs, routes, python_calls(folder, size)


def side_by_side(kind: str, unit: str, scale: float, results: Mapping[Size, Costs]) -> str:
    def cells(costs: Costs, name: str) -> list[str]:
        if name not in costs:
            return ["", ""]
        return [f"{value:,.{2 if value < 10 else 0}f}" for value in (scale * one for one in costs[name])]

    header = [kind, *(title for size in results for title in (f"{size.name}, {unit}", f"CPU {unit}"))]
    rows = [
        [name, *(cell for costs in results.values() for cell in cells(costs, name))]
        for name in results[SMALL]
    ]
    return table(header, rows)


if __name__ == "__main__":
    main()
