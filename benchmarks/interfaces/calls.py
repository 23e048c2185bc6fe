"""The Python calls that the manual shows, without their imports."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import pandas as pd

from benchmarks.interfaces.clock import Costs, repeated
from benchmarks.interfaces.inputs import GROUP, LABEL, SEED, Size, applicants
from recsys import Recommender
from recsys.data.marketplace import write_marketplace
from recsys.tabular.estimator import FairClassifier


def python_calls(folder: Path, size: Size) -> Costs:
    rows, model = applicants(size.rows), FairClassifier()
    label, group = rows.pop(LABEL), rows.pop(GROUP)
    # The first fit of a process imports more of torch.
    FairClassifier(folds=1, strength=0).fit(rows[:2000], label[:2000], sensitive_features=group[:2000])
    files, recommender = write_marketplace(folder, size.users, size.items, size.events, SEED), Recommender()
    log, items = map(pd.read_csv, files)
    users, homes = log.user_id.unique(), (folder / f"python-{number}" for number in count())
    calls: dict[str, Callable[[], object]] = {
        "`write_marketplace`": lambda: write_marketplace(folder, size.users, size.items, size.events, SEED),
        "`Recommender.fit`": lambda: recommender.fit(log, items),
        "`recommend`, one user": lambda: recommender.recommend([users[0]]),
        "`recommend`, every user": lambda: recommender.recommend(users),
        "`similar`": lambda: recommender.similar(items.item_id[0]),
        "`publish`": lambda: recommender.publish(next(homes)),
        "`load`": lambda: Recommender.load(folder / "python-0"),
        "`FairClassifier.fit`": lambda: model.fit(rows, label, sensitive_features=group),
        "`predict`": lambda: model.predict(rows),
        "`predict_proba`": lambda: model.predict_proba(rows),
        "`decision_function`": lambda: model.decision_function(rows),
        "`predict`, one row": lambda: model.predict(rows[:1]),
    }
    return {name: repeated(call, time.process_time) for name, call in calls.items()}
