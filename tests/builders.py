"""Small catalogues and logs, written out by hand."""

import numpy as np

from recsys.data.catalogue import Catalogue
from recsys.data.ids import IdMap
from recsys.data.interactions import Interactions


def catalogue_of(suppliers, groups):
    n = len(suppliers)
    names = ["majority", "minority"]
    return Catalogue(
        IdMap.of(map(str, range(n))), suppliers, [""] * n, [""] * n, np.ones(n, bool), np.array(groups), names
    )


def edges_of(rows, n_items):
    user, item = np.array([(user, item) for user, items in enumerate(rows) for item in sorted(items)], int).T
    return Interactions(
        len(rows), n_items, user, item, np.ones(len(user), np.float32), np.ones(len(user), bool)
    )
