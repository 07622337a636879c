import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_flchain, load_veterans_lung_cancer
from sksurv.linear_model import IPCRidge
from sksurv.metrics import concordance_index_censored

from sksurv_ic import IntervalSurv
from sksurv_ic.metrics import concordance_index, concordance_scorer


def over_all_pairs(left, right, entry, risk, weight):
    agreeing = known = 0.0
    for i, j in np.ndindex(len(left), len(left)):
        exact = left[i] == right[i]
        tied = exact and left[j] == right[j] == left[i]
        entered = entry[j] == 0 or (entry[j] < left[i] if exact else entry[j] <= left[i])
        if right[i] <= left[j] and entered and not tied:
            known += weight[i] * weight[j]
            agreeing += weight[i] * weight[j] * (1 + np.sign(risk[i] - risk[j])) / 2
    return agreeing / known


@settings(max_examples=40)
@given(st.integers(0, 2**31), st.booleans())
def test_it_equals_the_sum_over_all_pairs(seed, late):
    rng = np.random.default_rng(seed)
    entry = late * rng.integers(0, 4, 40)
    left = entry + rng.integers(0, 5, 40)
    right = left + rng.choice([0, 1, 2, np.inf], 40)
    risk, count, weight = rng.integers(0, 9, 40), rng.integers(0, 3, 40), rng.uniform(size=40)
    y = IntervalSurv.from_arrays(left, right, entry=entry, count=count)
    expected = over_all_pairs(left, right, entry, risk, count * weight)
    assert concordance_index(y, risk, sample_weight=weight) == pytest.approx(expected)


@pytest.mark.parametrize("load", [load_flchain, load_veterans_lung_cancer])
def test_right_censored_data_give_harrells_index(load):
    X, y = load()
    risk = X.select_dtypes("number").iloc[:, 0].to_numpy()
    risk = risk + np.random.default_rng(0).uniform(0, 2e-8, len(y))
    expected = concordance_index_censored(*(y[name] for name in y.dtype.names), risk)[0]
    assert concordance_index(y, risk) == pytest.approx(expected, abs=1e-7)


def test_doubly_censored_rows_are_ordered_only_if_every_origin_agrees():
    y = IntervalSurv.from_doubly_censored([0, 0, 0], [1, 1, 1], [2, 3, 6], [3, 4, 7])
    assert concordance_index(y, [2, 3, 1]) == 1


@pytest.mark.parametrize(
    ("right", "risk", "message"),
    [
        ([5, 5], [1, 2], "No pair"),
        ([1, 5], [1, np.nan], "NaN or inf in row 1"),
        ([1, 5], [1], "risk has 1 rows"),
    ],
)
def test_refusals(right, risk, message):
    with pytest.raises(ValueError, match=message):
        concordance_index(IntervalSurv.from_arrays([0, 2], right), risk)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_of_the_risk_changes_nothing(unit):
    _, y = load_veterans_lung_cancer()
    risk = np.random.default_rng(0).integers(-9, 9, len(y))
    with_round_off = (risk * 0.1 + np.arange(len(y)) % 2 * (0.1 + 0.2 - 0.3)) * unit
    assert concordance_index(y, with_round_off) == concordance_index(y, risk)


def test_a_predicted_time_is_scored_the_right_way_up():
    X, y = load_veterans_lung_cancer()
    X = X.select_dtypes("number")
    model = make_pipeline(StandardScaler(), IPCRidge()).fit(X, y)
    assert concordance_scorer(model, X, y) == pytest.approx(model.score(X, y))
    assert concordance_scorer(model, X, y) > 0.7
