"""`python -m benchmarks.sizing`: the costs that grow with the catalogue, at a million items on one core."""

import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.tables import table, write_section
from recsys.data.interactions import Interactions
from recsys.data.marketplace import Marketplace
from recsys.models.lightgcn import Trainer, TrainSpec
from recsys.models.settings import LightGCNConfig
from recsys.release.model import CANDIDATES
from recsys.retrieval.scoring import best
from recsys.retrieval.topk import top_k

USERS, ITEMS, EVENTS = 500_000, 1_000_000, 5_000_000
WIDTH = 64
"""The release's, as the search allows no more at ten million users."""
RANKED, FOLDED, STEPS = 8192, 50, 10


def main() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    rng, network = np.random.default_rng(0), LightGCNConfig(layers=1, steps=STEPS)
    user, item, _ = Marketplace.generate(USERS, ITEMS).enrolments(EVENTS)
    order = np.lexsort((item, user))
    ones = np.ones(len(order), np.float32)
    edges = Interactions(USERS, ITEMS, user[order], item[order], ones, ones > 0)
    start, users, items = (
        rng.standard_normal(shape, np.float32)
        for shape in ((ITEMS, network.width), (RANKED, WIDTH), (ITEMS, WIDTH))
    )
    rows = {
        f"a LightGCN step, at width {network.width}": (
            _milliseconds(Trainer(TrainSpec(edges, start, network, 0, "cpu")).run) / STEPS
        ),
        f"a user's candidates in one arm, at width {WIDTH}": (
            _milliseconds(lambda: top_k(users, items, CANDIDATES, exclude=edges, device="cpu")) / RANKED
        ),
        "the same for one folded-in user, in the service": (
            _milliseconds(lambda: [best(items @ one, [], CANDIDATES) for one in users[:FOLDED]]) / FOLDED
        ),
    }
    write_section("sizing", table([f"{ITEMS:,} items", "ms"], [[k, f"{v:,.2f}"] for k, v in rows.items()]))


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    main()
