"""`faircda audit` on the live release."""

from collections.abc import Sequence

from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report.document import Report, Section
from recsys.report.supplier import supplier_section
from recsys.report.verdict import banner, verdict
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
    sections = [] if supplier is None else [supplier_section(release, supplier)]
    if not sections or user is not None or item is not None:
        sections += _pushes(release, settings, budgets, user, item)
    manifest = release.manifest
    return Report("Audit", f"Release {release.id}", *verdict(manifest), sections, banner(manifest))


def _pushes(
    release: Release, settings: StoreSettings, budgets: Sequence[float], user: str | None, item: str | None
) -> list[Section]:
    from recsys.report import audit

    sections = []
    if user is not None:
        forgotten = serving_state.read_serving_state(settings).forgotten
        user_index = None if forgotten and forgotten(user) else release.users.index(user)
        sections.append(audit.of_user(release, budgets, user, user_index))
    if item is not None:
        sections.append(audit.of_item(release, budgets, item))
    return sections or [audit.overall(release, budgets)]
