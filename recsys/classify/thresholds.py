"""How many rows a classifier must accept, and how many it must reject.

Refusing everyone has no gap, and where positives are rare it is accurate too. So the threshold is held
within a range of acceptance rates, and the search for accuracy and fairness happens inside that range.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Floats
from recsys.classify.settings import ThresholdRule

_MIN_SHARE_OF_CLASS: dict[ThresholdRule, float] = {"auto": 2 / 3, "base-rate": 1, "accuracy": 0}
"""Each class is predicted at least this often, relative to how often it occurs. Accuracy is flat near its
best threshold, so two thirds costs a strong model nothing, and makes a weak one name its best candidates."""
_TIE = 1e-4
"""Logits this close count as equal, since single precision can round one row differently in two batches."""


@dataclass(frozen=True)
class AcceptanceRange:
    """The lowest and highest share of rows to accept."""

    low: float
    high: float

    @classmethod
    def of(cls, rule: ThresholdRule, base_rate: float) -> Self:
        share = _MIN_SHARE_OF_CLASS[rule]
        return cls(share * base_rate, 1 - share * (1 - base_rate))

    def holds(self, accepted: float) -> bool:
        return self.low <= accepted <= self.high

    def clip(self, threshold: float, logits: Floats) -> float:
        """The nearest threshold that accepts a share in the range. Tied rows go to the rarer class."""
        if self.low > 1 - self.high:
            return -AcceptanceRange(1 - self.high, 1 - self.low).clip(-threshold, -logits)
        accepted = (logits > threshold).mean()
        if accepted < self.low:
            return _accepting(self.low, logits)
        if accepted > self.high:
            return _accepting(max(self.low, self.high - 1 / len(logits)), logits)
        return threshold

    def chance_accuracy(self, base_rate: float) -> float:
        """The best accuracy of accepting rows at random, at a rate in the range."""
        return max(rate * base_rate + (1 - rate) * (1 - base_rate) for rate in (self.low, self.high))


def _accepting(share: float, logits: Floats) -> float:
    """The highest threshold that accepts at least this share. It lies midway between two rows."""
    place = len(logits) - max(1, math.ceil(share * len(logits)))
    last = float(np.partition(logits, place)[place])
    return (last + float(logits.max(where=logits < last - _TIE, initial=last - 1))) / 2
