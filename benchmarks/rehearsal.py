"""The paper's five weeks on simulated learners, with a retrain each day, and what the shared log hides.

python -m benchmarks.rehearsal [--short] [--test-only]

The same learners make the same visits in three worlds: one runs the A/B test, and each of the others gives
one arm to everybody. The true difference is that between those two, over the users whom the test put in
each arm, so that the luck of the split cancels.
"""

import argparse
import contextlib
import io
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.serving.processes import Server, eventually
from benchmarks.tables import table, write_section
from jobs.commands.retrain import Options
from jobs.retrain import retrain
from jobs.simulation.learners import visits
from recsys.data.catalogue import MINORITY
from recsys.data.marketplace import EVENTS, Marketplace
from recsys.errors import GateError
from recsys.metrics.evaluation import suppliers_served
from recsys.release.model import BASELINE, FAIR
from recsys.release.registry import Registry
from recsys.report.document import figure
from service.experiment.control import change_plan, start_default
from service.store.opening import open_store

VISITS_A_DAY = 860
"""The paper's 6,000 a week."""


def night(options: Options) -> bool:
    """Whether the release passed the gate."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(GateError):
        retrain(options, simulated=True)
        return True
    return False


def live(options: Options, marketplace: Marketplace, days: int) -> tuple[pd.DataFrame, dict[str, Any], int]:
    """One row for each visit, the last answer of /experiment, and the number of releases refused."""
    rows, refused, registry = [], 0, Registry(options.home)
    with Server(options.home) as server:
        stream = visits(server.client, marketplace, np.random.default_rng(0))
        for day in range(days):
            refused += day > 0 and not night(options)
            eventually(lambda: server.client.get("/health/ready").json()["release"] == registry.live_id())
            rows += [
                (day, one.arm, len(one.groups), one.groups.count(MINORITY), one.expected_clicks, one.items)
                for one in islice(stream, VISITS_A_DAY)
            ]
        ended = time.time()
        eventually(lambda: (server.client.get("/experiment").json()["as_of"] or 0) > ended + 1)
        status = server.client.get("/experiment").json()
        server.stop()
    columns = ["day", "arm", "shown", "minority", "clicks", "item_id"]
    return pd.DataFrame(rows, columns=columns), status, refused


def differences(baseline: pd.DataFrame, fair: pd.DataFrame) -> pd.DataFrame:
    """For each day: the lift in expected CTR in percent, and the change in minority exposure in points."""
    before, after = (one.groupby("day")[["shown", "minority", "clicks"]].sum() for one in (baseline, fair))
    lift = (after.clicks / after.shown) / (before.clicks / before.shown) - 1
    return 100 * pd.DataFrame(
        {"ctr": lift, "exposure": after.minority / after.shown - before.minority / before.shown}
    )


def _with_error(daily: "pd.Series[float]") -> str:
    # One day's model starts from the last one's, so days are far from independent.
    weekly = daily.groupby(daily.index // 7).mean()
    return f"{daily.mean():+.1f} ± {weekly.std() / len(weekly) ** 0.5:.1f}"


def report(worlds: dict[str, pd.DataFrame], status: dict[str, Any], refused: int) -> str:
    in_fair = worlds["test"].arm == FAIR
    seen = differences(worlds["test"][~in_fair], worlds["test"][in_fair])
    true = differences(worlds[BASELINE][~in_fair], worlds[FAIR][in_fair])
    both = pd.concat([seen.ctr, true.ctr, seen.exposure, true.exposure], axis=1, ignore_index=True)
    weeks = both.groupby(both.index // 7 + 1).mean()
    periods = [*weeks.itertuples(), ("all", *both.mean())]
    header = ["week", "CTR lift in the test, %", "true", "minority exposure in the test, points", "true"]
    rows = [[week, *(f"{figure:+.1f}" for figure in figures)] for week, *figures in periods]
    ctr_hidden, exposure_hidden = (_with_error(true[name] - seen[name]) for name in ("ctr", "exposure"))
    lift = status["ctr_lift"]
    bounds = "no interval yet" if lift["low"] is None else f"{lift['low']:+.1%} to {lift['high']:+.1%}"
    users, ctr = sum(arm["users"] for arm in status["arms"].values()), status["arms"][BASELINE]["ctr"]
    return (
        f"{table(header, rows)}\n\n"
        "What the shared log hides, with its standard error over the weeks: "
        f"{ctr_hidden} points of CTR lift, and {exposure_hidden} points of exposure.\n"
        f"From the clicks that happened, `/experiment` gave a lift of {lift['estimate']:+.1%} ({bounds}) "
        f"over {users:,} users, at a baseline CTR of {ctr:.1%}, and the verdict `{status['verdict']}`.\n"
        f"The gate refused {refused} of {len(worlds) * (len(both) - 1)} nightly releases."
    )


def suppliers_report(test: pd.DataFrame, marketplace: Marketplace) -> str:
    """Demand is the log from before the first visit. Every later enrolment comes from a served list."""
    supplier = pd.Series(marketplace.supplier, marketplace.item_ids)
    demand = np.bincount(
        marketplace.supplier[marketplace.enrolments(EVENTS)[1]], minlength=supplier.nunique()
    )

    def served(lists: "pd.Series[Any]") -> str:
        slots = np.bincount(supplier[lists.explode()], minlength=len(demand))
        return figure(suppliers_served(slots.astype(float), demand.astype(float)), 2)

    weeks = test.groupby(["arm", test.day // 7 + 1]).item_id.apply(served).unstack()
    return table(["suppliers served", *(f"week {week}" for week in weeks)], weeks.itertuples())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="three days, and leave the docs alone")
    parser.add_argument(
        "--test-only", action="store_true", help="only the A/B world, for the suppliers served"
    )
    arguments, marketplace = parser.parse_args(), Marketplace.generate()
    days = 3 if arguments.short else 35
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        interactions, items = marketplace.write(folder, EVENTS)
        first = Options(home=folder / "first", interactions=interactions, items=items)
        night(first)
        worlds, statuses, refused = {}, {}, 0
        for world in ("test",) if arguments.test_only else ("test", BASELINE, FAIR):
            options = first.model_copy(update={"home": shutil.copytree(first.home, folder / world)})
            if world != "test":
                _roll_out(options, world)
            worlds[world], statuses[world], failures = live(options, marketplace, days)
            refused += failures
    sections = {"rehearsal suppliers": suppliers_report(worlds["test"], marketplace)}
    if not arguments.test_only:
        sections["rehearsal"] = report(worlds, statuses["test"], refused)
    for section, text in sections.items():
        print(text) if arguments.short else write_section(section, text)


def _roll_out(options: Options, arm: str) -> None:
    with open_store(options) as store:
        start_default(store, [BASELINE, FAIR])
        change_plan(store, lambda plan: plan.roll_out(arm, 0, time.time()))


if __name__ == "__main__":
    main()
