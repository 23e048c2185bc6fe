"""The arms in the form that a release stores."""

from dataclasses import replace

import numpy as np

from recsys.arrays import Floats
from recsys.data.catalogue import NO_GROUP, Catalogue
from recsys.metrics.ranking import TOP
from recsys.release.cold_start import Treatment
from recsys.release.fold_in import FoldIn
from recsys.release.model import CANDIDATES, Arm
from recsys.reranking.arm import ArmFit, FairArm
from recsys.reranking.market import Market
from recsys.retrieval.approximate import build_index
from recsys.retrieval.scorer import Scorer


def stored_arm(scorer: Scorer, popular: Floats, market: Market, fold_in: FoldIn) -> Arm:
    """With every user's candidates, the slots that each supplier can expect, and an index if it pays."""
    known, on_sale = market.known, market.catalogue.on_sale
    index = build_index(scorer.items, scorer.bias, market.catalogue, fold_in, known)
    scorer = replace(scorer, index=index)
    items, scores = scorer.lists(known, CANDIDATES, on_sale, popular, np.arange(known.n_users))
    expected = items[:, :TOP].copy()
    if (visitors := market.visitors(scorer)) is not scorer:
        in_visit = np.flatnonzero((visitors.users != scorer.users).any(axis=1))
        expected[in_visit] = visitors.top(known, TOP, on_sale, in_visit)[0]
    slots = market.supplier_slots(expected, popular)
    return Arm(
        scorer.items,
        scorer.bias,
        popular,
        items,
        scores,
        supplier_slots=slots,
        **(index.arrays() if index else {}),
    )


def stored_fair_arm(arm: FairArm, fit: ArmFit, market: Market, fold_in: FoldIn) -> Arm:
    stored = stored_arm(arm.scorer, market.popular, market, fold_in)
    # The published method trains every item's vector anew, which cannot be repeated for an added item.
    if fit.budget.fair_method == "fair-cda-paper":
        return stored
    return replace(stored, treatment=_treatment(arm, market.catalogue))


def _treatment(arm: FairArm, catalogue: Catalogue) -> Treatment:
    """What the arm does to an item that is added while the release is live."""
    group_of = dict(zip(catalogue.supplier, catalogue.group.tolist(), strict=True))
    names, unseen = catalogue.supplier_names, [*range(len(catalogue.group_names)), NO_GROUP]
    supplier = np.array([*range(len(names)), *[-1] * len(unseen)])
    scale, shift, offset = arm.for_new_items(supplier, np.array([*map(group_of.get, names), *unseen]))
    return Treatment(scale, offset, shift[len(names) :])
