"""One peer on one split: `python -m benchmarks.replay.peers PEER SPLIT` prints each checkpoint as JSON.

SASRec runs in an environment of its own, because RecTools needs an older NumPy and pandas.
"""

import itertools
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.replay.protocol import K, Moment, moments, read_log, recalls

WINDOWS = (1, 7, 30, 90, 365)
"""Days of demand that the popular list may count."""
CHECKPOINTS = (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 30, 40, 50, 65, 80, 100, 125, 150, 200)
PATIENCE = 2
"""Checkpoints without a better recall after which SASRec stops."""


def recent_popularity(train: pd.DataFrame, played: Sequence[Moment]) -> Iterator[dict[str, float]]:
    start = time.process_time()
    days = _best_window(train)
    ranking = _most_taken(train, days)
    seconds = time.process_time() - start
    yield {"days": days, "cpu_seconds": seconds} | recalls(played, _popular_lists(ranking, played))


def sasrec(train: pd.DataFrame, played: Sequence[Moment]) -> Iterator[dict[str, float]]:
    """The paper's network, with RecTools' full softmax. It reads as many items as nine users in ten have."""
    import torch
    from rectools.dataset import Dataset  # type: ignore[import-not-found]
    from rectools.models import SASRecModel  # type: ignore[import-not-found]

    torch.manual_seed(0)
    torch.set_num_threads(1)
    # SASRec has no list for a user without history, so it borrows the popular one.
    fallback = _popular_lists(_most_taken(train, _best_window(train)), played)
    length = int(np.clip(train.groupby("user_id").size().quantile(0.9), 10, 100))
    start = time.process_time()
    dataset = Dataset.construct(train.assign(weight=1, datetime=pd.to_datetime(train.timestamp, unit="s")))
    dropout = 0.2 if length > 50 else 0.5
    model = SASRecModel(n_factors=64, n_heads=1, session_max_len=length, dropout_rate=dropout, lr=0.003)
    seconds, history = time.process_time() - start, []
    for done, epochs in itertools.pairwise((0, *CHECKPOINTS)):
        start = time.process_time()
        model.fit_partial(dataset, epochs - done, epochs - done)
        seconds += time.process_time() - start
        lists = [own or popular for own, popular in zip(_sasrec_lists(model, played), fallback, strict=True)]
        figures = recalls(played, lists)
        yield {"epochs": epochs, "cpu_seconds": seconds} | figures
        history.append(figures["recall"])
        if len(history) - 1 - np.argmax(history) >= PATIENCE:
            return


def _sasrec_lists(model: Any, played: Sequence[Moment]) -> Iterator[list[str]]:
    """As `model.recommend` ranks, without building a data set of every moment's history."""
    import torch

    ids, network = model.data_preparator.item_id_map.external_ids, model.torch_model.eval()
    row = {item: number for number, item in enumerate(ids)}
    for first in range(0, len(played), 256):
        histories = [
            [row[item] for item in one.history if item in row] for one in played[first : first + 256]
        ]
        sessions = [([0] * model.session_max_len + rows)[-model.session_max_len :] for rows in histories]
        with torch.no_grad():
            items = network.item_model.get_all_embeddings()
            scores = network.encode_sessions({"x": torch.tensor(sessions)}, items)[:, -1] @ items.T
        for rows, line in zip(histories, scores, strict=True):
            line[[0, *rows]] = -np.inf
            yield list(ids[line.topk(K).indices.numpy()]) if rows else []


def _best_window(train: pd.DataFrame) -> int:
    """Chosen on the newest tenth of the training file."""
    newer = train.timestamp > train.timestamp.quantile(0.9)
    past, played = train[~newer], moments(train[~newer], train[newer])
    return max(
        WINDOWS, key=lambda days: recalls(played, _popular_lists(_most_taken(past, days), played))["recall"]
    )


def _most_taken(log: pd.DataFrame, days: int) -> list[str]:
    return list(log.item_id[log.timestamp > log.timestamp.max() - days * 86_400].value_counts().index)


def _popular_lists(ranking: Sequence[str], played: Sequence[Moment]) -> list[list[str]]:
    return [
        list(itertools.islice(itertools.filterfalse(set(one.history).__contains__, ranking), K))
        for one in played
    ]


def main(peer: str, split: Path) -> None:
    train = read_log(split / "train.csv.gz")
    played = moments(train, read_log(split / "test.csv.gz"))
    for checkpoint in {"sasrec": sasrec, "recent_popularity": recent_popularity}[peer](train, played):
        print(json.dumps(checkpoint), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
