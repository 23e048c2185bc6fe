"""The answers of the suppliers' routes: JSON, CSV, the table of all suppliers and the page of one."""

import time
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import orjson

from recsys.io.output import csv_bytes
from recsys.release.model import Release
from recsys.report.document import StyledText
from recsys.report.html import templates
from service.experiment import wording as words
from service.experiment.snapshot import read_snapshot, stale_warning
from service.store.contract import Store
from service.suppliers import wording
from service.suppliers.counts import DAY, day_of, published
from service.suppliers.report import MAX_DAYS, STATUSES, SupplierQuery, SupplierReport
from service.suppliers.standing import Promises, Standing, csv_columns

PAGE_ROWS, MAX_PAGE_ROWS = 50, 500
_SORTS = {
    "shortfall": "slots missing",
    **{
        name: name
        for name in ("supplier", "demand", "exposure", "impressions", "clicks", "enrolments", "revenue")
    },
}
_promises: dict[str, Promises] = {}
"""Of the live release alone, by its id."""


class SuppliersView:
    """The last `query.days` days, as the ledger has published them."""

    def __init__(self, store: Store, release: Release, query: SupplierQuery) -> None:
        if (promises := _promises.get(release.id)) is None:
            _promises.clear()
            promises = _promises[release.id] = Promises.of(release)
        today, snapshot = day_of(time.time()), read_snapshot(store)
        self._release, self._query, self._days = release, query, range(today - query.days + 1, today + 1)
        self._as_of = snapshot.as_of if snapshot else None
        self._counts = published(store, self._days)
        self._standing = Standing(promises, self._counts)
        self._main = self._standing.main_arm(query.arm)

    def json(self) -> bytes:
        matching = self._standing.matching(self._query)
        report = SupplierReport(
            release=self._release.id,
            since=self._days[0] * DAY,
            as_of=self._as_of,
            arms={name: arm.summary() for name, arm in self._standing.arms.items()},
            statuses={status: meaning for status, (_, meaning) in STATUSES.items()},
            total=len(matching),
            suppliers=[],
        )
        rows = self._standing.rows(matching[self._query.offset :][: self._query.limit])
        return orjson.dumps(report.model_dump() | {"suppliers": rows})

    def csv(self) -> bytes:
        chosen = self._standing.matching(self._query)[self._query.offset :][: self._query.limit]
        return csv_bytes(csv_columns(self._standing.rows(chosen)))

    def page(self) -> str:
        query, standing = self._query, self._standing
        matching, size = standing.matching(query), min(query.limit or PAGE_ROWS, MAX_PAGE_ROWS)
        rows = standing.rows(matching[query.offset :][:size])
        arms = {name: arm.summary() for name, arm in standing.arms.items()}
        table = wording.suppliers_table(
            rows,
            self._main,
            [name for name, arm in arms.items() if arm.slots or name == self._main],
            with_revenue=any(arm.counts["revenue"].any() for arm in standing.arms.values()),
            address=lambda name: "supplier?" + urlencode({"name": name, "days": query.days}),
        )
        return self._render(
            "suppliers.html",
            answer=wording.answer(self._main, arms[self._main]),
            arms=arms,
            main=self._main,
            suppliers=replace(table, header=list(map(self._sorting_link, table.header))),
            total=len(matching),
            size=size,
            statuses=[
                STATUSES[one] for one in STATUSES if any(row.arms[self._main].status == one for row in rows)
            ],
            sorts=_SORTS,
            periods=sorted({1, 7, 14, MAX_DAYS, query.days}),
            address=self._address,
        )

    def supplier_page(self, name: str, *, standalone: bool) -> str | None:
        if name not in self._standing.names:
            return None
        (row,) = self._standing.rows([self._standing.names.index(name)])
        report = wording.supplier_report(self._release, row, self._main, self._counts, self._days)
        return self._render("supplier.html", report=report, standalone=standalone)

    def _render(self, template: str, **values: Any) -> str:
        return (
            templates("service.dashboard")
            .get_template(template)
            .render(
                query=self._query,
                manifest=self._release.manifest,
                as_of=self._as_of,
                stale=stale_warning(self._as_of),
                words=words,
                wording=wording,
                **values,
            )
        )

    def _address(self, **changes: Any) -> str:
        """The query string of this page with some fields changed. Any change starts from the first row."""
        changed = self._query.model_copy(update={"offset": 0} | changes)
        return "?" + urlencode(changed.model_dump(exclude_defaults=True))

    def _sorting_link(self, heading: str) -> str:
        key = {"status": "shortfall", f"exposure in {self._main}": "exposure"}.get(heading, heading)
        if key not in _SORTS:
            return heading
        query = self._query
        if key != query.sort:
            return StyledText(heading, self._address(sort=key, reverse=False))
        arrow = "↑" if query.reverse != (key == "supplier") else "↓"
        return StyledText(f"{heading}\xa0{arrow}", self._address(reverse=not query.reverse))
