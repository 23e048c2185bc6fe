"""A user's vector from their history, in NumPy. Training, `export` and serving compute the same one.

    vector = [(1 − share) · unit(Σ weight · items[item]),  share · encoder(the newest items)]

The encoder's share is one number within a visit and another at a visit's start. Most logs with times have an
encoder, and no log without them has.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.sequences import VISIT_GAP

RECENT_ITEMS = 5
"""Under forgetting, about this many of a user's newest items count alike."""

_ENCODER_KEYS = {
    "encoder.inputs": "inputs",
    "encoder.decay": "decay",
    "encoder.first": "first",
    "encoder.first_bias": "first_bias",
    "encoder.second": "second",
    "encoder.shares": "shares",
}
"""The stored format: each key, and the field that it holds. Never change a key."""


def forgetting_factors(newer: Ints, forgetting: float) -> Floats:
    """What is left of an item's weight once its user has this many newer positives."""
    return ((1 + newer / RECENT_ITEMS) ** -forgetting).astype(np.float32)


@dataclass(frozen=True)
class UserEncoder:
    """The user's side of the next-item encoder. Of two rows, the second is for within a visit."""

    inputs: Floats
    """[items, width]."""
    decay: Floats
    """[sums, window]: an item's weight in each sum, by its user's number of newer items."""
    first: Floats
    """[sums · width, width + 2 · hidden]: a linear map, then the gates and the values of the hidden layer."""
    first_bias: Floats
    """[2, width + 2 · hidden]."""
    second: Floats
    """[hidden, width]."""
    shares: Floats
    """[2]: the encoder's share of a score."""

    def encode(self, sums: Floats, in_visit: Bools | bool) -> Floats:
        """[..., width + 1] from [..., sums, width]. The last column is 1, and picks up the items' bias."""
        hidden, width = self.second.shape
        units = sums / np.sqrt(np.vecdot(sums, sums) + 1e-12)[..., None]
        layer = units.reshape(*sums.shape[:-2], -1) @ self.first + self.first_bias[in_visit * 1]
        half = layer[..., width : width + hidden] / 2
        # SiLU, in a form that cannot overflow.
        gated = half * (1 + np.tanh(half)) * layer[..., width + hidden :]
        vectors = np.ones((*sums.shape[:-2], width + 1), np.float32)
        vectors[..., :width] = layer[..., :width] + gated @ self.second
        return vectors

    def join(self, linear: Floats, encoded: Floats, in_visit: Bools | bool) -> Floats:
        share = self.shares[in_visit * 1, None]
        return np.concatenate([linear * (1 - share), encoded * share], axis=-1)


@dataclass(frozen=True)
class FoldIn:
    items: Floats
    """[items, width]: what each item adds to the first columns of the vector of a user who has it."""
    forgetting: float = 0.0
    """See `forgetting_factors`. Format 1 has none here, and has applied it to the history's weights."""
    encoder: UserEncoder | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        parts = {field: arrays[key] for key, field in _ENCODER_KEYS.items() if key in arrays}
        forgetting = float(arrays["forgetting"][0]) if "forgetting" in arrays else 0.0
        return cls(arrays["items"], forgetting, UserEncoder(**parts) if parts else None)

    def arrays(self) -> dict[str, Any]:
        arrays = {"items": self.items, "forgetting": np.array([self.forgetting])}
        if self.encoder:
            arrays |= {key: getattr(self.encoder, field) for key, field in _ENCODER_KEYS.items()}
        return arrays

    @property
    def ordered(self) -> bool:
        """Whether a vector depends on the times of its user's events."""
        return bool(self.encoder or self.forgetting)

    def in_visit(self, last_time: float, at: float | None) -> bool:
        """Whether the vector for the moment `at` differs from the one for the start of a visit."""
        return self.encoder is not None and at is not None and at - last_time < VISIT_GAP

    def vector(
        self, items: Ints, weights: Floats, times: Floats | None = None, at: float | None = None
    ) -> Floats:
        """From one or more positives: all of a user's, in any order. Without `at`, for a visit's start."""
        weights = weights.astype(np.float32, copy=False)
        if not self.ordered:
            return self._unit_sum(items, weights)
        times = np.zeros(len(items)) if times is None else times
        in_order = np.sort(times)
        newer = len(times) - in_order.searchsorted(times, "right")
        kept = weights * forgetting_factors(newer, self.forgetting) if self.forgetting else weights
        linear, encoder = self._unit_sum(items, kept), self.encoder
        if encoder is None:
            return linear
        recent = (newer < encoder.decay.shape[1]).nonzero()[0]
        sums = (encoder.decay.take(newer[recent], 1) * weights[recent]) @ encoder.inputs.take(
            items[recent], 0
        )
        in_visit = self.in_visit(float(in_order[-1]), at)
        return encoder.join(linear, encoder.encode(sums, in_visit), in_visit)

    def _unit_sum(self, items: Ints, weights: Floats) -> Floats:
        total: Floats = np.dot(weights, self.items.take(items, axis=0))
        total /= max(math.sqrt(total.dot(total)), 1e-12)
        return total
