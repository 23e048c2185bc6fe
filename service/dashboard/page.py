"""The dashboard as one HTML page, with nothing to fetch from anywhere else."""

from recsys.release.model import Manifest
from recsys.report.html import templates
from service.dashboard import charts
from service.experiment import wording
from service.experiment.report import Status


def render(status: Status, manifest: Manifest | None, nonce: str) -> str:
    page = templates("service.dashboard").get_template("dashboard.html")
    return page.render(status=status, manifest=manifest, nonce=nonce, charts=charts, words=wording)
