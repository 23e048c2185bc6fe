"""The release report's section on lists that are refreshed after every event."""

import math
from collections.abc import Mapping

from recsys.release.manifest import NextEventRecall
from recsys.report.document import Section, Table

KINDS = {
    "all": "all events",
    "start_of_visit": "at the start of a visit",
    "new_users": "of new users",
    "new_items": "of new items",
}


def next_event_section(arms: Mapping[str, Mapping[str, NextEventRecall]]) -> Section:
    sampled = next(iter(arms.values()))
    rows = [
        [label, *(_with_interval(kinds[kind]) for kinds in arms.values()), f"{sampled[kind].events:,}"]
        for kind, label in KINDS.items()
        if kind in sampled
    ]
    note = (
        "Here each held-out event is predicted from all that its user did before it, as on a site that "
        "refreshes its lists. A visit starts after 30 minutes without an event. New users and new items are "
        "those that training never saw. ± is a 95% interval that takes the events as independent."
    )
    return Section("The next event", [Table(["Recall@10", *arms, "events sampled"], rows), note])


def _with_interval(found: NextEventRecall) -> str:
    return f"{found.recall:.4f} ± {1.96 * math.sqrt(found.recall * (1 - found.recall) / found.events):.4f}"
