"""The search for the backbone's settings: a start from the log's shape, then one setting at a time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from recsys.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.data.sequences import Sequences
from recsys.data.split import split_by_time
from recsys.metrics.next_event import NextEvents
from recsys.metrics.ranking import evaluated_users
from recsys.models.encoder import examples_of, order_matters
from recsys.models.settings import (
    BackboneConfig,
    EncoderConfig,
    FilterConfig,
    LightGCNConfig,
    TrainingSettings,
)
from recsys.models.validation import NextEventScores, ValidationScores, best_sellers, only_items
from recsys.progress import log

MIN_VALIDATION_USERS = 100
MAX_SEARCHED_ITEMS = 200_000
"""Each of the search's hundred trials ranks every item for thousands of users."""
NOISE = 0.5
"""A change must gain this many standard errors, or a small validation set would be fitted."""
COSTLY_GAIN = 0.002
"""The relative gain that justifies a change which slows every later night."""
FAR_BEHIND = 0.8
"""Below this share of the filter's score, a better LightGCN would not repay the time that it takes."""
MAX_TABLE_FLOATS = 2**28
"""A gigabyte: the most that a release's vectors, or the filter's working copies, may take."""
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
ENCODER_STYLES = {
    "dense": {"encoder.tied": False, "encoder.dropout": 0.0, "encoder.chronology": 0.2},
    "sparse": {"encoder.tied": True, "encoder.dropout": 0.3, "encoder.chronology": 1.0},
}
SHARES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
MIN_NEXT_EVENTS = 200
"""With fewer held-out events that follow another, there is no encoder."""
MIN_CASE_EVENTS = 30
"""With fewer of them within visits, or at their starts, that case takes the other's share."""
ENCODER_NOISE = 1.5
"""The encoder must gain this many standard errors, so that it stays out where order does not help."""


class Search:
    """Coordinate ascent on the settings. `scores` gives a config's score for each validation user."""

    def __init__(self, scores: Callable[[BackboneConfig], Floats], start: BackboneConfig) -> None:
        self.scores, self.best = scores, start

    def set(self, changes: Mapping[str, Any]) -> None:
        self.best = self.best.updated(changes)

    def mean(self, changes: Mapping[str, Any]) -> float:
        return float(self.scores(self.best.updated(changes)).mean())

    def note(self, step: str) -> None:
        log.info("%s. The validation score so far is %.4f.", step, self.mean({}))

    def attempt(self, changes: Mapping[str, Any], gain: float = 0, noise: float = NOISE) -> bool:
        """Keep the changes if they raise the mean score by this share, and by `noise` standard errors."""
        before = self.scores(self.best)
        rises = self.scores(self.best.updated(changes)) - before
        if better := rises.mean() > max(gain * before.mean(), noise * rises.std() / math.sqrt(len(rises))):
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


def tune(
    train: Interactions,
    validation: Interactions,
    settings: TrainingSettings,
    requests: NextEvents | None = None,
) -> BackboneConfig:
    """Without `requests`, as for a log without times, there is no encoder."""
    positives, by_time = train.positives(), split_by_time(train, validation)
    config, ranks = from_shape(positives), _ranks(positives)
    if by_time and (kept := best_sellers(train, validation)) is not None:
        log.info("Searching on the %s items in most demand.", f"{kept.sum():,}")
        train, validation = only_items(train, kept), only_items(validation, kept)
        if requests:
            history, wanted = only_items(requests.history, kept), only_items(requests.wanted, kept)
            requests = replace(requests, history=history, wanted=wanted)
    scores = ValidationScores(train, validation, settings, max(ranks[-1], 2 * config.lightgcn.width))
    if len(evaluated_users(validation)) < MIN_VALIDATION_USERS:
        log.info("Too few users are held out to search on, so the settings follow from the log's shape.")
    elif train.n_items > MAX_SEARCHED_ITEMS and not settings.tune:
        log.info(
            "A search on %s items would take hours, so the settings follow from the log's shape. "
            "Pass --tune to search anyway.",
            f"{train.n_items:,}",
        )
    else:
        config = _tune_linear(Search(scores.score, config), positives, by_time)
    if not requests or requests.history.has_positives[requests.wanted.user].sum() < MIN_NEXT_EVENTS:
        return config
    if not order_matters(positives, settings.seed):
        log.info("The order of users' events looks random, so there is no next-item encoder.")
        return config
    return tune_encoder(config, NextEventScores(train, requests, scores.linear(config), settings), positives)


def tune_encoder(config: BackboneConfig, scores: NextEventScores, train: Interactions) -> BackboneConfig:
    """Choose the encoder's shares, then its style, then its shares again. It stays only if it helps."""
    examples = len(examples_of(Sequences.of(train)))
    log.info("Trying a next-item encoder.")
    dense = examples > 50 * np.count_nonzero(train.demand)
    start = config.updated({"encoder": _sized_encoder(examples, train.n_items)})
    search = Search(scores.score, start.updated(ENCODER_STYLES["dense" if dense else "sparse"]))
    _tune_shares(search, scores)
    if scores.score(search.best).mean() > scores.score(config).mean():
        search.attempt(ENCODER_STYLES["sparse" if dense else "dense"])
        if search.best.encoder.dropout:
            search.attempt({"encoder.dropout": 0.5})
        _tune_shares(search, scores)
    found, search.best = search.best.encoder, config
    if search.attempt({"encoder": found}, COSTLY_GAIN, ENCODER_NOISE):
        log.info(
            "The encoder's share of a score is %g at the start of a visit, and %g within one.", *found.shares
        )
    else:
        log.info("The order of events does not help on this log, so there is no encoder.")
    return search.best


def _sized_encoder(examples: int, n_items: int) -> EncoderConfig:
    """About two passes: more on a small log and fewer on a huge one, so that the cost follows LightGCN's."""
    root = math.sqrt(examples)
    draws = min(max(2 * examples, 1000 * root), 3000 * root, 20 * examples)
    # Every step updates every item's vector, so a large catalogue takes larger batches.
    batch = int(np.clip(max(2 * root, n_items / 32), 128, 8192))
    return EncoderConfig(steps=math.ceil(draws / batch), batch=batch, share_at_start=0.2, share_in_visit=0.5)


def _tune_shares(search: Search, scores: NextEventScores) -> None:
    paths = "encoder.share_at_start", "encoder.share_in_visit"
    common = scores.events[True] > scores.events[False]
    for in_visit in (common, not common):
        if scores.events[in_visit] < MIN_CASE_EVENTS:
            search.set({paths[in_visit]: search.best.encoder.shares[common]})
        else:
            one_case = Search(partial(scores.score, in_visit=in_visit), search.best)
            one_case.climb({paths[in_visit]: SHARES})
            search.best = one_case.best


def _tune_linear(search: Search, positives: Interactions, by_time: bool) -> BackboneConfig:
    """Recency is tried only if validation is the newest events: others could not show its use."""
    ranks, width = _ranks(positives), search.best.lightgcn.width
    cheap = FILTER | (RECENCY if by_time else {})

    log.info("Searching for the graph filter's settings.")
    search.set({"lightgcn_share": 0})
    search.climb(cheap)
    search.attempt(search.best_of({"filter.rank": rank} for rank in ranks))
    search.note("Searching for the graph's damping")
    search.climb({"filter.damping": [(0.25, item) for item in DAMPINGS]})
    search.climb({"filter.damping": [(user, search.best.filter.damping[1]) for user in DAMPINGS]})
    if by_time:
        search.climb({"recency.half_life": (0.05, 0.15, 0.5, None)})
    search.climb(cheap)

    # At full width until the end: reducing it costs time, and treats all candidates alike.
    search.set({"lightgcn_share": 0.5, "width": ranks[-1] + 2 * width})
    _tune_lightgcn(search, _depths(positives), by_time)
    search.note("Searching for the weight and the width at which the models join")
    # On the newest events, LightGCN can trail the filter by much more than on a random tenth.
    shares = ((0.05, 0.1) if by_time else ()) + (0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
    search.climb({"lightgcn_share": shares, "filter.rank": ranks} | cheap)
    _choose_width(search, _widths(positives))
    _report(search)
    return search.best


def from_shape(positives: Interactions) -> BackboneConfig:
    """Settings that need no validation."""
    users, items = np.count_nonzero(np.diff(positives.starts)), np.count_nonzero(positives.demand)
    rare_items = len(positives) < 40 * items and items > 4096
    style = (
        "rare items" if rare_items else "short histories" if len(positives) < 20 * users else "long histories"
    )
    steps = min(max(round(0.2 * math.sqrt(len(positives))), 60), 1000)
    rank = max(rank for rank in _ranks(positives) if rank <= max(items / 8, RANKS[0]))
    return BackboneConfig(
        lightgcn=_sized(STYLES[style], 128 if items > 512 else 32, steps, _depths(positives)),
        filter=FilterConfig(rank=rank, shift=0 if rare_items else 0.7),
        width=min(256, _widths(positives)[-1]),
    )


def _report(search: Search) -> None:
    lightgcn = search.best.lightgcn
    log.info(
        "Chose a %d-layer LightGCN of width %d, trained for %d steps, and a graph filter of rank %d.",
        *(lightgcn.layers, lightgcn.width, lightgcn.steps, search.best.filter.rank),
    )
    log.info(
        "Validation score: LightGCN alone %.4f, filter alone %.4f, together %.4f.",
        *map(search.mean, ({"lightgcn_share": 1}, {"lightgcn_share": 0}, {})),
    )


def _tune_lightgcn(search: Search, depths: Sequence[int], by_time: bool) -> None:
    """Pick a style and a depth at half length, then go on only while validation improves."""
    width, steps = search.best.lightgcn.width, search.best.lightgcn.steps
    styles = [{"lightgcn": _sized(style, width, steps // 2, depths)} for style in STYLES.values()]
    log.info("Trying three styles of LightGCN, at %d steps each.", steps // 2)
    search.set(search.best_of(styles))
    if by_time and search.mean({"lightgcn_share": 1}) < FAR_BEHIND * search.mean({"lightgcn_share": 0}):
        log.info("LightGCN is far behind the graph filter on this log, so it keeps its short training.")
        search.set({"lightgcn_share": 0.2})
        return
    search.note("Searching for LightGCN's depth and regularisation")
    search.climb({"lightgcn.layers": depths})
    # At full length, since a short run always wants less regularising.
    search.set({"lightgcn.steps": steps})
    name, factor = ("temperature", 1.4) if search.best.lightgcn.unit_items else ("weight_decay", 2.5)
    middle = getattr(search.best.lightgcn, name)
    search.climb({f"lightgcn.{name}": [middle * factor**power for power in (-1, 0, 1)]})
    search.note("Searching for LightGCN's steps and width")
    search.attempt({"lightgcn.steps": 2 * steps}, COSTLY_GAIN)
    if not search.attempt({"lightgcn.width": 2 * width}, COSTLY_GAIN):
        search.attempt({"lightgcn.width": width // 2})


def _sized(style: LightGCNConfig, width: int, steps: int, depths: Sequence[int]) -> LightGCNConfig:
    return style.model_copy(update={"width": width, "steps": steps, "layers": min(style.layers, depths[-1])})


def _depths(positives: Interactions) -> list[int]:
    return [1, 2, 3] if len(positives) <= MAX_DEEP_EDGES else [1]


def _choose_width(search: Search, widths: Sequence[int]) -> None:
    """The least width that scores almost as well as the best. On a sparse log, the best can be narrow."""
    scores = {width: search.mean({"width": width}) for width in widths}
    enough = max(scores.values()) * (1 - COSTLY_GAIN)
    search.set({"width": min(width for width in widths if scores[width] >= enough)})


def _ranks(positives: Interactions) -> list[int]:
    return _within(RANKS, min(positives.n_items // 4, MAX_TABLE_FLOATS // (4 * positives.n_items)))


def _widths(positives: Interactions) -> list[int]:
    """An item has a vector as an input, and one in each of two arms."""
    return _within(WIDTHS, MAX_TABLE_FLOATS // (positives.n_users + 3 * positives.n_items))


def _within(grid: Sequence[int], limit: int) -> list[int]:
    return [size for size in grid if size <= max(limit, grid[0])]
