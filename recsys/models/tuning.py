"""Choosing a recipe: a start from the log's shape, then one setting at a time on validation."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from recsys.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import evaluated_users
from recsys.models.settings import BackboneConfig, FilterConfig, LightGCNConfig, TrainingSettings
from recsys.models.trials import Trials
from recsys.progress import log

MIN_VALIDATION_USERS = 100
NOISE = 0.5
"""A change must gain this many standard errors, or a small validation set would be fitted."""
COSTLY_GAIN = 0.002
"""The relative gain that justifies a change which slows every later night."""
MAX_TABLE_FLOATS = 2**28
"""A gigabyte: the most that the users' vectors, or the filter's working copies, may take."""
MAX_DEEP_EDGES = 3_000_000
"""A second layer propagates the whole graph at every step, which past this size is most of the night."""

STYLES = {
    "long histories": LightGCNConfig(),
    "short histories": LightGCNConfig(
        layers=1, unit_users=False, weight_decay=0.2, temperature=0.5, hidden=0.25, start_scale=0.05
    ),
    "rare items": LightGCNConfig(
        unit_items=True,
        weight_decay=0,
        temperature=0.07,
        hidden=0.3,
        start_scale=0.1,
        rate=0.1,
        deep_weight=10,
        popularity=0.1,
    ),
}
RANKS = (16, 32, 64, 128, 256, 512)
WIDTHS = (64, 128, 192, 256, 384, 512)
DAMPINGS = (0.1, 0.25, 0.4, 0.5)
FILTER = {
    "filter.shift": (0, 0.35, 0.7, 1),
    "filter.ridge": (0.05, 0.2, 0.5, 1.2, 3, 8, 25),
    "filter.popularity": (-0.3, -0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2),
}
RECENCY = {
    "recency.trend": (0, 0.5, 0.75, 1, 1.5, 2),
    "recency.trend_half_life": (0.01, 0.025, 0.05, 0.1, 0.25),
    "recency.forgetting": (0, 0.5, 1, 2, 4),
}


class Search:
    """Holds the best recipe so far. `scores` gives a recipe's figure for each validation user."""

    def __init__(self, scores: Callable[[BackboneConfig], Floats], start: BackboneConfig) -> None:
        self.scores, self.best = scores, start

    def set(self, changes: Mapping[str, Any]) -> None:
        self.best = changed(self.best, changes)

    def mean(self, changes: Mapping[str, Any]) -> float:
        return float(self.scores(changed(self.best, changes)).mean())

    def attempt(self, changes: Mapping[str, Any], gain: float = 0) -> bool:
        """Keep the changes if they raise the mean score by this share, and by more than its noise."""
        before = self.scores(self.best)
        rises = self.scores(changed(self.best, changes)) - before
        if better := rises.mean() > max(gain * before.mean(), NOISE * rises.std() / math.sqrt(len(rises))):
            self.set(changes)
        return bool(better)

    def best_of(self, options: Iterable[Mapping[str, Any]]) -> Mapping[str, Any]:
        return max(options, key=self.mean)

    def climb(self, grids: Mapping[str, Sequence[Any]]) -> None:
        """Move each setting along its grid, which holds its present value, for as long as that helps."""
        for path, grid in grids.items():
            place = grid.index(attrgetter(path)(self.best))
            for side in (grid[place + 1 :], grid[:place][::-1]):
                before = self.best
                for value in side:
                    if not self.attempt({path: value}):
                        break
                if self.best is not before:
                    break


def tune(train: Interactions, validation: Interactions, settings: TrainingSettings) -> BackboneConfig:
    positives = train.positives()
    start = from_shape(positives)
    if len(evaluated_users(validation)) < MIN_VALIDATION_USERS:
        log.info("Too few users are held out to search on, so the settings follow from the log's shape.")
        return start
    ranks = _ranks(positives)
    search = Search(Trials(train, validation, settings, max(ranks[-1], 2 * start.network.width)).score, start)
    cheap = FILTER | (RECENCY if train.time is not None else {})

    search.set({"network_share": 0})
    search.climb(cheap)
    search.attempt(search.best_of({"filter.rank": rank} for rank in ranks))
    search.climb({"filter.damping": [(0.25, item) for item in DAMPINGS]})
    search.climb({"filter.damping": [(user, search.best.filter.damping[1]) for user in DAMPINGS]})
    if train.time is not None:
        search.climb({"recency.half_life": (0.05, 0.15, 0.5, None)})
    search.climb(cheap)

    # At full width until the end: narrowing costs time, and treats all candidates alike.
    search.set({"network_share": 0.5, "width": ranks[-1] + 2 * start.network.width})
    _tune_network(search, _depths(positives))
    search.climb({"network_share": (0.2, 0.35, 0.5, 0.65, 0.8, 0.9), "filter.rank": ranks} | cheap)
    _narrow(search, _widths(positives))
    _report(search)
    return search.best


def from_shape(positives: Interactions) -> BackboneConfig:
    """A recipe that needs no validation."""
    users, items = np.count_nonzero(np.diff(positives.starts)), np.count_nonzero(positives.demand)
    rare_items = len(positives) < 40 * items and items > 4096
    style = (
        "rare items" if rare_items else "short histories" if len(positives) < 20 * users else "long histories"
    )
    steps = min(max(round(0.2 * math.sqrt(len(positives))), 60), 1000)
    rank = max(rank for rank in _ranks(positives) if rank <= max(items / 8, RANKS[0]))
    return BackboneConfig(
        network=_sized(STYLES[style], 128 if items > 512 else 32, steps, _depths(positives)),
        filter=FilterConfig(rank=rank, shift=0 if rare_items else 0.7),
        width=min(256, _widths(positives)[-1]),
    )


def changed(recipe: BackboneConfig, changes: Mapping[str, Any]) -> BackboneConfig:
    """A copy, where `filter.rank` names a setting of a part."""
    values = recipe.model_dump()
    for path, value in changes.items():
        part, _, name = path.rpartition(".")
        (values[part] if part else values)[name] = value
    return BackboneConfig(**values)


def _report(search: Search) -> None:
    network = search.best.network
    log.info(
        "Chose a %d-layer LightGCN of width %d, trained for %d steps, and a graph filter of rank %d.",
        *(network.layers, network.width, network.steps, search.best.filter.rank),
    )
    log.info(
        "Validation score: LightGCN alone %.4f, filter alone %.4f, together %.4f.",
        *map(search.mean, ({"network_share": 1}, {"network_share": 0}, {})),
    )


def _tune_network(search: Search, depths: Sequence[int]) -> None:
    """Pick a style and a depth at half length, then go on only while validation improves."""
    width, steps = search.best.network.width, search.best.network.steps
    styles = [{"network": _sized(style, width, steps // 2, depths)} for style in STYLES.values()]
    search.set(search.best_of(styles))
    search.climb({"network.layers": depths})
    # At full length, since a short run always wants less regularising.
    search.set({"network.steps": steps})
    name, factor = ("temperature", 1.4) if search.best.network.unit_items else ("weight_decay", 2.5)
    middle = getattr(search.best.network, name)
    search.climb({f"network.{name}": [middle * factor**power for power in (-1, 0, 1)]})
    search.attempt({"network.steps": 2 * steps}, COSTLY_GAIN)
    if not search.attempt({"network.width": 2 * width}, COSTLY_GAIN):
        search.attempt({"network.width": width // 2})


def _sized(style: LightGCNConfig, width: int, steps: int, depths: Sequence[int]) -> LightGCNConfig:
    return style.model_copy(update={"width": width, "steps": steps, "layers": min(style.layers, depths[-1])})


def _depths(positives: Interactions) -> list[int]:
    return [1, 2, 3] if len(positives) <= MAX_DEEP_EDGES else [1]


def _narrow(search: Search, widths: Sequence[int]) -> None:
    """The least width that scores almost as well as the best. On a sparse log, the best can be narrow."""
    scores = {width: search.mean({"width": width}) for width in widths}
    enough = max(scores.values()) * (1 - COSTLY_GAIN)
    search.set({"width": min(width for width in widths if scores[width] >= enough)})


def _ranks(positives: Interactions) -> list[int]:
    return _within(RANKS, min(positives.n_items // 4, MAX_TABLE_FLOATS // (4 * positives.n_items)))


def _widths(positives: Interactions) -> list[int]:
    return _within(WIDTHS, MAX_TABLE_FLOATS // positives.n_users)


def _within(grid: Sequence[int], limit: int) -> list[int]:
    return [size for size in grid if size <= max(limit, grid[0])]
