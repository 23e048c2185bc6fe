"""The kept releases of a home, as a table."""

from recsys.errors import ReleaseError
from recsys.release.folder import read_manifest
from recsys.release.model import Manifest
from recsys.release.registry import Registry
from recsys.report.document import Table, figure

_FIGURES = {"recall": "Recall@10", "delta_eo": "Δ_EO", "parity": "parity"}


def releases_table(registry: Registry) -> Table:
    pointer = registry.require_pointer()
    rows, title = [], "baseline → fair_cda"
    for one in reversed(registry.ids()):
        state = ("live, held" if pointer.held else "live") if one == pointer.release else ""
        try:
            manifest = read_manifest(registry.folder(one))
            if len(manifest.budgets) > 1:
                title = "baseline → fair_cda → each variant"
            states = [state, "forced" if manifest.overruled else ""]
            rows.append([one, ", ".join(filter(None, states)), *_cells(manifest)])
        except ReleaseError:
            rows.append([one, f"{state} unreadable".strip()])
    return Table(["release", "state", "positives", *_FIGURES.values(), "budget"], rows, title)


def _cells(manifest: Manifest) -> list[str]:
    figures = (" → ".join(figure(arm[key]) for arm in manifest.metrics.values()) for key in _FIGURES)
    budget = ", ".join(found.status for found in manifest.fairness.values())
    return [f"{manifest.data.positives:,}{' simulated' if manifest.simulated else ''}", *figures, budget]
