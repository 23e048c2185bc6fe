"""`faircda audit` on the live release."""

from collections.abc import Sequence

from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report.document import Report, Section
from recsys.report.supplier import supplier_finding
from recsys.report.verdict import banner
from service import serving_state
from service.settings import StoreSettings


def audit_release(
    settings: StoreSettings,
    budgets: Sequence[float],
    *,
    user: str | None,
    item: str | None,
    supplier: str | None,
) -> Report:
    release = Registry(settings.home).live(extras=True)
    findings = [] if supplier is None else [supplier_finding(release, supplier)]
    if not findings or user is not None or item is not None:
        findings += _pushes(release, settings, budgets, user, item)
    answers, sections = zip(*findings, strict=True)
    return Report(
        "Audit", f"Release {release.id}", " ".join(answers), "plain", sections, banner(release.manifest)
    )


def _pushes(
    release: Release, settings: StoreSettings, budgets: Sequence[float], user: str | None, item: str | None
) -> list[tuple[str, Section]]:
    from recsys.report import audit

    findings = []
    if user is not None:
        forgotten = serving_state.read_serving_state(settings).forgotten
        user_index = None if forgotten and forgotten(user) else release.users.index(user)
        findings.append(audit.of_user(release, budgets, user, user_index))
    if item is not None:
        findings.append(audit.of_item(release, budgets, item))
    return findings or [audit.overall(release, budgets)]
