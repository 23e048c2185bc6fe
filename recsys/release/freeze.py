"""What an experiment keeps constant: its arms' budgets, the backbone's settings and the supplier groups."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from recsys.data.groups import FrozenGroups, as_frozen
from recsys.release.budget import Budget
from recsys.release.findings import Stored
from recsys.release.manifest import Grouping, ModelSettings
from recsys.release.model import Release


class Freeze(Stored):
    """A stored document, copied from the live release once, when an experiment starts."""

    experiment: str
    automatic: bool
    """The service started the experiment unasked, so a new setting ends it."""
    release: str
    settings: ModelSettings
    budgets: dict[str, Budget]
    grouping: Grouping
    group_names: list[str]
    supplier_groups: dict[str, int]
    item_groups: dict[str, tuple[str, int]]
    """The supplier and group of each item that is not in its supplier's usual group."""

    @classmethod
    def of(cls, releases: Sequence[Release], arms: Collection[str], *, name: str, automatic: bool) -> Self:
        """From the first of `releases`. The others, newest first, supply any supplier that it lacks."""
        manifest, groups = releases[0].manifest, FrozenGroups.of([one.catalogue for one in releases])
        return cls(
            experiment=name,
            automatic=automatic,
            release=manifest.id,
            settings=manifest.settings,
            budgets={arm: budget for arm, budget in manifest.budgets.items() if arm in arms},
            grouping=manifest.data.grouping,
            group_names=groups.names,
            supplier_groups=groups.suppliers,
            item_groups=groups.items,
        )

    @property
    def groups(self) -> FrozenGroups:
        return FrozenGroups(self.group_names, self.supplier_groups, self.item_groups, self.automatic)

    def differences(self, release: Release) -> list[str]:
        """How a release departs from the frozen budgets and groups, in words. An arm may be missing."""
        budgets, catalogue = release.manifest.budgets, release.catalogue
        found = [
            f"{arm}'s {name} is {getattr(budgets[arm], name)}, not {value}"
            for arm, frozen in self.budgets.items()
            if arm in budgets
            for name, value in frozen
            if getattr(budgets[arm], name) != value
        ]
        if not budgets:
            return found
        group, names = as_frozen(catalogue.ids.tolist(), catalogue.supplier, self.groups)
        known = np.array([name in self.supplier_groups for name in catalogue.supplier])
        if names != catalogue.group_names:
            found.append(f"its groups are {', '.join(catalogue.group_names)}, not {', '.join(names)}")
        elif moved := int((known & (group != catalogue.group)).sum()):
            found.append(f"{moved:,} items are in another group")
        return found
