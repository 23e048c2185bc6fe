"""Fitting the group calibration, together with the floors.

The parameters minimise a sum of squared penalties, by a few Gauss-Newton steps. That is a smooth function of
the data, so two nights on the same events find nearly the same trim. Three things keep noise out of it:

- Parity and lost recall are measured on few hits, so each is shrunk toward an estimate that needs no label.
- Every parameter is pulled toward zero, which is the heads and floors alone.
- The result moves away from last night's only as far as the difference is larger than noise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from recsys.arrays import Floats, sums_by
from recsys.data.split import split_by_time
from recsys.metrics.evaluation import Evaluation
from recsys.metrics.holdout import Holdout
from recsys.release.budget import MAX_AUC_LOSS, Budget
from recsys.reranking.calibration import GroupCalibration, no_trim, usual_sizes
from recsys.reranking.floors import FloorSolver
from recsys.reranking.heads import Erasure
from recsys.reranking.limits import exposure_error
from recsys.retrieval.scorer import Scorer
from recsys.retrieval.topk import workers

STEPS = 3
NOISE_MARGIN = 1.5
"""The trim aims this many standard errors inside each limit, so that the limit holds on new events. It gives
up at most half the room: with --min-parity 0.85 it aims at 0.92 at most."""
CAP_AIM, TIMED_CAP_AIM = 0.9, 0.65
"""The part of --max-recall-loss that is spent. Less on a split by time, where trends shift between
periods."""
AUC_AIM = 0.85
"""Likewise for the cap on lost AUC, which is measured with little noise."""
PARITY_SPREAD, LOSS_SPREAD = 0.11, 0.01
"""How far the log of parity, and the share of recall lost, usually are from what the baseline's own scores
predict. Measured on seven logs. A holdout's own figure counts as far as its error is smaller than this."""
MAX_SHRINKAGE = 2
"""A measured loss of recall is lowered by at most this many of its standard errors."""
MIN_HEADS = 0.3
"""The trim leaves at least this share of the heads' change, unless the cap on lost recall forbids it."""
FLOOR_STEP = 0.1
"""Floors that cost too much shrink, and grow back, by about this share of their size a night."""
CLEAR_BREACH = 1.3
"""A loss of this many times the cap is beyond the noise of one night."""
MIN_STEP = 0.1
"""The share of the way from last night's trim to tonight's that is always gone."""
EXPOSURE_NOISE = 2.0
"""Over the root of the number of hits, this is about the most that noise moves the exposure that a trim
aims at: 12 points with 300 hits, and 3 with 4,000. Only a difference beyond it is followed at once."""

# A penalty is (amount / tolerance)². The tolerances give the order in which limits are given up:
# the gap first, then parity and exposure, and the caps on lost recall and AUC last.
_OVER_CAP, _OVER_AUC, _UNDER_MIN_HEADS = 0.0004, 0.0003, 0.01
_OVER_PARITY, _UNDER_EXPOSURE = 0.02, 0.004
_OVER_GAP = 0.008
# Within the limits, these amounts are equally bad.
_RECALL_LOSS, _DISPARITY, _GAP = 0.01, 0.12, 0.03


class Anchor(NamedTuple):
    """Last night's result."""

    params: Floats
    floor_part: float


class Measures(NamedTuple):
    """What the penalties read, each as an array."""

    recall_loss: Floats
    auc: Floats
    log_recall: Floats
    """[groups]."""
    exposure: Floats
    """[groups]."""
    gaps: Floats
    """The gap under every choice of its terms' signs. The gap itself is the largest."""


@dataclass(frozen=True)
class Trial:
    """One setting on the trim's held-out events."""

    evaluation: Evaluation
    expected_hits: Floats
    """For each group, then for no group: the hits that the baseline's scores predict for these lists."""
    heights: Floats
    """The candidates' scores, less the pivot."""


class Trim:
    """Tries calibrations on a holdout whose users are all among the candidates'."""

    def __init__(
        self,
        baseline: Scorer,
        erasure: Erasure,
        floors: FloorSolver,
        holdout: Holdout,
        demand: Floats,
        pivot: float,
        unit: float,
    ) -> None:
        candidates = floors.candidates
        self._candidates, self._floors, self._holdout, self._demand = candidates, floors, holdout, demand
        pairs, leans = holdout.pairs, erasure.user_leans(baseline)
        # The scores after the heads, less the pivot, and what the heads took off them.
        self._heights = candidates.height
        self._erased = np.vecdot(leans[candidates.users[candidates.row]], erasure.t[candidates.item])
        self._pair_erased = np.vecdot(leans[pairs.user], erasure.t[pairs.item])
        self._pair_heights = baseline.scores(pairs.user, pairs.item) - self._pair_erased - np.float32(pivot)
        self._unit = unit

        row_of = np.full(holdout.known.n_users, -1)
        row_of[candidates.users] = np.arange(len(candidates.users))
        self._place = candidates.places(row_of[holdout.relevant.user], holdout.relevant.item)
        self._counted = np.isin(candidates.users, holdout.users)[candidates.row]
        self._hit_chance = self._hit_chances()
        self.n_groups, self.no_floors = holdout.n_groups, np.ones(len(holdout.catalogue.supplier_names))
        self._no_heads = np.append(-1, no_trim(self.n_groups)[1:])
        self.baseline = self.trial(self._no_heads, self.no_floors)
        self._floor_loss, self.floor_part = 0.0, 1.0

    def _hit_chances(self) -> Floats:
        """For each candidate, its expected part of its user's recall, from its baseline score."""
        scores = self._heights + self._erased
        last_place = np.maximum(self._candidates.cutoffs(scores)[0], scores.min())
        margin = scores - last_place[self._candidates.row]
        part, listed = np.zeros(len(scores)), self._place >= 0
        part[self._place[listed]] = (1 / np.bincount(self._holdout.row))[self._holdout.row[listed]]
        chances = np.zeros(len(scores))
        chances[self._counted] = _smooth_means(margin[self._counted], part[self._counted])
        return chances

    def _calibrated(self, params: Floats) -> tuple[Floats, Floats]:
        """The candidates' heights, and the held-out pairs'."""
        calibration = GroupCalibration.of(params)
        scale, offset = calibration.per_item(self._holdout.catalogue, self._demand)
        restored, offset = np.float32(1 - calibration.heads), offset * np.float32(self._unit)
        first, second = (
            (heights + restored * erased) * scale[item] + offset[item]
            for heights, erased, item in (
                (self._heights, self._erased, self._candidates.item),
                (self._pair_heights, self._pair_erased, self._holdout.pairs.item),
            )
        )
        return first, second

    def multipliers(self, params: Floats, start: Floats | None = None) -> Floats:
        return self._floors.solve(
            self._calibrated(params)[0], 4 if start is None else 3, start, self.floor_part
        )

    def trial(self, params: Floats, multipliers: Floats) -> Trial:
        candidates, holdout, catalogue = self._candidates, self._holdout, self._holdout.catalogue
        heights, pair_heights = self._calibrated(params)
        heights = self._floors.stretched(heights, multipliers)
        listed = (heights >= candidates.cutoffs(heights)[0][candidates.row]) & self._counted
        items = candidates.item[listed]
        scale, offset = self._floors.affine(multipliers)
        supplier = catalogue.supplier_index[holdout.pairs.item]
        scores = pair_heights * scale[supplier] + offset[supplier]
        found = listed[self._place] & (self._place >= 0)
        evaluation = Evaluation(holdout, found, np.bincount(items, minlength=len(catalogue)), scores)
        group = catalogue.group[items] % (self.n_groups + 1)
        return Trial(evaluation, sums_by(group, self._hit_chance[listed], self.n_groups + 1), heights)

    def limit_floors(self, budget: Budget, previous: Anchor | None) -> None:
        """Scale the floors down if they alone would lose more recall than the budget allows."""
        aim = _cap_aim(budget, self._holdout)
        for _ in range(3):
            trial = self.trial(self._no_heads, self.multipliers(self._no_heads))
            if (loss := _recall_loss(trial, self.baseline)) <= aim:
                break
            # The first slots are the cheapest, so the loss grows faster than the floors.
            self.floor_part *= (0.97 * aim / loss) ** 0.7
        self._floor_loss = min(loss, aim)
        if previous:
            self.floor_part = min(
                max(self.floor_part, previous.floor_part - FLOOR_STEP), previous.floor_part + FLOOR_STEP
            )

    def fit(self, budget: Budget, heads: Trial, multipliers: Floats, previous: Anchor | None) -> Floats:
        """The parameters for `GroupCalibration.of`."""
        params = no_trim(self.n_groups)
        max_loss = max(_cap_aim(budget, self._holdout), self._floor_loss + 0.1 * budget.max_recall_loss)
        demand = self._holdout.catalogue.by_group(self._demand)
        objective = _Objective(self.baseline, heads, demand, budget, max_loss)
        for step in range(STEPS):
            params = self._improved(params, multipliers, objective, reach=1.5 * 0.5**step)
            multipliers = self.multipliers(params, multipliers)

        # Floors widen the gap. They outrank its limit, but may not make it clearly worse than before.
        for _ in range(1 if previous else 6):
            if not (multipliers > 1).any() or not objective.worsens_gap(self.trial(params, multipliers)):
                break
            self.floor_part *= 1 - FLOOR_STEP
            params = self._improved(params, self.multipliers(params, multipliers), objective, reach=0.4)
            multipliers = self.multipliers(params, multipliers)

        if previous:
            params = self._anchored(params, previous.params)
        # The steps trust a local model. If the result clearly breaks the cap, go back toward the baseline.
        for _ in range(4):
            if (
                _recall_loss(self.trial(params, multipliers), self.baseline)
                <= CLEAR_BREACH * budget.max_recall_loss
            ):
                break
            params = params + 0.3 * (self._no_heads - params)
            multipliers = self.multipliers(params, multipliers)
        return params

    def _anchored(self, params: Floats, previous: Floats) -> Floats:
        old, new = (self.trial(one, self.no_floors).evaluation.exposure for one in (previous, params))
        moved = max(float(np.nan_to_num(new - old).max()), 1e-9)
        noise = EXPOSURE_NOISE / math.sqrt(self.baseline.evaluation.found.sum() + 1)
        return previous + max(1 - noise / moved, MIN_STEP) * (params - previous)

    def _improved(self, params: Floats, multipliers: Floats, objective: "_Objective", reach: float) -> Floats:
        """The best parameters near these, taking lost recall as quadratic and the rest as linear."""

        def trial(values: Floats) -> Trial:
            # The floors push back on whatever lowers a supplier that is held at its floor.
            return self.trial(
                values, self._floors.respond(self._calibrated(values)[0], multipliers, self.floor_part)
            )

        sizes = usual_sizes(self.n_groups)
        steps = 0.25 * sizes
        with workers() as pool:
            here, behind, *probes = pool.map(
                trial, [params, params - np.diag(steps)[1], *(params + np.diag(steps))]
            )
        smooth = np.concatenate(objective.expected(here))
        slopes = np.column_stack([np.concatenate(objective.expected(one)) - smooth for one in probes])

        # Recall is lost where a list's 10th and 11th items swap, so its curvature follows their differences.
        tenth, eleventh = self._candidates.at_cutoffs(here.heights)
        swaps = np.column_stack(
            [(move := one.heights - here.heights)[tenth] - move[eleventh] for one in probes]
        )
        curvature = swaps.T.astype(float) @ swaps
        curvature *= (
            max(slopes[0, 1] + _expected_loss(behind, self.baseline) - smooth[0], 0)
            / 2
            / (curvature[1, 1] or 1)
        )
        slopes[0] -= curvature.diagonal()

        measured = objective.measured(here)
        level, ends = np.concatenate(measured), np.cumsum([len(one) for one in measured])[:-1]

        def residuals(new: Floats) -> Floats:
            move = (new - params) / steps
            values = level + slopes @ move
            values[0] += move @ curvature @ move
            return np.concatenate([*objective.penalties(Measures(*np.split(values, ends)), new), new / sizes])

        lower, upper = params - reach * sizes, params + reach * sizes
        lower[0], upper[0] = max(lower[0], -1), min(upper[0], 0.05)
        best: Floats = least_squares(
            residuals, params, bounds=(lower, upper), x_scale=sizes, ftol=1e-4, max_nfev=40
        ).x
        return best


def _smooth_means(margin: Floats, values: Floats) -> Floats:
    """A Poisson regression of the values on the margin, with three coefficients.

    An isotonic fit to a few hundred hits has steps, which made the expected loss jump by a third between
    nights.
    """
    squashed = np.arcsinh(margin / (np.median(np.abs(margin)) or 1)).clip(-3, 3)
    level = np.rint((squashed + 3) * 20).astype(int)
    counts, totals = (np.bincount(level, weights, 121) for weights in (None, values))
    powers = np.vander(np.linspace(-3, 3, 121), 3)
    coefficients = np.array([0, 0, math.log(values.mean() + 1e-9)])
    for _ in range(25):
        means = counts * np.exp(powers @ coefficients)
        step = np.linalg.solve((powers.T * means) @ powers + 1e-3 * np.eye(3), powers.T @ (totals - means))
        coefficients += step / max(np.abs(powers @ step).max(), 1)
    fitted: Floats = np.maximum.accumulate(np.exp(powers @ coefficients) * (counts > 0))[level]
    return fitted


def _cap_aim(budget: Budget, holdout: Holdout) -> float:
    return budget.max_recall_loss * (
        TIMED_CAP_AIM if split_by_time(holdout.known, holdout.relevant) else CAP_AIM
    )


def _expected_loss(trial: Trial, baseline: Trial) -> float:
    return float(1 - (trial.expected_hits.sum() + 1e-9) / (baseline.expected_hits.sum() + 1e-9))


def _recall_loss(trial: Trial, baseline: Trial) -> float:
    """The measured loss, shrunk toward the expected one. A loss that is clear is never explained away."""
    before = baseline.evaluation
    change, error = (one / (before.recall or 1) for one in trial.evaluation.recall_change(before))
    trust = LOSS_SPREAD**2 / (LOSS_SPREAD**2 + error**2)
    shrunk = trust * -change + (1 - trust) * _expected_loss(trial, baseline)
    return max(shrunk, -change - MAX_SHRINKAGE * error)


class _Objective:
    """The budget as penalties, with allowances for the noise of one holdout."""

    def __init__(
        self, baseline: Trial, heads: Trial, demand: Floats, budget: Budget, max_loss: float
    ) -> None:
        self._baseline, self._budget, self._max_loss = baseline, budget, max_loss
        before, after = baseline.evaluation, heads.evaluation
        self._present = np.isfinite(before.group_recall)

        error = after.parity_error / after.parity if after.parity and after.parity_error else 1.0
        trust = PARITY_SPREAD**2 / (PARITY_SPREAD**2 + error**2)
        expected = self.expected(heads).log_recall - np.log(demand + 1e-3 * demand.sum())
        self._parity_noise = (1 - trust) * (self._log_recall(after) - expected)
        room = -math.log(max(budget.min_parity, 1e-9))
        self._max_disparity = room - min(NOISE_MARGIN * error * math.sqrt(trust), room / 2)

        gap, self._gap_error = (
            before.cells.gap(budget.criterion) or 0,
            before.cells.gap_error(budget.criterion) or 0,
        )
        allowed = budget.gap_allowed(gap)
        self._worst_gap = max(allowed, gap) + max(3 * self._gap_error, budget.gap_floor / 2)
        # Noise alone makes a gap of about one standard error, which is not worth chasing.
        self._max_gap = max(
            allowed - min(NOISE_MARGIN * self._gap_error, allowed / 2), min(self._gap_error, allowed)
        )
        # A limit that the baseline already meets is not given up for parity.
        self._gap_tolerance = math.hypot(_OVER_GAP / (4 if gap <= allowed else 1), self._gap_error)
        floor = budget.min_exposure
        self._min_exposure = floor + NOISE_MARGIN * exposure_error(floor, len(before.holdout.users))

    def expected(self, trial: Trial) -> Measures:
        """With recall as the baseline's scores predict it. It changes smoothly, so it gives the slopes."""
        evaluation, hits = trial.evaluation, trial.expected_hits + 1e-9
        return Measures(
            recall_loss=np.array([_expected_loss(trial, self._baseline)]),
            auc=np.array([evaluation.auc or 0]),
            log_recall=np.log(hits[:-1] + 1e-3 * hits.sum()),
            exposure=np.nan_to_num(evaluation.exposure),
            gaps=np.nan_to_num(evaluation.cells.signed_sums(self._budget.criterion)),
        )

    def measured(self, trial: Trial) -> Measures:
        """With the hits that happened, as far as there are enough of them to trust."""
        return self.expected(trial)._replace(
            recall_loss=np.array([_recall_loss(trial, self._baseline)]),
            log_recall=self._log_recall(trial.evaluation) - self._parity_noise,
        )

    def worsens_gap(self, trial: Trial) -> bool:
        return (trial.evaluation.cells.gap(self._budget.criterion) or 0) > self._worst_gap

    def penalties(self, measures: Measures, params: Floats) -> list[Floats]:
        loss = measures.recall_loss
        recall = measures.log_recall[self._present]
        disparities = (recall[:, None] - recall)[np.triu_indices(len(recall), 1)]
        auc_loss = (self._baseline.evaluation.auc or 0) - measures.auc
        return [
            _excess(loss, self._max_loss) / _OVER_CAP,
            _excess(auc_loss, AUC_AIM * MAX_AUC_LOSS) / _OVER_AUC,
            _excess(-params[:1], 1 - MIN_HEADS) / _UNDER_MIN_HEADS,
            _excess(np.abs(disparities), self._max_disparity) / _OVER_PARITY,
            _excess(self._min_exposure - measures.exposure, 0) / _UNDER_EXPOSURE,
            _excess(measures.gaps, self._max_gap) / self._gap_tolerance,
            # A gain earns nothing: whatever only adds accuracy belongs in every arm.
            _excess(loss, 0) / _RECALL_LOSS,
            disparities / _DISPARITY,
            measures.gaps / math.hypot(_GAP, self._gap_error),
        ]

    @staticmethod
    def _log_recall(evaluation: Evaluation) -> Floats:
        """One added hit keeps a group that has none finite."""
        by_group, relevant = evaluation.holdout.catalogue.by_group, evaluation.holdout.relevant
        rate = (evaluation.found.sum() + 1) / (len(relevant) + 1)
        logs: Floats = np.log((by_group(evaluation.item_hits) + 1) / (by_group(relevant.demand) + 1 / rate))
        return logs


def _excess(values: Floats, limit: float) -> Floats:
    return (values - limit).clip(min=0)
