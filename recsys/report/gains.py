"""Which suppliers gain and lose slots in a fair arm, in the lists that ship."""

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.metrics.evaluation import MIN_DUE_SLOTS, gini, ratio
from recsys.release.model import BASELINE, Release
from recsys.report.document import Plot, Section, Series, Table

_LISTED = 8
_LORENZ_POINTS = 60
_UNCHANGED = 0.02
"""A supplier whose slots change by less than this share is neither better nor worse off."""


def gains_section(release: Release, arm: str) -> Section:
    demand, before, after = (
        release.supplier_demand,
        *(release.arms[one].supplier_slots for one in (BASELINE, arm)),
    )
    if demand is None or before is None or after is None:
        raise ValueError(f"release {release.id} was not made by this version's pipeline")
    catalogue = release.catalogue
    better, worse = after > before * (1 + _UNCHANGED), after < before * (1 - _UNCHANGED)
    unseen, too_small = after == 0, demand * after.sum() < MIN_DUE_SLOTS
    group = np.zeros(len(demand) + 1, int)
    group[catalogue.supplier_index] = catalogue.group
    members = {name: group[:-1] == index for index, name in enumerate(catalogue.group_names)}
    counts = [
        [name, *(f"{(among & kind).sum():,}" for kind in (among, better, worse, before == 0, unseen))]
        for name, among in (members | {"all": np.ones(len(demand), bool)}).items()
    ]
    header = ["group", "suppliers", "better off", "worse off", "unseen in the baseline", "still unseen"]
    old, new = (np.nan_to_num(ratio(slots, float(slots.sum()))) for slots in (before, after))

    def movers(title: str, order: Ints) -> Table:
        rows = [
            [catalogue.supplier_names[at], *(f"{shares[at]:.2%}" for shares in (demand, old, new))]
            for at in order[:_LISTED]
        ]
        return Table(["supplier", "share of demand", "of baseline slots", f"of {arm} slots"], rows, title)

    order = np.argsort(old - new, kind="stable")
    curves = [_lorenz(name, shares) for name, shares in ((BASELINE, old), (arm, new), ("demand", demand))]
    curves.append(Series("all equal", [0, 100], [0, 100]))
    return Section(
        f"Who gains in {arm}",
        [
            f"{better.sum():,} suppliers get more top-10 slots than in the baseline, and {worse.sum():,} "
            f"get fewer. {unseen.sum():,} are in nobody's top 10; {(unseen & too_small).sum():,} of those "
            f"have too little demand to be due {MIN_DUE_SLOTS} slots.",
            Table(header, counts),
            Plot("Lorenz curve of exposure", "% of suppliers, from the least shown", "% of slots", curves),
            "The nearer a curve is to the diagonal, the more evenly suppliers share the slots. The Gini "
            f"index, 0 if all are equal, is {gini(old):.3f} in the baseline, {gini(new):.3f} in {arm} and "
            f"{gini(demand):.3f} for demand. Slots here are those of all users, each weighted by how likely "
            "they are to come. Demand is recent demand that no served list led to.",
            movers("The largest gains", order[better[order]]),
            movers("The largest losses", order[worse[order]][::-1]),
        ],
    )


def _lorenz(name: str, shares: Floats) -> Series:
    # Denser toward the end, where the curve is steep.
    along = 1 - np.linspace(1, 0, _LORENZ_POINTS) ** 2
    total = np.interp(along * len(shares), np.arange(len(shares) + 1), np.append(0, np.sort(shares).cumsum()))
    return Series(name, (100 * along).tolist(), (100 * total).tolist())
