"""`faircda audit` on the live release."""

from jobs.commands.audit import Options
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report.document import Report, Section
from recsys.report.supplier import supplier_section
from recsys.report.verdict import banner, verdict
from service import serving_state


def audit_release(options: Options) -> Report:
    release = Registry(options.home).live(extras=True)
    sections = [] if options.supplier is None else [supplier_section(release, options.supplier)]
    if not sections or options.user is not None or options.item is not None:
        sections += _pushes(release, options)
    manifest = release.manifest
    return Report("Audit", f"Release {release.id}", *verdict(manifest), sections, banner(manifest))


def _pushes(release: Release, options: Options) -> list[Section]:
    from recsys.report import audit

    sections = []
    if (user := options.user) is not None:
        forgotten = serving_state.read_serving_state(options).forgotten
        user_index = None if forgotten and forgotten(user) else release.users.index(user)
        sections.append(audit.of_user(release, options.budget, user, user_index))
    if options.item is not None:
        sections.append(audit.of_item(release, options.budget, options.item))
    return sections or [audit.overall(release, options.budget)]
