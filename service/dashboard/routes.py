"""GET /experiment and GET /dashboard."""

import secrets
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse, RedirectResponse

from recsys.release.model import Release
from service.experiment.report import Status
from service.experiment.snapshot import read_status
from service.store.contract import Store

Name = Annotated[str | None, Query(max_length=256, description="An earlier experiment. Default: the latest.")]
_NO_SUCH: dict[int | str, dict[str, str]] = {404: {"description": "No experiment has this name."}}


def experiment_routes(store: Store, live: Callable[[], Release | None]) -> APIRouter:
    router = APIRouter()

    @router.get("/experiment", responses=_NO_SUCH)
    def experiment(name: Name = None) -> Status:
        """The A/B test's figures, intervals and verdict."""
        if (status := read_status(store, name)) is None:
            raise HTTPException(
                404, f"No results for an experiment {name!r}. /experiment lists the past ones."
            )
        return status

    @router.get("/dashboard", response_class=HTMLResponse, responses=_NO_SUCH)
    def dashboard(name: Name = None) -> HTMLResponse:
        """The same, as a page that keeps itself up to date."""
        from service.dashboard.page import render

        release, nonce = live(), secrets.token_urlsafe(12)
        policy = (
            f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'"
        )
        return HTMLResponse(
            render(experiment(name), release.manifest if release else None, nonce),
            headers={"Content-Security-Policy": f"{policy}; img-src data:", "Cache-Control": "no-store"},
        )

    @router.get("/", include_in_schema=False)
    async def front() -> RedirectResponse:
        """The address that `serve` prints. Relative, so that it works under a proxy's prefix."""
        return RedirectResponse("dashboard")

    return router
