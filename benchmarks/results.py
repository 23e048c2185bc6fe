"""Benchmarks that run in parts, and keep each part's figures for the next run."""

import json
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.tables import write_section

Results = dict[str, dict[str, Any]]
"""The figures of each split and part."""


def add_result_options(parser: ArgumentParser, name: str) -> None:
    kept = Path(tempfile.gettempdir()) / f"faircda-{name}.json"
    parser.add_argument("--results", type=Path, default=kept, help=f"adds to earlier runs' (default: {kept})")
    parser.add_argument("--print", action="store_true", help="leave docs/benchmarks.md alone")


def run_parts(
    name: str, options: Namespace, run: Callable[[str, str], Any], tables: Callable[[Results], Iterable[str]]
) -> None:
    """Call `run(split, part)` for the chosen splits and parts, then give the tables of all results so far."""
    results: Results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for split in options.splits:
        for part in options.parts:
            results.setdefault(split, {})[part] = figures = run(split, part)
            print(split, part, json.dumps(figures), flush=True)
            options.results.write_text(json.dumps(results, indent=1))
    text = "\n\n".join(tables(results))
    if options.print:
        print(text)
    else:
        write_section(name, text)
