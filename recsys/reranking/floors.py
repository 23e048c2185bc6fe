"""Supplier floors: each supplier gets at least a stated part of its share of demand, in top-10 slots.

A supplier under its floor gets a multiplier k ≥ 1 on its items' scores, about a low score, the pivot:

    score ← pivot + k·(score − pivot)

Its items then enter the lists of the users who liked them most. An added bonus would fill the same slots,
and would also lift the items for everyone who dislikes them, which ruins AUC and Δ_EO. No held-out event
is read.
"""

import numpy as np

from recsys.arrays import Floats, Ints, sums_by
from recsys.data.catalogue import Catalogue
from recsys.metrics.evaluation import MIN_DUE_SLOTS
from recsys.metrics.ranking import TOP
from recsys.reranking.candidates import Candidates, order_statistics
from recsys.reranking.market import Market, Sample
from recsys.retrieval.scorer import Scorer

MARGIN = 1.12
"""A floor is a promise, and tomorrow's visitors are not exactly those expected. So it is aimed above."""
SAMPLING_MARGIN = 2.0
"""Standard errors added to a supplier's slots when a sample stands for all users."""
PIVOT_QUANTILE = 0.65
"""Of the scores of random pairs. Most positives are above it and most negatives below, so a stretch about it
changes Δ_EO least. A higher pivot leaves some suppliers with no score to multiply."""
MIN_REACH = 0.2
"""A supplier whose best scores are less than this share of the way from the pivot to a list's last place gets
a lower pivot of its own. Otherwise no multiplier would bring it into a list."""
MAX_MULTIPLIER = 12.0
"""A guard: with `MIN_REACH`, 5 is enough unless nearly every user already has the supplier's items."""
REPAYMENT = 3.0
"""What the last week's traffic left unpaid is added this many times, which repays it in two or three days."""
MAX_RAISE = 1.7
"""However much is unpaid or goes to popular lists, the personal lists' floor grows at most by this factor."""


def floor_shares(market: Market, share: float, shown: Floats | None) -> Floats:
    """[suppliers]: the share of the personal lists' slots that gives each `share` of its demand in all lists.

    `shown` is the last week's live impressions.
    """
    owed = promised = share * market.supplier_demand
    newcomers = market.traffic.newcomers
    if shown is not None and shown.any():
        due = promised * shown.sum()
        # The added slots keep a handful of impressions from raising every floor.
        owed = promised * (1 + REPAYMENT * np.maximum(due - shown, 0) / (due + 4 * MIN_DUE_SLOTS))
    personal = (owed - newcomers * market.popular_slots(market.popular)) / max(1 - newcomers, 1e-9)
    shares: Floats = np.clip(personal, promised * (1 - newcomers), MAX_RAISE * promised)
    return shares


def pivot_and_spread(
    scorer: Scorer, catalogue: Catalogue, users: Ints, rng: np.random.Generator
) -> tuple[float, float]:
    """The pivot, and the range of the middle 80% of scores, from random pairs.

    In a small catalogue the pivot is lower, so that it stays under the lists' last place.
    """
    offered = np.flatnonzero(catalogue.on_sale)
    scores = scorer.scores(rng.choice(users, 20_000), rng.choice(offered, 20_000))
    low, pivot, high = np.quantile(scores, [0.1, np.clip(1 - 4 * TOP / len(offered), 0, PIVOT_QUANTILE), 0.9])
    return float(pivot), float(high - low)


class FloorSolver:
    """Finds the least multipliers that give each supplier its share of some users' slots."""

    def __init__(
        self,
        scorer: Scorer,
        market: Market,
        sample: Sample,
        shares: Floats,
        pivot: float,
        depth: int = TOP + 1,
    ) -> None:
        """`depth` is the number of each group's items that are kept as a user's candidates."""
        catalogue, weights = market.catalogue, sample.weights
        # Twice the slots wanted, since other suppliers take some of the same users' places.
        quota = 2 * MARGIN * TOP * shares
        self.candidates = candidates = Candidates.of(
            scorer,
            market.known,
            catalogue,
            sample.users,
            weights / weights.mean(),
            depth=depth,
            quota=quota,
            pivot=pivot,
        )
        self._shares, self._demand, self._sampled = shares, market.supplier_demand, sample.coverage
        self._supplier, self._n_items = catalogue.supplier_index[candidates.item], len(catalogue)
        # In these units a slot's weight is about 1, as is the step by which a supplier's slots can grow.
        self._weight = (weights * weights.sum() / (weights @ weights))[candidates.row]
        last_place = candidates.cutoffs(candidates.height)[0]
        usual = np.median(last_place[last_place > 0]) if (last_place > 0).any() else 0
        count, total = (
            sums_by(self._supplier, self._weight * one, len(shares)) for one in (1, candidates.height)
        )
        self._depth = np.maximum(MIN_REACH * usual - total / np.maximum(count, 1e-9), 0).astype(np.float32)
        """How far each supplier's own pivot is below the common one."""

    def affine(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """A height h becomes scale·h + offset. Both are for each supplier, and then for items without one."""
        scale, offset = np.append(multipliers, 1), np.append((multipliers - 1) * self._depth, 0)
        return scale.astype(np.float32), offset.astype(np.float32)

    def stretched(self, heights: Floats, multipliers: Floats) -> Floats:
        """`heights` are the candidates' scores less the pivot."""
        scale, offset = self.affine(multipliers)
        return heights * scale[self._supplier] + offset[self._supplier]

    def slots(self, heights: Floats, multipliers: Floats) -> Floats:
        """[items]: the weight of the lists that hold each."""
        current = self.stretched(heights, multipliers)
        listed = current >= self.candidates.cutoffs(current)[0][self.candidates.row]
        return sums_by(self.candidates.item[listed], self._weight[listed], self._n_items)

    def solve(self, heights: Floats, rounds: int, start: Floats | None = None, part: float = 1) -> Floats:
        """Suppliers push each other out of lists, so each round sets every multiplier against the last.

        `part` scales all floors down, for a budget that cannot afford them whole.
        """
        multipliers = np.ones(len(self._shares)) if start is None else start
        for left in range(rounds, 0, -1):
            least = self.respond(heights, multipliers, part)
            # The last rounds only raise, so that easing one supplier off leaves no other short.
            multipliers = least if left > 2 else np.maximum(least, multipliers)
        return multipliers

    def respond(self, heights: Floats, multipliers: Floats, part: float) -> Floats:
        """Each supplier's least multiplier, if all the others keep theirs."""
        if not (part and self._shares.any()):
            return np.ones(len(multipliers))
        current, row = self.stretched(heights, multipliers), self.candidates.row
        tenth, eleventh = self.candidates.cutoffs(current)
        listed = current >= tenth[row]
        slots = sums_by(self._supplier[listed], self._weight[listed], len(multipliers))
        wanted = self._wanted(slots.sum(), part)
        active = (wanted > 0) & ((slots < wanted) | (multipliers > 1))
        pair = np.flatnonzero(np.append(active, False)[self._supplier])
        depth = self._depth[self._supplier[pair]]
        to_pass = np.where(listed[pair], eleventh[row[pair]], tenth[row[pair]])
        needed = (to_pass + depth) / np.maximum(heights[pair] + depth, np.float32(1e-9))
        at, beyond = order_statistics(self._supplier[pair], needed, self._weight[pair], wanted)
        # Halfway to the next pair, and a little more, so that rounding cannot drop the last slot.
        least: Floats = np.nan_to_num(1.0001 * (at + np.fmax(at, beyond)) / 2, nan=1).clip(1, MAX_MULTIPLIER)
        return least

    def _wanted(self, total: float, part: float) -> Floats:
        """Slots for each supplier. Small floors round down, or a supplier would gain by splitting."""
        floor, due = part * self._shares * total, self._demand * total
        noise = SAMPLING_MARGIN * np.sqrt(floor * max(1 - self._sampled, 0))
        aim = np.minimum(MARGIN * floor + noise, np.maximum(due, floor))
        promised = due >= 0.85 * MIN_DUE_SLOTS * min(self._sampled, 1)
        least = np.where(promised & (due >= 1), np.ceil(1.02 * floor), 0)
        wanted: Floats = np.maximum(np.floor(aim + 0.5 * promised), least)
        return wanted
