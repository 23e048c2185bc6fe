"""Evaluating a classifier on validation rows: the trainer core's evaluator for tables and images.

A search that tries hundreds of rules would fit the noise of the few rows near the threshold. So it sees
smoothed decisions, and aims one standard error inside the gap allowed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from recsys.arrays import Bools, Floats, Ints
from recsys.classify.networks import DecisionRule, Outputs, sigmoid
from recsys.classify.settings import TrainSettings
from recsys.classify.thresholds import AcceptanceRange
from recsys.fairness.network import Network, block_size
from recsys.fairness.search import Trial
from recsys.metrics.criteria import Criterion
from recsys.metrics.gaps import Cells, group_pairs

DEFAULT_GAPS: dict[Criterion, float] = {"dp": 0.02, "opportunity": 0.02, "eo": 0.05}
_SHARE_OF_EO = 0.25
"""The share of the unconstrained Δ_EO that is allowed by default. Where the groups' ROC curves differ, the
last part of Δ_EO closes only by making the model worse for the group that it serves better."""
_GAP_SCALE = 0.1
"""A gap of this size is a slack of 1, the scale that the search expects."""
_BINS = 1024
_THRESHOLDS = 256


@dataclass(frozen=True)
class ValidatedRule:
    """A rule, with each validation row's outputs from a network that did not train on it."""

    rule: DecisionRule
    outputs: Outputs

    @property
    def logits(self) -> Floats:
        return self.outputs.adjusted(self.rule.offsets)

    @property
    def decisions(self) -> Bools:
        return self.logits > self.rule.threshold

    def at(self, threshold: float) -> Self:
        return replace(self, rule=replace(self.rule, threshold=threshold))


class DecisionObjective:
    """Accuracy under a limit on each pair's gap. Without `x` it can only pool several folds' outputs."""

    def __init__(
        self,
        label: Bools,
        group: Ints,
        n_groups: int,
        settings: TrainSettings,
        x: Tensor | None = None,
        unconstrained_gap: float = 0.0,
    ) -> None:
        self.label, self.group, self.n_groups, self.x = label, group, n_groups, x
        self.criterion, self._matches_base_rate = settings.criterion, settings.threshold == "base-rate"
        self.acceptance = AcceptanceRange.of(settings.threshold, float(label.mean()))
        self._cell = 2 * (group + 1) + label
        self._count = self._by_cell(np.ones(len(label)))
        self._encoded: WeakKeyDictionary[nn.Module, list[Tensor]] = WeakKeyDictionary()
        self.noise = self._noise()
        """For each pair of groups, about the standard error of its gap."""
        share = _SHARE_OF_EO if self.criterion == "eo" else 0
        self.limits = np.maximum(2 * self.noise, max(DEFAULT_GAPS[self.criterion], share * unconstrained_gap))
        """For each pair, the gap allowed. A limit below the noise would cost accuracy and prove nothing."""
        if settings.max_gap is not None:
            self.limits = np.full_like(self.noise, settings.max_gap)
        self._aims = np.maximum(self.limits - self.noise, self.limits / 2)

    @torch.no_grad()
    def fold(self, network: Network) -> ValidatedRule:
        """The network as it is, at its best threshold whatever the gap."""
        if self.x is None:
            raise TypeError("this objective has no inputs")
        if network.eval().h not in self._encoded:
            self._encoded[network.h] = [network.h(block) for block in self.x.split(block_size(self.x))]
        outputs = Outputs.of(network, *network.split(torch.cat(self._encoded[network.h])))
        return self._unadjusted([network], outputs)

    def pool(self, folds: Sequence[ValidatedRule]) -> ValidatedRule:
        logit, group_probabilities = zip(
            *((one.outputs.logit, one.outputs.group_probabilities) for one in folds), strict=True
        )
        networks = [network for one in folds for network in one.rule.networks]
        return self._unadjusted(networks, Outputs(np.concatenate(logit), np.concatenate(group_probabilities)))

    def judge(self, model: ValidatedRule) -> Trial:
        margin = model.logits - model.rule.threshold
        soft, hard = self._by_cell(sigmoid(margin / self._bandwidth(margin))), self._by_cell(margin > 0)
        metrics = {"accuracy": self._accuracy(hard), "gap": self._cells(hard).gap(self.criterion)}
        return Trial(self._accuracy(soft), self._slacks(soft, hard), np.empty(0), metrics)

    def coefficients(self, model: ValidatedRule) -> tuple[Floats, Callable[[Floats], ValidatedRule]]:
        """An offset for each group but the largest, then the threshold. Each starts from the model's own."""
        logits, group_probabilities = model.logits, model.outputs.group_probabilities
        free = np.delete(np.arange(self.n_groups), self._count[1:].sum(axis=1).argmax())
        # 1 moves a typical row's logit by about 1, however poorly the groups can be told apart.
        scale = 1 / np.maximum(group_probabilities.std(axis=0)[free], 0.02)
        # The threshold moves with the offsets, so that about as many rows stay accepted.
        near_threshold = group_probabilities[
            np.argsort(np.abs(logits - model.rule.threshold))[: len(logits) // 5 + 1]
        ].mean(axis=0)

        def model_at(values: Floats) -> ValidatedRule:
            change = np.zeros(self.n_groups)
            change[free] = scale * values[: len(free)]
            moved = replace(model, rule=replace(model.rule, offsets=model.rule.offsets + change))
            shift = 0 if self._matches_base_rate else values[-1]
            threshold = model.rule.threshold + float(near_threshold @ change + shift)
            return moved.at(self.acceptance.clip(threshold, moved.logits))

        return np.zeros(len(free) + (not self._matches_base_rate)), model_at

    def within_gap(self, model: ValidatedRule) -> ValidatedRule:
        """The model at the most accurate threshold that meets every pair's limit, if there is one."""
        return model.at(self._threshold(model.logits, fair=True))

    def _unadjusted(self, networks: Sequence[Network], outputs: Outputs) -> ValidatedRule:
        threshold = self._threshold(outputs.logit, fair=False)
        return ValidatedRule(DecisionRule(networks, np.zeros(self.n_groups), threshold), outputs)

    def _threshold(self, logits: Floats, fair: bool) -> float:
        if self._matches_base_rate:
            return self.acceptance.clip(0, logits)
        width = self._bandwidth(logits)
        low, high = logits.min() - 8 * width, logits.max() + 8 * width
        edges = np.linspace(low, high, _BINS + 1)
        place = ((logits - low) * (_BINS / (high - low))).astype(int)
        counts = np.bincount(place * self._count.size + self._cell, minlength=_BINS * self._count.size)
        thresholds = edges[:: _BINS // _THRESHOLDS]
        margins = (edges[:-1] + edges[1:]) / 2 - thresholds[:, None]
        by_cell = np.ascontiguousarray(counts.reshape(_BINS, -1).T, float)
        # Not `@`: it wakes BLAS's threads, which then spin on the cores that torch trains with.
        soft, hard = (
            np.einsum("tb,cb->tc", decided, by_cell).reshape(-1, *self._count.shape)
            for decided in (sigmoid(margins / width), margins > 0)
        )
        best_first = np.argsort([-self._accuracy(one) for one in soft], kind="stable")
        in_range = (one for one in best_first if self.acceptance.holds(hard[one].sum() / len(logits)))
        # Binning blurs the gaps a little, so a threshold must clear the limit by a little.
        allowed = (one for one in in_range if fair and (self._slacks(soft[one], hard[one]) > 0.002).all())
        return self.acceptance.clip(float(thresholds[next(allowed, best_first[0])]), logits)

    def _by_cell(self, values: Floats | Bools) -> Floats:
        """Sums by [group, label]. The rows without a group come first."""
        return np.bincount(self._cell, values, 2 * self.n_groups + 2).reshape(-1, 2).astype(float)

    def _cells(self, accepted: Floats) -> Cells:
        return Cells(self._count[1:], accepted[1:], accepted[1:])

    def _accuracy(self, accepted: Floats) -> float:
        return float((self._count[:, 0] - accepted[:, 0] + accepted[:, 1]).sum() / len(self.label))

    def _slacks(self, soft: Floats, hard: Floats) -> Floats:
        pairs = len(self.limits)
        signed = self._cells(soft).signed_sums(self.criterion).reshape(pairs, -1)
        actual = np.abs(self._cells(hard).terms(self.criterion)).sum(axis=1)
        return np.concatenate([(self._aims[:, None] - signed).ravel(), self.limits - actual]) / _GAP_SCALE

    def _noise(self) -> Floats:
        """Binomial errors. The true positive rate is taken as 0.5, and the other rates as the base rate."""
        negatives, positives = np.maximum(self._count[1:], 1).T
        spread = self.label.var()
        variance = {
            "dp": spread / (negatives + positives),
            "opportunity": 0.25 / positives,
            "eo": 0.25 / positives + spread / negatives,
        }[self.criterion]
        first, second = group_pairs(self.n_groups)
        noise: Floats = np.sqrt(variance[first] + variance[second])
        return noise

    @staticmethod
    def _bandwidth(logits: Floats) -> float:
        """A kernel's usual n^(−1/5), relative to the spread, so that squashing the scores changes nothing."""
        return max(0.5 * float(logits.std()) * math.pow(len(logits), -0.2), 1e-6)
