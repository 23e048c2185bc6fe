"""The next-item encoder: a user's vector from their newest items, in order.

    x = the sums of the items' vectors at four rates of decay by position, each scaled to length 1
    user = x A + (SiLU(x G) ⊙ x V) B          score(user, item) = user · output[item] + bias[item]

A, G and V have one bias within a visit and another at a visit's start. The item vectors start as the
backbone's. Training predicts each of a user's moments from those before it, by a sampled softmax, so events
that share a time never predict each other.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, silu

from recsys.arrays import Bools, Floats, Ints, lengths
from recsys.data.demand import ages
from recsys.data.interactions import Interactions
from recsys.data.sequences import Sequences
from recsys.device import choose_device, product_dtype, without_denormals
from recsys.fairness.loop import Curve, Terms, minimise
from recsys.models.base import with_new_items
from recsys.models.graph import Matrix, Rows
from recsys.models.settings import FINE_TUNING_RATE, EncoderConfig, TrainingSettings
from recsys.models.softmax import inclusion_chances, log_partition, ranking_loss, unit
from recsys.release.fold_in import UserEncoder

RATES, DEPTHS = np.array([0, 0.5, 0.85, 0.97], np.float32), np.array([1, 6, 20, 32])
"""In each sum an item weighs rate ** (its user's newer items), until there are `depth` of those."""
DECAY = RATES[:, None] ** np.arange(DEPTHS[-1], dtype=np.float32) * (np.arange(DEPTHS[-1]) < DEPTHS[:, None])
NEGATIVES = 768
EXCLUDED_ITEMS = 200
"""A user's newest items, up to this many, are no negatives for them: no list would hold those."""
START_SCALE = 0.1
WEIGHT_DECAY = 0.1
LAYER_RATE = 0.25
"""The layers' learning rate, over the item vectors'."""
DEMAND_PRIOR = 0.5
"""An item's bias is this times the log of its demand, plus what training adds."""
MIN_EXAMPLES = 100
"""With fewer examples within visits, or at their starts, that case takes the other's bias."""
MIN_FINE_TUNING_STEPS = 10
ORDER_NOISE = 3
"""The standard errors by which `order_matters` wants the true order to beat a shuffled one."""
_BLOCK_USERS = 8192

# A warm start's keys among a release's extras. They are a stored format: never change a key.
_ITEM_KEYS = {"inputs": "inputs", "outputs": "outputs", "bias": "bias", "items": "items"}
_OTHER_KEYS = {"first": "first", "first_bias": "first_bias", "second": "second", "newest": "newest"}


@dataclass(frozen=True)
class Encoder:
    """A trained encoder. `UserEncoder` gives the shapes."""

    inputs: Floats
    outputs: Floats
    bias: Floats
    """[items, 1]."""
    first: Floats
    first_bias: Floats
    second: Floats
    newest: Floats
    """[1]: the time of the newest event that it has trained on."""
    items: Floats
    """[items, width + 1]: the outputs and the whole bias, centred on the items' mean."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], prefix: str, rows: Ints) -> Self:
        """`rows` has each item's row in the arrays, or -1."""
        tables = {name: arrays[prefix + key][rows] * (rows >= 0)[:, None] for key, name in _ITEM_KEYS.items()}
        return cls(**tables, **{name: arrays[prefix + key] for key, name in _OTHER_KEYS.items()})

    def arrays(self, prefix: str) -> dict[str, Any]:
        return {prefix + key: getattr(self, name) for key, name in (_ITEM_KEYS | _OTHER_KEYS).items()}

    def user_side(self, shares: tuple[float, float] = (1, 1)) -> UserEncoder:
        return UserEncoder(
            self.inputs, DECAY, self.first, self.first_bias, self.second, np.array(shares, np.float32)
        )

    def users(self, edges: Interactions, in_visit: Bools | None = None) -> Floats:
        """By default, for the start of a visit."""
        sequences, side = Sequences.of(edges), self.user_side()
        in_visit = np.zeros(edges.n_users, bool) if in_visit is None else in_visit
        vectors = np.zeros((edges.n_users, self.items.shape[1]), np.float32)
        active = np.flatnonzero(np.diff(sequences.starts))
        for first in range(0, len(active), _BLOCK_USERS):
            users = active[first : first + _BLOCK_USERS]
            row, item, weight = _pooling(sequences, users, sequences.starts[users + 1])
            sums = Rows.of(row, item, weight, len(users) * len(RATES)) @ torch.from_numpy(self.inputs)
            vectors[users] = side.encode(sums.numpy().reshape(len(users), len(RATES), -1), in_visit[users])
        return vectors


def examples_of(sequences: Sequences) -> Ints:
    """The moments to predict, by their first events: all but each user's first."""
    event = np.arange(len(sequences.item))
    return np.flatnonzero((sequences.moment_start == event) & (sequences.starts[sequences.user] < event))


def order_matters(edges: Interactions, seed: int) -> bool:
    """Whether pairs of consecutive items recur more than they do once each user's items are shuffled.

    It takes a moment, and spares a log without order the training of an encoder.
    """
    sequences, rng = Sequences.of(edges), np.random.default_rng(seed)
    later = np.flatnonzero(sequences.moment_start > sequences.starts[sequences.user])
    if not len(later):
        return False
    end = sequences.moment_start[later]
    earlier = rng.integers(sequences.moment_start[end - 1], end)

    def recurrences(item: Ints) -> Floats:
        pairs = item[earlier].astype(np.int64) * edges.n_items + item[later]
        _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        logs: Floats = np.log(counts)[pair]
        return logs

    shuffled = sequences.item[np.argsort(sequences.user + rng.random(len(sequences.user)))]
    real, chance = recurrences(sequences.item), recurrences(shuffled)
    return bool(
        real.mean() - chance.mean() > ORDER_NOISE * math.sqrt((real.var() + chance.var()) / len(later))
    )


def train_encoder(
    edges: Interactions, item_vectors: Floats, config: EncoderConfig, settings: TrainingSettings
) -> tuple[Encoder, Curve]:
    """From scratch, starting from the backbone's `item_vectors`."""
    trainer = _Trainer(edges, config, settings)
    start = _initial(item_vectors, edges.demand > 0, config, trainer.rng)
    return trainer.run(start, trainer.draw(trainer.examples, config.steps * config.batch), config.rate)


def fine_tune_encoder(
    encoder: Encoder, edges: Interactions, config: EncoderConfig, settings: TrainingSettings
) -> tuple[Encoder, Curve]:
    """On the moments that are newer than it has seen, and on as many others, so that it forgets nothing."""
    trainer, positives = _Trainer(edges, config, settings), edges.positives()
    examples, most = trainer.examples, config.steps * config.batch // 2
    new = examples[trainer.sequences.time[examples] > encoder.newest[0]]
    passes = max(1, most / max(len(examples), 1))
    count = min(max(round(passes * len(new)), MIN_FINE_TUNING_STEPS * config.batch // 2), most)
    drawn = np.concatenate(
        [trainer.draw(new if len(new) else examples, count), trainer.draw(examples, count)]
    )
    inputs, outputs = (with_new_items(table, positives) for table in (encoder.inputs, encoder.outputs))
    start = replace(encoder, inputs=inputs, outputs=outputs)
    return trainer.run(start, trainer.rng.permutation(drawn), FINE_TUNING_RATE * config.rate)


def _initial(item_vectors: Floats, known: Bools, config: EncoderConfig, rng: np.random.Generator) -> Encoder:
    """The items' directions along their principal axes, and a user who is about the mean of the sums."""
    width, hidden, n_inputs = config.width, config.hidden, len(RATES) * config.width
    units = item_vectors / np.maximum(lengths(item_vectors), 1e-12)[:, None]
    units = (units - units.sum(axis=0) / max(int(known.sum()), 1)) * known[:, None]
    table = units @ np.linalg.eigh(units.T @ units)[1][:, : -width - 1 : -1]
    table = np.pad(table, ((0, 0), (0, width - table.shape[1])))
    table *= START_SCALE / max(math.sqrt(np.square(table).sum() / max(width * known.sum(), 1)), 1e-12)
    # Columns that the backbone cannot fill would otherwise stay zero, and so would their gradients.
    table += rng.normal(0, START_SCALE / 10, table.shape) * known[:, None]
    linear = np.tile(np.eye(width), (len(RATES), 1)) / len(RATES)
    first = np.hstack([linear, rng.normal(0, (3 * n_inputs) ** -0.5, (n_inputs, 2 * hidden))])
    return Encoder(
        inputs=table,
        outputs=table,
        bias=np.zeros((len(table), 1)),
        first=first * math.sqrt(width),
        first_bias=np.zeros((2, first.shape[1])),
        second=rng.normal(0, 0.1 * (3 * hidden) ** -0.5, (hidden, width)),
        newest=np.array([-np.inf]),
        items=np.zeros((len(table), width + 1)),
    )


class _Trainer:
    def __init__(self, edges: Interactions, config: EncoderConfig, settings: TrainingSettings) -> None:
        self.sequences, self.rng = Sequences.of(edges), np.random.default_rng([settings.seed, len(edges)])
        self.examples = examples_of(self.sequences)
        self._config, self._device = config, choose_device(settings.device)
        demand = np.bincount(self.sequences.item, self.sequences.weight, edges.n_items).astype(np.float32)
        self._known, self._chance = demand[:, None] > 0, inclusion_chances(demand, NEGATIVES)
        self._prior = self._tensor(DEMAND_PRIOR * np.log1p(demand)[:, None])

    def draw(self, examples: Ints, count: int) -> Ints:
        """Shuffled passes over the examples. Newer ones tend to come later, and so are remembered best."""
        if not len(examples):
            return examples
        passes = [self.rng.permutation(len(examples)) for _ in range(math.ceil(count / len(examples)))]
        drawn = np.concatenate(passes)[:count]
        age = ages(self.sequences.time[examples])[drawn]
        return examples[drawn[np.argsort(self.rng.random(count) - self._config.chronology * age)]]

    def run(self, start: Encoder, drawn: Ints, rate: float) -> tuple[Encoder, Curve]:
        """One step for each batch of `drawn`."""
        config, root = self._config, math.sqrt(self._config.width)
        self._inputs, self._bias = self._parameter(start.inputs), self._parameter(start.bias)
        self._outputs = self._inputs if config.tied else self._parameter(start.outputs)
        # Adam moves every weight at about one rate, which suits inputs with a deviation of 1.
        self._first, self._second = self._parameter(start.first / root), self._parameter(start.second)
        self._first_bias = self._parameter(start.first_bias / root)
        groups: list[dict[str, Any]] = [
            {"params": [self._inputs, self._bias, *([] if config.tied else [self._outputs])]},
            {"params": [self._first, self._first_bias, self._second], "lr": LAYER_RATE * rate},
        ]
        steps = math.ceil(len(drawn) / config.batch)

        def terms_at(step: int) -> Terms:
            return {"next item": self._loss(drawn[step * config.batch : (step + 1) * config.batch])}

        plan: dict[str, Any] = {"rate": rate, "weight_decay": WEIGHT_DECAY, "betas": (0.9, 0.99)}
        with without_denormals():
            curve = minimise("Next-item encoder", groups, terms_at, steps=steps, **plan)
        return self._result(), curve

    def _loss(self, moments: Ints) -> Tensor:
        sequences = self.sequences
        users, ends = sequences.user[moments], sequences.moment_end[moments]
        row, event = _ranges(moments, ends)
        wanted, weight = sequences.item[event], sequences.weight[event]
        # The step scores its negatives, which come first, and the wanted items that are not among them.
        drawn = self.rng.random(len(self._chance), np.float32) < self._chance
        drawn[wanted[0]] |= not drawn.any()
        negatives = np.flatnonzero(drawn)
        scored = np.concatenate([negatives, np.unique(wanted[~drawn[wanted]])])
        column = np.zeros(len(drawn), np.int64)
        column[scored] = np.arange(len(scored))
        index = torch.as_tensor(scored, device=self._device)
        bias = self._bias.index_select(0, index) + self._prior[index]
        items = torch.cat([self._outputs.index_select(0, index), bias], dim=1)

        own_row, own = _ranges(np.maximum(sequences.starts[users], moments - EXCLUDED_ITEMS), ends)
        own = sequences.item[own]
        excluded = np.flatnonzero(drawn[own])
        vectors = self._encode(users, moments)
        partition = log_partition(
            vectors,
            items[: len(negatives)],
            self._tensor(-np.log(self._chance[negatives])),
            (own_row[excluded], column[own[excluded]]),
            product_dtype(self._device),
        )
        return ranking_loss(
            vectors, items, partition, (row, column[wanted]), self._tensor(weight / weight.sum())
        )

    def _encode(self, users: Ints, moments: Ints) -> Tensor:
        """As `UserEncoder.encode`, with dropout."""
        config, shape = self._config, (len(users) * len(RATES), len(self._inputs))
        pooling = Matrix.of(*_pooling(self.sequences, users, moments), shape, self._device)
        units = unit(pooling @ self._inputs).view(len(users), -1)
        if config.dropout:
            # Random bytes from NumPy cost a fraction of torch's dropout.
            kept = self.rng.integers(0, 256, tuple(units.shape), np.uint8) >= round(256 * config.dropout)
            units = units * self._tensor(kept * np.float32(1 / (1 - config.dropout)))
        case = self._tensor(np.eye(2, dtype=np.float32)[self.sequences.in_visit[moments] * 1])
        weights = torch.cat([self._first, self._first_bias]) * math.sqrt(config.width)
        layer = torch.cat([units, case], dim=1) @ weights
        linear, gates, values = layer.split([config.width, config.hidden, config.hidden], dim=1)
        return pad(torch.addmm(linear, silu(gates) * values, self._second), (0, 1), value=1.0)

    def _result(self) -> Encoder:
        def array(tensor: Tensor) -> Floats:
            return tensor.detach().cpu().numpy()

        known, root = self._known, math.sqrt(self._config.width)
        first_bias = array(self._first_bias) * root
        counts = np.bincount(self.sequences.in_visit[self.examples], minlength=2)
        if counts.min() < MIN_EXAMPLES:
            first_bias[:] = first_bias[counts.argmax()]
        items = array(torch.cat([self._outputs, self._bias + self._prior], dim=1)) * known
        # A softmax leaves each user's mean score free. At zero, it can be added to the other models'.
        items -= known * (items.sum(axis=0) / max(int(known.sum()), 1))
        return Encoder(
            inputs=array(self._inputs) * known,
            outputs=array(self._outputs) * known,
            bias=array(self._bias) * known,
            first=array(self._first) * root,
            first_bias=first_bias,
            second=array(self._second),
            newest=np.array([self.sequences.time.max(initial=0)]),
            items=items,
        )

    def _tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)

    def _parameter(self, values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device, requires_grad=True)


def _pooling(sequences: Sequences, users: Ints, ends: Ints) -> tuple[Ints, Ints, Floats]:
    """(row, item, weight) of the matrix that makes each user's sums, from their events before `ends`."""
    oldest = sequences.moment_start[np.maximum(ends[:, None] - DEPTHS, sequences.starts[users, None])]
    ends = np.repeat(ends, len(RATES))
    row, event = _ranges(oldest.ravel(), ends)
    offsets = np.tile(np.arange(len(RATES)) * DECAY.shape[1], len(users))
    decay = DECAY.take((ends + offsets)[row] - sequences.moment_end[event])
    return row, sequences.item[event], decay * sequences.weight[event]


def _ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every index from each start up to its end, with the number of its range."""
    counts = ends - starts
    row = np.repeat(np.arange(len(counts)), counts)
    return row, np.arange(len(row)) + (ends - np.cumsum(counts))[row]
