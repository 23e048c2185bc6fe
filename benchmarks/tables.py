"""Putting a benchmark's figures in docs/benchmarks.md, between that benchmark's markers."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def data_folder() -> Path:
    if not (folder := os.environ.get("FAIRCDA_DATA")):
        raise SystemExit(
            "Set FAIRCDA_DATA to the folder of benchmark data; docs/benchmarks.md has its layout."
        )
    return Path(folder)


def scorer_path(given: Path | None) -> Path:
    """The script that judges lists independently of the product."""
    scorer = given or data_folder().resolve().parent / "bench" / "score.py"
    if not scorer.is_file():
        raise SystemExit(f"{scorer}: no scorer there. Name it with --scorer.")
    return scorer


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def write_section(name: str, text: str, page: Path = PAGE) -> None:
    """Print the text, and put it between `<!-- name -->` and `<!-- /name -->`."""
    print(text)
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    updated, found = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text(encoding="utf-8"))
    if not found:
        raise SystemExit(f"{page}: no {start} … {end} markers. Add them where the table belongs.")
    page.write_text(updated, encoding="utf-8")
