"""The Python calls that the manual shows, without their imports."""

import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.interfaces.clock import Costs, repeated
from benchmarks.interfaces.inputs import GROUP, LABEL, SEED, Size, applicants
from recsys.data.marketplace import write_marketplace
from recsys.tabular.estimator import FairClassifier


def python_calls(folder: Path, size: Size) -> Costs:
    rows, model = applicants(size.rows), FairClassifier()
    label, group = rows.pop(LABEL), rows.pop(GROUP)
    # The first fit of a process imports more of torch.
    FairClassifier(folds=1, strength=0).fit(rows[:2000], label[:2000], sensitive_features=group[:2000])
    calls: dict[str, Callable[[], object]] = {
        "`write_marketplace`": lambda: write_marketplace(folder, size.users, size.items, size.events, SEED),
        "`FairClassifier.fit`": lambda: model.fit(rows, label, sensitive_features=group),
        "`predict`": lambda: model.predict(rows),
        "`predict_proba`": lambda: model.predict_proba(rows),
        "`decision_function`": lambda: model.decision_function(rows),
        "`predict`, one row": lambda: model.predict(rows[:1]),
    }
    return {name: repeated(call, time.process_time) for name, call in calls.items()}
