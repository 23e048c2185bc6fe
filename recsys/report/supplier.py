"""One supplier's standing in each arm of a release."""

import difflib

import numpy as np

from recsys.errors import InputError
from recsys.metrics.ranking import TOP
from recsys.release.model import HITS, WANTED, Release
from recsys.report.document import Section, Table, figure


def supplier_finding(release: Release, name: str) -> tuple[str, Section]:
    """The answer in a sentence, and the figures behind it."""
    catalogue = release.catalogue
    own = np.array([supplier == name for supplier in catalogue.supplier])
    if not (name and own.any()):
        close = difflib.get_close_matches(name, set(catalogue.supplier) - {""}, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Spell it as the items file does."
        raise InputError(f"--supplier {name!r}: release {release.id} has no such supplier. {remedy}")
    demand, wanted = release.demand[own].sum() / release.demand.sum(), int(release.extras[WANTED][own].sum())
    rows = []
    for arm_name, arm in release.arms.items():
        lists = arm.top_items[:, :TOP]
        exposure = own[lists[lists >= 0]].sum() / max((lists >= 0).sum(), 1)
        recall = release.extras[HITS + arm_name][own].sum() / wanted if wanted else None
        everyone = release.manifest.metrics.get(arm_name, {}).get("recall_per_supplier")
        rows.append([arm_name, f"{exposure:.2%}", f"{demand:.2%}", figure(recall), figure(everyone)])
    items = f"{own.sum():,} item" + "s" * int(own.sum() > 1)
    exposures = ", ".join(f"{row[1]} in {row[0]}" for row in rows)
    return f"{name} has {demand:.2%} of the demand. Its share of top-10 slots is {exposures}.", Section(
        f"Supplier {name} ({catalogue.group_name(int(own.argmax()))}, {items})",
        [
            Table(["arm", "exposure", "demand", "recall", "the mean supplier's recall"], rows),
            "Exposure is the share of all users' top-10 slots, and demand the share of all positives. "
            "The suppliers page differs: it counts live traffic, against the recent demand that floors use. "
            f"Recall is the share of this supplier's {wanted:,} held-out positives that reached a top 10.",
        ],
    )
