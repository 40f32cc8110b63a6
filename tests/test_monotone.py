import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from sdn_guard.detectors import MonotoneTreeClassifier


def noisy(seed, count=3000):
    """An attack is a > 300, or b > 50 with c > 0.8. Column d is an accident."""
    draw = np.random.default_rng(seed)
    rates = np.exp(draw.uniform(0, 7, (count, 2)))
    rows = np.column_stack([rates, draw.random((count, 2))])
    is_attack = (rows[:, 0] > 300) | ((rows[:, 1] > 50) & (rows[:, 2] > 0.8))
    return rows, (is_attack ^ (draw.random(count) < 0.03)).astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_the_same_rules_are_found_in_any_noisy_sample(seed):
    fitted = MonotoneTreeClassifier().fit(*noisy(seed))
    lone, pair = sorted(fitted.model_.training["rules"], key=len)
    assert lone == pytest.approx({"x0": 300}, rel=0.1)
    assert pair == pytest.approx({"x1": 50, "x2": 0.8}, rel=0.15)
    assert fitted.model_.leaf_count == 4


@pytest.mark.parametrize("seed", range(3))
def test_more_of_a_feature_never_clears_a_row_whatever_the_labels(seed):
    draw = np.random.default_rng(seed)
    rows = draw.random((600, 4))
    labels = np.sin(9 * rows[:, 0]) + rows[:, 1] * rows[:, 2] > 0.5
    fitted = MonotoneTreeClassifier(benign_weight=0.5, max_leaf_nodes=6).fit(rows, labels)
    assert 2 <= fitted.model_.leaf_count <= 6
    assert (fitted.predict(rows + draw.random(rows.shape)) >= fitted.predict(rows)).all()


def test_an_attack_is_explained_by_what_it_exceeds_and_a_missing_value_exceeds_nothing():
    model = MonotoneTreeClassifier().fit(*noisy(0)).model_
    assert {each.feature for each in model.conditions([1, 900, 0.9])} == {"x1", "x2"}
    assert model.predict([[np.nan, 900, np.nan]]).tolist() == [0]


def test_it_is_a_scikit_learn_estimator():
    check_estimator(MonotoneTreeClassifier(max_conditions=2))
