"""The search on outputs whose best fair rule is known, and the figures against independent ones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.metrics import average_precision_score

from recsys.classify.examples import Examples, fold_numbers
from recsys.classify.metrics import average_precision, measure
from recsys.classify.networks import DecisionRule, Outputs, sigmoid
from recsys.classify.objective import DecisionObjective, ValidatedRule
from recsys.classify.settings import TrainSettings
from recsys.classify.task import best_schedule
from recsys.classify.thresholds import AcceptanceRange
from recsys.fairness.search import Candidate, adjust, choose


def exact_outputs(n=6000):
    rng = np.random.default_rng(0)
    proxy = rng.normal(size=n)
    logit, chance = 2 * rng.normal(size=n) + proxy - 0.5, sigmoid(2.5 * proxy)
    model = ValidatedRule(
        DecisionRule([], np.zeros(2), 0), Outputs(logit, np.stack([1 - chance, chance], axis=1))
    )
    return model, rng.random(n) < sigmoid(logit), (rng.random(n) < chance).astype(int)


def test_the_adjustment_nearly_reaches_the_best_blind_rule():
    model, label, group = exact_outputs()
    objective = DecisionObjective(label, group, 2, TrainSettings(criterion="dp", max_gap=0.03))
    best = choose(adjust(Candidate(model, objective.judge(model)), objective))
    assert best.trial.met
    assert best.trial.figures["gap"] <= 0.03
    # The linear programme over all rules, with the true probabilities and the same expected gap.
    gain, group_probabilities = 2 * sigmoid(model.outputs.logit) - 1, model.outputs.group_probabilities
    lean = (
        group_probabilities[:, 1] / group_probabilities[:, 1].sum()
        - group_probabilities[:, 0] / group_probabilities[:, 0].sum()
    )
    decision = best.model.logits > best.model.rule.threshold
    optimum = -linprog(-gain, A_ub=[lean], b_ub=[lean @ decision], bounds=(0, 1)).fun
    assert (optimum - gain @ decision) / len(gain) < 0.002


def test_a_threshold_alone_meets_the_gap_and_ignores_squashing():
    model, label, group = exact_outputs()
    objective = DecisionObjective(
        label, group, 2, TrainSettings(criterion="dp", max_gap=0.1, threshold="accuracy")
    )
    squashed = ValidatedRule(model.rule, Outputs(model.outputs.logit / 20, model.outputs.group_probabilities))
    first, second = (objective.judge(objective.within_gap(one)) for one in (model, squashed))
    assert not objective.judge(model).met
    assert first.met
    assert 0.05 < first.figures["gap"] <= 0.1
    assert first.figures == second.figures


def test_only_a_small_groups_pairs_are_allowed_more():
    group = np.repeat([0, 1, 2], [20_000, 20_000, 100])
    objective = DecisionObjective(np.arange(len(group)) % 2 == 0, group, 3, TrainSettings(criterion="dp"))
    assert objective.limits == pytest.approx([0.02, 0.1, 0.1], abs=0.001)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1).filter(lambda rows: rows[0][1]))
def test_average_precision_is_scikit_learns(rows):
    score, label = map(np.array, zip(*rows, strict=True))
    assert average_precision(score, label) == pytest.approx(average_precision_score(label, score))


def test_squashing_lowers_only_the_raw_gap():
    model, label, group = exact_outputs()
    plain, squashed = (measure(model.logits / by, 0, label, group, 2) for by in (1, 20))
    assert squashed["raw dp"] < plain["raw dp"] / 5
    assert [squashed[key] for key in ("calibrated dp", "decision dp", "AP")] == pytest.approx(
        [plain[key] for key in ("calibrated dp", "decision dp", "AP")]
    )


@pytest.mark.parametrize(
    ("losses", "schedule"),
    [([1, 2, 3, 4, 5, 6], 0), ([6, 5, 4, 3, 2, 2.5], 4), ([3, 2, 1, 2, 0, 0], 2), ([0, 1, 1, 0, 0, 0], 2)],
)
def test_the_search_for_a_schedule_stops_at_the_first_low(losses, schedule):
    assert best_schedule(losses.__getitem__) == schedule


@given(st.integers(0, 1000))
def test_folds_keep_a_person_whole_and_share_out_a_small_group(seed):
    rng = np.random.default_rng(seed)
    person = np.concatenate([np.arange(100), rng.integers(100, size=300)])
    examples = Examples(
        "", None, torch.empty(400), np.ones(400, bool), (person < 5).astype(int), "ab", person
    )
    fold = fold_numbers(examples, 5, seed)
    assert (fold == fold[person]).all()
    assert sorted(fold[:5]) == [0, 1, 2, 3, 4]


@given(
    st.lists(st.integers(-4, 4), min_size=1, max_size=60),
    st.floats(0.01, 0.99),
    st.floats(-9, 9).filter(lambda threshold: threshold % 1),
)
def test_the_rarer_class_gets_its_share_whatever_the_ties(logits, base_rate, asked):
    logits, rates = np.array(logits, float), AcceptanceRange.of("auto", base_rate)
    threshold = rates.clip(asked, logits)
    accepted = (logits > threshold).mean()
    rarer, predicted = min((base_rate, accepted), (1 - base_rate, 1 - accepted), key=lambda pair: pair[0])
    assert predicted >= 2 / 3 * rarer - 1e-9
    assert threshold == asked or not rates.holds((logits > asked).mean())
