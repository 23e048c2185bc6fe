"""GET /experiment, GET /suppliers and the dashboard's pages."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from recsys.errors import ReleaseError
from recsys.release.model import Release
from service.experiment.report import Status
from service.experiment.snapshot import read_status
from service.store.contract import Store
from service.suppliers.report import MAX_DAYS, WEEK, SupplierQuery, SupplierReport

if TYPE_CHECKING:
    from service.dashboard.suppliers import SuppliersView

Name = Annotated[str | None, Query(max_length=256, description="An earlier experiment. Default: the latest.")]
Suppliers = Annotated[SupplierQuery, Query()]
_NO_SUCH: dict[int | str, dict[str, Any]] = {404: {"description": "No experiment has this name."}}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"


class CsvResponse(Response):
    media_type = "text/csv"


def dashboard_routes(store: Store, live: Callable[[], Release | None]) -> APIRouter:
    router = APIRouter()

    def view(query: SupplierQuery) -> "SuppliersView":
        from service.dashboard.suppliers import SuppliersView  # It loads Arrow, which lists do not need.

        if (release := live()) is None:
            raise ReleaseError("No release is live, so there are no suppliers. Run `faircda retrain`.")
        return SuppliersView(store, release, query)

    @router.get("/experiment", responses=_NO_SUCH)
    def experiment(name: Name = None) -> Status:
        """The A/B test's figures, intervals and verdict."""
        if (status := read_status(store, name)) is None:
            raise HTTPException(
                404, f"No results for an experiment {name!r}. /experiment lists the past ones."
            )
        return status

    @router.get("/suppliers", response_model=SupplierReport)
    def suppliers(query: Suppliers) -> Response:
        """Each supplier's demand, and its floor, exposure, clicks and enrolments in each arm."""
        return Response(view(query).json(), media_type="application/json")

    @router.get("/suppliers.csv", response_class=CsvResponse)
    def suppliers_csv(query: Suppliers) -> Response:
        """The same for a spreadsheet, with a line for each supplier and arm."""
        return CsvResponse(view(query).csv(), headers=_saved_as("suppliers.csv"))

    @router.get("/dashboard", response_class=HTMLResponse, responses=_NO_SUCH)
    def dashboard(request: Request, name: Name = None) -> HTMLResponse:
        """The experiment and the live exposure, as a page that keeps itself up to date."""
        from service.dashboard.page import render

        nonce = secrets.token_urlsafe(12)
        page = render(store, experiment(name), live(), str(request.base_url), nonce, named=name is not None)
        return _page(page, f"; script-src 'nonce-{nonce}'; connect-src 'self'")

    @router.get("/dashboard/suppliers", response_class=HTMLResponse)
    def suppliers_page(query: Suppliers) -> HTMLResponse:
        """The suppliers as a page, to search and sort."""
        return _page(view(query).page())

    @router.get(
        "/dashboard/supplier",
        response_class=HTMLResponse,
        responses={404: {"description": "No supplier has this name."}},
    )
    def supplier_page(
        name: Annotated[str, Query(max_length=4096, description="As in the items file.")],
        days: Annotated[int, Query(ge=1, le=MAX_DAYS, description="Today included.")] = WEEK,
        download: Annotated[bool, Query(description="As one file, to send to the supplier.")] = False,
    ) -> HTMLResponse:
        """One supplier's page. It names no other supplier."""
        if (page := view(SupplierQuery(days=days)).supplier_page(name, standalone=download)) is None:
            raise HTTPException(404, f"No supplier {name!r}. /suppliers lists them.")
        return _page(page, headers=_saved_as("supplier.html") if download else {})

    @router.get("/", include_in_schema=False)
    async def front() -> RedirectResponse:
        """The address that `serve` prints. Relative, so that it works under a proxy's prefix."""
        return RedirectResponse("dashboard")

    return router


def _page(text: str, allowed: str = "", headers: dict[str, str] | None = None) -> HTMLResponse:
    fixed = {"Content-Security-Policy": _POLICY + allowed, "Cache-Control": "no-store"}
    return HTMLResponse(text, headers=fixed | (headers or {}))


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
