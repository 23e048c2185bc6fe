"""The library: data, models, fairness, releases and reports. No HTTP, no Redis.

`Recommender` and `FairClassifier` are imported when they are first used, so `import recsys` loads no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys.recommender import Recommender
    from recsys.tabular.estimator import FairClassifier

__all__ = ["FairClassifier", "Recommender"]
_MODULES = {"FairClassifier": "recsys.tabular.estimator", "Recommender": "recsys.recommender"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recsys' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
