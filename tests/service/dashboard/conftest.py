from dataclasses import replace

import pytest

from recsys.release.budget import Budget
from recsys.release.registry import Registry
from tests.service.planted import planted_release

ODD_NAME = "=<b>Ünï & Co</b>, a school with a name of more than sixty characters/2"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A home whose suppliers have known shares of demand, and a fair arm with floors of half of them.

    big (i0-i59) has 50%. s0 to s3 have 10% each, from i60 to i63. ODD_NAME (i64) has 9.9%, tiny (i65) 0.1%.
    gone (i66) has nothing on sale. The release's own lists never hold s3's item.
    """
    release = planted_release()
    small = ["s0", "s1", "s2", "s3", ODD_NAME, "tiny", "gone"]
    catalogue = release.catalogue
    suppliers = ["big"] * 60 + small + [""] * 53
    catalogue.group[67:], catalogue.on_sale[66] = -1, False
    release.demand[:] = [500] + [0] * 59 + [100, 100, 100, 100, 99, 1, 0] + [0] * 53
    release.arms["fair_cda"].top_items[:, :10] = [0, 1, 2, 3, 4, 5, 60, 61, 62, 64]
    manifest = release.manifest.model_copy(update={"budgets": {"fair_cda": Budget(min_supplier_share=0.5)}})
    catalogue = replace(catalogue, supplier=suppliers)
    Registry(tmp_path / "home").publish(replace(release, catalogue=catalogue, manifest=manifest))

    def about(item):
        index = catalogue.ids.index(item)
        return catalogue.supplier[index], catalogue.group_name(index)

    monkeypatch.setattr("tests.service.ledger.site.about", about)
    return tmp_path / "home"
