"""Properties of every estimator, with and without a formula, on a table with labels and weights."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sksurv.linear_model import CoxPHSurvivalAnalysis
from support import (
    TIMES,
    X,
    adapt,
    one_line,
    quick_classes,
    recorded,
    saved_arrays,
    y,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    MidpointAdapter,
    SemiparametricSurvival,
    SurvivalEnsemble,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
# Most doses are whole, so that a small batch may hold no other.
TABLE = pd.DataFrame(
    {
        "age": 50 + 10 * X[:, 0] + RNG.normal(size=len(y)),
        "dose": 1.0 + RNG.integers(3, size=len(y)) + 0.5 * (np.arange(len(y)) % 10 == 0),
        "arm": np.array(["a", "b", "c"])[np.arange(len(y)) % 3],
    }
)
FORMULA = "ns(`{age}`, df=2) + scale(`{dose}`^-2):I(~(`{age}` > 50)) + C(`{arm}`)"
MEMBERS = [("step", SemiparametricSurvival()), ("cox", MidpointAdapter(CoxPHSurvivalAnalysis()))]
ESTIMATORS = [*quick_classes(), MEMBERS[1][1], SurvivalEnsemble(MEMBERS, cv=2)]
CASES = [(each, False) for each in ESTIMATORS]
CASES += [(each, True) for each in ESTIMATORS if hasattr(each, "formula")]
# The quick settings search for no baseline, and a search must keep no rows either.
SEARCHES = [(BernsteinSurvival(), False), (AdditiveHazardsSurvival(), False)]


def fit(estimator, has_formula, table=TABLE, **fields):
    estimator, target = adapt(estimator, recorded(y, **fields))
    formula = FORMULA.format(**dict(zip(TABLE.columns, table.columns, strict=True)))
    return (
        clone(estimator)
        .set_params(**{"formula": formula} if has_formula else {})
        .fit(table, target)
    )


fitted = cache(fit)


def predictions(model, table):
    curves = model.predict_survival_function(table, times=TIMES)
    return np.column_stack([model.predict(table), curves])


@pytest.mark.parametrize(("estimator", "has_formula"), CASES, ids=one_line)
def test_a_row_predicts_the_same_alone_as_in_any_batch(estimator, has_formula):
    model = fitted(estimator, has_formula)
    rows = [7, 140, 7, 33]  # the first has a whole dose and the second has not
    expected = predictions(model, TABLE)[rows]
    assert_allclose(predictions(model, TABLE.iloc[rows]), expected, atol=1e-9)
    assert_allclose(predictions(model, TABLE.iloc[rows[:1]]), expected[:1], atol=1e-9)


AWKWARD = ["1", "Intercept", "np", "C", "x0", "x1", "a b", "CD4+", "CD4-", "a:b", "in", ".", "µ'g"]


def three_names(number):
    """Return the set of three awkward names that has this number."""
    return [AWKWARD[(3 * number + column) % len(AWKWARD)] for column in range(3)]


# Each case takes the next three names, so that each name is met with and without a formula.
@pytest.mark.parametrize(
    ("estimator", "has_formula", "names"),
    [(*case, three_names(number)) for number, case in enumerate(CASES)],
    ids=one_line,
)
def test_renaming_the_columns_changes_nothing(estimator, has_formula, names):
    table = TABLE.set_axis(names, axis=1)
    expected = predictions(fitted(estimator, has_formula), TABLE[:5])
    assert_array_equal(predictions(fit(estimator, has_formula, table), table[:5]), expected)


@pytest.mark.parametrize(("estimator", "has_formula"), CASES + SEARCHES, ids=one_line)
def test_a_saved_model_holds_no_row_of_x_and_predicts_the_same(estimator, has_formula):
    takes_clusters = "cluster" in estimator._fields and not has_formula
    models = [fitted(estimator, has_formula)]
    models += [fit(estimator, False, cluster=np.arange(len(y)))] if takes_clusters else []
    for model in models:
        loaded = pickle.loads(pickle.dumps(model))
        # Whitened, the rows would still be a matrix with a column that follows their ages.
        assert not [each.shape for each in saved_arrays(model) if holds_ages(each)]
        assert_array_equal(predictions(loaded, TABLE[:5]), predictions(model, TABLE[:5]))
        if hasattr(model, "summary"):
            pd.testing.assert_frame_equal(loaded.summary(), model.summary())


def holds_ages(array):
    """Whether it has any one subject's age, or a value for every subject that follows the ages."""
    ages = TABLE["age"].to_numpy()
    inner = np.sort(ages)[1:-1]  # the extremes are the ends of a spline
    if np.isin(inner, array).any():
        return True
    if array.ndim != 2 or len(y) not in array.shape:
        return False
    columns = np.sort(array if len(array) == len(y) else array.T, axis=0).T
    varied = [each for each in columns if np.isfinite(each).all() and np.ptp(each)]
    return any(abs(np.corrcoef(each, np.sort(ages))[0, 1]) > 0.99 for each in varied)


def test_the_search_for_rows_finds_those_that_are_kept():
    model = SemiparametricSurvival(keep_data=True).fit(TABLE, y)
    assert any(map(holds_ages, saved_arrays(model)))
