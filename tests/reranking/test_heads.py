import numpy as np
import pytest

from recsys.reranking.heads import train_heads


def group_gaps(scorer, market):
    """For each user: the majority's mean score less the minority's, with items weighted by demand."""
    group, scores = market.catalogue.group, scorer.users @ scorer.items.T + scorer.bias
    first, second = (np.average(scores, axis=1, weights=market.demand * (group == one)) for one in (0, 1))
    return first - second


def test_each_user_loses_their_own_lean_which_no_offset_could_do(planted):
    lean = np.random.default_rng(1).uniform(0, 2, 3000)
    scorer, market, _ = planted(bias=0.8, lean=lean)
    heads = train_heads(scorer, market, strength=1, seed=0)
    before, after = (group_gaps(one, market) for one in (scorer, heads.erasure(scorer, market).apply(scorer)))
    assert np.corrcoef(before, lean)[0, 1] > 0.8
    assert np.abs(after).mean() < 0.2 * np.abs(before).mean()
    assert after.std() < 0.2 * before.std()


def test_the_augmentation_decides_how_much_is_erased(planted):
    scorer, market, _ = planted(bias=0.8, real=True)
    none, whole, beyond = (
        train_heads(scorer, market, strength=one, seed=0).erased_share for one in (0, 1, 1.4)
    )
    assert none < 0.2
    assert whole == pytest.approx(0.9, abs=0.12)
    assert beyond > 1.1


def test_items_without_a_group_do_not_move(planted):
    scorer, market, _ = planted(bias=0.8)
    erased = train_heads(scorer, market, strength=1, seed=0).erasure(scorer, market).apply(scorer)
    unknown = market.catalogue.group < 0
    assert (erased.items[unknown] == scorer.items[unknown]).all()
    assert (erased.items[~unknown] != scorer.items[~unknown]).any(axis=1).all()
