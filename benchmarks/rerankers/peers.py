"""FairDiverse's re-rankers on one model: `python peers.py FOLDER` reads FOLDER/model.npz.

For each setting it saves the lists in FOLDER, and prints a line of JSON. It runs in the peers' own
environment, and imports nothing of ours.

Two steps get quicker equivalents, without which one setting of P-MMF takes hours on ml-1m. Each
class also runs unchanged on the first users, and must give the same lists there.
"""

import importlib
import importlib.util
import itertools
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.special import expit

K = 10
TAKEN = -1e6
"""The score of an item that the user already has."""
PACKAGE = "fairdiverse.recommendation.rerank_model"
SWEEPS: dict[str, list[dict[str, float]]] = {
    "CPFair": [{"lambda": value} for value in (3, 10, 20, 30, 50, 100, 200)],
    "min_regularizer": [{"lambda": value} for value in (0.3, 1, 2, 3, 5, 10, 20)],
    "PMMF": [
        {"lambda": value, "learning_rate": rate}
        for value, rate in itertools.product((300, 600, 1000, 1500), (0.5, 4, 30))
    ],
}
"""In units of the raw scores."""
DEFAULTS = {"lambda": 30.0, "learning_rate": 0.5, "gamma": 0.2}
"""FairDiverse's own, for P-MMF. With them its program's limit binds from the fifth user on."""
UNCHANGED_USERS = {"CPFair": 200, "min_regularizer": 200, "PMMF": 10}


class SparseMembership:
    """Stands for the classes' dense [items, suppliers] matrix, whose product with a vector is a look-up."""

    def __init__(self, dense: Any) -> None:
        self._dense, self._supplier = dense, dense.argmax(axis=1)

    def __getitem__(self, index: Any) -> Any:
        return self._dense[index]

    def __array_ufunc__(self, function: Any, method: str, _: Any, vector: Any) -> Any:
        return vector[self._supplier] if function is np.matmul else NotImplemented


def projection(ascending: Any, weights: Any, bound: float) -> Any:
    """P-MMF's quadratic program in closed form: the negative weighted prices go onto an L1 ball."""
    prices = ascending * weights
    debts = -prices[prices < 0]
    shift = ((debts.cumsum() - bound) / np.arange(1, len(debts) + 1)).max(initial=0)
    return np.where(prices < 0, np.minimum(prices + shift, 0), prices) / weights


def load_module(name: str) -> Any:
    """Without running the packages' `__init__`, which import every other model and a commercial solver."""
    for package in (PACKAGE.rpartition(".")[0], PACKAGE):
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{name}")


def rerank(name: str, config: dict[str, Any], scores: Any, *, quick: bool) -> tuple[Any, float]:
    """The lists, and the CPU seconds that they took."""
    module = load_module(name)
    reranker, solver = getattr(module, name)(config), "compute_projection_maxmin_fairness_with_order"
    if quick:
        reranker.M = SparseMembership(reranker.M)
    with patch.dict(vars(module), {solver: projection} if quick else {}):
        start = time.process_time()
        return np.array(reranker.rerank(scores, K)), time.process_time() - start


def _spread(scores: Any) -> float:
    """The usual gap between a user's 5th and 30th score, which a re-ranker has to bridge."""
    best = np.sort(scores[:500], axis=1)
    return float(np.median(best[:, -5] - best[:, -30]))


def runs(model: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    # FairDiverse reads the suppliers from this path, and puts items without one in group 0.
    groups, folder = model["supplier"] + 1, Path("recommendation/processed_dataset/split")
    folder.mkdir(parents=True)
    (folder / "iid2pid.json").write_text(json.dumps(dict(enumerate(groups.tolist()))), encoding="utf-8")
    config = DEFAULTS | {"dataset": folder.name, "item_num": len(groups), "group_num": int(groups.max()) + 1}

    # Its own models end in a sigmoid. Ours was not trained for one, so both forms are tried.
    raw = (model["users"] @ model["items"].T + model["bias"]).astype(float)
    forms = {"sigmoid": expit(raw), "raw": raw}
    for scores in forms.values():
        scores[model["taken_user"], model["taken_item"]] = TAKEN
    units = {form: _spread(scores) / _spread(raw) for form, scores in forms.items()}

    for name, sweep in SWEEPS.items():
        first = raw[: UNCHANGED_USERS[name]]
        lists, seconds = rerank(name, config, first, quick=False)
        if not np.array_equal(lists, rerank(name, config, first, quick=True)[0]):
            raise SystemExit(f"{name}: the quicker steps changed its lists.")
        unchanged = seconds * len(raw) / len(first)
        for (form, scores), values in itertools.product(forms.items(), sweep):
            setting = {key: float(f"{units[form] * value:.2g}") for key, value in values.items()}
            lists, seconds = rerank(name, config | setting, scores, quick=True)
            run = {"method": name, "form": form, "setting": setting}
            yield run | {"seconds": seconds, "unchanged_seconds": unchanged}, lists


def main(folder: Path) -> None:
    os.chdir(folder)
    os.environ["TQDM_DISABLE"] = "1"
    for number, (run, lists) in enumerate(runs(np.load("model.npz"))):
        np.save(file := f"lists-{number}.npy", lists)
        print(json.dumps(run | {"file": file}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
