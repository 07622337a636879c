"""Checks that every public estimator passes, for whichever members it has."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import cumulative_trapezoid
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import get_tags
from sksurv.functions import StepFunction
from sksurv.util import Surv
from support import (
    TIMES,
    WRAPPERS,
    X,
    adapt,
    all_estimators,
    assert_same_fit,
    assert_valid_curves,
    cases_in_turn,
    estimators_having,
    estimators_with,
    every_class_and_case,
    fit,
    fit_once,
    one_of_each_class,
    quick_classes,
    quick_estimators,
    takes_intervals,
    y,
)

import sksurv_ic
from sksurv_ic import IntervalSurv
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.exceptions import CollinearityWarning, SeparationWarning

LEFT, RIGHT = y["left"], y["right"]
every_estimator = estimators_with(among=all_estimators)
every_class = estimators_with(among=one_of_each_class)
every_quick_class = estimators_with(among=quick_classes)
with_coefficients = estimators_with("wald_test", among=all_estimators)
smooth = estimators_with("predict_density_function", among=all_estimators)


def test_no_public_estimator_is_left_out():
    # By another route than all_estimators: whatever can be fitted, whether in __all__ or not.
    classes = [
        cls for name, cls in inspect.getmembers(sksurv_ic, inspect.isclass) if name[0] != "_"
    ]
    public = {cls for cls in classes if hasattr(cls, "fit")} - WRAPPERS
    assert {type(each) for each in every_estimator.args[1]} == public


@every_estimator
def test_curves_are_valid_for_any_row_and_time(estimator):
    far = np.vstack([X[:5], [[1e6, 0], [-1e6, 0], [40, -40], [-40, 40]]])
    model = fit_once(estimator)
    assert_valid_curves(model, far, np.r_[1e-200, np.geomspace(1e-6, 1e9, 200), np.inf])
    assert np.isfinite(model.predict(far)).all()
    for left, right in [(1e9, 1e9), (1e-9, 1e-9), (1e9, np.inf), (0, 1e-9), (1e3, 1e9)]:
        _, target = adapt(estimator, IntervalSurv.from_arrays([left] * 9, [right] * 9))
        assert np.isfinite(model.score(far, target))


@every_estimator
def test_the_forms_of_a_curve_agree(estimator):
    model = fit_once(estimator)
    functions = model.predict_survival_function(X[:3])
    array = model.predict_survival_function(X[:3], return_array=True)
    at_times = model.predict_survival_function(X[:3], times=TIMES)
    assert isinstance(functions[0], StepFunction)
    assert_array_equal(functions[0].x, model.unique_times_)
    assert_allclose([function.y for function in functions], array)
    assert_allclose([function(TIMES) for function in functions], at_times)
    assert functions[1](1.0) == pytest.approx(at_times[1, 1])
    assert_allclose(np.exp(-model.predict_cumulative_hazard_function(X[:3], times=TIMES)), at_times)
    assert pickle.loads(pickle.dumps(functions[0])) == functions[0]


@every_estimator
def test_a_quantile_is_where_the_curve_first_reaches_it(estimator):
    model = fit_once(estimator)
    quantiles = model.predict_quantile(X[:4], [0.25, 0.5])
    assert_allclose(model.predict_quantile(X[:4]), quantiles[:, 1], rtol=1e-14)
    for function, time in zip(model.predict_survival_function(X[:4]), quantiles[:, 0], strict=True):
        assert function(time) <= 0.75 + 1e-9
        assert function(time * (1 - 1e-6)) > 0.75


@with_coefficients
def test_higher_risk_is_earlier(estimator):
    model = fit_once(estimator)
    order = np.argsort(model.predict(X))
    grid = np.linspace(0, model.unique_times_[-1], 5000)
    assert (
        np.diff(model.predict_survival_function(X[order], times=grid).mean(axis=1)) < 1e-5
    ).all()


@smooth
def test_density_and_hazard_integrate_to_the_curves(estimator):
    model = fit_once(estimator)
    size = 3000 if hasattr(model, "shapes_") else 90_000  # a mixture has no jumps, and is slow
    grid = np.linspace(0.2, min(getattr(model, "end_time_", 5), 5) - 1e-9, size)
    for rate, total in [
        (model.predict_hazard_function, model.predict_cumulative_hazard_function),
        (
            model.predict_density_function,
            lambda X, times: -model.predict_survival_function(X, times=times),
        ),
    ]:
        gained = np.diff(total(X[:3], times=grid)).cumsum(axis=1)
        assert_allclose(cumulative_trapezoid(rate(X[:3], times=grid), grid), gained, atol=1e-4)


@cases_in_turn(
    estimators_having("predict_density_function", among=quick_estimators),
    "entry",
    [(0.5, 1.5), None],
)
def test_the_training_score_is_the_mean_log_likelihood(estimator, entry):
    X, y = make_interval_censored(200, baseline="weibull", exact=0.3, entry=entry, random_state=1)
    estimator, y = adapt(estimator, y)
    model = fit(estimator, X, y)
    assert model.score(X, y) * len(y) == pytest.approx(model.log_likelihood_)


@estimators_with(among=quick_estimators)
@pytest.mark.filterwarnings("ignore:The NPMLE falls steeply")
def test_curves_start_at_the_earliest_entry(estimator):
    X, y = make_interval_censored(400, baseline="weibull", entry=(1, 1.2), random_state=0)
    estimator, y = adapt(estimator, y)
    model = fit(estimator, X, y)
    assert model.start_time_ == y["entry"].min()
    assert (model.predict_survival_function(X[:2], times=[0.5, model.start_time_]) == 1).all()
    if isinstance(model, sksurv_ic.SurvivalForest):
        # A forest's curve at one point rests on a few dozen rows. The true mean over X is 0.608.
        assert model.predict_survival_function(X, times=[2]).mean() == pytest.approx(0.61, abs=0.05)
    else:
        at_zero = model.predict_survival_function([[0, 0]], times=[2.0])
        assert at_zero == pytest.approx(0.52, abs=0.15)

    def survivor(entry):
        return model.score(X[:1], IntervalSurv.from_arrays([2.0], [np.inf], entry=[entry]))

    carried_back = [survivor(model.start_time_ - gap) for gap in (0.0, 0.2, 0.4)]
    assert carried_back[1] < carried_back[0]
    assert np.diff(carried_back)[0] == pytest.approx(np.diff(carried_back)[1])


@cases_in_turn(
    quick_classes(),
    "spelling",
    {
        "left is NaN": lambda a, b: IntervalSurv.from_arrays(np.where(a == 0, np.nan, a), b),
        "left is -inf": lambda a, b: IntervalSurv.from_arrays(np.where(a == 0, -np.inf, a), b),
        "right is NaN": lambda a, b: IntervalSurv.from_arrays(a, np.where(np.isinf(b), np.nan, b)),
        "entry is 0": lambda a, b: IntervalSurv.from_arrays(a, b, entry=np.zeros(len(a))),
        "pandas": lambda a, b: pd.DataFrame({"right": np.where(np.isinf(b), np.nan, b), "left": a}),
        "polars": lambda a, b: pl.DataFrame({"left": a, "right": b}),
    },
)
def test_every_spelling_of_the_target_gives_the_same_fit(estimator, spelling):
    estimator, y = adapt(estimator)
    other = fit(estimator, y=spelling(y["left"], y["right"]))
    assert_same_fit(fit_once(estimator), other, X, TIMES, 1e-12)


@estimators_with(among=quick_estimators)
def test_intervals_of_width_1e_12_equal_exact_times(estimator):
    estimator, y = adapt(estimator)
    left, right = y["left"], y["right"]
    narrow = IntervalSurv.from_arrays(np.where(left == right, left * (1 - 1e-12), left), right)
    assert_same_fit(fit_once(estimator), fit(estimator, y=narrow), X, TIMES)


@every_quick_class
def test_rows_without_information_change_nothing(estimator):
    estimator, y = adapt(estimator)
    padded = IntervalSurv.from_arrays(
        np.r_[y["left"], 0, 9],
        np.r_[y["right"], np.inf, np.inf],
        entry=np.r_[np.zeros(len(y)), 0, 9],
    )
    padded_X = np.vstack([X, [[50, 50], [-9, 3]]])
    model, other = fit_once(estimator), fit(estimator, padded_X, padded)
    assert_same_fit(model, other, X, TIMES, 1e-12)
    assert other.score(padded_X, padded) == pytest.approx(model.score(X, y))


@estimators_with("predict_density_function", among=quick_classes)
def test_an_event_at_time_zero_is_left_censored_at_the_first_time(estimator):
    event, time = np.isfinite(RIGHT), np.where(np.isfinite(RIGHT), RIGHT, LEFT)
    event[0], time[0] = True, 0.0
    right = np.where(event, time, np.inf)
    right[0] = time[1:].min()
    model = fit(estimator, y=Surv.from_arrays(event, time))
    assert_same_fit(model, fit(estimator, y=IntervalSurv.from_arrays(time, right)), X, TIMES, 1e-12)
    assert np.isfinite(model.score(X[:1], Surv.from_arrays([True], [0.0])))


@every_estimator
def test_weights_and_counts_are_repeated_rows(estimator):
    estimator, y = adapt(estimator)
    # With this seed two of the mixture's searches reach one mode, in only some orders of the rows.
    rng = np.random.default_rng(5914)
    count, weight = rng.integers(0, 3, len(y)), rng.integers(1, 3, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), count * weight))
    counted = IntervalSurv.from_arrays(y["left"], y["right"], count=count)
    repeated, weighted = fit(estimator, X[rows], y[rows]), fit(estimator, X, counted, weight)
    assert_same_fit(repeated, weighted, X, TIMES)
    assert weighted.score(X, counted, weight) == pytest.approx(repeated.score(X[rows], y[rows]))
    if hasattr(estimator, "wald_test"):
        assert_allclose(weighted.standard_errors_, repeated.standard_errors_, rtol=1e-4)


@cases_in_turn(all_estimators(), "change", [(1.3e-8, 7e5, 1e5), (7e7, 1.3e-6, -1e5)])
def test_units_and_shifts_change_no_prediction(estimator, change):
    time_unit, feature_unit, shift = change
    moved = (X + np.array([shift, 2020])) * [feature_unit, -1]
    rescaled, target = adapt(
        estimator, IntervalSurv.from_arrays(LEFT * time_unit, RIGHT * time_unit)
    )
    other = fit(rescaled, moved, target)
    assert_same_fit(fit_once(estimator), other, X, TIMES, other_X=moved, time_factor=time_unit)


@cases_in_turn(
    quick_classes(),
    "container",
    {
        "sparse": sparse.csc_array,
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
        "list": np.ndarray.tolist,
    },
)
def test_every_container_of_features_gives_the_same_fit(estimator, container):
    other = fit(estimator, container(X))
    assert_same_fit(fit_once(estimator), other, X, TIMES, 1e-9, other_X=container(X))


@every_class
def test_fit_without_covariates(estimator):
    estimator, y = adapt(estimator)
    model = fit(estimator, None)
    assert model.predict_survival_function(None, times=TIMES).shape == (1, len(TIMES))
    assert_array_equal(model.predict(X), np.full(len(X), model.predict(None)))
    assert np.isfinite(model.score(None, y))


@every_quick_class
def test_inputs_stay_unchanged(estimator):
    estimator, y = adapt(estimator)
    raw = np.array([(np.nan if a == 0 else a, b) for a, b in y], dtype=y.dtype)
    inputs = [X.copy(), raw, 1.0 + np.arange(len(y)) % 3]
    for array in inputs:
        array.flags.writeable = False
    before = copy.deepcopy(inputs)
    fit(estimator, *inputs).score(*inputs)
    assert [array.tobytes() for array in inputs] == [array.tobytes() for array in before]


@every_estimator
@pytest.mark.parametrize(
    ("target", "message"),
    [
        (IntervalSurv.from_arrays(LEFT + 1, np.full(len(y), np.inf)), "no event"),
        (pd.DataFrame({"left": LEFT, "right": np.r_[RIGHT[:-1], -1]}), "negative time in row 149"),
        (LEFT, "no named fields"),
        (np.column_stack([LEFT, RIGHT]), "no named fields"),
        (IntervalSurv.from_arrays(LEFT, RIGHT, component=[9] * len(y)), "component"),
        (IntervalSurv.from_arrays(LEFT[:-1], LEFT[:-1]), "X has 150 rows but y has 149"),
    ],
)
def test_bad_targets_are_refused(estimator, target, message):
    model = clone(estimator)
    with pytest.raises(ValueError, match=message):
        model.fit(X, target)
    with pytest.raises(NotFittedError):
        model.predict(X)


@every_quick_class
def test_causes_are_refused_unless_they_can_be_predicted(estimator):
    estimator, y = adapt(estimator)
    target = pd.DataFrame(y).assign(cause=np.isfinite(RIGHT) * (1 + np.arange(len(y)) % 2))
    if "cause" in estimator._fields:
        n_causes = 1 if isinstance(estimator, sksurv_ic.FineGraySurvival) else 2
        assert fit(estimator, X, target).predict_cumulative_incidence(X, TIMES).shape[1] == n_causes
    else:
        with pytest.raises(ValueError, match=r"honoured here: \['cause'\]"):
            fit(estimator, X, target)


@with_coefficients
def test_bad_features_and_weights_are_refused(estimator):
    frame = pd.DataFrame(X, columns=["a", "b"])
    allows_nan = get_tags(estimator).input_tags.allow_nan
    bad, named = (np.inf, "inf") if allows_nan else (np.nan, "NaN or inf")
    with pytest.raises(ValueError, match=rf"{named} \('b'\) in row 3"):
        fit(estimator, frame.assign(b=frame["b"].mask(frame.index == 3, bad)))
    with pytest.raises(ValueError, match=r"'dose' holds text that is no number in row 0 \('<1'\)"):
        fit(estimator, frame.assign(dose=["<1", *map(str, range(len(y) - 1))]))
    with pytest.raises(ValueError, match="'seen' holds dates"):
        fit(estimator, frame.assign(seen=pd.Timestamp("2020-01-01")))
    with pytest.raises(ValueError, match=r"sample_weight is negative.* row 0"):
        fit(estimator, sample_weight=np.arange(len(y)) - 1)


@estimators_with("wald_test", among=quick_classes)
def test_redundant_columns_get_zero_and_a_warning(estimator):
    frame = pd.DataFrame({"a": X[:, 0], "one": 0.1, "b": X[:, 1], "sum": X.sum(axis=1) + 5})
    with pytest.warns(CollinearityWarning, match="'one', 'sum'"):
        model = fit(estimator, frame)
    plain = fit_once(estimator)
    assert_allclose(model.coef_, np.insert(plain.coef_, [1, 2], 0, axis=-1), atol=1e-8)
    expected = np.insert(plain.standard_errors_, [1, 2], np.nan, axis=-1)
    assert_allclose(model.standard_errors_, expected, rtol=1e-6)


@every_class_and_case(
    estimators_having("wald_test", among=quick_estimators),
    "case",
    [("no events", 1), ("no events", 20), ("all early", 1), ("all early", 20)],
)
def test_separation_is_named_and_predictions_stay_finite(estimator, case):
    kind, size = case
    estimator, y = adapt(estimator)
    # Among exact times, only the very first ones are as early as can be.
    early = LEFT == 0 if takes_intervals(estimator) else y["right"] <= np.sort(y["right"])[size - 1]
    group = early if kind == "all early" else np.isinf(RIGHT)
    frame = pd.DataFrame({"a": X[:, 0], "culprit": group & (group.cumsum() <= size)})
    with pytest.warns(SeparationWarning, match="by 'culprit':"):
        model = fit(estimator, frame)
    assert np.abs(model.coef_).max() < 20
    assert_valid_curves(model, frame, TIMES)


@every_class
def test_stopping_short_is_reported(estimator):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        model = fit(estimator, max_iter=1)
    assert ConvergenceWarning in [warning.category for warning in caught]
    assert not model.converged_


@every_class
def test_a_looser_tolerance_takes_no_more_steps(estimator):
    assert fit(estimator, tol=1e-4).n_iter_ <= fit_once(estimator).n_iter_


@every_estimator
@pytest.mark.parametrize(
    ("name", "value"),
    [("max_iter", v) for v in (0, 2.5, None)] + [("tol", v) for v in (0, -1, np.nan, np.inf, "1")],
)
def test_bad_stopping_rules_are_refused(estimator, name, value):
    with pytest.raises(ValueError, match=name):
        fit(estimator, **{name: value})


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@every_class_and_case(
    all_estimators(),
    "ends",
    [
        ([1], [2]),
        ([3], [3]),
        ([3, 3, 3], [3, 3, 3]),
        ([0, 0, 0], [1, 2, 3]),
        ([0, 1, 2], [5, 4, 3]),
        ([0, 0, 2, 2, 2], [2, 2, np.inf, np.inf, np.inf]),
        ([0, 5, 0, 6], [1, np.inf, 2, np.inf]),
    ],
)
def test_tiny_and_degenerate_samples_give_valid_curves(estimator, ends):
    estimator, y = adapt(estimator, IntervalSurv.from_arrays(*ends))
    model = fit(estimator, None, y)
    assert_valid_curves(model, None, TIMES)
    assert model.score(None, y) > -3
