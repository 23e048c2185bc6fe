"""A fair arm from a backbone: the heads, then the group calibration, then the supplier floors.

`fit_arm` chooses the few numbers that need held-out events. `build_arm` applies them to any backbone and
solves the floors for it, so the model that ships gets floors of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.fairness.loop import Curve
from recsys.fairness.losses import GAMMA
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.search import choose, scan
from recsys.metrics.evaluation import Evaluation
from recsys.metrics.holdout import Holdout
from recsys.metrics.ranking import TOP
from recsys.release.budget import Budget
from recsys.reranking import paper
from recsys.reranking.calibration import GroupCalibration, no_trim
from recsys.reranking.floors import FloorSolver, floor_shares, pivot_and_spread
from recsys.reranking.heads import Erasure, Heads, train_heads
from recsys.reranking.market import Market, Sample, shares_of
from recsys.reranking.trim import Anchor, Trim
from recsys.retrieval.scorer import Scorer

MIN_USERS = 30
"""With fewer held-out users, a standard error says too little to act on."""
TRIM_USERS = 8_000
"""Enough to know parity to about ±0.025. More would only slow the night."""
VALIDATION_USERS = 4_000
"""The floors of a model that does not ship only have to cost about what the real ones will."""
MIN_FLOOR_USERS, MAX_FLOOR_USERS = 25_000, 100_000
"""The shipped floors are solved for a fifth of the users, within these bounds."""
MAX_FLOOR_SCORES = 10_000_000_000
"""Each of those users is ranked against every item, so a huge catalogue gets fewer."""
MAX_STRETCH = 1.15
"""The most that a group's scores are scaled to hold its exposure. No held-out event checks that step."""
PAPER_STRENGTH = 10.0
"""For the published method, on a log too small to choose λ."""


@dataclass(frozen=True)
class ArmFit:
    budget: Budget
    strength: float
    heads: Heads
    params: Floats
    """For `GroupCalibration.of`."""
    floor_part: float = 1.0
    """The part of the floors that the cap on lost recall can afford."""
    steps: dict[str, Evaluation] = field(default_factory=dict)
    """After each step, on the events that fitted the calibration."""


@dataclass(frozen=True)
class FairArm:
    scorer: Scorer
    exposure: Floats
    """[groups]: the shares of the slots of the users who are likely to come."""
    curves: dict[str, Curve]
    erasure: Erasure
    of_groups: tuple[Floats, Floats]
    """The calibration's scale and bias for each group, and then for no group."""
    of_suppliers: tuple[Floats, Floats]
    """Likewise the floors', for each supplier."""

    def for_new_items(self, supplier: Ints, group: Ints) -> tuple[Floats, Floats, Floats]:
        """(scale, shift, bias): an item with baseline vector v gets the vector scale·(v + shift).

        Supplier -1 is none, or one that the catalogue does not have.
        """
        change = self.erasure.of_groups(group)
        group_scale, group_bias = (one[group] for one in self.of_groups)
        floor_scale, floor_bias = (one[supplier] for one in self.of_suppliers)
        bias = floor_scale * (group_scale * change[:, -1] + group_bias) + floor_bias
        return floor_scale * group_scale, change[:, :-1], bias


def can_compare(holdout: Holdout) -> bool:
    """Whether enough users are held out, with positives in two groups or more, and some negative."""
    groups = np.count_nonzero(holdout.catalogue.by_group(holdout.relevant.demand))
    return len(holdout.users) >= MIN_USERS and int(groups) > 1 and not holdout.pairs.label.all()


def fit_arm(
    baseline: Scorer,
    market: Market,
    holdout: Holdout,
    budget: Budget,
    seed: int,
    previous: Anchor | None = None,
    gamma: float = GAMMA,
) -> ArmFit:
    """`previous` is last night's result, under the same budget and groups."""
    catalogue, rng = market.catalogue, np.random.default_rng(seed)
    holdout = holdout.where(np.isin(holdout.relevant.user, rng.permutation(holdout.users)[:TRIM_USERS]))
    published, params = budget.fair_method == "fair-cda-paper", no_trim(holdout.n_groups)
    if published:
        strength, heads = _paper_strength(baseline, market, holdout, budget, seed), Heads.none(catalogue)
    else:
        strength = 1.0 if budget.strength is None else budget.strength
        heads = train_heads(baseline, market, strength=strength, seed=seed, gamma=gamma)
    fit = ArmFit(budget, strength, heads, params)
    if not can_compare(holdout):
        return fit

    trim = _trim(baseline, market, holdout, fit, rng)
    steps = {"baseline": trim.baseline, "heads": trim.trial(params, trim.no_floors)}
    multipliers: Floats = trim.no_floors
    if budget.min_supplier_share:
        trim.limit_floors(budget, previous)
        multipliers = trim.multipliers(params)
        steps["heads, floors"] = trim.trial(params, multipliers)
    if budget.is_calibrated:
        params = trim.fit(budget, steps["heads"], multipliers, previous)
        steps[f"{[*steps][-1]}, calibration"] = trim.trial(params, trim.multipliers(params, multipliers))
    # The published method changes every vector, which the trim's candidates cannot follow.
    evaluations = {} if published else {step: trial.evaluation for step, trial in steps.items()}
    return replace(fit, params=params, floor_part=trim.floor_part, steps=evaluations)


def build_arm(
    baseline: Scorer,
    market: Market,
    fit: ArmFit,
    seed: int,
    *,
    ships: bool = True,
    exposure: Floats | None = None,
    shown: Floats | None = None,
) -> FairArm:
    """`exposure` is for the groups to keep. `shown` is each supplier's live impressions of the last week."""
    catalogue, calibration, rng = (
        market.catalogue,
        GroupCalibration.of(fit.params),
        np.random.default_rng(seed),
    )
    most = min(market.known.n_users // 5, MAX_FLOOR_USERS, MAX_FLOOR_SCORES // len(catalogue))
    size = max(most, MIN_FLOOR_USERS) if ships else VALIDATION_USERS
    sample, curves = market.traffic.sample(size, rng), fit.heads.curves
    stored_users, baseline = baseline.users, market.visitors(baseline)

    # Heads.
    if fit.budget.fair_method == "fair-cda-paper":
        trained = _paper_method(baseline, market, fit.budget, seed).train(fit.strength)
        baseline, curves = paper.fold(trained.network, baseline), trained.curves
    erasure = fit.heads.erasure(baseline, market)
    pivot, unit = pivot_and_spread(erasure.apply(baseline), catalogue, sample.users, rng)
    erasure = erasure.scaled(calibration.heads)

    # Calibration.
    scale, offset = calibration.per_item(catalogue, market.demand)
    scorer = erasure.apply(baseline).moved(scale, unit * offset + pivot * (1 - scale))

    # Floors. They lift the small suppliers' group too, so they and the groups' exposure are solved in turns.
    # Floors that the budget cannot afford whole cannot afford a repayment either.
    shares = floor_shares(market, fit.budget.min_supplier_share, shown if fit.floor_part == 1 else None)
    floors = FloorSolver(scorer, market, sample, shares, pivot)
    heights, group = floors.candidates.height, catalogue.group[floors.candidates.item]
    stretch = np.ones(len(catalogue.group_names) + 1, np.float32)
    multipliers = floors.solve(heights, 3, part=fit.floor_part)

    def exposure_at(factors: Floats) -> Floats:
        return shares_of(catalogue.by_group(floors.slots(heights * factors[group], multipliers)))

    for rounds in (3, 5) if ships else (3,):
        stretch = stretch if exposure is None else _stretch_to(exposure, exposure_at, stretch)
        multipliers = floors.solve(heights * stretch[group], rounds, multipliers, fit.floor_part)

    floor_scale, floor_offset = floors.affine(multipliers)
    factor = stretch[catalogue.group] * floor_scale[catalogue.supplier_index]
    scorer = scorer.moved(factor, pivot * (1 - factor) + floor_offset[catalogue.supplier_index])
    scale, offset = (stretch * one for one in calibration.per_group(catalogue, market.demand))
    of_groups = scale, unit * offset + pivot * (1 - scale)
    of_suppliers = floor_scale, floor_offset + pivot * (1 - floor_scale)
    return FairArm(
        replace(scorer, users=stored_users), exposure_at(stretch), curves, erasure, of_groups, of_suppliers
    )


def _trim(baseline: Scorer, market: Market, holdout: Holdout, fit: ArmFit, rng: np.random.Generator) -> Trim:
    users, weights = holdout.users, market.traffic.visits.copy()
    if market.likely_users is not None:
        # Held-out lists are made at the start of a visit. Other users stand for the rest of the traffic.
        others = np.setdiff1d(market.traffic.sample(VALIDATION_USERS, rng).users, users)
        weights[others] *= weights[users].sum() / (weights[others].sum() or 1)
        vectors = market.likely_users.copy()
        vectors[users] = baseline.users[users]
        users, baseline = np.append(users, others), replace(baseline, users=vectors)
    elif len(users) < VALIDATION_USERS:
        users = np.union1d(users, market.traffic.sample(VALIDATION_USERS - len(users), rng).users)
    sample = Sample(users := rng.permutation(users), weights[users])
    erasure = fit.heads.erasure(baseline, market)
    erased = erasure.apply(baseline)
    pivot, unit = pivot_and_spread(erased, market.catalogue, users, rng)
    shares = floor_shares(market, fit.budget.min_supplier_share, None)
    # A slope reorders a group's items, so a few more than a list's length are kept of each.
    floors = FloorSolver(erased, market, sample, shares, pivot, depth=TOP + 5)
    return Trim(baseline, erasure, floors, holdout, market.demand, pivot, unit)


def _stretch_to(wanted: Floats, exposure_at: Callable[[Floats], Floats], stretch: Floats) -> Floats:
    """A factor on each group's heights that gives the `wanted` exposure, by the secant method.

    Training on the newest events changes what is trending, and with it whose items lead. Recall cannot be
    measured again, but exposure needs no label, and parity follows it.
    """

    def miss(factors: Floats) -> Floats:
        return np.log((wanted + 1e-3) / (exposure_at(factors) + 1e-3))

    gain, last = 0.1, miss(stretch)
    for _ in range(5):
        if np.abs(last).max() < 0.004:
            break
        step = np.append(gain * (last - last @ wanted), 0).clip(-0.1, 0.1)
        tried = (stretch * np.exp(step)).clip(1 / MAX_STRETCH, MAX_STRETCH).astype(np.float32)
        now = miss(tried)
        gain *= float(np.clip(last @ last / max(float(last @ (last - now)), 1e-12), 0.3, 3))
        # The floors can pin a group's exposure, and a stretch would then only distort the scores.
        if now @ now < 0.9 * last @ last:
            stretch, last = tried, now
    return stretch


def _paper_method(baseline: Scorer, market: Market, budget: Budget, seed: int) -> FairCdaPaper:
    return FairCdaPaper(
        paper.paper_task(baseline, market.known, market.catalogue, seed), budget.criterion, seed
    )


def _paper_strength(baseline: Scorer, market: Market, holdout: Holdout, budget: Budget, seed: int) -> float:
    if budget.strength is not None or not can_compare(holdout):
        return PAPER_STRENGTH if budget.strength is None else budget.strength
    method, evaluator = (
        _paper_method(baseline, market, budget, seed),
        paper.PaperEvaluator(baseline, holdout, budget),
    )
    return choose(scan(method, evaluator)).strength or 0
