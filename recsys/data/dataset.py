"""Everything that one training run reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from recsys.arrays import Bools
from recsys.data.catalogue import Catalogue
from recsys.data.events import MixedPairs
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions


@dataclass(frozen=True)
class Dataset:
    """Ids are in sorted order, so the order of a file's rows does not change a model."""

    users: IdMap
    catalogue: Catalogue
    edges: Interactions
    counts: dict[str, int]
    """What was read, merged and dropped, keyed by a phrase for people: {"repeats merged": 12}."""
    prompted: Bools | None = None
    """For each edge, whether a served list led to it. None before the service has logged anything."""
    log_pairs: int = 0
    """Distinct pairs of a user and an item in the log's files, without the service's feedback."""
    service_events: int = 0
    group_by: str | None = None
    tiers: Sequence[float] = (0.05,)
    """With `group_by`, the settings by which suppliers were grouped."""
    mixed: MixedPairs | None = None
