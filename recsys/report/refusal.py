"""The gate's refusals in words, and at the top of a release's report."""

from collections.abc import Sequence
from dataclasses import replace

from recsys.release.manifest import Refusal
from recsys.report.document import Report, Section


def listed(refusals: Sequence[Refusal]) -> str:
    """A line for each, for a terminal."""
    return "".join(f"\n  - {one.reason}. {one.remedy}." for one in refusals)


def refused_report(report: Report, refusals: Sequence[Refusal], live: str | None) -> Report:
    state = f"Release {live} stays live." if live else "No release is live."
    closing = "If the change is intended, run retrain again with --force."
    refused = _opening_with(report, "Refused, because", refusals, state, closing)
    return replace(refused, title=f"{report.title} was refused")


def forced_report(report: Report, refusals: Sequence[Refusal], before: str | None) -> Report:
    state = f"Release {before} was live before it." if before else "It is the first release."
    closing = f"To undo it, run `faircda rollback {before}`." if before else "To replace it, retrain."
    forced = _opening_with(report, "Published with --force, although", refusals, state, closing)
    return replace(forced, title=f"{report.title} was forced")


def _opening_with(report: Report, lead: str, refusals: Sequence[Refusal], state: str, closing: str) -> Report:
    first, *others = refusals
    more = [f"Also, {one.reason}. {one.remedy}." for one in others]
    opening = [
        Section("What to do" if not more else "The other reasons, and what to do", [*more, closing]),
        Section("As measured on these files", [report.verdict]),
    ]
    verdict = f"{lead} {first.reason}. {first.remedy}. {state}"
    return replace(report, verdict=verdict, tone="bad", sections=[*opening, *report.sections])
