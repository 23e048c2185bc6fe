"""The release report's section on lists that are refreshed after every event."""

import math
from collections.abc import Sequence

from recsys.release.manifest import NextEventRecall
from recsys.report.document import Section, Table

KINDS = {
    "all": "all events",
    "start_of_visit": "at the start of a visit",
    "new_users": "of new users",
    "new_items": "of new items",
}


def next_event_section(recalls: Sequence[NextEventRecall]) -> Section:
    arms = dict.fromkeys(one.arm for one in recalls)
    rows = [
        [label, *map(_with_interval, row), f"{row[0].events:,}"]
        for kind, label in KINDS.items()
        if (row := [one for one in recalls if one.kind == kind])
    ]
    note = (
        "Here each held-out event is predicted from all that its user did before it, as on a site that "
        "refreshes its lists. A visit starts after 30 minutes without an event. New users and new items are "
        "those that training never saw. ± is a 95% interval that takes the events as independent."
    )
    return Section("The next event", [Table(["Recall@10", *arms, "events sampled"], rows), note])


def _with_interval(found: NextEventRecall) -> str:
    return f"{found.recall:.4f} ± {1.96 * math.sqrt(found.recall * (1 - found.recall) / found.events):.4f}"
