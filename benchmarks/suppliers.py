"""The suppliers' pages at 10,000 suppliers and 100 million impressions: `python -m benchmarks.suppliers`.

The impressions are drawn as daily counts and put in the ledger's table, since serving them would take hours.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.tables import table, write_section
from jobs.suppliers import show_all
from recsys.data.catalogue import MAJORITY, MINORITY, Catalogue
from recsys.data.ids import IdMap
from recsys.release.budget import Budget
from recsys.release.fold_in import FoldIn
from recsys.release.manifest import BASELINE, FAIR, Manifest, new_release_id
from recsys.release.model import CANDIDATES, Arm, History, Release
from recsys.release.registry import Registry
from service.dashboard.suppliers import SuppliersView
from service.ledger.database import LedgerDb
from service.ledger.ledger import Ledger
from service.ledger.settings import LedgerSettings
from service.serving_state import top_impressions
from service.store.opening import open_store
from service.suppliers.counts import DAY, counts_table, day_of, encode, joined
from service.suppliers.report import MAX_DAYS, WEEK, SupplierQuery

SUPPLIERS, IMPRESSIONS = 10_000, 100_000_000


def _release() -> Release:
    """One item for each supplier, and one user, whose list plays no part."""
    names, created = [f"Supplier {number}" for number in range(SUPPLIERS)], time.time()
    blank, zeros, group = [""] * SUPPLIERS, np.zeros((SUPPLIERS, 1), "f4"), np.arange(SUPPLIERS) >= 500
    on_sale, groups = np.ones(SUPPLIERS, bool), [MAJORITY, MINORITY]
    lists = np.arange(CANDIDATES, dtype="i4")[None]
    return Release(
        manifest=Manifest(id=new_release_id(created), created=created, budgets={FAIR: Budget()}),
        users=IdMap.of(["user"]),
        catalogue=Catalogue(IdMap.of(names), names, blank, blank, on_sale, group.astype("i1"), groups),
        demand=10 * SUPPLIERS // np.arange(1, SUPPLIERS + 1),
        user_vectors=zeros[:1],
        fold_in=FoldIn(zeros),
        history=History(np.arange(2), np.zeros(1, "i4"), np.ones(1, "f4"), np.ones(1, bool)),
        arms=dict.fromkeys((BASELINE, FAIR), Arm(zeros, zeros[:, 0], zeros[:, 0], lists, lists.astype("f4"))),
    )


def _plant(home: Path, release: Release) -> None:
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, SUPPLIERS + 1)
    catalogue, today = release.catalogue, day_of(time.time())

    def arm_day(arm: str, day: int) -> pa.Table:
        shown = rng.multinomial(IMPRESSIONS // (MAX_DAYS * len(release.arms)), chances / chances.sum())
        return counts_table(
            SUPPLIERS,
            day=np.full(SUPPLIERS, day),
            arm=[arm] * SUPPLIERS,
            supplier=catalogue.supplier,
            group=[catalogue.group_name(item) for item in range(SUPPLIERS)],
            impressions=shown,
            top_impressions=shown,
            clicks=rng.binomial(shown, 0.03),
        )

    with closing(LedgerDb(home)) as db, db.transaction():
        for day in range(today - MAX_DAYS + 1, today + 1):
            counts = joined(arm_day(arm, day) for arm in release.arms)
            db.execute("INSERT INTO supplier_days VALUES (?, ?)", (day, encode(counts)))


def _cpu_ms(call: Callable[[], object]) -> str:
    """The least of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return f"{1000 * min(times):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry", action="store_true", help="print the table, and leave the docs as they are")
    dry = parser.parse_args().dry
    with tempfile.TemporaryDirectory() as folder:
        settings, release = LedgerSettings(home=Path(folder)), _release()
        Registry(settings.home).publish(release)
        with open_store(settings) as store:
            Ledger(settings, store).close()
            _plant(settings.home, release)
            with closing(Ledger(settings, store)) as ledger:
                ledger.refresh()

            def view(days: int = WEEK) -> SuppliersView:
                return SuppliersView(store, release, SupplierQuery(days=days))

            def command() -> None:
                with redirect_stdout(io.StringIO()):
                    show_all(settings.home, None, settings.home / "suppliers.csv")

            calls: dict[str, Callable[[], object]] = {
                "the suppliers page, 7 days": lambda: view().page(),
                "the suppliers page, 28 days": lambda: view(MAX_DAYS).page(),
                "one supplier's page": lambda: view().supplier_page("Supplier 7", standalone=False),
                "`GET /suppliers`, all of them": lambda: view().json(),
                "`GET /suppliers.csv`": lambda: view().csv(),
                "`faircda supplier --out`, without start-up": command,
                "`retrain` reading a week's impressions": lambda: top_impressions(
                    settings, FAIR, time.time() - WEEK * DAY
                ),
            }
            text = table(["", "CPU ms"], [[name, _cpu_ms(call)] for name, call in calls.items()])
    if dry:
        print(text)
    else:
        write_section("suppliers", text)


if __name__ == "__main__":
    main()
